"""`matrix add`: put the runs in `smoke --json` reports into the record of what has been validated."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.version import Version

from envbuild.core.errors import BadInput
from envbuild.core.versions import is_driver, series
from envbuild.machine.gpus import identify
from envbuild.machine.nvidia_smi import Card
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.validated import Validation
from envbuild.matrix.schema import NAME, NUMBER
from envbuild.measure.rows import rows_as_toml
from envbuild.suite.kernel import IN_EVERY_RUN
from envbuild.suite.report import PASS, FoundGpu, Report
from envbuild.world.files import read_text, write_text

_WHOLE_RUN = "Give the output of `envbuild smoke --json`, from a run on a GPU with no --only."


class Added(NamedTuple):
    runs: list[Validation]  # those that the folder did not have
    file: Path


def add_reports(paths: Sequence[Path], folder: Path, matrix: Matrix) -> Added:
    """Nothing is written unless every report is good."""
    runs = [run for path in paths for run in _read(path, matrix)]
    file = folder / "validated.toml"
    kept = Layers([folder]).rows(Validation, "run", "validated")
    new = [run for run in dict.fromkeys(runs) if run not in kept]
    if new:
        write_text(file, rows_as_toml("run", sorted([*kept, *new]), "envbuild matrix add"))
    return Added(new, file)


def _read(path: Path, matrix: Matrix) -> list[Validation]:
    text = read_text(path)
    if text is None:
        raise BadInput(f"{path} does not exist.", _WHOLE_RUN)
    runs: list[Validation] = []
    try:
        data = json.loads(text)
        for target in data.get("targets", [data]):  # the suite in an image prints one target's report by itself
            report = Report.from_json(target)
            if report.gpu_validated is True and report.device == "gpu" and not report.findings:
                runs += _runs(report, path, matrix)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        raise BadInput(f"{path} is not a report of the smoke suite.", _WHOLE_RUN) from None
    if not runs:
        raise BadInput(f"{path} validates no GPU.", _WHOLE_RUN)
    return runs


def _runs(report: Report, path: Path, matrix: Matrix) -> Iterator[Validation]:
    driver = report.driver.version if report.driver else None
    where = "host" if report.lock is None else "image"
    for name, version in report.frameworks.items():
        if name not in matrix.framework_names:
            raise BadInput(f"{path} is of {name!r}, which is not a framework in the matrix.", _WHOLE_RUN)
        for gpu in report.gpus:
            kernels = _passed(report, name, gpu)
            if not kernels:
                continue  # the kernels run on one GPU of each model
            if left_out := [kernel for kernel in IN_EVERY_RUN if kernel not in kernels]:
                raise BadInput(f"{path} is of a partial run: {name} did not run {', '.join(left_out)}.", _WHOLE_RUN)
            yield Validation(
                gpu=identify(Card(gpu.name, "", capability=gpu.capability), matrix).name,
                framework=name,
                version=Version(version).public,
                where=where,
                kernels=kernels,
                cuda=_cuda(matrix.framework(name), Version(version), report),
                driver=driver if driver and is_driver(driver) else "",
            )


def _passed(report: Report, framework: str, gpu: FoundGpu) -> tuple[str, ...]:
    """With several frameworks, a step's name begins with its framework's."""
    names = []
    for step in report.steps:
        owner, _, name = step.name.rpartition(":")
        if (step.layer, step.status, step.gpu) == ("kernel", PASS, gpu.index) and owner in ("", framework):
            names.append(NAME(name))
    return tuple(names)


def _cuda(framework: Framework, version: Version, report: Report) -> str:
    """Which of the release's builds ran, if that can be told."""
    if tag := re.fullmatch(r"cu(\d+)(\d)", version.local or ""):
        return f"{tag[1]}.{tag[2]}"
    is_another_build = framework.traits.cuda_is_built_in and report.lock is None  # conda's, or one from source
    if version.local or is_another_build:
        return ""
    if framework.name in report.built_with:
        return str(NUMBER(report.built_with[framework.name]))
    cudas = {series(build.cuda) for build in framework.rows.get(version.public, []) if build.cuda}
    return cudas.pop() if len(cudas) == 1 else ""
