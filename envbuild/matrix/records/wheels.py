"""The rows that describe GPU packages other than the frameworks."""

from typing import NamedTuple

from envbuild.core.arch import Target


class WheelBuild(NamedTuple):
    """What one release of a package holds, for one CPU."""

    version: str
    cpu: str = ""  # empty if the wheel installs on any
    built_for: str = ""  # the CPU of its libraries, if it installs on any all the same
    beside: tuple[str, ...] = ()  # where it holds a library for each CUDA of the framework, those that this row is of
    cuda: str = ""  # the toolkit that compiled it, at the least
    kernels: tuple[tuple[Target, ...], ...] = ()  # the targets of each library that a GPU cannot do without
    ptx: str = ""  # the toolkit that wrote its PTX
    ptxas: str = ""  # the newest that it holds
    loads: tuple[str, ...] = ()  # CUDA libraries that it does not hold
    torch: str = ""  # the releases that it requires
    requires: tuple[str, ...] = ()  # NVIDIA's wheels, and packages that are measured
    empty: bool = False  # it holds no code of any kind
    pythons: tuple[str, ...] = ()  # empty if its name allows any
    yanked: bool = False
    hashes: tuple[str, ...] = ()  # set where the row speaks for these files alone, and not for the release
    source: str = ""


class Measured(NamedTuple):
    """Packages that `matrix refresh` measures, and what their wheels do not show."""

    names: tuple[str, ...]
    oldest: str = "0"
    ptxas: str = ""  # a pattern for its copies of ptxas. Nothing else in it is read
    compiles_kernels: bool = False  # so a wheel with no GPU code is no CPU build
    falls_back: str = ""  # the releases that take their library for an earlier CUDA of the same major
    toolkit_parts: tuple[str, ...] = ()  # that it loads and does not require, and that torch may not bring
    instead: str = ""


class WheelRules(NamedTuple):
    gpu_names: str
    variant_suffix: str
    telling_libraries: str


class WheelCatch(NamedTuple):
    """A fault of some releases on some GPUs, which their binaries do not show."""

    name: str
    versions: str
    gpus: str
    message: str
    source: str
