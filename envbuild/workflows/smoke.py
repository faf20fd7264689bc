"""`smoke`: run the suite at each location, side by side, and gather the reports."""

import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import Finding, ranked
from envbuild.folder.lock import Lock
from envbuild.matrix.catalogue import Matrix
from envbuild.runners.image_files import checked_image
from envbuild.stack.request import read_framework
from envbuild.suite import views
from envbuild.suite.report import Report
from envbuild.workflows.in_venv import choose_venv, without_engine
from envbuild.workflows.jobs import JobFolder, default_folder, locations_for, read_source
from envbuild.workflows.smoke_events import SmokeRun
from envbuild.workflows.smoke_jobs import SmokeSuite
from envbuild.workflows.smoke_options import SmokeOptions, make_choices
from envbuild.world.files import read_text, write_text
from envbuild.world.processes import Deadline


class Smoked(NamedTuple):
    lock: Lock | None
    reports: list[Report]

    @property
    def gpu_validated(self) -> bool:
        return all(report.gpu_validated for report in self.reports)

    @property
    def findings(self) -> list[Finding]:
        findings = []
        for report in self.reports:
            for finding in report.findings:
                if len(self.reports) > 1:
                    finding = finding._replace(message=f"{report.target}: {finding.message}")
                findings.append(finding)
        return ranked(findings)

    def text(self) -> str:
        return "\n\n".join(map(views.summary, self.reports))

    def fields(self) -> dict[str, Any]:
        """The fields of the JSON result."""
        trainings = [report.training for report in self.reports if report.training]
        least = min(trainings, key=lambda training: training.steps, default=None)
        return {
            "plan": self.lock and self.lock.plan.as_json(),
            "gpu_validated": self.gpu_validated,
            "training": least and least.as_json(),
            "targets": [report.as_json() for report in self.reports],
        }


def smoke_folder(folder: Path | None, matrix: Matrix, options: SmokeOptions) -> Smoked:
    options = options._replace(on=tuple(dict.fromkeys(options.on)))
    if options.framework:
        options = options._replace(framework=read_framework(options.framework, matrix)[0].name)
    options = options._replace(image=options.image and checked_image(options.image))
    if options.nodes and (options.only or options.checks or options.command):
        fix = "Use --only, --check and a command in a run without it."
        raise BadInput("--nodes runs an all-reduce and nothing else.", fix)
    locations = locations_for(options.on, folder, options.image, options.progress)
    if venv := choose_venv(options.venv, locations, options.image):
        locations, folder = list(map(without_engine, locations)), folder or venv.folder
    else:
        folder = folder or default_folder(locations, options.image)
    source = read_source(folder) if folder else JobFolder()

    choices = make_choices(folder, source.lock, options)
    suite = SmokeSuite(
        source=source,
        locked=_read_lock_hash(folder),
        choices=choices,
        matrix=matrix,
        options=options,
        deadline=Deadline(options.wait),
        venv=venv,
    )
    runs = [SmokeRun(suite, location) for location in locations]
    with ThreadPoolExecutor(len(runs)) as pool:
        try:
            reports = list(pool.map(SmokeRun.report, runs))
        finally:
            suite.deadline.cancel()  # on an interrupt, each run ends and removes its container or job
    if options.junit:
        write_text(options.junit, views.junit(reports))
    return Smoked(source.lock, reports)


def _read_lock_hash(folder: Path | None) -> str:
    """The hash of the folder's locks, which an image built from it reports."""
    found = folder and re.search(r'"lock": "(sha256:\w+)"', read_text(folder / "smoke/expected.json") or "")
    return found[1] if found else ""
