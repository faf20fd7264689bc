"""The part that a library plays in its package, by its name and its code. Audits and measured rows share this."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterable

from envbuild.binaries.fatbin import GpuCode
from envbuild.binaries.kernels import general
from envbuild.binaries.library import Library
from envbuild.core.versions import numbers
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.faults import LibraryRule


def rule_for(path: str, rules: Iterable[LibraryRule]) -> LibraryRule | None:
    """A pattern is for the file's name. One that holds a slash is for its folder too."""
    for rule in rules:
        name = _folder_and_file(path) if "/" in rule.pattern else posixpath.basename(path)
        if re.fullmatch(rule.pattern, name):
            return rule
    return None


def _folder_and_file(path: str) -> str:
    return "/".join(path.split("/")[-2:])


def alternative_for(path: str, matrix: Matrix) -> str:
    """The CUDA, such as 12.4, if this is one of several builds of a library."""
    for rule in matrix.audit.alternatives:
        if match := re.fullmatch(rule.pattern, posixpath.basename(path)):
            return f"{match[1][:-1]}.{match[1][-1]}"
    return ""


def is_specialised(path: str, library: Library) -> bool:
    """Made for one kind of GPU, beside the package's other libraries."""
    if re.search(r"sm_?\d{2,3}", _folder_and_file(path)):
        return True
    return all(target.suffix for targets in general(library.code.containers) for target in targets)


def as_judged(package: str, libraries: dict[str, Library], matrix: Matrix) -> dict[str, Library]:
    """Where a package spreads kernels for particular GPUs over its libraries, they count as one, the largest."""
    own = {path: library for path, library in libraries.items() if not rule_for(path, matrix.audit.optional)}
    if package not in matrix.audit.pooled or not own:
        return libraries
    pool = GpuCode(Counter(), set(), {}, Counter())
    for _, _, code in own.values():
        pool.containers.update(code.containers)
        pool.toolkits.update(code.toolkits)
        pool.ptx_isa.update(code.ptx_isa)
    largest = max(own, key=lambda path: own[path].code.containers.total())
    optional = {path: library for path, library in libraries.items() if path not in own}
    return {largest: own[largest]._replace(code=pool), **optional}


def compiled_with(library: Library, matrix: Matrix) -> str:
    """The CUDA that most of its kernels are from, at the least. It needs that one's driver however it is linked."""
    code, known = library.code, []
    for (major, minor), _ in code.toolkits.most_common(1):
        known.append(f"{major}.{minor}")
    if code.ptx_isa and (writer := matrix.toolkit_writing(min(code.ptx_isa.values()))):
        known.append(writer.cuda)
    return max(known, key=numbers, default="")
