"""A job as the command line of `docker run` or `podman run`."""

import glob
import json
import os
import sys
from pathlib import Path

from envbuild.folder.run_settings import GRACE_SECONDS, HOME, HOME_VOLUME, INFINIBAND, SHARED_MEMORY, WORKSPACE, Mount
from envbuild.folder.shadows import looks_like_a_file, shadowed
from envbuild.runners import person
from envbuild.runners.job import SCRIPTS, Job
from envbuild.suite.trial.records import COPIES
from envbuild.world.engine import Engine, each

DEVICES = Path("/dev")


def placed(job: Job, engine: Engine) -> Job:
    """The job with the mounts that this engine can make. One on another machine sees none of our files."""
    if engine.is_local:
        job = person.with_files_of_this_machine(job)
    else:
        mounts = job.settings.mounts
        if job.training and not any(mount.target == HOME for mount in mounts):
            mounts = (Mount(HOME_VOLUME, HOME, volume=True), *mounts)
        job = job._replace(project=None, settings=job.settings._replace(mounts=mounts))
    return _sheltered(job, engine) if job.trial else job


def _sheltered(job: Job, engine: Engine) -> Job:
    if engine.is_local:
        shadows = shadowed(job.mounts, job.caches, lambda mount: not mount.volume and os.path.isfile(mount.source))
    else:
        shadows = shadowed(job.mounts, (), looks_like_a_file)
    mounts = [mount for mount in shadows.mounts if mount.read_only or mount.volume or person.has_cache(mount.source)]
    variables = (*job.settings.variables, (COPIES, shadows.copies))
    settings = job.settings._replace(mounts=tuple(mounts), variables=variables)
    return job._replace(project=None, in_memory=tuple(shadows.in_memory), settings=settings)


def run_command(job: Job, engine: Engine, name: str, mode: list[str]) -> list[str]:
    """`job` has been placed, and `mode` says how the container is attached."""
    settings = job.settings
    as_person = engine.is_local and sys.platform != "win32" and bool(job.training or job.project)
    flags = ["--name", name, *mode, "--shm-size", settings.shm_size or SHARED_MEMORY, *_devices(job, engine)]
    mounts = job.mounts
    flags += _identity(job, engine, as_person)
    if as_person:
        mounts.append(person.mount_starters())
    flags += each("--mount", map(Mount.option, mounts))
    options = "exec,mode=1777,notmpcopyup" if engine.podman else "exec,mode=1777"
    flags += each("--tmpfs", (f"{folder}:{options}" for folder in job.in_memory))
    if job.project:
        flags += ["--workdir", job.workdir]
    flags += _variables(job)
    if settings.cpus:
        flags += ["--cpus", str(settings.cpus)]
    if settings.memory:
        flags += ["--memory", settings.memory]
    command = list(job.command)
    if job.training:
        flags += ["--stop-timeout", str(GRACE_SECONDS), *_network(job, engine)]
        command = [*_starter(job, name, mounted=as_person), *command]
    return [*engine.command, "run", *flags, job.image, *command]


def inline_init(job: Job, name: str) -> list[str]:
    """For a machine that cannot mount the files."""
    init = (SCRIPTS / "init.py").read_text(encoding="utf-8")
    if not job.keep_in:
        return ["python", "-IS", "-c", init]
    mounted = [glob.escape(mount.target) for mount in job.mounts]
    caches = [f"{HOME}/.*", "*/__pycache__"]
    plan = {"name": name, "folders": [WORKSPACE, HOME], "passed_over": [*mounted, *caches], "places": job.keep_in}
    return ["python", "-IS", "-c", (SCRIPTS / "keep.py").read_text(encoding="utf-8"), json.dumps(plan), init]


def _starter(job: Job, name: str, mounted: bool) -> list[str]:
    if mounted:
        return ["python", "-IS", f"{person.TOOLS}/init.py", "sh", f"{person.TOOLS}/trial.sh"]
    return [*inline_init(job, name), "sh", "-c", (SCRIPTS / "trial.sh").read_text(encoding="utf-8"), "trial.sh"]


def _devices(job: Job, engine: Engine) -> list[str]:
    if not job.gpus:  # the image asks for all, and an engine whose default runtime is nvidia would oblige
        return ["--env", "NVIDIA_VISIBLE_DEVICES=void"]
    flags = _hand_over(job.gpus, engine)
    if job.training and not engine.rootless:  # which cannot raise a limit, and would refuse to start
        flags += ["--ulimit", "memlock=-1:-1"]
    if job.rdma and engine.is_local and os.path.isdir(INFINIBAND):
        flags += ["--device", INFINIBAND, "--cap-add", "IPC_LOCK"]
    return flags


def _hand_over(gpus: str, engine: Engine) -> list[str]:
    """WSL2 hands over every GPU or none, so there CUDA is told which to use."""
    chosen = gpus.removeprefix("cdi:")
    kernel = engine.info.get("KernelVersion") or engine.info.get("host", {}).get("kernel", "")
    if chosen == "all" or "microsoft" not in kernel.lower():
        return engine.gpu_flags(gpus)
    variables = ["CUDA_DEVICE_ORDER=PCI_BUS_ID", f"CUDA_VISIBLE_DEVICES={chosen}"]
    return [*engine.gpu_flags(gpus.removesuffix(chosen) + "all"), *each("--env", variables)]


def _identity(job: Job, engine: Engine, as_person: bool) -> list[str]:
    devices, rootless = [], ""
    if job.gpus and engine.is_local:
        devices = sorted(DEVICES.glob("nvidia*"))
    if not (as_person or devices):
        return []
    if engine.rootless:
        rootless = "podman" if engine.podman else "docker"
    return person.identity_options(rootless, as_person, devices)


def _variables(job: Job) -> list[str]:
    """A passed variable goes by name alone, so that its value is on no command line."""
    passed = person.passed_variables(job)
    given = [f"{name}={value}" for name, value in dict(job.settings.variables).items()]
    return each("--env", [*given, *passed])


def _network(job: Job, engine: Engine) -> list[str]:
    network = job.settings.network or engine.usable_network
    if network == "host":  # its ports are the machine's already
        return ["--network", network]
    flags = each("--publish", map(str, job.settings.ports))
    if network:
        flags += ["--network", network]
    return flags
