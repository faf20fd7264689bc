"""The rows that describe what else goes into an image: its base, its Python and other packages."""

from typing import Annotated, NamedTuple

from envbuild.matrix.fields import (
    Flag,
    Number,
    PackageList,
    PackageWords,
    Pattern,
    Percentage,
    Range,
    Requirements,
    Words,
)
from envbuild.matrix.schema import range_with_groups, template, variables


class Base(NamedTuple):
    image: Annotated[str, template("python")]
    glibc: Number
    gcc: Number
    pythons: Range = ""


class Archived(NamedTuple):
    """A Debian release that its mirrors no longer hold."""

    name: Pattern  # a pattern, for a word of an image's tag


class Python(NamedTuple):
    python: Number
    released: str


class SystemNeed(NamedTuple):
    name: Pattern
    packages: PackageList
    versions: Range = ""


class Replacement(NamedTuple):
    """A package that is renamed (`to`), taken from Debian (`system`) or left out."""

    name: Pattern
    to: str = ""
    system: str = ""
    unpin: Flag = False
    reason: str = ""


class Compiled(NamedTuple):
    name: Pattern
    gpus: Range = ""
    env: Annotated[tuple[tuple[str, str], ...], variables] = ()
    nvcc_at_run_time: Flag = False
    conda: str = ""  # a package beside nvcc, with headers that not every stack's wheels have
    exact_nvcc: Flag = False  # it refuses an nvcc of another minor release than torch's CUDA
    gigabytes: Percentage = 0  # of memory, for each compiler job
    repository: str = ""  # set where the index's package of this name is unrelated
    instead: str = ""


class PackageRules(NamedTuple):
    cuda: Pattern
    framework: Pattern
    framework_pins: Pattern
    gpu_parts: Pattern
    cuda_in_conda: PackageWords
    dev_tools: PackageWords
    rdma: PackageList
    nvcc: str
    nvcc_from: Number
    legacy_build: Requirements
    cuda_build: Requirements
    compiler: Pattern
    editable_from: str
    editable_build: Requirements
    version_variables: Words


class Addon(NamedTuple):
    """What a wheel needs beside it. `cuda` may refer to the groups of `name`."""

    name: Pattern
    versions: Range = ""
    cuda: Annotated[str, range_with_groups] = ""
    torch: Range = ""
    gpus: Range = ""
    instead: str = ""
    source: str = ""
