"""The package at fault, from the library that an error names or from the traceback before it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.diagnose.pages import Excerpt
from envbuild.diagnose.symptoms import Seen
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.remedies import GpuPackage

INSTALLED = re.compile(r"(?:site|dist)-packages/+([A-Za-z_]\w{0,60})")
_FRAME = re.compile(r"File \S+\.pyx?\b|\S+\.py(?::\d+)? in ")
_NAMED = re.compile(
    r"(\w+)(?:[-.][\w.-]*)?\.(?:so|dll|pyd)\b"  # a library's file
    r"|(\w+)::"  # an operator
    r"|'([\w-]+)"
    r"|/([\w-]+)(?=/)"  # a folder of sources
    r"|importing (\w+)|(\w+) failed to load"
    r"|\b([a-z]+_\w+)"  # a word that can only be a name in code
)


class Culprit(NamedTuple):
    name: str  # the package's if the matrix has a row for it, and otherwise the module's
    row: GpuPackage | None = None
    is_framework: bool = False


def find_culprit(seen: Seen, matrix: Matrix) -> Culprit | None:
    if seen.symptom.module:
        return _known(seen.symptom.module, matrix)
    error = seen.excerpt.quote.replace("\\", "/")
    if in_error := _in_line(error, matrix):
        return in_error
    return _in_line(next(frames(seen.excerpt, matrix), ""), matrix)


def frames(excerpt: Excerpt, matrix: Matrix) -> Iterator[str]:
    """Those of the traceback before an error, the innermost first, without the ones that only pass a call on."""
    for line in reversed(excerpt.before):
        line = line.replace("\\", "/")
        if "Traceback (most" in line:
            break
        if _FRAME.search(line) and not re.search(matrix.remedies.passing, line):
            yield line


def _in_line(line: str, matrix: Matrix) -> Culprit | None:
    """What comes before site-packages is the environment's own name, and says nothing."""
    if modules := INSTALLED.findall(line):
        module = modules[-1]
        if module in matrix.framework_names or re.fullmatch(matrix.remedies.framework_modules, module):
            return Culprit(module, is_framework=True)
        return _known(module, matrix) or Culprit(module)
    for match in reversed(list(_NAMED.finditer(line))):
        name = next(filter(None, match.groups()))
        if known := _known(name, matrix) or _known(name.removeprefix("lib"), matrix):
            return known
    return None


def _known(module: str, matrix: Matrix) -> Culprit | None:
    for row in matrix.gpu_packages:
        if re.fullmatch(row.modules, module, re.I):
            return Culprit(row.name or canonicalize_name(module), row)
    return None
