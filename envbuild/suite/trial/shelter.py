"""Starting a trial's supervisor so that nothing of the person's can change, by the best means that the machine has."""

from __future__ import annotations

import contextlib
import json
import os
import shutil
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from ..confinement import NotConfined, Policy, has_layers, run_confined, run_logged, why_unavailable
from ..process import module_command
from ..watch.events import EVENTS, FOLDER, ORDERS, Orders
from . import landlock
from .caches import cache_folder
from .copies import OF_A_HOME, OF_A_PROJECT, copy_lightly
from .records import COPIES, Trial, TrialRules
from .supervisor import PLAN, Launching

_SUITE = Path(__file__).resolve().parents[1]
_START = _SUITE / "watch/start"
# Takes the place of each of the environment's programs, since `PYTHONPATH=. python train.py` would drop the watcher.
_SHIM = """#!/bin/sh
case ":$PYTHONPATH:" in
    *":$ENVBUILD_WATCHER:"*) ;;
    *) export PYTHONPATH="$ENVBUILD_WATCHER${PYTHONPATH:+:$PYTHONPATH}" ;;
esac
exec "$ENVBUILD_PROGRAMS/${0##*/}" "$@"
"""


class TrialSetting(NamedTuple):
    """Where a trial runs, and with what."""

    project: Path
    python: str
    seconds: float  # for each step
    variables: Mapping[str, str] = {}  # over this process's
    is_trusted: bool = True  # if not, it gets no network, credentials or home


def fill_container(rules: TrialRules) -> None:
    """In a container that has the person's folders read-only, puts a copy of each where the folder itself would be."""
    copies = json.loads(os.environ.get(COPIES, "[]"))
    places = [place for _, place in copies]
    caches = [cache_folder(cache, os.environ, ()) for cache in rules.caches]
    for original, place in copies:
        inner = [os.path.relpath(path, place) for path in (*caches, *places) if path.startswith(f"{place}/")]
        kept = [path for path in inner if os.access(os.path.join(original, path), os.W_OK)]
        budget = OF_A_HOME if place == os.environ.get("HOME") else OF_A_PROJECT
        for path in set(inner).intersection(os.path.relpath(other, place) for other in places):
            os.makedirs(os.path.join(place, path), exist_ok=True)
        copy_lightly(original, place, budget, kept)


class Shelter:
    def __init__(self, trial: Trial, rules: TrialRules, setting: TrialSetting, scratch: Path) -> None:
        self._trial, self._rules, self._setting, self._scratch = trial, rules, setting, scratch
        self._folder = setting.project / trial.folder
        self._variables = {**os.environ, **setting.variables}
        self._home = self._variables.get("HOME", "")

    def run(self) -> str:
        """The end of the command's output. Raises NotConfined if the machine has no means."""
        keeps_nothing = COPIES in os.environ and self._setting.is_trusted
        if keeps_nothing and os.access(self._setting.project, os.W_OK):
            return run_logged(self._supervisor(), self._folder, self._variables, None).log
        if keeps_nothing:
            return self._run_in_a_copy(is_guarded=False)
        if not self._setting.is_trusted:
            return run_confined(self._supervisor(), self._folder, self._policy()).log
        if has_layers():
            with contextlib.suppress(NotConfined):  # as by a stale network mount
                return run_confined(self._supervisor(), self._folder, self._policy()).log
        if not landlock.version() and why_unavailable():
            raise NotConfined(why_unavailable())
        return self._run_in_a_copy(is_guarded=True)

    def _policy(self) -> Policy:
        setting = self._setting
        policy = Policy(setting.project, python=setting.python, variables=setting.variables)
        if not setting.is_trusted:
            return policy._replace(readable=(_SUITE.parent,), writable=(self._scratch,))
        named = [word.rpartition("=")[2] for word in self._trial.command]
        return policy._replace(
            writable=(self._scratch, *map(Path, self._caches())),
            machine=(str(self._folder), *filter(os.path.isabs, named)),
            network=True,
            credentials=True,
        )

    def _run_in_a_copy(self, is_guarded: bool) -> str:
        """A guard makes the rest of the machine read-only, so then the home gets a copy too."""
        project = str(self._setting.project)
        if not f"{self._folder}/".startswith(f"{project}/"):
            project = str(self._folder)
        copy = str(self._scratch / "project" / os.path.basename(project))
        caches = self._caches()
        copy_lightly(project, copy, OF_A_PROJECT, _below(project, [*caches, str(self._scratch)]))
        temporary = self._scratch / "tmp"
        temporary.mkdir()
        variables = {"TMPDIR": str(temporary)}
        if is_guarded and os.path.isdir(self._home):
            variables["HOME"] = str(self._scratch / "home")
            linked = _below(self._home, [*caches, project, str(self._scratch)])
            copy_lightly(self._home, variables["HOME"], OF_A_HOME, linked)
        folder, moved = Path(copy, os.path.relpath(self._folder, project)), [(project, copy)]
        if is_guarded and not landlock.version():
            policy = self._policy()._replace(variables={**self._setting.variables, **variables})
            return run_confined(self._supervisor(moved=moved), folder, policy).log
        writable = (str(self._scratch), "/dev", "/proc", *caches) if is_guarded else ()
        return run_logged(self._supervisor(writable, moved), folder, {**self._variables, **variables}, None).log

    def _caches(self) -> list[str]:
        """One that is not there yet is made, if the environment has the package that fills it."""
        folders = []
        library = Path(self._setting.python).parent.parent / "lib"
        for cache in self._rules.caches:
            folder = cache_folder(cache, self._variables, (self._home, str(self._setting.project)))
            if folder and cache.module and any(library.glob(f"python*/*-packages/{cache.module}")):
                with contextlib.suppress(OSError):
                    os.makedirs(folder, exist_ok=True)
            if os.path.isdir(folder):
                folders.append(folder)
        return folders

    def _supervisor(self, writable: Sequence[str] = (), moved: Sequence[tuple[str, str]] = ()) -> list[str]:
        """Writes what the supervisor and the watcher read, and gives the command that starts them."""
        trial, scratch = self._trial, self._scratch
        variables = {name: value.format(trial=scratch) for name, value in self._rules.variables.items()}
        variables.update(self._watching())
        plan = Launching(trial.command, variables, trial.steps, self._setting.seconds, writable)
        (scratch / PLAN).write_text(json.dumps(plan), encoding="utf-8")
        (scratch / ORDERS).write_text(json.dumps(Orders(trial.steps, self._rules.trackers, moved)), encoding="utf-8")
        (scratch / EVENTS).touch()
        return [*module_command("trial.supervisor", self._setting.python, "-IS"), str(scratch)]

    def _watching(self) -> dict[str, str]:
        programs, shims = Path(self._setting.python).parent, self._scratch / "bin"
        shim = self._scratch / "shim"
        shim.write_text(_SHIM, encoding="utf-8")
        shim.chmod(0o755)
        shutil.rmtree(shims, ignore_errors=True)
        shims.mkdir()
        for program in programs.iterdir():
            if _starts_python(program):
                (shims / program.name).symlink_to(shim)
        searched = {"PATH": [str(shims), str(programs)], "PYTHONPATH": [str(_START)]}
        if str(programs) in self._variables.get("PATH", "").split(os.pathsep):
            searched["PATH"].pop()
        variables = {FOLDER: str(self._scratch), "ENVBUILD_WATCHER": str(_START), "ENVBUILD_PROGRAMS": str(programs)}
        for name, first in searched.items():
            variables[name] = os.pathsep.join(filter(None, [*first, self._variables.get(name, "")]))
        return variables


def _below(folder: str, paths: Sequence[str]) -> list[str]:
    return [os.path.relpath(path, folder) for path in paths if path.startswith(f"{folder}/")]


def _starts_python(program: Path) -> bool:
    if program.name.startswith("python"):
        return True
    with contextlib.suppress(OSError), program.open("rb") as file:
        start = file.read(400)
        return start.startswith(b"#!") and b"python" in start
    return False
