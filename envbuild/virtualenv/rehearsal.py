"""Trying a project's imports and its training before any image is built: in a virtual environment, and confined."""

import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.findings import Finding
from envbuild.folder.environment import Environment
from envbuild.folder.job_variables import job_variables
from envbuild.folder.run_settings import WORKSPACE
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.project import Local
from envbuild.projects.tree import Tree
from envbuild.render.files import image_variables
from envbuild.render.smoke_config import trial_rules
from envbuild.resolve.uv import NoSolution, Uv
from envbuild.suite.confinement import WITHOUT_GPU, why_unavailable
from envbuild.suite.entries import SECONDS, Attempt, try_entry
from envbuild.suite.trial.records import Trial
from envbuild.suite.trial.run import Tried, run_trial
from envbuild.suite.trial.shelter import Setting
from envbuild.suite.trial.verdict import FAILED, complaint, judge
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.interpreter import find_python
from envbuild.virtualenv.locks import Locks, sort_locks
from envbuild.virtualenv.own_packages import install_own
from envbuild.world.processes import Show


class Outcome(NamedTuple):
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
        return next((one for one in self.attempts if one.error and not one.needs_the_machine), None)

    @property
    def progress(self) -> tuple[int, ...]:
        """Greater is further."""
        if self.trained:
            lines = self.trained.error.lines if self.trained.error else ()
            return 1, self.trained.training.steps, *lines[:1]
        return 0, len(self.attempts), self.attempts[-1].line if self.attempts else 0


class Training(NamedTuple):
    """How the request's command may run."""

    is_trusted: bool = False  # it gets the network, the credentials and the home
    has_gpu: bool = False  # this machine has the one that the lock is for


class Rehearsal:
    def __init__(self, scratch: Path, tree: Tree, uv: Uv, matrix: Matrix, progress: Show, training: Training) -> None:
        self._uv, self._matrix, self._progress, self._training = uv, matrix, progress, training
        self._venv, self._project, self._python = Venv(scratch / "venv", uv), tree.root, ""

    def run(self, environment: Environment, files: Mapping[str, str]) -> Outcome:
        outcome = self._install_and_import(environment, files)
        if outcome.unbuilt or outcome.failure or not environment.plan.wanted.request.command:
            return outcome
        tried = self._train(environment)
        verdict = judge(tried, self._training.has_gpu)
        if verdict and verdict.cause == "cpu-fallback":  # the CUDA libraries that are not wheels were left out
            verdict = None
        return outcome._replace(trained=tried, verdict=verdict)

    def _train(self, environment: Environment) -> Tried:
        request, has_gpu = environment.plan.wanted.request, self._training.has_gpu
        self._progress(f"Trying the first steps of {shlex.join(request.command)}")
        variables = job_variables(request, environment.pins, self._matrix, str(Path.home()), has_gpu)
        variables = {name: value for name, value in variables.items() if name not in os.environ}
        for name, value, extends in image_variables(environment):
            value = re.sub(rf"(?<![^:]){WORKSPACE}(?![^/:])", lambda _: str(self._project), value)
            variables[name] = f"{value}:{os.environ.get(name, '')}" if extends else value
        variables["VIRTUAL_ENV"] = str(self._venv.path)
        variables["PATH"] = f"{self._venv.path / 'bin'}:{variables.get('PATH', os.environ.get('PATH', ''))}"
        if not has_gpu:
            variables |= WITHOUT_GPU
        setting = Setting(self._project, self._venv.python, SECONDS, variables, self._training.is_trusted)
        return run_trial(Trial(request.command, str(self._project)), trial_rules(self._matrix), setting)

    def _install_and_import(self, environment: Environment, files: Mapping[str, str]) -> Outcome:
        plan, workspace, locks = environment.plan, environment.workspace, sort_locks(files)
        assert workspace
        if sys.platform != "linux" or platform.machine() != plan.wanted.platform.cpu:
            message = f"The lock is for {plan.wanted.platform.oci}, and cannot be installed on this machine."
            raise Unknown(
                "imports-unproven", message, "Mend it on such a machine. `envbuild build` also tries the imports."
            )
        self._progress(f"Installing the lock for Python {plan.python}")
        if plan.python != self._python:
            shutil.rmtree(self._venv.path, ignore_errors=True)
            self._venv.create(find_python(plan.python, self._uv, self._progress))
            self._python = plan.python
        # A package that compiles its kernels only when they are used installs at once. Any other takes nvcc and hours.
        rows = [self._matrix.packages.compiled(name) for name in environment.sources.compiled]
        quick = all(row and row.nvcc_at_run_time for row in rows)
        try:
            self._venv.sync_wheels(locks.wheels)
            self._build([*locks.plain, *(locks.compiled if quick else ())], locks)
        except NoSolution as error:
            if not error.unbuildable and "Failed to build" not in error.explanation:  # no change of request helps
                message = f"uv could not install the lock.\n{error.explanation}"
                raise Unknown("build-unfinished", message, "Check the disk and the indexes, and try again.") from None
            return Outcome([], error.unbuildable[0] if error.unbuildable else "a package", error.explanation)
        left_out = () if quick else tuple(sorted(environment.sources.compiled))
        if why_unavailable():  # no entry will run, so its packages need not be built
            return Outcome(self._try(environment), left_out=left_out)
        packages = (*environment.sources.locals, *workspace.editable)
        self._install([local for local in packages if not local.native], environment, locks)
        attempts = self._try(environment)
        native = [local for local in packages if local.native]
        if native and attempts and attempts[-1].error and not attempts[-1].importer and not attempts[-1].provider:
            self._install(native, environment, locks)  # only now, since compiling can take long
            attempts = self._try(environment)
        return Outcome(attempts, left_out=(*left_out, *(local.name for local in native if local.cuda)))

    def _build(self, texts: list[str], locks: Locks) -> None:
        for text in texts:
            with self._venv.building(locks.build_tools, f"{self._python} {locks.built_against}") as building:
                self._venv.build_lock(text, building)

    def _install(self, packages: list[Local], environment: Environment, locks: Locks) -> None:
        assert environment.workspace
        include = environment.plan.wanted.request.include
        variables = dict(environment.workspace.variables)
        for local in packages:
            self._progress(f"Installing {local.name}")
            try:
                with self._venv.building(locks.editable_tools or locks.build_tools, "editable", variables) as building:
                    install_own(self._venv, self._project, local.path, True, building, include)
            except NoSolution:  # as in the image, its code is still on the path
                self._progress(f"{local.name} did not install")

    def _try(self, environment: Environment) -> list[Attempt]:
        assert environment.workspace
        attempts = []
        for entry in environment.workspace.entries:
            self._progress(f"Trying the imports of {entry.path}")
            entry = entry._replace(folders=(*entry.folders, *environment.import_roots))
            attempts.append(attempt := try_entry(entry, self._project, self._venv.python))
            if attempt.error and not attempt.needs_the_machine:
                break
        return attempts
