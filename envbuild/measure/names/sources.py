"""The Python files of a release, fetched without the rest of its wheel and without those that are already held."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import IO, NamedTuple

from packaging.utils import InvalidSdistFilename, parse_sdist_filename

from envbuild.core.versions import PLATFORMS, version
from envbuild.matrix.records.names import NamedPackage
from envbuild.world.wheel_names import Link, parse_wheel

_FILE = re.compile(r"(?:[^/]+\.data/(?:pure|plat)lib/)?((?:\w+/)*\w+)(?:(\.pyi?)|(?:\.[\w-]+)?\.so)")
_TESTS = re.compile(r"/tests?/|_test\.py$|/conftest\.py$")
_SDIST_ROOT = re.compile(r"^[^/]+/(src/)?")
_LARGEST_GAP, _LARGEST_RANGE = 1 << 18, 1 << 24
COMPILED = ".so"


class ReleasedFile(NamedTuple):
    """A file, by its path below site-packages. Two releases that agree on all three hold the same file."""

    path: str
    crc: int
    size: int


def release_files(links: Sequence[Link], package: NamedPackage) -> dict[str, Link]:
    """The file to read for each release, oldest first. A yanked release counts, because a pin still installs it."""
    chosen: dict[str, Link] = {}
    for link in sorted(links, key=lambda link: (link.filename.endswith(".whl"), not link.yanked, link.filename)):
        release = _release_of(link, package)
        if release and version(release) >= version(package.oldest):
            chosen[release] = link
    return {release: chosen[release] for release in sorted(chosen, key=version)}


def _release_of(link: Link, package: NamedPackage) -> str:
    if wheel := parse_wheel(link):
        is_python_2 = "-py2-" in link.filename
        if is_python_2 or wheel.platform not in (None, PLATFORMS[0]):
            return ""
        return wheel.version
    try:
        _, number = parse_sdist_filename(link.filename)
    except InvalidSdistFilename:
        return ""
    return number.public if package.sdists and not number.is_prerelease else ""


def source_path(member: str, package: NamedPackage) -> str:
    """The path of a module's file, or nothing for any other member. Every compiled module ends in `.so`."""
    match = _FILE.fullmatch(member)
    if not match or _TESTS.search(member):
        return ""
    top, slash, rest = match[1].partition("/")
    if top == package.folder:
        top = package.modules[0]
    return f"{top}{slash}{rest}{match[2] or COMPILED}" if top in package.modules else ""


def is_read(path: str, package: NamedPackage) -> bool:
    return not path.endswith(COMPILED) and not (package.unread and re.fullmatch(package.unread, path))


def wheel_members(archive: zipfile.ZipFile, package: NamedPackage) -> dict[ReleasedFile, zipfile.ZipInfo]:
    by_path = {}
    for member in sorted(archive.infolist(), key=lambda member: member.filename):  # `folder` sorts last, and wins
        if path := source_path(member.filename, package):
            by_path[path] = member
    return {ReleasedFile(path, member.CRC, member.file_size): member for path, member in by_path.items()}


def read_members(
    archive: zipfile.ZipFile, members: dict[ReleasedFile, zipfile.ZipInfo]
) -> Iterator[tuple[ReleasedFile, bytes]]:
    """Members that lie close together are fetched in one range."""
    waiting = sorted(members, key=lambda file: members[file].header_offset, reverse=True)
    while waiting:
        batch = [waiting.pop()]
        start = members[batch[0]].header_offset
        while waiting:
            following = members[waiting[-1]].header_offset
            if following - _end(members[batch[-1]]) > _LARGEST_GAP or following - start > _LARGEST_RANGE:
                break
            batch.append(waiting.pop())
        if archive.fp:  # a remote file keeps the range that it read last
            archive.fp.seek(start)
            archive.fp.read(_end(members[batch[-1]]) - start)
        for file in batch:
            yield file, archive.read(members[file])


def _end(member: zipfile.ZipInfo) -> int:
    longest_header = 1024
    return member.header_offset + longest_header + member.compress_size


def sdist_members(file: IO[bytes], package: NamedPackage) -> Iterator[tuple[ReleasedFile, bytes]]:
    for name, read in _archive_members(file):
        if path := source_path(_SDIST_ROOT.sub("", name), package):
            data = read()
            yield ReleasedFile(path, zlib.crc32(data), len(data)), data


def _archive_members(file: IO[bytes]) -> Iterator[tuple[str, Callable[[], bytes]]]:
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                yield name, archive.open(name).read
        return
    file.seek(0)
    with tarfile.open(fileobj=file) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, content.read
