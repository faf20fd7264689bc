"""The job that `smoke` runs at a location: the suite, a trial or an all-reduce."""

from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.run_settings import RunSettings
from envbuild.matrix.catalogue import Matrix
from envbuild.render.smoke_config import expected_on_host
from envbuild.runners.dispatch import gpus_at, on_nodes
from envbuild.runners.job import Job
from envbuild.runners.location import HOST, Location
from envbuild.suite.config import Choices, Expected
from envbuild.suite.main import encode
from envbuild.suite.process import module_command
from envbuild.suite.trial.records import Trial
from envbuild.virtualenv.state import suite_command
from envbuild.workflows.in_venv import ChosenVenv
from envbuild.workflows.jobs import JobFolder, launcher_for, with_usual_variables
from envbuild.workflows.run import RunOptions, training_job
from envbuild.workflows.smoke_nodes import all_reduce_command
from envbuild.workflows.smoke_options import SmokeOptions
from envbuild.workflows.smoke_training import make_trial_job, place_trial
from envbuild.world.processes import Deadline


class SmokeSuite(NamedTuple):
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
        settings = RunSettings(gpus=options.gpus_to_use)
        as_run = RunOptions(image=options.image, engine=options.engine, settings=settings, progress=options.progress)
        source = self.source._replace(project=self.source.project or Path.cwd())
        job = training_job(command, source, location, self.matrix, as_run, self.venv)
        return make_trial_job(job, source, location, self.matrix)

    def _job(self, location: Location) -> Job:
        options = self.options
        lock = self.source.lock
        gpus = gpus_at(location, options.gpus_to_use)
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
        here = HOST if self.venv else location  # whose home and variables the job has
        settings = with_usual_variables(RunSettings(), self.source, here, self.matrix)
        job = job._replace(command=all_reduce_command(launcher.framework), settings=settings)
        return on_nodes(job, location, options.nodes, launcher.script)

    def _on_the_host(self) -> Expected:
        """The expectations for this Python, which an image would hold in its expected.json."""
        names = [self.options.framework]
        if not self.options.framework:
            names = [name for name in self.matrix.framework_names if find_spec(name)]
        return expected_on_host(names, self.matrix)
