"""What an installed wheel's RECORD says of its libraries, and what a library's own bytes say.

This file is copied into environment folders, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import posixpath
import re
import struct
from typing import Callable, NamedTuple

# Hashing an image's gigabytes would take longer than the rest of an audit. Two builds of a larger library
# all but never have the same size.
SMALL = 1 << 20

LIBRARY = re.compile(r"[^/]*\.so(\.\d[\w.]*)?$")
# conda and the distributions move and edit libraries after the RECORD is written.
_KEEPS_ITS_RECORD = re.compile(r"$|pip|uv|poetry|pdm", re.IGNORECASE)
_ELF_HEADER = struct.Struct("<4s36xQ10xHH")  # the magic, and the section table's offset, entry size and length


class Listed(NamedTuple):
    path: str
    size: int | None  # a RECORD may give neither
    sha256: str


class Wheel(NamedTuple):
    name: str
    version: str
    site: str
    libraries: tuple[Listed, ...]

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class File(NamedTuple):
    size: int | None = None  # None if it is there and cannot be read
    sha256: str = ""  # empty if it was not hashed
    is_whole: bool = True  # an ELF file that does not end early
    may_open_others: bool = False

    def differs_from(self, listed: Listed) -> bool:
        if self.size is not None and listed.size is not None and self.size != listed.size:
            return True
        return bool(self.sha256 and listed.sha256 and self.sha256 != listed.sha256)


def read_record(dist_info: str, record: str) -> Wheel:
    """`packaging` would normalise the name, but an image need not have it."""
    site, folder = posixpath.split(dist_info)
    name, _, version = folder[: -len(".dist-info")].partition("-")
    libraries = []
    for line in record.splitlines():
        if ".so" not in line or len(line) > csv.field_size_limit() or "\0" in line:
            continue
        path, digest, size, *_ = [*next(csv.reader([line])), "", ""]
        if LIBRARY.search(path):
            installed = posixpath.normpath(posixpath.join(site, path))
            libraries.append(Listed(installed, _parse_size(size), _parse_sha256(digest)))
    return Wheel(re.sub(r"[-_.]+", "-", name).lower(), version, site, tuple(libraries))


def _parse_size(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[0-9]{1,18}", text) else None


def _parse_sha256(digest: str) -> str:
    match = re.fullmatch(r"sha256=([\w-]{43})=?", digest)
    return match.group(1) if match else ""


def record_holds(installer: str, direct_url: str) -> bool:
    """Whether a RECORD describes the files as they were installed, given the texts of two files beside it."""
    built_in_place = '"dir_info"' in direct_url
    return bool(_KEEPS_ITS_RECORD.match(installer.strip())) and not built_in_place


def describe(read: Callable[[int, int], bytes], size: int, hash_all: bool = False) -> File:
    """`read` takes an offset and a length."""
    length = size if size <= SMALL else _ELF_HEADER.size
    start = read(0, length)
    is_whole = False
    if len(start) >= _ELF_HEADER.size:
        magic, table, entry_size, entries = _ELF_HEADER.unpack_from(start)
        is_whole = magic == b"\x7fELF" and table + entry_size * entries <= size
    if size > SMALL and not hash_all:
        return File(size, "", is_whole, may_open_others=True)
    digest = hashlib.sha256(start)
    for offset in range(len(start), size, SMALL):
        digest.update(read(offset, min(SMALL, size - offset)))
    sha256 = base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
    return File(size, sha256, is_whole, may_open_others=size > SMALL or b"dlopen" in start)
