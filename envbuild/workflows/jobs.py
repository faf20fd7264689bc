"""What `build`, `install`, `run` and `smoke` take from a folder."""

import os
import posixpath
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.config import parse_config_unless_damaged
from envbuild.folder.job_variables import job_variables
from envbuild.folder.lock import LOCK, Lock
from envbuild.folder.pins import Pins, parse_pins
from envbuild.folder.run_settings import HOME, WORKSPACE, RunSettings
from envbuild.folder.store import require_one_lock
from envbuild.folder.update import read_config
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.running import Launcher
from envbuild.runners.image_files import location_for
from envbuild.runners.location import Location, parse_location, with_saved
from envbuild.stack.request import CONFIG, DEFAULT_FOLDER, Request
from envbuild.world.files import from_folder, read_text
from envbuild.world.processes import Show
from envbuild.world.settings import Settings, read_settings


class JobFolder(NamedTuple):
    """An image that is named with no folder has none of this."""

    lock: Lock | None = None
    pins: Pins = {}  # noqa: RUF012
    project: Path | None = None  # the folder's parent, or for one of several the parent of the folder above
    settings: RunSettings = RunSettings()


def default_folder(locations: list[Location], image: str) -> Path | None:
    """The host needs no folder, and a named image uses one only if it is there."""
    if all(location.kind == "host" for location in locations):
        return None
    if image and not Path(DEFAULT_FOLDER, LOCK).exists():
        return None
    return Path(DEFAULT_FOLDER)


def locations_for(given: Sequence[str], folder: Path | None, image: str, progress: Show) -> list[Location]:
    """The targets of --on. With none, the one in the folder's [run] table, or this machine."""
    folder = folder or Path(DEFAULT_FOLDER)
    config = parse_config_unless_damaged(read_text(folder / CONFIG))
    saved_target = config.run.on if config else ""
    saved = parse_location(saved_target or "local")
    if not given and saved.kind != "local":
        progress(f"It runs on {saved.text}, as {folder / CONFIG} says. For this machine, add --on local.")
    locations = [with_saved(parse_location(text), saved) for text in given] or [saved]
    return [location_for(image, location) for location in locations]


def read_source(folder: Path) -> JobFolder:
    lock = require_one_lock(folder)
    pins = parse_pins(read_text(folder / "requirements.lock") or "")
    config = read_config(folder)
    if config and config.member:
        folder = from_folder(folder, "..")
        config = read_config(folder)
    saved = config.run if config else RunSettings()
    settings = with_paths_from(folder, saved)
    return JobFolder(lock, pins, from_folder(folder, lock.request.root), settings)


def settings_for(folder: Path, lock: Lock, matrix: Matrix) -> Settings:
    """The lock names private indexes without their logins, so those are read again from where they were."""
    from envbuild.projects.read import read_project  # which `run` need not wait for

    try:
        return read_settings()._replace(other_urls=read_project(lock.request, folder, matrix).urls())
    except BadInput:  # the folder installs without the project's files, and netrc may hold the logins
        return read_settings()


def with_paths_from(place: Path, settings: RunSettings) -> RunSettings:
    mounts = []
    for mount in settings.mounts:
        if not mount.volume:
            mount = mount._replace(source=str(from_folder(place, os.path.expanduser(mount.source))))
        mounts.append(mount)
    return settings._replace(mounts=tuple(mounts))


def with_usual_variables(settings: RunSettings, source: JobFolder, location: Location, matrix: Matrix) -> RunSettings:
    """A value that the person gives comes first, then one that is passed from their shell, then the matrix's."""
    passed = (*matrix.running.passed, *settings.passed)
    request = source.lock.request if source.lock else Request()
    home = str(Path.home()) if location.kind == "host" else HOME
    usual = job_variables(request, source.pins, matrix, home, has_gpu=settings.gpus != "none")
    for name in list(usual):
        is_passed = location.kind == "host" or any(fnmatchcase(name, pattern) for pattern in passed)
        if is_passed and name in os.environ and location.kind != "kubernetes":
            del usual[name]
    return settings._replace(passed=passed, variables=tuple((usual | dict(settings.variables)).items()))


def launcher_for(lock: Lock | None, matrix: Matrix) -> Launcher:
    """An image with no folder is taken to hold the framework of the first."""
    for launcher in matrix.launchers:
        if lock is None or launcher.framework == lock.plan.framework:
            return launcher
    known = " or ".join(launcher.framework for launcher in matrix.launchers)
    raise BadInput(f"--nodes has a launcher only for {known}.", "Start from the script that `run --dry-run` prints.")


def workdir(project: Path | None) -> str:
    """The current folder as the container sees it, if that is within the project."""
    here = Path.cwd()
    if project and here.is_relative_to(project):
        return posixpath.normpath(f"{WORKSPACE}/{here.relative_to(project).as_posix()}")
    return WORKSPACE
