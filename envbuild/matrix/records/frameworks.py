"""The rows that describe a framework and its releases."""

from typing import NamedTuple

from envbuild.core.arch import Target
from envbuild.core.versions import Platform, series


class Traits(NamedTuple):
    oldest: str
    aliases: tuple[str, ...] = ()
    cuda_is_built_in: bool = False  # the wheel decides the CUDA; otherwise it opens whatever is installed
    refuses_older_cuda: bool = False
    needs_ptxas: bool = False
    unused_libraries: tuple[str, ...] = ()
    unused_in: str = ""  # the releases that do without them
    index: str = ""  # type: ignore[assignment]
    pages: str = ""  # what the addresses of its own download pages hold
    companions: tuple[str, ...] = ()
    on_windows: str = ""
    documented_in: str = ""
    trains_with: tuple[str, ...] = ()  # names in code that show it to train, and not only to load data
    model_libraries: tuple[str, ...] = ()  # packages that show the same
    cpu_distribution: str = ""  # its build for the CPU alone, if that has another name
    cpu_distribution_from: str = "0"  # every release since has that build
    cpu_distribution_day: str = ""  # when that one appeared
    patches_break: bool = False  # its patch releases remove names
    cpu_parts: tuple[str, ...] = ()  # what a CPU install needs beside it


class Build(NamedTuple):
    """One release of a framework, for one CUDA and one platform."""

    version: str
    platform: Platform
    cuda: str = ""  # empty for a CPU build
    cudnn: str = ""
    archs: tuple[Target, ...] = ()
    pythons: tuple[str, ...] = ()
    glibc: str = ""
    index: str = ""  # type: ignore[assignment]  # its folder on the framework's own index; empty on the default index
    extra: str = ""  # the extra that installs its CUDA libraries
    floating_cudnn: str = ""  # the range that this extra allows, if it pins nothing
    elsewhere: str = ""  # a download page that envbuild does not lock from
    triton: str = ""  # the release that it requires
    yanked: bool = False
    source: str = ""  # the wheel that was read; empty for a documented row
    tagged: bool = True  # on the framework's own index, its version ends in +cuNNN

    @property
    def key(self) -> tuple[str, Platform, str, str]:
        return self.version, self.platform, self.index, self.extra

    @property
    def variant(self) -> str:
        return "cu" + series(self.cuda).replace(".", "") if self.cuda else "cpu"

    @property
    def pinned(self) -> str:
        """The version with its variant, as most wheels on the framework's own index spell it."""
        return f"{self.version}+{self.index}" if self.index else self.version


class ImageNeed(NamedTuple):
    reason: str
    versions: str = ""
    glibc: str = ""
    python: str = ""  # preferred, not required
    packages: tuple[str, ...] = ()


class Unusable(NamedTuple):
    versions: str
    reason: str


class BuiltWith(NamedTuple):
    cudnn: str
    versions: str = ""
    cuda: str = ""


class Distribution(NamedTuple):
    name: str
    versions: str = ""


class Relative(NamedTuple):
    """A package that is built for one release and CUDA of its framework."""

    name: str
    releases: str = ""  # its own, where its metadata does not tie them to the framework's `versions`
    versions: str = ""
    tagged: bool = True  # only the framework's index has builds of it for another CUDA; otherwise either may serve


class Guest(NamedTuple):
    """A package that the framework's own index has too, with variants or for more platforms."""

    name: str
    versions: str = ""  # of the framework
    needed_on: str = ""  # the CPU for which the framework requires it and the default index lacks it


class Sweep(NamedTuple):
    """The result of installing one release for real."""

    framework: str
    version: str
    date: str
    python: str = ""
    cuda: str = ""
    cudnn: str = ""
    failure: str = ""
