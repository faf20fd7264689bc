"""`run`: a command in the environment, here or on a cluster; and following or stopping one that was detached."""

import json
import os
import re
import shutil
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput, Unknown
from envbuild.core.findings import Finding
from envbuild.folder.drift import warn_of_unlocked_edits
from envbuild.folder.lock import Lock
from envbuild.folder.migrate import unrecorded_source
from envbuild.folder.run_settings import WORKSPACE, Mount, RunSettings
from envbuild.folder.source import read_manifest, reading_source, require_recorded
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.build_context import Changes, changes_for_job
from envbuild.runners.dispatch import gpus_at, on_nodes, runner_for, sees_this_machine
from envbuild.runners.image_files import checked_image
from envbuild.runners.job import Job, Started, Watch, cache_folder, log_path
from envbuild.runners.location import HOST, Location, parse_location
from envbuild.workflows.in_venv import ChosenVenv, choose_venv, without_engine
from envbuild.workflows.jobs import (
    JobFolder,
    default_folder,
    launcher_for,
    locations_for,
    read_source,
    with_paths_from,
    with_usual_variables,
    workdir,
)
from envbuild.world.engine import Engine
from envbuild.world.files import read_text, write_text
from envbuild.world.processes import Deadline, Show


class RunOptions(NamedTuple):
    on: str = ""
    image: str = ""
    engine: str = ""
    settings: RunSettings = RunSettings()  # over those of envbuild.toml
    nodes: int = 0
    detach: bool = False
    dry_run: bool = False
    progress: Show = lambda _: None
    venv: Path | None = None
    discard_files: bool = False
    dev: bool = False


class Ran(NamedTuple):
    findings: list[Finding]
    status: int | None = None  # if it ran to its end
    job: str = ""  # its name, if it was detached
    script: str = ""  # what would run, for a dry run


def run(folder: Path | None, command: tuple[str, ...], matrix: Matrix, options: RunOptions) -> Ran:
    options = options._replace(image=options.image and checked_image(options.image))
    targets = []
    if options.on:
        targets = [options.on]
    elif not command:  # a shell is for this machine
        targets = ["local"]
    (location,) = locations_for(targets, folder, options.image, options.progress)
    if venv := choose_venv(options.venv, [location], options.image):
        location, folder = without_engine(location), folder or venv.folder
    _check(command, location, options)
    if not venv:
        folder = folder or default_folder([location], options.image)
    source = read_source(folder) if folder else JobFolder(project=Path.cwd())
    findings = []
    if venv and command:
        venv.require_own_program(command[0])
    if venv and options.dev:
        venv.require_dev_tools()
    job = training_job(command or ("bash",), source, location, matrix, options, venv)
    if folder and source.lock:
        findings = warn_of_unlocked_edits(folder, source.lock)
        if venv:
            findings += venv.stale(folder, source.lock)
        findings += _find_source_drift(folder, source.lock, job, location, bool(venv))
        job = job._replace(build=partial(_build, folder, source.lock, matrix, options))
        if options.dev and not job.bare:
            job = job._replace(image=source.lock.dev_image)
    for finding in findings:
        options.progress(finding.text())

    runner = runner_for(location)
    if options.dry_run:
        return Ran(findings, script=runner.describe(job, location, options.progress))
    if options.detach:
        started = runner.start(job, location, _watch(options.progress))
        write_text(_record(started.name), json.dumps(started._asdict()))
        return Ran(findings, job=started.name)
    return Ran(findings, status=runner.run(job, location, _watch(options.progress)))


def follow(name: str, progress: Show) -> int:
    """An interrupt ends the following, and not the job."""
    started = _read_started(name)
    if started.status is not None:
        if not log_path(name).exists():
            raise Unknown("no-scheduler", f"{name} has been removed, and its log is gone.")
        with log_path(name).open("rb") as log:
            shutil.copyfileobj(log, sys.stdout.buffer)
        return started.status
    location = parse_location(started.location)
    return runner_for(location).follow(started, location, _watch(progress))


def stop(name: str, progress: Show) -> None:
    """The job can still be followed afterwards."""
    started = _read_started(name)
    if started.status is not None:
        raise BadInput(f"{name} has been stopped already.", f"`envbuild run --follow {name}` shows its log.")
    location = parse_location(started.location)
    status = runner_for(location).stop(started, location)
    write_text(_record(name), json.dumps(started._replace(status=status)._asdict()))
    if log_path(name).exists():
        progress(f"Its log is kept in {log_path(name)}")


def _check(command: tuple[str, ...], location: Location, options: RunOptions) -> None:
    if options.dev and options.image:
        raise BadInput("--dev adds tools to the folder's own image, so it cannot go with --image.", "Drop one of them.")
    if not command and (location.is_scheduler or options.detach or options.nodes):
        raise BadInput("There is no command to run.", "Put it after two dashes: envbuild run -- python train.py")
    if options.detach and location.kind in ("host", "apptainer"):
        raise BadInput(f"Nothing keeps a detached job on {location.kind}.", "Start it under tmux or nohup.")
    if location.is_scheduler and options.settings.gpus not in ("", "all", "none"):
        fix = "Ask for a number of them, as in --on slurm:gres=gpu:2 or --on kubernetes:count=2."
        raise BadInput("A scheduler picks the GPUs itself, so --gpus cannot name them.", fix)
    for name in options.settings.passed:
        if location.kind == "kubernetes" and "env-secret" not in location.settings:
            fix = f"Put {name} into a Secret, and name that with --on kubernetes:env-secret=NAME."
            raise BadInput(f"The value of {name} would be stored in the Job.", fix)
        if location.kind != "kubernetes" and name not in os.environ:
            options.progress(f"{name} is not set here, so the job will not have it.")


def training_job(
    command: tuple[str, ...],
    source: JobFolder,
    location: Location,
    matrix: Matrix,
    options: RunOptions,
    venv: ChosenVenv | None,
) -> Job:
    lock = source.lock
    here = HOST if venv else location  # whose home and variables the job has
    settings = source.settings.updated(with_paths_from(Path(), options.settings))
    given = settings.variables
    settings = settings._replace(gpus=settings.gpus or _choose_gpus(location, options.progress))
    settings = with_usual_variables(settings, source, here, matrix)
    _name_what_is_left_out(settings, source, here, options.progress)
    job = Job(
        command,
        image=options.image,
        published=bool(options.image),
        engine=options.engine,
        gpus=gpus_at(location, settings.gpus),
        project=source.project,
        workdir=workdir(source.project),
        settings=settings,
        certificates=matrix.running.certificates,
        training=True,
        discard_files=options.discard_files,
    )
    if lock:
        job = job._replace(image=options.image or lock.image, planned_gpus=lock.plan.gpus, rdma=bool(lock.request.rdma))
    if options.nodes:
        if command[0].endswith(".py"):
            job = job._replace(command=("python", *command))
        job = on_nodes(job, location, options.nodes, launcher_for(lock, matrix).script)
    return venv.around(job, given) if venv else job


def _name_what_is_left_out(settings: RunSettings, source: JobFolder, location: Location, progress: Show) -> None:
    paths: list[Mount] = [mount for mount in settings.mounts if not mount.volume]
    if location.kind == "host" and settings.mounts:
        progress("There is no container, so nothing is mounted.")
    if location.kind != "kubernetes":
        return
    if paths:
        left_out = ", ".join(mount.source for mount in paths)
        progress(f"A pod cannot mount this machine's {left_out}. Mount a claim, as volume=NAME:/INSIDE.")
    if source.lock and not source.lock.request.source and not any(m.target == WORKSPACE for m in settings.mounts):
        progress("A pod does not see the project. `source = true` in envbuild.toml puts it into the image.")
    if source.lock and source.lock.request.rdma and "rdma" not in location.settings:
        progress("The pods get no InfiniBand device. Name your cluster's resource for it, as in rdma=rdma/hca.")


def _find_source_drift(folder: Path, lock: Lock, job: Job, location: Location, in_venv: bool) -> list[Finding]:
    """A job does not start on code that the folder's image holds and the project has since changed."""
    if location.kind == "host" and not in_venv:
        return []
    manifest = read_manifest(folder, lock)
    if manifest is None:
        return unrecorded_source(folder, lock)
    with reading_source():
        changes = changes_for_job(manifest, folder)
    installed = changes.among(manifest.is_installed)
    has_workspace = any(mount.target == WORKSPACE for mount in job.settings.mounts)
    if changes != installed and (has_workspace or sees_this_machine(location, job.engine)):
        changes = installed
    if in_venv or job.published:  # which may have been made from other code than the lock records
        changes = Changes(added=(*changes.edited, *changes.added))
    return require_recorded(changes, folder)


def _choose_gpus(location: Location, progress: Show) -> str:
    """All, unless the job runs on this machine and that has no driver."""
    addresses = (location.remote, os.environ.get("DOCKER_HOST", ""), os.environ.get("CONTAINER_HOST", ""))
    elsewhere = "context" in location.settings or any(re.match(r"(ssh|tcp)://", address) for address in addresses)
    if location.is_scheduler or elsewhere or "gpus" in location.settings:
        return "all"
    if shutil.which("nvidia-smi") or os.path.exists("/proc/driver/nvidia"):
        return "all"
    progress("This machine has no NVIDIA driver, so the job gets no GPU. To fail instead, add --gpus all.")
    return "none"


def _build(folder: Path, lock: Lock, matrix: Matrix, options: RunOptions, engine: Engine) -> None:
    from envbuild.workflows.build import BuildOptions, build, build_dev_layer

    building = BuildOptions(apt_mirror=os.environ.get("APT_MIRROR", ""), audit=False, progress=options.progress)
    if not (options.dev and engine.inspect(lock.image)):
        options.progress(f"{engine.name} does not have {lock.image}, so it is built first.")
        for finding in build(folder, lock, engine.builder(), matrix, building).findings:
            if finding.cause != "drift":  # which has been named
                options.progress(finding.text())
    if options.dev:
        options.progress("Adding the development tools")
        build_dev_layer(folder, lock, engine.builder(), matrix, building)


def _watch(progress: Show) -> Watch:
    return Watch(None, progress, Deadline(float("inf")))


def _record(name: str) -> Path:
    return cache_folder() / "jobs" / f"{name}.json"


def _read_started(name: str) -> Started:
    text = read_text(_record(name)) if re.fullmatch(r"[\w-]+", name) else None
    try:
        return Started(**json.loads(text or ""))
    except (ValueError, TypeError):
        known = sorted(path.stem for path in (cache_folder() / "jobs").glob("*.json"))
        fix = f"These were: {', '.join(known)}." if known else "Start one with --detach."
        raise BadInput(f"No job called {name} was detached from this machine.", fix) from None
