"""The rows that describe GPU packages other than the frameworks."""

from typing import Annotated, NamedTuple

from envbuild.core.arch import Target
from envbuild.matrix.fields import (
    Cpu,
    Flag,
    Message,
    Number,
    NumberWords,
    Package,
    PackageWords,
    Pattern,
    Range,
    VersionText,
    Words,
)
from envbuild.matrix.schema import targets_of_each_library


class WheelBuild(NamedTuple):
    """What one release of a package holds, for one CPU."""

    version: VersionText
    cpu: Cpu = ""  # empty if the wheel installs on any
    built_for: Cpu = ""  # the CPU of its libraries, if it installs on any all the same
    beside: NumberWords = ()  # where it holds a library for each CUDA of the framework, those that this row is of
    cuda: Number = ""  # the toolkit that compiled it, at the least
    # The targets of each library that a GPU cannot do without.
    kernels: Annotated[tuple[tuple[Target, ...], ...], targets_of_each_library] = ()
    ptx: Number = ""  # the toolkit that wrote its PTX
    ptxas: Number = ""  # the newest that it holds
    loads: Words = ()  # CUDA libraries that it does not hold
    torch: Range = ""  # the releases that it requires
    requires: PackageWords = ()  # NVIDIA's wheels, and packages that are measured
    empty: Flag = False  # it holds no code of any kind
    pythons: NumberWords = ()  # empty if its name allows any
    yanked: Flag = False
    hashes: Words = ()  # set where the row speaks for these files alone, and not for the release
    source: str = ""


class Measured(NamedTuple):
    """Packages that `matrix refresh` measures, and what their wheels do not show."""

    names: PackageWords
    oldest: Number = "0"
    ptxas: Pattern = ""  # a pattern for its copies of ptxas. Nothing else in it is read
    compiles_kernels: Flag = False  # so a wheel with no GPU code is no CPU build
    falls_back: Range = ""  # the releases that take their library for an earlier CUDA of the same major
    toolkit_parts: PackageWords = ()  # that it loads and does not require, and that torch may not bring
    instead: str = ""


class WheelRules(NamedTuple):
    gpu_names: Pattern
    variant_suffix: Pattern
    telling_libraries: Pattern


class WheelCatch(NamedTuple):
    """A fault of some releases on some GPUs, which their binaries do not show."""

    name: Package
    versions: Range
    gpus: Range
    message: Message
    source: str
