"""The matrix as a grid of GPUs by releases."""

from collections.abc import Sequence
from typing import NamedTuple

from envbuild.core.findings import FAIL
from envbuild.core.versions import agree, series
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.matrix.records.validated import Validation
from envbuild.stack.alternatives import request_for
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.search import matching_releases, options
from envbuild.stack.stack import Stack

# What a cell rests on: a run on that GPU, the wheel's own files, or its makers' documents.
VALIDATED, MEASURED, DOCUMENTED = "validated", "measured", "documented"


class Cell(NamedTuple):
    verdict: str
    label: str
    reason: str
    command: str
    evidence: str


class Grid(NamedTuple):
    framework: str
    gpus: list[Gpu]
    rows: dict[str, list[Cell]]
    runs: Sequence[Validation] = ()  # of this framework, on any GPU


def typical_gpus(matrix: Matrix) -> list[Gpu]:
    return [matrix.gpus.find(name) for name in matrix.gpus.typical]


def grid(columns: list[FrameworkSpec], every_patch: bool, matrix: Matrix) -> Grid:
    """Each column is the same request for another GPU. A cell is what `make` would choose for that release."""
    framework, releases = columns[0].framework.name, matching_releases(columns[0])
    runs = [run for run in matrix.validations if run.framework == framework]
    if not every_patch:
        shown = {*_last_patches(releases), *(run.version for run in runs)}
        releases = [release for release in releases if release in shown]
    rows = {}
    for release in releases:
        rows[release] = [_cell(wanted, release, matrix) for wanted in columns]
    return Grid(framework, [wanted.gpus[0] for wanted in columns], rows, runs)


def _last_patches(newest_first: list[str]) -> list[str]:
    last: dict[str, str] = {}
    for release in newest_first:
        last.setdefault(series(release), release)
    return list(last.values())


def _cell(wanted: FrameworkSpec, release: str, matrix: Matrix) -> Cell:
    ways, gpu = options(wanted, release, matrix), wanted.gpus[0]
    pinned = wanted.request._replace(framework=(f"{wanted.framework.name}=={release}",)).command_line("check")
    if not ways:
        return Cell(FAIL, "-", f"There is no build of {release} for {wanted.platform}.", pinned, DOCUMENTED)
    best = ways[0]
    evidence = MEASURED if best.stack.build.source else DOCUMENTED
    reason = " ".join(finding.message for finding in best.findings) or f"{best.stack} has machine code for {gpu}."
    if not best.runs:
        label = "-" if best.verdict == FAIL else "?"
        return Cell(best.verdict, label, reason, pinned, evidence)
    label = best.stack.build.index or best.stack.cuda
    if best.findings:
        label += "!"
    runs = _runs_of(best.stack, gpu, matrix)
    same_build = [run for run in runs if agree(run.cuda, best.stack.build.cuda) and not best.stack.compat]
    if same_build:
        label += "*"
        evidence = VALIDATED
        reason += f" The smoke suite has passed on this GPU, with driver {same_build[0].driver or 'unknown'}."
    elif runs:
        reason += f" The smoke suite has passed on this GPU with another build, for CUDA {runs[0].cuda}."
    return Cell(best.verdict, label, reason, request_for(wanted, best.stack).command_line("make"), evidence)


def _runs_of(stack: Stack, gpu: Gpu, matrix: Matrix) -> list[Validation]:
    """Of this release, on this model. A run on another GPU of the same capability does not count."""
    wanted = (stack.framework.name, stack.build.version, gpu.name)
    return [run for run in matrix.validations if run.cuda and (run.framework, run.version, run.gpu) == wanted]
