"""A place for the files of a job on another machine, which would otherwise go with its container."""

from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.run_settings import WORKSPACE
from envbuild.runners.job import Job
from envbuild.world.processes import Show


class Holder(NamedTuple):
    """What a job runs in."""

    name: str
    example_source: str  # of a mount that outlasts it


POD = Holder("pod", "volume=CLAIM")
CONTAINER = Holder("container", "/PATH/ON/THAT/HOST")


def keeping_files(job: Job, holder: Holder, dry_run: Show | None = None) -> Job:
    """A job with no writable mount is refused. A dry run starts nothing, so it is only told so."""
    if job.discard_files or not job.training:
        return job
    places = [mount.target for mount in job.settings.mounts if not mount.read_only]
    if places:
        places.sort(key=lambda target: not target.startswith(f"{WORKSPACE}/"))
        return job._replace(keep_in=tuple(places))
    message = f"The files that the job writes, such as checkpoints, would be deleted with its {holder.name}."
    mount = f"{holder.example_source}:{WORKSPACE}/outputs"
    fix = f"Give them a place with --mount {mount}, or let them go with --discard-files."
    if not dry_run:
        raise BadInput(message, fix)
    dry_run(f"Without --dry-run, this would not start. {message} {fix}")
    return job
