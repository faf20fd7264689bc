"""The rows that describe a framework and its releases."""

from typing import Annotated, NamedTuple

from envbuild.core.versions import Platform, series
from envbuild.matrix.fields import (
    Cpu,
    Flag,
    Number,
    NumberWords,
    Package,
    PackageList,
    PackageWords,
    Pattern,
    Range,
    Requirements,
    Targets,
    Texts,
    VersionText,
    Words,
)
from envbuild.matrix.schema import platform


class Traits(NamedTuple):
    oldest: Number
    aliases: Texts = ()
    cuda_is_built_in: Flag = False  # the wheel decides the CUDA; otherwise it opens whatever is installed
    refuses_older_cuda: Flag = False
    needs_ptxas: Flag = False
    unused_libraries: Texts = ()
    unused_in: Range = ""  # the releases that do without them
    index: str = ""  # type: ignore[assignment]
    pages: str = ""  # what the addresses of its own download pages hold
    companions: Requirements = ()
    on_windows: str = ""
    documented_in: str = ""
    trains_with: Words = ()  # names in code that show it to train, and not only to load data
    model_libraries: PackageWords = ()  # packages that show the same
    cpu_distribution: str = ""  # its build for the CPU alone, if that has another name
    cpu_distribution_from: str = "0"  # every release since has that build
    cpu_distribution_day: str = ""  # when that one appeared
    patches_break: Flag = False  # its patch releases remove names
    cpu_parts: PackageWords = ()  # what a CPU install needs beside it


class Build(NamedTuple):
    """One release of a framework, for one CUDA and one platform."""

    version: VersionText
    platform: Annotated[Platform, platform]
    cuda: Number = ""  # empty for a CPU build
    cudnn: Number = ""
    archs: Targets = ()
    pythons: NumberWords = ()
    glibc: Number = ""
    index: Package = ""  # type: ignore[assignment]  # its folder on the framework's own index; empty on the default index
    extra: Package = ""  # the extra that installs its CUDA libraries
    floating_cudnn: Range = ""  # the range that this extra allows, if it pins nothing
    elsewhere: str = ""  # a download page that envbuild does not lock from
    triton: VersionText = ""  # the release that it requires
    yanked: Flag = False
    source: str = ""  # the wheel that was read; empty for a documented row
    tagged: Flag = True  # on the framework's own index, its version ends in +cuNNN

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
    versions: Range = ""
    glibc: Range = ""
    python: Range = ""  # preferred, not required
    packages: PackageList = ()


class Unusable(NamedTuple):
    versions: Range
    reason: str


class BuiltWith(NamedTuple):
    cudnn: Number
    versions: Range = ""
    cuda: Range = ""


class Distribution(NamedTuple):
    name: Pattern
    versions: Range = ""


class Relative(NamedTuple):
    """A package that is built for one release and CUDA of its framework."""

    name: Pattern
    releases: Range = ""  # its own, where its metadata does not tie them to the framework's `versions`
    versions: Range = ""
    tagged: Flag = True  # only the framework's index has builds of it for another CUDA; otherwise either may serve


class Guest(NamedTuple):
    """A package that the framework's own index has too, with variants or for more platforms."""

    name: Package
    versions: Range = ""  # of the framework
    needed_on: Cpu = ""  # the CPU for which the framework requires it and the default index lacks it


class Sweep(NamedTuple):
    """The result of installing one release for real."""

    framework: Pattern
    version: VersionText
    date: str
    python: Number = ""
    cuda: Number = ""
    cudnn: Number = ""
    failure: str = ""
