"""The commands that mend a cause. A symptom's row says which kind it takes."""

import re
from typing import NamedTuple

from envbuild.core.errors import EnvbuildError
from envbuild.core.findings import OK, verdict
from envbuild.core.versions import at_least
from envbuild.diagnose.drivers import driver_advice
from envbuild.diagnose.evidence import Clue
from envbuild.diagnose.libraries import library_advice, missing_library
from envbuild.diagnose.packages import advice_for_the_driver, installed_cuda, package_advice
from envbuild.diagnose.published import asked_for, published_advice, relative_advice
from envbuild.diagnose.situation import ReportedFramework, Situation
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.alternatives import Alternative, working_stack
from envbuild.stack.request import FrameworkSpec, Request, read_request
from envbuild.stack.rules import judge
from envbuild.stack.search import platform_builds
from envbuild.stack.stack import as_installed


class Remedy(NamedTuple):
    lines: list[str]
    stack: Alternative | None = None


def remedy_for(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    if clue.remedy == "none":
        return Remedy([])
    return _KINDS[clue.remedy](clue, situation, matrix)


def _stack(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    """A build of the framework that runs here, as near as can be to the one that is installed."""
    if clue.cause == "driver-too-old" and not situation.driver:
        asks = "For the exact commands, name the GPU with --gpu and the driver with --driver."
        return Remedy([*driver_advice(situation, matrix), asks])
    if clue.cause == "driver-too-old" and not situation.gpus and not clue.asks:
        return Remedy([*driver_advice(situation, matrix), "To be sure that a build fits the GPU, name it with --gpu."])
    if not situation.gpus and clue.asks:
        return Remedy([])
    if not situation.gpus:
        return Remedy(["For the exact commands, name the GPU with --gpu."])
    installed = _framework_at_fault(clue, situation, matrix)
    wanted = _any_release(installed.framework, situation, matrix)
    if not wanted:
        return Remedy([])
    lines, release = [], installed.version
    if not release and clue.cause == "arch-too-new" and (release := _last_that_predates(wanted, matrix)):
        lines.append(
            f"The log does not name the release of {installed.framework}. A plain install of {release} is the last "
            "that is too old for this GPU, so this is the smallest step. --framework names yours."
        )
    stack = working_stack(wanted, release, matrix) or working_stack(wanted._replace(python=""), release, matrix)
    if not stack:
        return Remedy([])
    return Remedy([*lines, stack.text(), *_within_the_project(installed, situation)], stack)


def _any_release(framework: str, situation: Situation, matrix: Matrix) -> FrameworkSpec | None:
    """On the log's Python, so that the pip command works where the log was made."""
    try:
        wanted = read_request(situation.request(ReportedFramework(framework)), matrix, situation.os)
    except EnvbuildError:
        return None
    if situation.python in matrix.pythons:
        return wanted._replace(python=situation.python)
    return wanted


def _framework_at_fault(clue: Clue, situation: Situation, matrix: Matrix) -> ReportedFramework:
    if clue.installed:
        return clue.installed
    if clue.cause == "cpu-build" and "n_gpu" in "".join(clue.quotes):  # TensorFlow's lines may outnumber torch's
        return situation.host_of_extensions(matrix)
    return situation.installed[0]


def _last_that_predates(wanted: FrameworkSpec, matrix: Matrix) -> str:
    """The newest release whose default build is too old for the GPU. Whatever failed is no newer."""
    for release in wanted.framework.releases:
        for build in platform_builds(wanted, release):
            if build.cuda and not build.index and wanted.python in ("", *build.pythons):
                findings = judge(as_installed(wanted, build, matrix), wanted.gpus, "", matrix)
                if verdict(findings) != OK and findings[0].cause == "arch-too-new":
                    return release
    return ""


def _within_the_project(installed: ReportedFramework, situation: Situation) -> list[str]:
    if situation.os != "linux":
        return []
    workspace, name = situation.workspace, installed.framework
    held = workspace.holds(name)
    if held and held.required_by:
        opening = f"{held.source} has {name} {held.version}, for {', '.join(held.required_by)}."
    elif held:
        opening = f"{held.source} has {name} {held.version}."
    elif workspace.files:
        opening = f"The packages in {workspace.files[0]} may not allow that {name}."
    else:
        opening = f"A project's other packages may not allow that {name}."
    where = "This" if workspace.files or held else "Run in the project's folder, this"
    return [f"{opening} {where} chooses a stack within their limits:", f"  {_make_line(situation)}"]


def _make_line(situation: Situation) -> str:
    gpus = tuple(gpu.slug for gpu in situation.gpus)
    return Request(gpu=gpus or ("auto",), driver=situation.driver).command_line("make")


def _package(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    if not clue.culprit or clue.culprit.is_framework:
        return Remedy([])
    if clue.cause == "driver-too-old":
        return Remedy(advice_for_the_driver(clue.culprit, situation, matrix))
    return Remedy(package_advice(clue.culprit, situation, matrix))


def _library(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    """Another package is mended by itself. The framework is mended by a whole stack, which brings its libraries."""
    lines, culprit = [], clue.culprit
    if culprit and culprit.row:
        lines += package_advice(culprit, situation, matrix)
    elif culprit and not culprit.is_framework:
        lines.append(f"The module that asks for it is {culprit.name}.")
    if library := missing_library(clue.line, matrix):
        lines += library_advice(library, installed_cuda(situation, matrix), situation.os, matrix)
    by_framework = culprit.is_framework if culprit else situation.names_a_framework
    if not by_framework or not situation.gpus:
        return Remedy(lines)
    stack = _stack(clue, situation, matrix)
    return Remedy([*lines, *stack.lines], stack.stack)


def _compiler(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    gcc = _newest_gcc(clue.line, installed_cuda(situation, matrix), matrix)
    if not gcc:
        return Remedy([])
    install = f"  sudo apt install gcc-{gcc} g++-{gcc}"
    return Remedy([install, f"  export CC=gcc-{gcc} CXX=g++-{gcc} CUDAHOSTCXX=g++-{gcc}"])


def _newest_gcc(line: str, cuda: str, matrix: Matrix) -> str:
    """As the message states it, since the nvcc that ran may not be of the framework's CUDA."""
    if last_accepted := re.search(r"(?:gcc versions later than |<= ?)(\d+)", line):
        return last_accepted[1]
    if first_refused := re.search(r"< ?(\d+)\.0", line):
        return str(int(first_refused[1]) - 1)
    toolkit = matrix.toolkit(cuda)
    if not toolkit:
        return ""
    return toolkit.gcc


def _toolkit(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    cuda = installed_cuda(situation, matrix)
    if cuda and not at_least(cuda, matrix.packages.rules.nvcc_from):
        return Remedy([f"The framework's CUDA is {cuda}, which NVIDIA's archive of toolkits has."])
    cuda = cuda or "$(python -c 'import torch; print(torch.version.cuda)')"
    install = f"  conda install -c conda-forge cuda-toolkit={cuda}"
    return Remedy(["In a conda environment:", install, "  export CUDA_HOME=$CONDA_PREFIX"])


def _build(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    return Remedy([f"  pip install --no-build-isolation {situation.building or 'PACKAGE'}"])


def _published(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    asked = asked_for(clue.line, matrix)
    if not asked:
        if lines := relative_advice(clue.line, matrix):
            return Remedy(lines)
        return _date(clue, situation, matrix)
    lines = published_advice(asked, situation, matrix)
    if not situation.gpus:
        return Remedy(lines)
    stack = _stack(clue._replace(installed=asked.installed), situation, matrix)
    return Remedy([*lines, *stack.lines], stack.stack)


def _date(clue: Clue, situation: Situation, matrix: Matrix) -> Remedy:
    where = "This" if situation.workspace.files else "Run in the project's folder, this"
    return Remedy(
        [
            f"{where} locks the packages of the project's own time, and with --mend tries its imports:",
            f"  {_make_line(situation)} --mend",
            "To choose the date yourself, add --as-of and a day on which it worked.",
        ]
    )


_KINDS = {
    "stack": _stack,
    "package": _package,
    "library": _library,
    "compiler": _compiler,
    "toolkit": _toolkit,
    "build": _build,
    "published": _published,
    "date": _date,
}
