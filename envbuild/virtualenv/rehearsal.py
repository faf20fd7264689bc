"""Trying a project's imports before any image is built: in a virtual environment, and confined."""

import platform
import shutil
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import Unknown
from envbuild.folder.environment import Environment
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.project import Local
from envbuild.projects.tree import Tree
from envbuild.resolve.uv import NoSolution, Uv
from envbuild.suite.confinement import why_unavailable
from envbuild.suite.entries import Attempt, try_entry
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

    @property
    def failure(self) -> Attempt | None:
        return next((one for one in self.attempts if one.error and not one.needs_the_machine), None)

    @property
    def progress(self) -> tuple[int, int]:
        return len(self.attempts), self.attempts[-1].line if self.attempts else 0


class Rehearsal:
    def __init__(self, scratch: Path, tree: Tree, uv: Uv, matrix: Matrix, progress: Show) -> None:
        self._uv, self._matrix, self._progress = uv, matrix, progress
        self._venv, self._project, self._python = Venv(scratch / "venv", uv), tree.root, ""

    def run(self, environment: Environment, files: Mapping[str, str]) -> Outcome:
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
