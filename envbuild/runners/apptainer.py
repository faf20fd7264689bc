"""A job under Apptainer, or Singularity under its old name."""

import contextlib
import os
import re
import shlex
import shutil
import threading
from pathlib import Path

from envbuild.core.errors import Unknown
from envbuild.folder.run_settings import HOME
from envbuild.runners import image_files, person
from envbuild.runners.engine import image_id
from envbuild.runners.job import Job, Watch, cache_folder
from envbuild.runners.local import run_here, visible_gpus
from envbuild.runners.location import Location
from envbuild.world.engine import Engine, each, find_engine
from envbuild.world.processes import Show

_CONVERTING = threading.Lock()


def run(job: Job, location: Location, watch: Watch) -> int:
    job = placed(job)
    if not shutil.which(program()):
        raise Unknown("no-engine", "Apptainer is not installed.", "Install it or Singularity, or load its module.")
    variables = _variables(job)
    for name in person.passed_variables(job):
        variables[variable_prefix() + name] = os.environ[name]
    person.make_mount_points(job.mounts)
    return run_here(run_command(job, find_sif(job, location, watch)), {**os.environ, **variables}, watch)


def describe(job: Job, location: Location, progress: Show) -> str:
    job = placed(job)
    words = [f"{name}={shlex.quote(value)}" for name, value in _variables(job).items()]
    words += [f'{variable_prefix()}{name}="${name}"' for name in person.passed_variables(job)]
    return " ".join([*words, shlex.join(run_command(job, planned_sif(job, location, progress)))]) + "\n"


def placed(job: Job) -> Job:
    person.refuse_volumes(job, "Apptainer")
    person.require_sources(job)
    return person.with_files_of_this_machine(job)


def program() -> str:
    if shutil.which("singularity") and not shutil.which("apptainer"):
        return "singularity"
    return "apptainer"


def variable_prefix() -> str:
    """A variable so named reaches the container without the prefix."""
    return f"{program().upper()}ENV_"


def _variables(job: Job) -> dict[str, str]:
    variables = {**dict(job.settings.variables), **visible_gpus(job)}
    return {variable_prefix() + name: value for name, value in variables.items()}


def run_command(job: Job, sif: str) -> list[str]:
    """The host's variables and home would let its Python packages in, so neither is passed."""
    command = [program(), "--quiet", "run", "--cleanenv", "--env", "PYTHONNOUSERSITE=1"]
    if "USER" not in dict(job.settings.variables):  # /tmp is the host's, and caches there are named after the user
        command += ["--env", "USER=" + re.sub(r"[^\w.@-]", "_", person.user_name())]
    if job.gpus:
        command.append("--nv")
    if job.training or job.nodes:  # or a shell inside would read the arguments again
        command.append("--no-eval")
    home = next((mount for mount in job.mounts if mount.target == HOME), None)
    if home:
        command += ["--home", f"{home.source}:{HOME}"]
    else:
        command.append("--no-home")
    command += each("--mount", (mount.option() for mount in job.mounts if mount != home))
    command += ["--pwd", job.workdir if job.project else "/tmp"]
    command += os.environ.get("ENVBUILD_APPTAINER_FLAGS", "").split()
    return [*command, sif, *job.command]


def given_sif(job: Job, location: Location) -> str:
    """A file or URI as given, or an image in a registry. Empty if the local image must be converted."""
    given = location.settings.get("sif", "")
    if "://" in given:
        return given
    if given:
        return os.path.abspath(given)
    if image_files.is_file(job.image):
        return job.image if job.image.lower().endswith(image_files.SIF) else f"docker-archive:{job.image}"
    if job.published:
        return f"docker://{job.image}"
    return ""


def find_sif(job: Job, location: Location, watch: Watch) -> str:
    if given := given_sif(job, location):
        return given
    engine = find_engine(job.engine)
    path = _converted_path(engine, job)
    with _CONVERTING:  # two locations may want the same file
        if not path.exists():
            watch.progress(f"Converting {job.image} to {path}")
            image_files.write_image(engine, job.image, path, program(), watch.deadline)
    return str(path)


def planned_sif(job: Job, location: Location, progress: Show) -> str:
    """For a script that is only printed, so nothing is built or converted."""
    if given := given_sif(job, location):
        return given
    with contextlib.suppress(Unknown):
        path = _converted_path(find_engine(job.engine), job._replace(build=None))
        if path.exists():
            return str(path)
    path = Path(job.image.replace(":", "-") + ".sif").absolute()
    progress(f"Make the image file first: {shlex.join([program(), 'build', str(path), f'docker-daemon:{job.image}'])}")
    return str(path)


def _converted_path(engine: Engine, job: Job) -> Path:
    return cache_folder() / f"{image_id(engine, job)[:16]}.sif"
