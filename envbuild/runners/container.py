"""A job as the command line of `docker run` or `podman run`."""

import glob
import json
import os
import stat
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
    if as_person:
        uid, gid = _ids(engine)
        flags += _user(engine, uid, gid)
        mounts += person.identity_mounts(uid, gid)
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
    flags = [*_hand_over(job.gpus, engine), *_device_groups(engine)]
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


def _device_groups(engine: Engine) -> list[str]:
    """Some systems open the devices to one group only, such as video."""
    files = [path.stat() for path in DEVICES.glob("nvidia*") if path.exists() and not path.is_dir()]
    groups = sorted({file.st_gid for file in files if file.st_mode & stat.S_IRWXO < stat.S_IROTH | stat.S_IWOTH})
    if not groups or not engine.is_local:
        return []
    if engine.rootless:  # which maps no other group of the host
        return ["--group-add", "keep-groups"] if engine.podman else []
    return each("--group-add", map(str, groups))


def _ids(engine: Engine) -> tuple[int, int]:
    """Rootless Docker shows the person's own files as root's."""
    if engine.rootless and not engine.podman:
        return 0, 0
    return os.getuid(), os.getgid()


def _user(engine: Engine, uid: int, gid: int) -> list[str]:
    flags = ["--user", f"{uid}:{gid}", "--security-opt", "label=disable"]  # SELinux would hide the mounts
    flags += ["--env", f"USER={person.user_name() if uid else 'root'}"]
    if not engine.rootless:
        flags += each("--group-add", map(str, person.other_groups()))
    elif engine.podman:
        flags += ["--userns", "keep-id"]
    return flags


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
