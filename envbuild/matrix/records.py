"""The rows of the matrix. Fields named for a range hold a version specifier; empty means any."""

import re
from typing import NamedTuple

from envbuild.core.arch import Capability, Target
from envbuild.core.versions import Platform, series


class Architecture(NamedTuple):
    capability: Capability
    architecture: str
    first_cuda: str
    last_cuda: str = ""
    first_driver: str = ""
    last_driver: str = ""
    cpu: str = ""


class Models(NamedTuple):
    capability: Capability
    kind: str
    memory: dict[str, list[float]]
    listed: str = ""
    cpu: str = ""


class Naming(NamedTuple):
    vendors: tuple[str, ...]
    noise: tuple[str, ...]
    laptop: tuple[str, ...]
    loose: tuple[str, ...]
    strict: tuple[str, ...]
    typical: tuple[str, ...]


class Uncovered(NamedTuple):
    pattern: str
    what: str
    instead: str


class Gpu(NamedTuple):
    name: str
    arch: Architecture
    kind: str = ""
    memory: tuple[float, ...] = ()
    listed: str = ""
    cpu: str = ""

    @property
    def capability(self) -> Capability:
        return self.arch.capability

    @property
    def slug(self) -> str:
        """A spelling for `--gpu` that needs no quotes."""
        return self.name.lower().replace(" ", "-")

    def __str__(self) -> str:
        return f"the {self.name} ({self.capability.sm})" if self.kind else self.name


class Toolkit(NamedTuple):
    cuda: str
    linux: str
    windows: str
    ptx_isa: str = ""
    gcc: str = ""  # the newest that its nvcc accepts
    seen: str = ""


class Sonames(NamedTuple):
    cuda: str
    names: tuple[str, ...]


class ToolkitWheels(NamedTuple):
    metapackage: str
    parts: tuple[str, ...]
    runtime: str
    cudnn: str
    nccl: str


class ToolkitRelease(NamedTuple):
    """The wheels of one toolkit release."""

    version: str
    pins: tuple[str, ...]
    source: str = ""


class CudnnRange(NamedTuple):
    cudnn: str
    cuda: str
    archs: tuple[Target, ...]


class CudnnWheel(NamedTuple):
    version: str
    cuda: str
    cpu: str
    archs: tuple[Target, ...]
    source: str = ""
    yanked: bool = False


class CondaFile(NamedTuple):
    file: str
    sha256: str


class CondaSet(NamedTuple):
    cuda: str
    cudnn: str
    cpu: str
    packages: tuple[CondaFile, ...]
    wheels: tuple[str, ...] = ()
    note: str = ""


class Compat(NamedTuple):
    driver: str
    branches: tuple[str, ...]
    cpu: str
    package: CondaFile


class Catch(NamedTuple):
    """A known failure. With the severity `note` it is shown in plans and leaves the verdict alone."""

    severity: str
    message: str
    source: str
    cause: str = ""
    versions: str = ""
    cuda: str = ""
    cudnn: str = ""
    gpus: str = ""
    toolkit_predates_gpu: bool = False


class Limit(NamedTuple):
    """A requirement that a release needs and does not declare."""

    requirement: str
    reason: str
    versions: str = ""
    gpus: str = ""
    install: bool = False  # add the package, as opposed to holding it if present

    @property
    def package(self) -> str:
        return re.split(r"[<>=!~ ]", self.requirement)[0]

    @property
    def range(self) -> str:
        return self.requirement[len(self.package) :]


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


class Base(NamedTuple):
    image: str
    glibc: str
    gcc: str
    pythons: str = ""


class Python(NamedTuple):
    python: str
    released: str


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
    yanked: bool = False
    source: str = ""  # the wheel that was read; empty for a documented row

    @property
    def key(self) -> tuple[str, Platform, str, str]:
        return self.version, self.platform, self.index, self.extra

    @property
    def variant(self) -> str:
        return "cu" + series(self.cuda).replace(".", "") if self.cuda else "cpu"

    @property
    def pinned(self) -> str:
        """The version as its wheel spells it."""
        return f"{self.version}+{self.index}" if self.index else self.version


class Sweep(NamedTuple):
    """The result of installing one release for real."""

    framework: str
    version: str
    date: str
    python: str = ""
    cuda: str = ""
    cudnn: str = ""
    failure: str = ""


class Traits(NamedTuple):
    oldest: str
    aliases: tuple[str, ...] = ()
    cuda_is_built_in: bool = False  # the wheel decides the CUDA; otherwise it opens whatever is installed
    refuses_older_cuda: bool = False
    needs_ptxas: bool = False
    unused_libraries: tuple[str, ...] = ()
    unused_in: str = ""  # the releases that do without them
    index: str = ""  # type: ignore[assignment]
    companions: tuple[str, ...] = ()
    on_windows: str = ""
    documented_in: str = ""


class LibraryRule(NamedTuple):
    """How an audit treats the files whose name matches."""

    pattern: str
    reason: str = ""


class AuditRules(NamedTuple):
    cuda_libraries: tuple[str, ...]
    optional: tuple[LibraryRule, ...]
    alternatives: tuple[LibraryRule, ...]


class Symptom(NamedTuple):
    cause: str
    weight: int
    pattern: str
    meaning: str
    advice: str
    asks: str = ""
    in_smoke: bool = False
    only_with_error: bool = False


class SystemNeed(NamedTuple):
    name: str
    packages: tuple[str, ...]
    versions: str = ""


class Mend(NamedTuple):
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
    repository: str = ""  # set where the index's package of this name is unrelated
    instead: str = ""


class PackageRules(NamedTuple):
    cuda: str
    framework: str
    framework_pins: str
    rdma: tuple[str, ...]
    nvcc: str
    nvcc_from: str
    legacy_build: tuple[str, ...]
    cuda_build: tuple[str, ...]


class Relative(NamedTuple):
    """A package that is built for one release and CUDA of its framework."""

    name: str
    releases: str = ""  # its own, where its metadata does not tie them to the framework's `versions`
    versions: str = ""
    tagged: bool = True  # its wheels on the framework's index end in +cuNNN
