"""Trying a project's imports and its training before any image is built: in a virtual environment, and confined."""

import os
import platform
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.findings import Finding
from envbuild.folder.config import Config
from envbuild.folder.environment import Environment
from envbuild.folder.job_variables import job_variables
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.tree import Tree
from envbuild.render.files import render
from envbuild.render.recipe import recipe_of
from envbuild.render.smoke_config import trial_rules
from envbuild.render.templates import load_templates
from envbuild.resolve.uv import Uv
from envbuild.resolve.uv_errors import NoSolution
from envbuild.suite.confinement import WITHOUT_GPU, why_unavailable
from envbuild.suite.entries import SECONDS, Attempt, try_entry
from envbuild.suite.trial.records import Trial
from envbuild.suite.trial.run import Tried, run_trial
from envbuild.suite.trial.shelter import TrialSetting
from envbuild.suite.trial.verdict import FAILED, complaint, judge
from envbuild.virtualenv.activation import activated_variables, write_activation
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.locks import Locks, sort_locks
from envbuild.virtualenv.steps import Installation
from envbuild.world.processes import Show


class RehearsalResult(NamedTuple):
    attempts: list[Attempt]  # up to the first that failed, and not for want of this machine
    unbuilt: str = ""  # a source package that did not build, before any entry was tried
    unbuilt_log: str = ""
    left_out: tuple[str, ...] = ()  # what holds CUDA code, which only the image compiles
    trained: Tried | None = None  # if there is a command, and the imports let it start
    verdict: Finding | None = None  # on that, unless it took its steps

    @property
    def failure(self) -> Attempt | None:
        """The error to mend."""
        if self.trained and self.verdict and self.verdict.cause == FAILED:
            return self.trained.error or Attempt("The training", complaint(self.trained))
        return next((attempt for attempt in self.attempts if attempt.error and not attempt.needs_the_machine), None)

    @property
    def progress(self) -> tuple[int, ...]:
        """Greater is further."""
        if self.trained:
            lines = self.trained.error.lines if self.trained.error else ()
            return 1, self.trained.training.steps, *lines[:1]
        last_line = self.attempts[-1].line if self.attempts else 0
        return 0, len(self.attempts), last_line


class TrainingAccess(NamedTuple):
    """How the request's command may run."""

    is_trusted: bool = False  # it gets the network, the credentials and the home
    has_gpu: bool = False  # this machine has the one that the lock is for


class Rehearsal:
    """It takes the steps of `install`, less those that need nvcc."""

    def __init__(
        self, scratch: Path, tree: Tree, uv: Uv, matrix: Matrix, progress: Show, training: TrainingAccess
    ) -> None:
        self._matrix, self._progress, self._training = matrix, progress, training
        self._venv, self._project = Venv(scratch / "venv", uv), tree.root
        self._templates = load_templates()

    def run(self, environment: Environment) -> RehearsalResult:
        files, _ = render(environment, self._templates, self._matrix, Config(environment.plan.wanted.request))
        outcome = self._install_and_import(environment, files)
        if outcome.unbuilt or outcome.failure or not environment.plan.wanted.request.command:
            return outcome
        tried = self._train(environment)
        return outcome._replace(trained=tried, verdict=judge(tried, self._training.has_gpu))

    def _train(self, environment: Environment) -> Tried:
        request, has_gpu = environment.plan.wanted.request, self._training.has_gpu
        self._progress(f"Trying the first steps of {shlex.join(request.command)}")
        variables = job_variables(request, environment.pins, self._matrix, str(Path.home()), has_gpu)
        variables = {name: value for name, value in variables.items() if name not in os.environ}
        variables |= activated_variables(self._venv)
        if not has_gpu:
            variables |= WITHOUT_GPU
        setting = TrialSetting(self._project, self._venv.python, SECONDS, variables, self._training.is_trusted)
        return run_trial(Trial(request.command, str(self._project)), trial_rules(self._matrix), setting)

    def _install_and_import(self, environment: Environment, files: Mapping[str, str]) -> RehearsalResult:
        plan = environment.plan
        if sys.platform != "linux" or platform.machine() != plan.wanted.platform.cpu:
            message = f"The lock is for {plan.wanted.platform.oci}, and cannot be installed on this machine."
            raise Unknown(
                "imports-unproven", message, "Mend it on such a machine. `envbuild build` also tries the imports."
            )
        self._progress(f"Installing the lock for Python {plan.python}")
        # A package that compiles its kernels only when they are used installs at once. Any other takes nvcc and hours.
        rows = [self._matrix.packages.compiled(name) for name in environment.sources.compiled]
        is_quick = all(row and row.nvcc_at_run_time for row in rows)
        left_out = () if is_quick else tuple(sorted(environment.sources.compiled))
        recipe = recipe_of(environment)
        own = tuple(package._replace(editable=True, cuda=False) for package in recipe.packages)
        locks = self._without_nvcc(sort_locks(files), is_quick)
        self._venv.path.mkdir(exist_ok=True)
        steps = Installation(
            self._venv, plan.summary(), locks, recipe._replace(packages=own, nvcc_stays=False), self._progress
        )
        try:
            steps.locked_packages(files, self._templates, jobs=1)
        except NoSolution as error:
            if not error.unbuildable and "Failed to build" not in error.explanation:  # no change of request helps
                message = f"uv could not install the lock.\n{error.explanation}"
                raise Unknown("build-unfinished", message, "Check the disk and the indexes, and try again.") from None
            unbuildable = error.unbuildable[0] if error.unbuildable else "a package"
            return RehearsalResult([], unbuildable, error.explanation)
        if why_unavailable():  # no entry will run, so its packages need not be built
            return RehearsalResult(self._try(environment), left_out=left_out)
        include = plan.wanted.request.include
        steps.own_packages([package for package in own if not package.native], self._project, include, jobs=1)
        attempts = self._try(environment)
        native = [package for package in own if package.native]
        if native and attempts and attempts[-1].error and not attempts[-1].importer and not attempts[-1].provider:
            steps.own_packages(native, self._project, include, jobs=1)  # only now, since compiling can take long
            attempts = self._try(environment)
        assert environment.workspace
        packages = (*environment.sources.locals, *environment.workspace.editable)
        with_cuda = [local.name for local in packages if local.native and local.cuda]
        return RehearsalResult(attempts, left_out=(*left_out, *with_cuda))

    def _without_nvcc(self, locks: Locks, with_compiled: bool) -> Locks:
        wanted = ("packages", "cuda") if self._training.has_gpu else ("packages",)
        plain = (*locks.plain, *locks.compiled) if with_compiled else locks.plain
        return locks._replace(
            plain=plain,
            compiled=(),
            editable_tools=locks.editable_tools or locks.build_tools,
            conda={name: links for name, links in locks.conda.items() if name in wanted},
        )

    def _try(self, environment: Environment) -> list[Attempt]:
        assert environment.workspace
        write_activation(self._venv, recipe_of(environment), self._project, False, self._templates)
        attempts = []
        for entry in environment.workspace.entries:
            self._progress(f"Trying the imports of {entry.path}")
            entry = entry._replace(folders=(*entry.folders, *environment.import_roots))
            attempts.append(attempt := try_entry(entry, self._project, self._venv.python))
            if attempt.error and not attempt.needs_the_machine:
                break
        return attempts
