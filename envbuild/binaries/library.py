"""One ELF file, reduced to what is judged."""

import os
import sys
from typing import NamedTuple

from envbuild.binaries.elf import ByteRanges, Links, read_elf, read_links
from envbuild.binaries.fatbin import GpuCode, read_gpu_code


class Library(NamedTuple):
    cpu: str
    links: Links
    code: GpuCode


class FileSource(NamedTuple):
    descriptor: int
    size: int

    def read(self, offset: int, length: int) -> bytes:
        if sys.platform == "win32":
            os.lseek(self.descriptor, offset, os.SEEK_SET)
            return os.read(self.descriptor, length)
        return os.pread(self.descriptor, length, offset)


class BytesSource(NamedTuple):
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, offset: int, length: int) -> bytes:
        return self.data[offset : offset + length]


def read_library(source: ByteRanges) -> Library | None:
    """None if this is no ELF file of a kind that CUDA loads. Raises `Corrupt`."""
    elf = read_elf(source)
    return elf and Library(elf.cpu, read_links(source, elf), read_gpu_code(source, elf))
