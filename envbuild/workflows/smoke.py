"""`smoke`: run the suite at each location, side by side, and gather the reports."""

import json
import re
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.errors import BadInput, EnvbuildError
from envbuild.core.findings import FAIL, UNKNOWN, Finding, ranked
from envbuild.folder.lock import Lock
from envbuild.folder.run_settings import RunSettings
from envbuild.folder.update import read_config
from envbuild.matrix.catalogue import Matrix
from envbuild.render.smoke_config import expected_on_host
from envbuild.runners.dispatch import gpus_at, on_nodes, run_job
from envbuild.runners.image_files import checked_image
from envbuild.runners.job import Job, Watch
from envbuild.runners.location import HOST, Location
from envbuild.stack.request import read_framework
from envbuild.suite import views
from envbuild.suite.config import DEFAULT_TIMEOUT, Choices, Expected, ExpectedGpu, is_chosen
from envbuild.suite.main import EVENT, encode
from envbuild.suite.matching import shows
from envbuild.suite.process import module_command
from envbuild.suite.report import Report, Step
from envbuild.suite.trial.records import DEFAULT_STEPS, TRAINING, Trial
from envbuild.virtualenv.state import suite_command
from envbuild.workflows.in_venv import ChosenVenv, choose_venv, without_engine
from envbuild.workflows.jobs import (
    JobFolder,
    default_folder,
    launcher_for,
    locations_for,
    read_source,
    with_usual_variables,
)
from envbuild.workflows.run import RunOptions, training_job
from envbuild.workflows.smoke_nodes import AllReduce, all_reduce_command
from envbuild.workflows.smoke_training import complete_report, make_trial_job, place_trial
from envbuild.world.files import read_text, write_text
from envbuild.world.processes import Deadline, Show

MAX_CHECKS = 64 << 10  # they travel in one argument


class SmokeOptions(NamedTuple):
    on: tuple[str, ...] = ()
    device: str = "gpu"
    gpus: str = "all"
    image: str = ""
    framework: str = ""  # for the host; by default every one that is installed
    engine: str = ""
    only: tuple[str, ...] = ()
    checks: tuple[Path, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    wait: float = 3600
    nodes: int = 0  # an all-reduce across so many, in place of the suite
    junit: Path | None = None
    progress: Show = lambda _: None
    venv: Path | None = None
    command: tuple[str, ...] = ()  # a training, in place of the one that the folder has saved
    steps: int = DEFAULT_STEPS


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

    choices = _make_choices(folder, source.lock, options)
    suite = _Suite(source, _read_lock_hash(folder), choices, matrix, options, Deadline(options.wait), venv)
    runs = [_Run(suite, location) for location in locations]
    with ThreadPoolExecutor(len(runs)) as pool:
        try:
            reports = list(pool.map(_Run.report, runs))
        finally:
            suite.deadline.cancel()  # on an interrupt, each run ends and removes its container or job
    if options.junit:
        write_text(options.junit, views.junit(reports))
    return Smoked(source.lock, reports)


def _make_choices(folder: Path | None, lock: Lock | None, options: SmokeOptions) -> Choices:
    scripts = options.checks
    gpus: tuple[ExpectedGpu, ...] = ()
    if folder and lock:
        scripts = (*(folder / path for path in lock.request.checks), *scripts)
        gpus = tuple(ExpectedGpu(*gpu) for gpu in lock.plan.gpus)
    command = options.command
    if lock and not command and not options.nodes and is_chosen(TRAINING, options.only):
        config = read_config(folder) if folder else None
        command = (config or lock).request.command
    training = Trial(command, steps=options.steps) if command else None
    return Choices(options.device, options.timeout, options.only, _read_checks(scripts), gpus, training)


def _read_lock_hash(folder: Path | None) -> str:
    """The hash of the folder's locks, which an image built from it reports."""
    found = folder and re.search(r'"lock": "(sha256:\w+)"', read_text(folder / "smoke/expected.json") or "")
    return found[1] if found else ""


def _read_checks(paths: tuple[Path, ...]) -> dict[str, str]:
    checks: dict[str, str] = {}
    for path in paths:
        text = read_text(path)
        if text is None:
            raise BadInput(f"The check script {path} does not exist.", "Correct --check.")
        if path.name in checks:
            raise BadInput(f"The check script {path} has the name of another.", "Correct --check.")
        checks[path.name] = text
    if len(json.dumps(checks)) > MAX_CHECKS:
        message = f"The check scripts are larger than {MAX_CHECKS >> 10} kB together."
        raise BadInput(message, "Put long code into a package.")
    return checks


class _Suite(NamedTuple):
    """What the runs at all locations share."""

    source: JobFolder
    locked: str
    choices: Choices
    matrix: Matrix
    options: SmokeOptions
    deadline: Deadline
    venv: ChosenVenv | None

    def job(self, location: Location) -> Job:
        if self.choices.training:
            return self._trial_job(location, self.choices.training)
        job = self._job(location)
        return self.venv.around(job) if self.venv else job

    def _command(self, location: Location, choices: Choices) -> tuple[str, ...]:
        if self.venv:
            return *suite_command(self.venv.path), "--events", encode(choices.as_json())
        if location.kind == "host":
            return *module_command("main"), "--events", encode(self._on_the_host().as_json() | choices.as_json())
        return "python", "/opt/envbuild/smoke", "--events", encode(choices.as_json())

    def _trial_job(self, location: Location, trial: Trial) -> Job:
        options = self.options
        has_container = not self.venv and location.kind != "host"
        trial = place_trial(trial, bool(options.command), self.source, has_container)
        command = self._command(location, self.choices._replace(training=trial))
        settings = RunSettings(gpus=options.gpus if options.device == "gpu" else "none")
        as_run = RunOptions(image=options.image, engine=options.engine, settings=settings, progress=options.progress)
        source = self.source._replace(project=self.source.project or Path.cwd())
        job = training_job(command, source, location, self.matrix, as_run, self.venv)
        return make_trial_job(job, source, location, self.matrix)

    def _job(self, location: Location) -> Job:
        options = self.options
        lock = self.source.lock
        gpus = gpus_at(location, options.gpus if options.device == "gpu" else "none")
        job = Job(self._command(location, self.choices), gpus=gpus)
        if not self.venv and location.kind != "host":
            job = job._replace(image=options.image, published=bool(options.image), engine=options.engine)
            if lock:
                job = job._replace(image=options.image or lock.image, planned_gpus=lock.plan.gpus)
            if lock and lock.request.entry and self.source.project and self.source.project.is_dir():
                job = job._replace(project=self.source.project, project_read_only=True)
        if not options.nodes:
            return job
        if not location.is_scheduler:
            raise BadInput(f"{location.text} has no nodes to test.", "Use --nodes with --on slurm or kubernetes.")
        launcher = launcher_for(lock, self.matrix)
        settings = with_usual_variables(RunSettings(), self.source, HOST if self.venv else location, self.matrix)
        job = job._replace(command=all_reduce_command(launcher.framework), settings=settings)
        return on_nodes(job, location, options.nodes, launcher.script)

    def _on_the_host(self) -> Expected:
        """The expectations for this Python, which an image would hold in its expected.json."""
        names = [self.options.framework]
        if not self.options.framework:
            names = [name for name in self.matrix.framework_names if find_spec(name)]
        return expected_on_host(names, self.matrix)


class _Run:
    """Reads the events that the job prints at one location."""

    def __init__(self, suite: _Suite, location: Location) -> None:
        self.suite = suite
        self.location = location
        self.job = suite.job(location)
        self.steps: list[Step] = []
        self.result: Report | None = None
        self.other_lines: deque[str] = deque(maxlen=60)
        self.all_reduce = None
        if self.job.nodes:
            framework = launcher_for(suite.source.lock, suite.matrix).framework
            device = "gpu" if self.job.gpus else "cpu"
            self.all_reduce = AllReduce(framework, self.job.nodes, device, suite.matrix)

    def report(self) -> Report:
        problem = None
        watch = Watch(self._read_line, self.suite.options.progress, self.suite.deadline)
        try:
            status = run_job(self.job, self.location, watch)
        except EnvbuildError as error:  # a report that has come stands, whatever became of its job
            problem = error.finding
        else:
            if self.all_reduce and (result := self.all_reduce.report(status, self._last_output())):
                self.result = result
                self._show(result.steps[0])
        if self.result:
            report = self._check_image_matches(self.result)
            if self.job.trial:
                report = complete_report(report, self.suite.source.project, self.suite.matrix)
        else:
            report = Report(
                (problem or self._explain_missing_report(),), self.suite.options.device, steps=tuple(self.steps)
            )
        return report._replace(
            target=self.location.text, image=None if self.location.kind == "host" else self.job.image or None
        )

    def _check_image_matches(self, result: Report) -> Report:
        """A tag can be moved, and a machine can hold an old image under it."""
        if (self.location.kind == "host" and not self.suite.venv) or self.suite.locked in ("", result.lock):
            return result
        if self.all_reduce and result.verdict in (FAIL, UNKNOWN):  # only a process that finishes names its image
            return result
        message = "The image that ran has other packages than this folder locks, so the folder's was not tested."
        fix = "Build and push the folder again. To test that image by itself, run this away from the folder."
        if self.suite.venv:
            message = message.replace("The image", "The virtual environment")
            fix = f"Run `envbuild install --venv {self.suite.venv.path}` again."
        findings = ranked([*result.findings, Finding("other-image", UNKNOWN, message, fix)])
        return result._replace(findings=tuple(findings), gpu_validated=False)

    def _read_line(self, line: str) -> None:
        _, marked, text = line.partition(EVENT)
        if not marked:
            if not (self.all_reduce and self.all_reduce.read(line)):
                self.other_lines.append(line)
            return
        try:
            event = json.loads(text)
        except ValueError:
            return
        if "report" in event:
            self.result = Report.from_json(event["report"])
        if "step" in event:
            self.steps.append(Step.from_json(event["step"]))
            self._show(self.steps[-1])

    def _show(self, step: Step) -> None:
        row = views.row(step)
        if len(self.suite.options.on) > 1:
            row += f"  [{self.location.text}]"
        self.suite.options.progress(row)

    def _last_output(self) -> str:
        return "\n".join(self.other_lines).strip()[-600:]

    def _explain_missing_report(self) -> Finding:
        said = self._last_output()
        for symptom in self.suite.matrix.symptoms:
            if symptom.cause.startswith(("no-gpu", "driver")) and shows(symptom.pattern, said):
                return Finding(symptom.cause, UNKNOWN, f"No GPU was tested. {symptom.meaning}\n{said}", symptom.advice)
        return Finding("smoke-unfinished", UNKNOWN, f"The suite gave no report, so no GPU was tested.\n{said}")
