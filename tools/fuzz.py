"""Fuzz the ELF and fat binary reader. Any file must be read or called corrupt, in bounded time and memory."""

import contextlib
import sys

import atheris

with atheris.instrument_imports():
    from envbuild.binaries.elf import Corrupt
    from envbuild.binaries.kernels import general_targets, library_support
    from envbuild.binaries.library import BytesSource, read_library
    from envbuild.core.arch import Capability


def one_input(data: bytes) -> None:
    with contextlib.suppress(Corrupt):
        if library := read_library(BytesSource(data)):
            general_targets(library.code.containers)
            library_support(library.code.containers, Capability(8, 0))


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
