"""Any other GPU package: its kernels and needs are read from its libraries, as an audit would read them."""

import posixpath
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envbuild.binaries.elf import ByteRanges, Corrupt, exactly, read_elf
from envbuild.binaries.kernels import general_targets
from envbuild.binaries.library import Library, read_library
from envbuild.binaries.tree import is_library
from envbuild.core.arch import Target, support
from envbuild.core.versions import PLATFORMS, Platform, major, numbers
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.wheels import WheelBuild
from envbuild.measure.wheel import Unreadable, fetched, member_text, requirements
from envbuild.stack.library_roles import alternative_for, as_judged, compiled_with, is_specialised, rule_for

_SONAME = re.compile(rb"\0(lib(?:cu|nv)\w+\.so\.\d[\d.]*)(?=\0)")
_RENAMED = re.compile(r"-[0-9a-f]{8}(?=\.so)")  # as auditwheel marks the libraries that it copies in
_MAX_CONSTANTS = 256 << 20


class Member(NamedTuple):
    library: Library
    named: tuple[str, ...]  # the sonames among its constants, which it may open


def read(archive: zipfile.ZipFile, name: str, build: WheelBuild, matrix: Matrix) -> list[WheelBuild]:
    """`build` holds what the index says. A wheel with a library for each CUDA gives several rows."""
    build = _with_metadata(archive, build, matrix)
    if pattern := matrix.gpu_wheels.traits(name).ptxas:
        held = [ptxas_release(archive, path) for path in archive.namelist() if re.fullmatch(pattern, path)]
        return [build._replace(ptxas=max(held, key=numbers, default=""))]
    paths = [path for path in archive.namelist() if is_library(path) and not rule_for(path, matrix.audit.optional)]
    members = {}
    for path in paths:
        if member := read_member(archive, path):
            members[path] = member
    cpus = {member.library.cpu for member in members.values() if member.library.code.containers}
    if not build.cpu and len(cpus) == 1 and cpus <= {platform.cpu for platform in PLATFORMS}:
        build = build._replace(built_for=cpus.pop())
    alternatives: dict[str, set[Target]] = {}  # it takes whichever of its builds for a CUDA serves the GPU
    for path, member in members.items():
        if cuda := alternative_for(path, matrix):
            alternatives.setdefault(cuda, set()).update(general_targets(member.library.code.containers))
    if not any(alternatives.values()):
        build = _with_code(name, build, members, matrix)
        return [build._replace(loads=_telling({*build.loads, *_preloaded(archive)}, matrix))]
    by_targets: dict[tuple[Target, ...], list[str]] = {}
    for cuda in sorted(alternatives, key=numbers):
        by_targets.setdefault(tuple(sorted(alternatives[cuda])), []).append(cuda)
    # It runs on the framework's own CUDA, which also settles the libraries and the driver.
    return [build._replace(beside=tuple(cudas), kernels=(targets,)) for targets, cudas in by_targets.items() if targets]


def read_member(archive: zipfile.ZipFile, path: str) -> Member | None:
    with fetched(archive, path) as source:
        try:
            library = read_library(source)
            return library and Member(library, _sonames_in(source))
        except Corrupt as error:
            raise Unreadable(f"{path}: {error}") from None


def ptxas_release(archive: zipfile.ZipFile, path: str) -> str:
    stated = re.search(rb"Cuda compilation tools, release (\d+\.\d+)", archive.read(path))
    if not stated:
        raise Unreadable(f"{path} does not name its release")
    return stated[1].decode()


def _preloaded(archive: zipfile.ZipFile) -> list[str]:
    """A wheel may have its links taken out, to pass as manylinux, and load those libraries from Python."""
    return re.findall(r"CDLL\(\s*[\"'](lib[\w.]+)", member_text(archive, r".*/_\w*preload\.py"))


def _telling(sonames: set[str], matrix: Matrix) -> tuple[str, ...]:
    return tuple(sorted(filter(re.compile(matrix.gpu_wheels.rules.telling_libraries).fullmatch, sonames)))


def _sonames_in(source: ByteRanges) -> tuple[str, ...]:
    elf = read_elf(source)
    if not elf:
        return ()
    found = set()
    for section in elf.sections:
        if section.name == b".rodata":
            constants = exactly(source, section.offset, min(section.size, _MAX_CONSTANTS), "the constants")
            found.update(_SONAME.findall(constants))
    return tuple(sorted(soname.decode() for soname in found))


def _with_metadata(archive: zipfile.ZipFile, build: WheelBuild, matrix: Matrix) -> WheelBuild:
    required = requirements(archive, Platform("linux", build.cpu or PLATFORMS[0].cpu))
    telling = [name for name in required if matrix.packages.is_cuda(name) or name in matrix.gpu_wheels.measured]
    files = [member for member in archive.infolist() if ".dist-info/" not in member.filename and member.file_size]
    torch = str(required["torch"].specifier) if "torch" in required else ""
    return build._replace(torch=torch, requires=tuple(sorted(telling)), empty=not files and not required)


def _with_code(name: str, build: WheelBuild, members: dict[str, Member], matrix: Matrix) -> WheelBuild:
    with_code = {path: member.library for path, member in members.items() if member.library.code.containers}
    with_code = as_judged(name, with_code, matrix)
    needed = [library for path, library in with_code.items() if not is_specialised(path, library)]
    kernels = [general_targets(library.code.containers) for library in needed]
    if with_code and not needed:  # each is for one kind of GPU, so any of them serves
        needed = list(with_code.values())
        targets = {target for library in needed for target in general_targets(library.code.containers)}
        kernels = [tuple(sorted(targets))]
    writers = [matrix.toolkit_writing(isa) for library in needed for isa in library.code.ptx_isa.values()]
    return build._replace(
        cuda=_newest(compiled_with(library, matrix) for library in needed),
        kernels=_narrowest(kernels, matrix),
        ptx=_newest(toolkit.cuda for toolkit in writers if toolkit),
        loads=_loads(members, matrix),
    )


def _newest(cudas: Iterable[str]) -> str:
    return max(filter(None, cudas), key=numbers, default="")


def _narrowest(kernels: list[tuple[Target, ...]], matrix: Matrix) -> tuple[tuple[Target, ...], ...]:
    """Less those that serve every GPU at least as well as another does."""
    kept = sorted(set(kernels))
    for targets in list(kept):
        for other in kept:
            if other != targets and all(
                support(targets, gpu) >= support(other, gpu) for gpu in matrix.gpus.architectures
            ):
                kept.remove(targets)
                break
    return tuple(kept)


def _loads(members: dict[str, Member], matrix: Matrix) -> tuple[str, ...]:
    """A module with no GPU code may be optional, so only the toolkit's everyday libraries count for it."""
    add_on = re.compile("|".join(matrix.audit.add_ons))
    sonames: set[str] = set()
    for library, named in members.values():
        if library.code.containers:
            sonames.update(library.links.needed, _opened(named, compiled_with(library, matrix)))
        else:
            sonames.update(soname for soname in library.links.needed if not add_on.fullmatch(soname))
    held = {_RENAMED.sub("", posixpath.basename(path)) for path in members}
    return _telling((sonames - held) | set(_held_in_part(held, matrix)), matrix)


def _opened(named: tuple[str, ...], cuda: str) -> Iterator[str]:
    """Where it names one library in several majors, it opens that of its own CUDA."""
    stems = Counter(soname.partition(".")[0] for soname in named)
    for soname in named:
        stem, _, number = soname.partition(".so.")
        if stems[stem] == 1 or (cuda and number.partition(".")[0] == str(major(cuda))):
            yield soname


def _held_in_part(held: set[str], matrix: Matrix) -> Iterator[str]:
    """A wheel may copy in the small library that opens cuDNN's parts, and leave those to the environment."""
    for opener in matrix.audit.sets:
        if not any(file.startswith(opener.parts) for file in held):
            for file in filter(re.compile(opener.pattern).fullmatch, held):
                yield ".".join(file.split(".")[:3])
