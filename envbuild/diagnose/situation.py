"""The machine and the frameworks that a log describes, with the options standing in for what it lacks."""

import re
from contextlib import suppress
from typing import NamedTuple

from envbuild.core.errors import EnvbuildError
from envbuild.core.versions import major
from envbuild.diagnose.facts import FactFinder
from envbuild.diagnose.workspace import NearbyFolder
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.request import Request, read_cuda, read_driver, read_framework

MAX_GPUS = 4
_VARIANT = re.compile(r"cpu|cu\d{2,3}")


class ReportedFramework(NamedTuple):
    framework: str
    version: str = ""
    cuda: str = ""
    cudnn: str = ""
    sure: bool = False  # a program printed it, so a missing variant means the default index's


class Situation(NamedTuple):
    gpus: tuple[Gpu, ...]
    driver: str
    stated_os: str  # empty if the log does not show it
    installed: tuple[ReportedFramework, ...]  # the most likely to be at fault first
    archs: str = ""  # as the framework itself listed them
    quotes: tuple[str, ...] = ()
    cuda_works: bool = False  # the framework said that it sees a GPU
    lowest: str = ""  # the least compute capability that torch says it supports
    torch_cuda: str = ""  # as another package's message gave it
    asked_cuda: str = ""  # that an image demands of the driver
    glibc: str = ""
    python: str = ""
    building: str = ""  # the package that an installer was at
    opens_cuda: bool = False  # CUDA's runtime library is named
    mentions_cuda: bool = False
    names_a_framework: bool = False
    has_error: bool = False
    is_calm: bool = False  # a report with no word of trouble
    workspace: NearbyFolder = NearbyFolder()

    @property
    def os(self) -> str:
        return self.stated_os or "linux"

    @property
    def with_versions(self) -> list[ReportedFramework]:
        return [reported for reported in self.installed if reported.version]

    @property
    def gpu_is_meant(self) -> bool:
        """As opposed to a run that was meant for the CPU."""
        return bool(self.gpus or self.driver) or self.opens_cuda or self.has_error

    def host_of_extensions(self, matrix: Matrix) -> ReportedFramework:
        """The framework whose wheel settles its CUDA, and that other packages are compiled against."""
        built_in = (
            reported for reported in self.installed if matrix.framework(reported.framework).traits.cuda_is_built_in
        )
        return next(built_in, self.installed[0])

    def request(self, installed: ReportedFramework) -> Request:
        framework = installed.framework
        if installed.version:
            framework += f"=={installed.version}"
        return Request(tuple(gpu.slug for gpu in self.gpus), (framework,), self.driver, installed.cuda, installed.cudnn)


def read_situation(finder: FactFinder, given: Request, matrix: Matrix) -> Situation:
    driver = _driver(finder, read_driver(given.driver), matrix)
    installed = _by_suspicion(finder, given, matrix)
    gpus, gpu_quote = _gpus(finder, tuple(map(matrix.gpus.find, given.gpu)), matrix)
    quotes = [gpu_quote]
    quotes += [finder.fact(name).quote for name in ("archs", installed[0].framework, "torch_cuda", "driver")]
    return Situation(
        gpus,
        driver,
        finder.fact("os").value,
        installed,
        archs=_archs(finder),
        quotes=tuple(filter(None, quotes)),
        cuda_works=finder.fact("cuda_works").value == "yes",
        lowest=finder.fact("lowest").value,
        torch_cuda=_torch_cuda(finder),
        asked_cuda=finder.fact("asked_cuda").value,
        glibc=finder.fact("glibc").value and f"2.{finder.fact('glibc').value}",
        python=finder.fact("python").value,
        building=finder.fact("building").value,
        opens_cuda=bool(finder.fact("opens_cuda").value),
        mentions_cuda=bool(finder.fact("mentions_cuda").value),
        is_calm=finder.is_calm,
        names_a_framework=bool(given.framework) or any(finder.frameworks.values()),
    )


def in_workspace(situation: Situation, workspace: NearbyFolder, has_symptoms: bool, matrix: Matrix) -> Situation:
    """The log may be from elsewhere, so the project only helps to explain an error, and never shows one."""
    situation = situation._replace(workspace=workspace)
    if not has_symptoms:
        return situation
    installed = []
    for reported in situation.installed:
        held = workspace.holds(reported.framework)
        if held and not reported.version and not reported.cuda:
            reported = reported._replace(version=held.version)
        installed.append(reported)
    if not situation.names_a_framework:
        installed.sort(key=lambda reported: not reported.version)
    gpus = situation.gpus
    with suppress(EnvbuildError):
        gpus = gpus or tuple(map(matrix.gpus.find, workspace.gpus))
    return situation._replace(installed=tuple(installed), gpus=gpus)


def _archs(finder: FactFinder) -> str:
    """Newer releases of torch give a line to each compute capability."""
    listed = re.findall(r"(\d+)\.(\d)\s+which", finder.fact("capabilities").value)
    return finder.fact("archs").value or " ".join(major + minor for major, minor in listed)


def _torch_cuda(finder: FactFinder) -> str:
    cuda = read_cuda(finder.fact("torch_cuda").value)
    if cuda == "cpu":
        return ""
    return cuda


def _driver(finder: FactFinder, given: str, matrix: Matrix) -> str:
    stated = finder.fact("driver")
    if stated.sure:
        return stated.value
    if given or stated.value:
        return given or stated.value
    level = int(finder.fact("driver_level").value or 0)  # the newest CUDA that the driver runs, as in 11040
    toolkit = matrix.toolkit(f"{level // 1000}.{level % 1000 // 10}")
    if not toolkit:
        return ""
    return str(major(toolkit.linux))


def _gpus(finder: FactFinder, given: tuple[Gpu, ...], matrix: Matrix) -> tuple[tuple[Gpu, ...], str]:
    """What a program printed comes first, then the option, then what the prose mentions."""
    capability = finder.fact("capability")
    name = capability.value
    if "." not in name:
        name = f"sm_{name}"
    try:
        stated = matrix.gpus.find(name, suggest=False)
    except EnvbuildError:
        named = finder.printed or dict.fromkeys(given, "") or finder.mentioned
        if not named:
            return (), ""
        gpus = tuple(named)
        return gpus[:MAX_GPUS], named[gpus[0]]
    same = (gpu for gpu in (*finder.printed, *given, *finder.mentioned) if gpu.capability == stated.capability)
    return (next(same, stated),), capability.quote


def _by_suspicion(finder: FactFinder, given: Request, matrix: Matrix) -> tuple[ReportedFramework, ...]:
    """Every framework: first those named in an option, then those with a version, then the most mentioned."""
    installed = {name: _installed(name, finder, matrix) for name in matrix.framework_names}
    asked = set()
    for text in given.framework:
        framework, versions, variant = read_framework(text, matrix)
        reported = installed[framework.name]
        pinned = re.fullmatch(r"==([\d.]*\d)(\.\*)?", versions)
        if pinned and not (reported.sure and reported.version):
            reported = reported._replace(version=pinned[1], sure=True)
        installed[framework.name] = reported._replace(cuda=reported.cuda or variant)
        asked.add(framework.name)

    def suspicion(reported: ReportedFramework) -> tuple[object, ...]:
        return (
            reported.framework in asked,
            bool(reported.version),
            finder.frameworks[reported.framework],
            reported.framework,
        )

    return tuple(sorted(installed.values(), key=suspicion, reverse=True))


def _installed(name: str, finder: FactFinder, matrix: Matrix) -> ReportedFramework:
    release = finder.fact(name)
    number, _, local = release.value.partition("+")
    variant = ""
    if _VARIANT.fullmatch(local):
        variant = read_cuda(local)
    if re.search("[a-z]", number):  # a nightly or a vendor's build, of which the matrix knows nothing
        return ReportedFramework(name, cuda=variant)
    if not matrix.framework(name).traits.cuda_is_built_in:
        return _beside_its_libraries(name, number, finder)
    if local and not variant:  # built from source, so not the wheel that has this number
        return ReportedFramework(name, sure=release.sure)
    if number and not variant:
        variant = read_cuda(finder.fact(f"{name}_cuda").value)
    return ReportedFramework(name, number, variant, sure=release.sure or bool(variant))


def _beside_its_libraries(name: str, number: str, finder: FactFinder) -> ReportedFramework:
    """For a framework that opens whichever CUDA is installed."""
    cuda, cudnn = finder.fact("cuda"), finder.fact("cudnn")
    was_opened = cuda.sure and "opened" in cuda.quote
    if not number and not was_opened:
        return ReportedFramework(name)
    return ReportedFramework(name, number, cuda.value, cudnn.value, finder.fact(name).sure and cuda.sure and cudnn.sure)
