"""`run` and `smoke` in a virtual environment that `install` made."""

import os
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import WARN, Finding
from envbuild.folder.lock import DEV_LOCK, LOCK, Lock
from envbuild.runners.job import Job
from envbuild.runners.location import Location
from envbuild.virtualenv.state import State, launcher, own_path, read_state, require_installed


class ChosenVenv(NamedTuple):
    path: Path
    state: State

    @property
    def folder(self) -> Path | None:
        """The one that it was installed from, if that is still there."""
        return Path(self.state.folder) if Path(self.state.folder, LOCK).exists() else None

    def stale(self, folder: Path, lock: Lock) -> list[Finding]:
        has_its_tools = not self.state.dev_image or DEV_LOCK not in lock.files or lock.dev_image == self.state.dev_image
        if lock.image == self.state.image and has_its_tools:
            return []
        again = shlex.join(["envbuild", "install", str(folder), "--venv", str(self.path)])
        if self.state.dev_image:
            again += " --dev"
        return [Finding("drift", WARN, f"{folder} has changed since {self.path} was installed.", f"Run `{again}`.")]

    def require_dev_tools(self) -> None:
        if not self.state.dev_image:
            fix = f"Run `envbuild install --venv {shlex.quote(str(self.path))} --dev`."
            raise BadInput(f"{self.path} was installed without the development tools.", fix)

    def require_own_program(self, name: str) -> None:
        """Another Python's script would run, and import, outside the environment."""
        if "/" in name or (self.path / "bin" / name).exists():
            return
        found = shutil.which(name)
        if not found or not os.access(found, os.R_OK):
            return
        with open(found, "rb") as file:
            start = file.read(1024)
        is_a_script = re.match(rb"#!\S*/python[\d.]*\s|#!/bin/sh\n'''exec'", start)
        if is_a_script or (Path(found).parent.name == "shims" and "pyenv" in found):
            message = f"{self.path} has no {name}, and {found} would run with another Python's packages."
            fix = "Add it with `envbuild make --with dev` and `envbuild install --dev`. To run that one, give its path."
            raise BadInput(message, fix)

    def around(self, job: Job, given: tuple[tuple[str, str], ...] = ()) -> Job:
        """The job with no container. The `given` variables beat those that the environment sets."""
        command = job.command
        if given:
            assignments = [f"{name}={value}" for name, value in given]
            command = ("env", *assignments, "sh", "-c", 'exec "$@"', "sh", *command)
        settings = job.settings._replace(mounts=())
        return job._replace(
            command=(launcher(self.path), *command), bare=True, image="", project=None, settings=settings
        )


def choose_venv(given: Path | None, locations: list[Location], image: str) -> ChosenVenv | None:
    """The one that is named, or on the host the one that is activated."""
    if given is None:
        active = os.environ.get("VIRTUAL_ENV", "")
        if not (active and all(location.kind == "host" for location in locations) and read_state(Path(active))):
            return None
        given = Path(active)
    for location in locations:
        if (
            image
            or location.kind not in ("local", "host", "slurm")
            or {"sif", "sqsh", "runtime"} & set(location.settings)
        ):
            other = "--image" if image else location.text
            message = f"--venv runs with no container, so it cannot go with {other}."
            raise BadInput(message, "Use it on this machine, or with --on slurm where the nodes share its folder.")
    path = own_path(given)
    return ChosenVenv(path, require_installed(path))


def without_engine(location: Location) -> Location:
    if location.kind != "local":
        return location
    return Location(location.text.replace("local", "host", 1), "host", location.settings)
