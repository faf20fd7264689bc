"""Handing a job to the runner for its location."""

import importlib
from typing import Protocol

from envbuild.core.errors import BadInput
from envbuild.runners.engine import engine_at
from envbuild.runners.job import MASTER_PORT, Job, Started, Watch
from envbuild.runners.location import Location
from envbuild.world.processes import Show

_MODULES = {"local": "engine", "docker": "engine", "podman": "engine", "host": "local"}
# Each scheduler numbers the nodes in its own way.
_RANKS = {"slurm": "$SLURM_NODEID", "kubernetes": "$JOB_COMPLETION_INDEX"}


class Runner(Protocol):
    """What a runner's module holds. Those for `host` and `apptainer` have the first two only."""

    def run(self, job: Job, location: Location, watch: Watch) -> int: ...
    def describe(self, job: Job, location: Location, progress: Show) -> str: ...
    def start(self, job: Job, location: Location, watch: Watch) -> Started: ...
    def follow(self, started: Started, location: Location, watch: Watch) -> int: ...
    def stop(self, started: Started, location: Location) -> int | None:
        """The exit status, if the job was removed. Its log has then been saved."""


def runner_for(location: Location) -> Runner:
    """Imported when used, so that a local run does not wait for the schedulers' libraries."""
    return importlib.import_module(f"envbuild.runners.{_MODULES.get(location.kind, location.kind)}")


def run_job(job: Job, location: Location, watch: Watch) -> int:
    """The job's exit status."""
    return runner_for(location).run(job, location, watch)


def sees_this_machine(location: Location, engine: str) -> bool:
    """Whether a job there has this machine's files. Slurm's nodes are taken to share them."""
    if _MODULES.get(location.kind) == "engine":
        return engine_at(location, engine).is_local
    return location.kind != "kubernetes"


def gpus_at(location: Location, asked: str) -> str:
    """A job's `gpus`, given the option and what the location says."""
    settings = location.settings
    if asked == "none" or settings.get("gres") == "none" or settings.get("count") == "0":
        return ""
    if location.is_scheduler:  # which picks the GPUs itself
        return "all"
    chosen = settings.get("gpus", asked)
    return "" if chosen == "none" else chosen


def on_nodes(job: Job, location: Location, nodes: int, launcher: str) -> Job:
    """The job with its command inside a launcher, which is a shell script from the matrix."""
    if nodes > 1 and not location.is_scheduler:
        raise BadInput(f"{location.text} is one machine, so it has no {nodes} nodes.", "Add --on slurm or kubernetes.")
    place = f'NODE_RANK="{_RANKS.get(location.kind)}"'
    if nodes == 1 and location.kind != "slurm":
        place = f"NODE_RANK=0 NNODES=1 MASTER_ADDR=127.0.0.1 MASTER_PORT={MASTER_PORT}"
    script = f"export {place} ENVBUILD_DEVICE={'gpu' if job.gpus else 'cpu'}\n{launcher}"
    return job._replace(command=("sh", "-c", script, "launcher", *job.command), nodes=nodes)
