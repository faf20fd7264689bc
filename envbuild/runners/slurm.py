"""A batch job on Slurm, followed through its log."""

import os
import re
import time
from pathlib import Path

from envbuild.core.errors import Unknown
from envbuild.runners import apptainer, person
from envbuild.runners.job import Job, Started, Watch, log_path
from envbuild.runners.location import Location
from envbuild.runners.slurm_script import batch_script, pyxis_image, sbatch_options, uses_pyxis
from envbuild.world.processes import Relay, Show, clean_up, quietly, unique_name

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 15.0  # squeue's manual asks programs to spare the controller
LOG_PAUSE = 0.2


def run(job: Job, location: Location, watch: Watch) -> int:
    """The job is cancelled however this ends."""
    started = start(job, location, watch)
    try:
        return follow(started, location, watch)
    finally:
        clean_up(["scancel", *_which(started)])
        if job.trial or not job.training:
            log_path(started.name).unlink(missing_ok=True)


def describe(job: Job, location: Location, progress: Show) -> str:
    options = sbatch_options(job, location, float("inf"))
    if job.bare:
        return batch_script(job, location, options, "")
    job = apptainer.placed(job)
    if uses_pyxis(location):
        return batch_script(job, location, options, pyxis_image(job, location))
    return batch_script(job, location, options, apptainer.planned_sif(job, location, progress))


def start(job: Job, location: Location, watch: Watch) -> Started:
    job = job if job.bare else apptainer.placed(job)
    name = unique_name()
    options = [f"--job-name={name}", *sbatch_options(job, location, watch.deadline.seconds)]
    if job.bare:
        image = ""
    elif uses_pyxis(location):
        image = pyxis_image(job, location)
    else:
        if not apptainer.given_sif(job, location):  # a wrong option should not wait for a slow conversion
            _sbatch(["--test-only", *options], "#!/bin/sh\n")
        image = apptainer.find_sif(job, location, watch)
    script = batch_script(job, location, options, image)
    person.make_mount_points(job.mounts)
    log = log_path(name)
    log.parent.mkdir(parents=True, exist_ok=True)
    try:
        # The options are given again, since SBATCH_ variables would beat those in the script.
        answer = _sbatch(["--parsable", *options, "--output", str(log).replace("%", "%%")], script)
        if not answer:
            raise Unknown("no-scheduler", "sbatch gave no job number.", "See `squeue --me`.")
    except BaseException:  # it may have been queued all the same
        clean_up(["scancel", f"--name={name}"])
        raise
    started = Started(name, location.text, id=answer.split()[-1])
    if job.training:
        watch.progress(f"Slurm job {_number(started)} writes to {log}")
    return started


def follow(started: Started, location: Location, watch: Watch) -> int:
    log = _Log(log_path(started.name), Relay(watch.show))
    number = _number(started)
    state = ""
    pause = FIRST_PAUSE
    while now := _state(started):
        if now != state:
            watch.progress(f"Slurm job {number}: {now}")
        state = now
        pause = min(pause * 1.2, LONGEST_PAUSE)
        next_look = time.monotonic() + pause
        while time.monotonic() < next_look:
            log.relay_news()
            watch.deadline.wait(LOG_PAUSE, f"Job {number} was last seen so: {state}.")
    if not log.relay_news():
        log.relay.feed(f"Job {number} left no log in {log.path.parent}, which the nodes must share.\n".encode())
    log.relay.close()
    return _exit_status(started, watch.progress)


def stop(started: Started, location: Location) -> None:
    """Slurm keeps the outcome, and the log is a file already."""
    done = quietly(["scancel", *_which(started)], 120)
    if done.returncode:
        raise Unknown("no-scheduler", f"scancel failed: {done.stderr.strip()[-600:]}", "Run this where sbatch works.")


def _sbatch(options: list[str], script: str) -> str:
    done = quietly(["sbatch", *options], 120, script)
    if done.returncode:
        fix = "Run this where sbatch works, with options that it accepts. --dry-run shows what is asked for."
        raise Unknown("no-scheduler", f"sbatch failed: {done.stderr.strip()[-600:]}", fix)
    return done.stdout.strip()


def _number(started: Started) -> str:
    return started.id.partition(";")[0]


def _cluster(started: Started) -> list[str]:
    """sbatch names the cluster after the number, if there are several."""
    cluster = started.id.partition(";")[2]
    return [f"--clusters={cluster}"] if cluster else []


def _which(started: Started) -> list[str]:
    return [*_cluster(started), _number(started)]


def _state(started: Started) -> str:
    """Empty once the job has ended. A controller that is too busy to answer says nothing about the job."""
    query = ["squeue", *_cluster(started), "--noheader", "--jobs", _number(started), "--format=%T %r"]
    done = quietly(["env", *_unset_defaults(), *query], 120)
    if done.returncode:
        return "" if "Invalid job id" in done.stderr else f"unknown ({done.stderr.strip()[-200:]})"
    rows = [line for line in done.stdout.splitlines() if not line.startswith("CLUSTER:")]
    return " ".join(rows).removesuffix(" None").strip()


def _unset_defaults() -> list[str]:
    """A person's own SQUEUE_STATES or SQUEUE_PARTITION could hide the job, or show it after its end."""
    return [word for name in os.environ if name.startswith("SQUEUE_") for word in ("-u", name)]


def _exit_status(started: Started, progress: Show) -> int:
    """0 only for a job that Slurm calls COMPLETED: one that is cancelled in the queue has the code 0 too."""
    number = _number(started)
    shown = quietly(["scontrol", *_cluster(started), "show", "job", number], 120).stdout
    found = re.search(r"^\s*JobState=(\w+).*?\sExitCode=(\d+):(\d+)", shown, re.M | re.S)
    if not found:  # the controller forgets a job after some minutes
        query = ["sacct", *_cluster(started), "-X", "-n", "-P", "--jobs", number, "--format=State,ExitCode"]
        found = re.match(r"(\w+)[^|]*\|(\d+):(\d+)", quietly(query, 120).stdout)
    if not found:
        message = f"Slurm has no record of job {number} any more, so how it ended is not known."
        raise Unknown("no-scheduler", message, "Its log may tell.")
    state, code, signal = found[1], int(found[2]), int(found[3])
    if state == "COMPLETED":
        return code
    progress(f"Slurm job {number}: {state}")
    if code:
        return code
    return 128 + signal if 0 < signal < 128 else 1


class _Log:
    def __init__(self, path: Path, relay: Relay) -> None:
        self.path = path
        self.relay = relay
        self._read = 0

    def relay_news(self) -> bool:
        """False while there is no log."""
        if self.path.name not in os.listdir(self.path.parent):  # listing makes a network file system look again
            return False
        with self.path.open("rb") as file:
            file.seek(self._read)
            while news := file.read(1 << 20):
                self.relay.feed(news)
            self._read = file.tell()
        return True
