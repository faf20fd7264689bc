"""CUDA fat binaries. A container holds one source file's kernels, with an entry for each target."""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.binaries.elf import ByteRanges, Corrupt, Elf, Section, exactly
from envbuild.core.arch import Capability, Target

SECTIONS = (b".nv_fatbin", b"__nv_relfatbin")
MAGIC = struct.pack("<I", 0xBA55ED50)
MAX_RECORDS = 2_000_000  # the largest real libraries hold some tens of thousands
MAX_TARGET_SETS = 4096

_CONTAINER = struct.Struct("<4s2xHQ")
_ENTRY = struct.Struct("<H2xIQ8xHHI8xQ8xQ")
_PTX, _MACHINE_CODE = 1, 2
_A_FLAG, _F_FLAG = 0x100000, 0x200000
# Machine code under this size holds no kernel; the device link step leaves such a stub in cuFFT and others.
# Format version 1.8 (CUDA 12.8) made every file larger.
_EMPTY_BELOW, _EMPTY_BELOW_FROM_1_8 = 1400, 2600
# Up to format 1.7, the ELF header of machine code has its toolkit after the machine's number: 124 for CUDA 12.4.
# LZ4 leaves those bytes as they are. Format 1.8 and Zstandard hide it, and show only what the toolkit is at least.
_TOOLKIT_IN_HEADER, _HEADER_LENGTH = re.compile(rb"\xbe\x00([\x32-\xff])"), 48
_ZSTANDARD, _FIRST_WITH_ZSTANDARD = b"\x28\xb5\x2f\xfd", (12, 0)
_FIRST_WITH_1_8, _FIRST_ARCH_WITH_1_8, _FIRST_WITH_ONLY_1_8 = (12, 8), 100, (13, 0)

Containers = Counter[frozenset[Target]]
"""How many containers hold each set of targets."""


class GpuCode(NamedTuple):
    containers: Containers
    stubs: set[Target]
    """The targets of containers that hold no kernel."""
    ptx_isa: dict[Target, tuple[int, int]]
    """The newest PTX language version for each PTX target. It tells which toolkit wrote the PTX."""
    toolkits: Counter[tuple[int, int]]
    """How many containers have machine code from each CUDA, or from one that is no older."""


def read_gpu_code(source: ByteRanges, elf: Elf) -> GpuCode:
    walk = _SectionWalk(source)
    for section in elf.sections:
        if section.name in SECTIONS:
            walk.section(section)
    return walk.code


class _SectionWalk:
    def __init__(self, source: ByteRanges) -> None:
        self.source = source
        self.code = GpuCode(Counter(), set(), {}, Counter())
        self.records = 0
        self.toolkit: tuple[int, int] | None = None  # of the container that is being read

    def section(self, section: Section) -> None:
        at, end = section.offset, section.offset + section.size
        if end > self.source.size:
            raise Corrupt("the GPU code lies beyond the end of the file")
        while at + _CONTAINER.size <= end:
            self._count()
            magic, header, size = _CONTAINER.unpack(exactly(self.source, at, _CONTAINER.size, "a fat binary"))
            if magic != MAGIC:
                at = self._next_container(at + 1, end)
                continue
            if header < _CONTAINER.size or at + header + size > end:
                raise Corrupt("a fat binary is larger than its section")
            self.toolkit = None
            self._container(dict(self._entries(at + header, at + header + size)))
            at += header + size

    def _container(self, entries: dict[Target, bool]) -> None:
        machine_code = [empty for target, empty in entries.items() if not target.ptx]
        if machine_code and all(machine_code):
            self.code.stubs.update(entries)
        elif entries:
            self.code.containers[frozenset(entries)] += 1
            if self.toolkit:
                self.code.toolkits[self.toolkit] += 1

    def _next_container(self, at: int, end: int) -> int:
        """Step over padding, which is nearly always a few bytes."""
        length = 256
        while at + len(MAGIC) <= end:
            self._count()
            found = self.source.read(at, min(length, end - at)).find(MAGIC)
            if found >= 0:
                return at + found
            at += length - len(MAGIC) + 1
            length = min(length * 4, 1 << 20)
        return end

    def _entries(self, at: int, end: int) -> Iterator[tuple[Target, bool]]:
        """Each target, and whether its code is empty."""
        while at < end:
            self._count()
            entry = exactly(self.source, at, _ENTRY.size, "a fat binary entry")
            kind, header, size, minor, major, arch, flags, unpacked = _ENTRY.unpack(entry)
            at += header + size
            if header < _ENTRY.size or at > end:
                raise Corrupt("a fat binary entry is larger than its container")
            if kind not in (_PTX, _MACHINE_CODE):  # link-time IR, which no driver loads
                continue
            if not 10 <= arch < 1000:
                raise Corrupt(f"a fat binary entry names the architecture {arch}")
            target = Target(Capability(*divmod(arch, 10)), _suffix(flags), kind == _PTX)
            if target.ptx:
                self.code.ptx_isa[target] = max((major, minor), self.code.ptx_isa.get(target, (0, 0)))
            else:
                self._note_toolkit(minor, arch, at - size, size)
            empty_below = _EMPTY_BELOW_FROM_1_8 if minor >= 8 else _EMPTY_BELOW
            yield target, (unpacked or size) < empty_below

    def _note_toolkit(self, format_minor: int, arch: int, payload: int, size: int) -> None:
        if format_minor >= 8:
            least = _FIRST_WITH_1_8 if arch >= _FIRST_ARCH_WITH_1_8 else _FIRST_WITH_ONLY_1_8
            self.toolkit = max(least, self.toolkit or least)
        elif not self.toolkit:
            start = self.source.read(payload, min(size, _HEADER_LENGTH))
            if start.startswith(_ZSTANDARD):
                self.toolkit = _FIRST_WITH_ZSTANDARD
            elif stated := _TOOLKIT_IN_HEADER.search(start):
                self.toolkit = divmod(stated[1][0], 10)

    def _count(self) -> None:
        self.records += 1
        if self.records > MAX_RECORDS or len(self.code.containers) > MAX_TARGET_SETS:
            raise Corrupt("the GPU code holds more records than any real library")


def _suffix(flags: int) -> str:
    if flags & _A_FLAG:
        return "a"
    if flags & _F_FLAG:
        return "f"
    return ""
