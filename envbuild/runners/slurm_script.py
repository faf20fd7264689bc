"""A job as a batch script for Slurm: sbatch, then srun, then a container on each node."""

import math
import os
import re
import shlex

from envbuild.core.errors import BadInput
from envbuild.core.reference import HUB, Reference
from envbuild.render.templates import load_templates
from envbuild.runners import apptainer
from envbuild.runners.job import Job, resources
from envbuild.runners.location import Location

_OUR_KEYS = ("sif", "sqsh", "runtime")
# envbuild sets these itself, to find the log and to start one launcher on each node.
_TAKEN = ("output", "error", "nodes", "ntasks", "ntasks-per-node", "array", "wrap", "wait")
_FROM_SLURM = ("SLURM_*", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER")
_FROM_SCRIPT = ("MASTER_ADDR", "MASTER_PORT", "NNODES")


def uses_pyxis(location: Location) -> bool:
    runtime = location.settings.get("runtime", "pyxis" if "sqsh" in location.settings else "apptainer")
    if runtime not in ("apptainer", "pyxis"):
        raise BadInput(f"Slurm has no runtime {runtime!r}.", "Write runtime=apptainer or runtime=pyxis.")
    return runtime == "pyxis"


def sbatch_options(job: Job, location: Location, seconds: float) -> list[str]:
    """The person's own options, and ours for whatever they leave open."""
    given = {key: value for key, value in location.settings.items() if key not in _OUR_KEYS}
    for key in _TAKEN:
        if key in given and (job.training or job.nodes):
            fix = "Drop it, and use --nodes for several. For a script of your own, start from --dry-run."
            raise BadInput(f"envbuild sets sbatch's --{key} itself.", fix)
    usual = {"nodes": str(job.nodes or 1), "ntasks-per-node": "1"}
    if job.gpus and not any(key.startswith(("gres", "gpus")) for key in given):
        usual["gres"] = "gpu:1"
    if job.training or job.nodes:
        asked = resources(job, _gpus_per_node({**usual, **given}))
        if not any(key.startswith("cpus-per-") for key in given):
            usual["cpus-per-task"] = str(asked.cpus)
        if not any(key == "mem" or key.startswith("mem-per-") for key in given):
            usual["mem"] = asked.memory.upper()
    if math.isfinite(seconds) and not any(key.startswith("time") for key in given):
        minutes = math.ceil(seconds / 60)
        usual |= {"time": str(minutes), "time-min": str(min(minutes, 10))}  # a partition with a limit can take it
    return [*(f"--{key}={value}" for key, value in {**usual, **given}.items()), "--no-requeue"]


def _gpus_per_node(options: dict[str, str]) -> int:
    for key in ("gres", "gpus-per-node", "gpus-per-task", "gpus"):
        for part in options.get(key, "").split(","):
            if part and (key != "gres" or part.startswith("gpu")):
                count = part.rpartition(":")[2]
                return int(count) if count.isdecimal() else 1
    return 0


def batch_script(job: Job, location: Location, options: list[str], image: str) -> str:
    """`job` has been placed, and `image` is a SIF file or what Pyxis takes."""
    pyxis = uses_pyxis(location)
    srun = ["--kill-on-bad-exit=1", "--export=ALL", "--unbuffered"]
    srun += [option for option in options if option.startswith("--cpus-per-task=")]  # some releases do not inherit it
    # The job's values are for inside the container. On the node they could mislead srun, or the pull of the image.
    inside = dict(job.settings.variables)
    if job.training:  # under any other name, Lightning counts on srun to have started a task for each GPU
        inside.setdefault("SLURM_JOB_NAME", "interactive")
    exported = {}
    forwarded = [*_FROM_SLURM, *_FROM_SCRIPT, *job.settings.passed]
    if job.bare:
        hidden = {} if job.gpus else {"CUDA_VISIBLE_DEVICES": ""}
        command = ["env", *(f"{name}={value}" for name, value in (inside | hidden).items()), *job.command]
    elif pyxis:
        srun += _pyxis_options(job, image)
        command = ["env", *(f"{name}={value}" for name, value in inside.items()), *job.command]
        if not job.gpus:
            exported["NVIDIA_VISIBLE_DEVICES"] = "void"
            forwarded += exported
    else:
        exported = {apptainer.variable_prefix() + name: value for name, value in inside.items()}
        command = apptainer.run_command(job, image)
    return load_templates().render(
        "slurm.sh",
        options=[_directive(option) for option in options],
        nodes=job.nodes,
        variables=exported,
        forwarded=list(dict.fromkeys(forwarded)),
        prefix=apptainer.variable_prefix(),
        pyxis=pyxis,
        bare=job.bare,
        srun=shlex.join(srun),
        command=shlex.join(command),
    )


def _directive(option: str) -> str:
    """sbatch reads these lines itself, with quotes and backslashes of its own."""
    key, _, value = option.partition("=")
    if re.fullmatch(r"[\w%+,./:=@-]*", value, re.ASCII):
        return option
    return key + '="' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def pyxis_image(job: Job, location: Location) -> str:
    if "sqsh" in location.settings:
        return os.path.abspath(location.settings["sqsh"])
    if not job.published:
        fix = f"Name a pushed one with --image, or a file with sqsh=FILE, from `enroot import dockerd://{job.image}`."
        raise BadInput("Pyxis cannot see a local image.", fix)
    host = Reference.parse(job.image).host
    if host == HUB:
        return job.image.removeprefix(f"{HUB}/")
    return job.image.replace("/", "#", 1)


def _pyxis_options(job: Job, image: str) -> list[str]:
    options = [f"--container-image={image}", "--container-entrypoint", "--no-container-mount-home"]
    mounts = []
    for mount in job.mounts:
        if re.search(r"[:,\s]", mount.source + mount.target):
            raise BadInput(f"Pyxis cannot mount {mount.source}.", "Use paths with no colon, comma or space.")
        mounts.append(f"{mount.source}:{mount.target}:{'ro' if mount.read_only else 'rw'}")
    if mounts:
        options.append(f"--container-mounts={','.join(mounts)}")
    if job.project:
        options.append(f"--container-workdir={job.workdir}")
    return options
