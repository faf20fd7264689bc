"""One description of a command to run, which every runner takes."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from platformdirs import user_cache_path

from envbuild.core.locked_plan import PlannedGpu
from envbuild.folder.run_settings import WORKSPACE, Mount, RunSettings
from envbuild.world.engine import Engine
from envbuild.world.files import writing
from envbuild.world.processes import Deadline, Show

SCRIPTS = Path(__file__).parent / "scripts"
MASTER_PORT = 29500
TERMINATED = 143  # the exit status after SIGTERM


class Job(NamedTuple):
    command: tuple[str, ...]
    image: str = ""
    published: bool = False  # the image was named by the user, and other machines can pull it
    engine: str = ""  # the program that holds a local image; by default the first that answers
    build: Callable[[Engine], None] | None = None  # makes the image in an engine that lacks it
    gpus: str = ""  # "all", a list such as "0,1", or empty for none
    planned_gpus: tuple[PlannedGpu, ...] = ()  # the models that the image was made for
    project: Path | None = None  # mounted at /workspace, wherever this machine's files can be seen
    project_read_only: bool = False
    workdir: str = WORKSPACE  # if the project is mounted
    settings: RunSettings = RunSettings()  # with absolute paths; `passed` may hold patterns such as NCCL_*
    certificates: tuple[str, ...] = ()  # the variables to point at this machine's CA bundle
    training: bool = False  # it gets a lasting home, signals, and CPUs and memory from a scheduler
    rdma: bool = False
    bare: bool = False  # it runs in a virtual environment, with no container
    nodes: int = 0  # with a launcher around the command; 0 for a plain command
    discard_files: bool = False  # on another machine, what it writes may go with its container
    keep_in: tuple[str, ...] = ()  # mounts that last. The first that is writable gets what it wrote outside any mount
    trial: bool = False  # it is training that must change no file, and is ended with envbuild
    caches: tuple[str, ...] = ()  # in the container. A trial may write to these
    in_memory: tuple[str, ...] = ()  # folders of the container

    @property
    def mounts(self) -> list[Mount]:
        """The project, unless another mount takes its place, and then the rest."""
        mounts = list(self.settings.mounts)
        if self.project and not any(mount.target == WORKSPACE for mount in mounts):
            mounts.insert(0, Mount(str(self.project), WORKSPACE, self.project_read_only))
        return mounts


class Watch(NamedTuple):
    """Where a job's lines and the news of it go, and how long it may take."""

    show: Show | None  # None gives the job this process's own input and output
    progress: Show
    deadline: Deadline


class Started(NamedTuple):
    """Enough to find a job again."""

    name: str
    location: str  # as given to --on
    id: str = ""  # the scheduler's own
    engine: str = ""
    nodes: int = 1
    status: int | None = None  # once it has been removed, and only its saved log is left


class Resources(NamedTuple):
    cpus: int
    memory: str


def resources(job: Job, gpus: int) -> Resources:
    """What each node asks a scheduler for. Its own default is often one core and too little memory to import torch."""
    usual = Resources(4 * gpus, f"{16 * gpus}g") if gpus else Resources(1, "2g")
    return Resources(job.settings.cpus or usual.cpus, job.settings.memory or usual.memory)


def cache_folder() -> Path:
    """Under the home folder, which a cluster's nodes share."""
    return user_cache_path("envbuild")


def log_path(name: str) -> Path:
    return cache_folder() / "jobs" / f"{name}.log"


@contextmanager
def saving_log(name: str) -> Iterator[IO[bytes]]:
    """The file takes the place of an earlier one only once it is whole. Only its owner can read it."""
    path = log_path(name)
    with writing(path), tempfile.TemporaryDirectory(dir=path.parent) as folder:
        new = Path(folder, path.name)
        new.touch(mode=0o600)
        with new.open("wb") as file:
            yield file
        new.replace(path)
