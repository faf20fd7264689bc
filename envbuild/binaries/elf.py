"""The few ELF records that an audit needs, read with every size checked against the file.

pyelftools does this too, but takes longer to import than a large library takes to audit.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple, Protocol

MAGIC = b"\x7fELF"
CPUS = {62: "x86_64", 183: "aarch64", 190: "cuda"}
MAX_TABLE = 16 << 20
MAX_NAME = 16 << 10
MAX_DYNAMIC_ENTRIES = 4096

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_DYNAMIC_ENTRY = struct.Struct("<qQ")
_SHT_DYNAMIC, _SHT_NOBITS, _SHN_XINDEX = 6, 8, 0xFFFF
_DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 1, 14, 15, 29


class Corrupt(Exception):
    """The file contradicts itself or ends early."""


class ByteRanges(Protocol):
    """Bytes that can be read at any offset."""

    @property
    def size(self) -> int: ...

    def read(self, offset: int, length: int) -> bytes: ...


class Section(NamedTuple):
    name: bytes
    kind: int
    offset: int
    size: int
    link: int


class Elf(NamedTuple):
    cpu: str
    sections: list[Section]


class Links(NamedTuple):
    soname: str = ""
    needed: tuple[str, ...] = ()
    search: tuple[str, ...] = ()  # RPATH and RUNPATH, as written


def exactly(source: ByteRanges, offset: int, length: int, what: str) -> bytes:
    data = source.read(offset, length) if offset + length <= source.size else b""
    if len(data) != length:
        raise Corrupt(f"{what} lies beyond the end of the file")
    return data


def read_elf(source: ByteRanges) -> Elf | None:
    """None for anything but 64-bit little-endian ELF, which is all that CUDA on Linux uses."""
    if source.read(0, 6) != MAGIC + b"\x02\x01":
        return None
    header = _HEADER.unpack(exactly(source, 0, _HEADER.size, "the ELF header"))
    machine, table, count, names_index = header[2], header[6], header[12], header[13]
    sections = list(_sections(source, table, count, names_index)) if table else []
    return Elf(CPUS.get(machine, "other"), sections)


def _sections(source: ByteRanges, table: int, count: int, names_index: int) -> Iterator[Section]:
    first = _SECTION.unpack(exactly(source, table, _SECTION.size, "the section table"))
    count = count or first[5]  # large values overflow into the first entry
    names_index = first[6] if names_index == _SHN_XINDEX else names_index
    if count * _SECTION.size > MAX_TABLE or names_index >= count:
        raise Corrupt("the section table is malformed")
    rows = list(_SECTION.iter_unpack(exactly(source, table, count * _SECTION.size, "the section table")))
    names = exactly(source, rows[names_index][4], min(rows[names_index][5], MAX_TABLE), "the section names")
    for name, kind, _, _, offset, size, link, *_ in rows:
        stored = 0 if kind == _SHT_NOBITS else size
        yield Section(names[name : name + 32].partition(b"\0")[0], kind, offset, stored, link)


def read_links(source: ByteRanges, elf: Elf) -> Links:
    dynamic = next((section for section in elf.sections if section.kind == _SHT_DYNAMIC), None)
    if dynamic is None:
        return Links()
    if dynamic.link >= len(elf.sections):
        raise Corrupt("the dynamic section has no string table")
    count = min(dynamic.size // _DYNAMIC_ENTRY.size, MAX_DYNAMIC_ENTRIES)
    table = exactly(source, dynamic.offset, count * _DYNAMIC_ENTRY.size, "the dynamic section")
    entries = list(_DYNAMIC_ENTRY.iter_unpack(table))
    strings = elf.sections[dynamic.link]

    def texts(*tags: int) -> list[str]:
        return [_string(source, strings, value) for tag, value in entries if tag in tags]

    search_paths = texts(_DT_RPATH, _DT_RUNPATH)[:2]
    search = tuple(folder for path in search_paths for folder in path.split(":") if folder)
    sonames = texts(_DT_SONAME)
    soname = sonames[0] if sonames else ""
    needed = tuple(name[:255] for name in texts(_DT_NEEDED))
    return Links(soname, needed, search)


def _string(source: ByteRanges, table: Section, index: int) -> str:
    if index >= table.size:
        raise Corrupt("a library name lies outside the string table")
    data = exactly(source, table.offset + index, min(MAX_NAME, table.size - index), "a library name")
    return data.partition(b"\0")[0].decode(errors="replace")
