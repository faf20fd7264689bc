"""The rows that describe what else goes into an image: its base, its Python and other packages."""

from typing import NamedTuple


class Base(NamedTuple):
    image: str
    glibc: str
    gcc: str
    pythons: str = ""


class Archived(NamedTuple):
    """A Debian release that its mirrors no longer hold."""

    name: str  # a pattern, for a word of an image's tag


class Python(NamedTuple):
    python: str
    released: str


class SystemNeed(NamedTuple):
    name: str
    packages: tuple[str, ...]
    versions: str = ""


class Replacement(NamedTuple):
    """A package that is renamed (`to`), taken from Debian (`system`) or left out."""

    name: str
    to: str = ""
    system: str = ""
    unpin: bool = False
    reason: str = ""


class Compiled(NamedTuple):
    name: str
    gpus: str = ""
    env: tuple[tuple[str, str], ...] = ()
    nvcc_at_run_time: bool = False
    conda: str = ""  # a package beside nvcc, with headers that not every stack's wheels have
    exact_nvcc: bool = False  # it refuses an nvcc of another minor release than torch's CUDA
    gigabytes: int = 0  # of memory, for each compiler job
    repository: str = ""  # set where the index's package of this name is unrelated
    instead: str = ""


class PackageRules(NamedTuple):
    cuda: str
    framework: str
    framework_pins: str
    gpu_parts: str
    cuda_in_conda: tuple[str, ...]
    dev_tools: tuple[str, ...]
    rdma: tuple[str, ...]
    nvcc: str
    nvcc_from: str
    legacy_build: tuple[str, ...]
    cuda_build: tuple[str, ...]
    compiler: str
    editable_from: str
    editable_build: tuple[str, ...]
    version_variables: tuple[str, ...]


class Addon(NamedTuple):
    """What a wheel needs beside it. `cuda` may refer to the groups of `name`."""

    name: str
    versions: str = ""
    cuda: str = ""
    torch: str = ""
    gpus: str = ""
    instead: str = ""
    source: str = ""
