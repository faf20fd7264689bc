"""The steps of an installation, in the Dockerfile's order. One that was done with the same input is passed over."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.core.errors import Failed
from envbuild.core.findings import WARN, Finding
from envbuild.core.locked_plan import LockedPlan
from envbuild.core.versions import major
from envbuild.folder.lock import fingerprint
from envbuild.folder.pins import Move, parse_pins
from envbuild.folder.recipe import OwnPackage, Recipe
from envbuild.projects.tree import read_tree
from envbuild.render.templates import Templates
from envbuild.resolve.uv_errors import NoSolution
from envbuild.virtualenv.activation import copy_scripts, take_project_off_the_path
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.interpreter import find_python
from envbuild.virtualenv.locks import Locks, identity
from envbuild.virtualenv.own_packages import install_own
from envbuild.virtualenv.relocation import relocate_scripts
from envbuild.virtualenv.state import OURS, State, read_state, write_state
from envbuild.world.downloads import Downloads
from envbuild.world.processes import Show, quietly

# What an editable package's build reads. Its Python code is live, and needs no build.
_BUILT_FROM = re.compile(r"(^|/)(setup\.(py|cfg)|pyproject\.toml|CMakeLists\.txt)$|\.(c|cc|cpp|cuh?|h|hpp|pyx|pxd|rs)$")
_BUILD_OUTPUT = re.compile(r"(^|/)(build|[^/]+\.egg-info)/")
_TOOLKITS = ("cuda", "compat", "nvcc", "packages")


class Installation:
    def __init__(self, venv: Venv, plan: LockedPlan, locks: Locks, recipe: Recipe, progress: Show) -> None:
        self.venv, path = venv, venv.path
        self.findings: list[Finding] = []
        self.notes: list[str] = []
        self._plan, self._locks, self._recipe, self._progress = plan, locks, recipe, progress
        self._downloads = Downloads(venv.uv.settings, progress, venv.bundle and venv.bundle.files)
        self._ours = path / OURS
        self._state = read_state(path) or State()
        self._before: dict[str, str] = {}
        self._against = f"{plan.python} {locks.built_against}"

    def locked_packages(self, files: Mapping[str, str], templates: Templates, jobs: int) -> None:
        """All but the project's own."""
        take_project_off_the_path(self.venv)
        self._begin()
        copy_scripts(self.venv, files, templates)
        self._wheels()
        self._toolkits()
        self._sources(jobs)

    def _begin(self) -> None:
        """Make the virtual environment, or mend one that was moved or has lost its Python. Its packages stay."""
        state, path = self._state, str(self.venv.path)
        self._save(finished=False)
        self._before = self.venv.installed()
        if (state.path, self.venv.version) == (path, self._plan.python) and os.path.exists(self.venv.python):
            return
        bundled = self.venv.bundle.python if self.venv.bundle else ()
        interpreter = find_python(self._plan.python, self.venv.uv, self._downloads, bundled)
        if self.venv.version not in ("", self._plan.python):
            self._leave_python()
        self.venv.create(interpreter)
        if state.path != path:
            relocate_scripts(self.venv.path, state.path)
            for step in (*_TOOLKITS, "cuda-home"):  # they hold links by the full path
                self._mark(step, None)
        self._save(path=path, python=self._plan.python)

    def _leave_python(self) -> None:
        """The lock's packages for the earlier Python go. Those that the person added cannot be fetched for them."""
        added, site = self.added_by_hand(), self.venv.site
        self._save(done={step: given for step, given in self._state.done.items() if step in _TOOLKITS})
        ours = sorted(set(self.venv.installed()).difference(added))
        if ours and os.path.exists(self.venv.python):
            self.venv.forget_half_installed(ours)
            self.venv.uninstall(ours)
        if added:
            self.notes.append(
                f"Python is now {self._plan.python}, so install {', '.join(added)} again. Their files stay in {site}."
            )

    def _toolkits(self) -> None:
        for name in _TOOLKITS:
            links = self._locks.conda.get(name, [])
            if self._state.done.get(name) == fingerprint(repr(links)):
                continue
            self._mark(name, None)
            shutil.rmtree(self._ours / name, ignore_errors=True)
            if links:
                from envbuild.virtualenv.toolkits import unpack_toolkit  # rattler is slow to import

                unpack_toolkit(links, self._ours / name, self._downloads)
            self._mark(name, links)

    def _wheels(self) -> None:
        """Packages that the lock has dropped go. Those that the person added stay."""
        wanted = self._locks.names | {package.name for package in self._recipe.packages}
        self.venv.forget_half_installed(wanted.union(self._state.packages))
        installed = self.venv.installed()
        pins = parse_pins(self._locks.wheels) | parse_pins(self._locks.dev)
        sound = {}  # the steps of the wheels that are the locked files, and whole
        for name, pin in pins.items():
            present = name in installed and (pin.url or installed[name] == pin.version)
            if present and self._is_done(f"wheel {name}", identity(pin)):
                sound[f"wheel {name}"] = self._state.done[f"wheel {name}"]
        others = {step: given for step, given in self._state.done.items() if not step.startswith("wheel ")}
        self._save(done=others | sound)  # so that the next run installs the rest again, if this one is cut short

        if dropped := sorted(set(self._state.packages).intersection(installed) - wanted):
            self.venv.uninstall(dropped)
        self._save(packages=sorted(wanted))
        changed = [name for name in pins if f"wheel {name}" not in sound]
        if changed:
            self._progress(f"Installing {len(changed)} of {len(pins)} wheels")
        for lock in filter(parse_pins, (self._locks.wheels, self._locks.dev)):
            self.venv.install_wheels(lock, again=[name for name in changed if name in installed])
        self._save(done=others | {f"wheel {name}": fingerprint(repr(identity(pin))) for name, pin in pins.items()})

    def _sources(self, jobs: int) -> None:
        if "nvcc" in self._locks.conda:
            self._prepare_nvcc()
        elif self._recipe.nvcc_stays and not self._has_own_nvcc():
            self.findings.append(self._no_nvcc("Some kernels compile at run time"))
        for number, text in enumerate(self._locks.plain):
            self._build_lock(f"source-{number}", text, cuda=False, jobs=jobs)
        for number, text in enumerate(self._locks.compiled):
            self._build_lock(f"compiled-{number}", text, cuda=True, jobs=jobs)

    def own_packages(self, packages: Sequence[OwnPackage], project: Path, include: Sequence[str], jobs: int) -> None:
        take_project_off_the_path(self.venv)
        for package in packages:
            folder = project / package.path
            step = f"package {package.name}"
            if package.name in self.venv.installed() and self._is_done(step, self._stamp(package, folder)):
                continue
            self._mark(step, None)
            if package.editable and package.cuda and not ("nvcc" in self._locks.conda or self._has_own_nvcc()):
                self.findings.append(self._no_nvcc(f"{package.name} is only on the path, since it has CUDA code"))
                continue
            self._progress(f"Installing {package.name}")
            try:
                self._build_package(package, project, include, jobs)
            except NoSolution as error:
                if not package.editable:
                    raise
                message = f"{package.name} did not install. Its code is on the path, without commands or metadata."
                fix = "If it is not meant to be installed, take it out of `editable`."
                self.findings.append(Finding("build-failed", WARN, f"{message}\n{error.explanation[-600:]}", fix))
            else:
                self._mark(step, self._stamp(package, folder))

    def finish(self, folder: Path, image: str, dev_image: str) -> list[Move]:
        self._save(folder=str(folder), image=image, dev_image=dev_image, finished=True)
        before, after = self._before, self.venv.installed()
        names = sorted({*before, *after})
        return [Move(name, before.get(name), after.get(name)) for name in names if before.get(name) != after.get(name)]

    def added_by_hand(self) -> list[str]:
        return sorted(set(self.venv.installed()).difference(self._state.packages))

    def _build_lock(self, step: str, lock: str, cuda: bool, jobs: int) -> None:
        pins, installed = parse_pins(lock).values(), self.venv.installed()
        cuda_variables = self._recipe.cuda_variables if cuda else ()
        given = (self._against, [identity(pin) for pin in pins], cuda_variables)
        present = all(pin.name in installed and installed[pin.name].startswith(pin.version) for pin in pins)
        if present and self._is_done(step, given):
            return
        self._mark(step, None)
        warning = ", which can take hours" if cuda else ""
        self._progress(f"Building {', '.join(pin.name for pin in pins)}{warning}")
        variables = self._cuda_variables(jobs) if cuda else {}
        with self.venv.building(self._locks.build_tools, self._against, variables) as building:
            if self._recipe.lenient and not cuda:
                shutil.copy(self._ours / "image/lenient.py", Path(building["PYTHONPATH"], "sitecustomize.py"))
            self.venv.build_lock(lock, building)
        self._mark(step, given)

    def _build_package(self, package: OwnPackage, project: Path, include: Sequence[str], jobs: int) -> None:
        variables = self._cuda_variables(jobs) if package.cuda else {}
        tools = self._locks.build_tools
        if package.editable:
            variables |= dict(self._recipe.editable_variables)
            tools = self._locks.editable_tools
        with self.venv.building(tools, self._against, variables) as building:
            install_own(self.venv, project, package.path, package.editable, building, include)

    def _stamp(self, package: OwnPackage, folder: Path) -> object:
        """Changes whenever the package has to be installed again."""
        stamps = []
        for name in read_tree(folder, self.venv.path).files:
            if not _BUILD_OUTPUT.search(name) and (not package.editable or _BUILT_FROM.search(name)):
                stamps.append((name, (folder / name).stat().st_mtime_ns))
        return self._against, self._locks.editable_tools, str(folder), package, self._recipe.cuda_variables, stamps

    def _prepare_nvcc(self) -> None:
        """Its folder links to the headers and libraries in NVIDIA's wheels, so it follows them."""
        home, capabilities = self._ours / "nvcc", [gpu.capability for gpu in self._plan.gpus]
        if (home / "home").is_dir() and self._is_done("cuda-home", (self._against, capabilities)):
            return
        shutil.rmtree(home / "home", ignore_errors=True)
        for link in home.glob("targets/*/*/*"):
            if link.is_symlink() and not link.exists():
                link.unlink()
        self.venv.run_script(self._ours / "image/nvcc.py", home, *capabilities)
        self._mark("cuda-home", (self._against, capabilities))

    def _cuda_variables(self, jobs: int) -> dict[str, str]:
        variables = {**dict(self._recipe.cuda_variables), "MAX_JOBS": str(jobs)}
        home = self._ours / "nvcc/home"
        if home.is_dir():
            programs = os.pathsep.join([str(home / "bin"), *os.get_exec_path()])
            libraries = os.pathsep.join(filter(None, [os.environ.get("LIBRARY_PATH"), str(home / "lib64")]))
            return variables | {"CUDA_HOME": str(home), "PATH": programs, "LIBRARY_PATH": libraries}
        if not self._has_own_nvcc():
            finding = self._no_nvcc("CUDA code has to be compiled")
            raise Failed(finding.cause, finding.message, finding.fix)
        return variables

    def _has_own_nvcc(self) -> bool:
        """The image takes CUDA 11's from Debian, which needs root."""
        return f"release {major(self._plan.cuda)}." in quietly(["nvcc", "--version"]).stdout

    def _no_nvcc(self, need: str) -> Finding:
        message = f"{need}, and there is no nvcc {major(self._plan.cuda)} on PATH."
        return Finding(
            "build-toolchain", WARN, message, f"Put one there, as with `module load cuda/{self._plan.cuda}`."
        )

    def _is_done(self, step: str, given: object) -> bool:
        return self._state.done.get(step) == fingerprint(repr(given))

    def _mark(self, step: str, given: object | None) -> None:
        """None marks it as not done."""
        done: Mapping[str, str] = self._state.done
        mark = "" if given is None else fingerprint(repr(given))
        self._save(done={**done, step: mark})

    def _save(self, **changes: object) -> None:
        self._state = self._state._replace(**changes)  # type: ignore[arg-type]
        write_state(self.venv.path, self._state)
