"""The one way to run a project's code outside `envbuild run`. It can read the project, and change nothing."""

from __future__ import annotations

import functools
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from . import namespaces
from .namespaces import LAYERED, READ_ONLY, WRITABLE, NamespaceMount
from .visibility import View, whole_machine

_LOG_BYTES = 1 << 16
# Layers are held in memory. A write to a larger file is refused, so no data set is copied into one.
_ROOM, _ROOM_TO_TRAIN = "2g", "50%"
GPU_DEVICES = ("/dev/nvidia*", "/dev/dxg")
# Some releases of JAX's CUDA plugin raise an error where they find no GPU.
WITHOUT_GPU = {"CUDA_VISIBLE_DEVICES": "-1", "JAX_PLATFORMS": "cpu"}
_SEARCH_PATHS = re.compile(
    r"(LD_LIBRARY_|LIBRARY_|PYTHON|C|C_INCLUDE_|CPLUS_INCLUDE_|PKG_CONFIG_|CMAKE_PREFIX_|CUDA_)?PATH|CUDA_HOME"
)
_SETTINGS = re.compile(
    r"LANG|LANGUAGE|LC_[A-Z]+|TZ|TERM|HOME|USER|LOGNAME|SYSTEMROOT|PYTHON(UTF8|IOENCODING|DONTWRITEBYTECODE)"
    r"|CC|CXX|FC|AR|CUDAHOSTCXX|(C|CPP|CXX|LD)FLAGS|MAX_JOBS|(OMP|MKL|OPENBLAS)_NUM_THREADS"
    r"|CUDA_(VISIBLE_DEVICES|DEVICE_ORDER)|TORCH_CUDA_ARCH_LIST|NVCC_(PRE|AP)PEND_FLAGS"
)


class Policy(NamedTuple):
    """What a confined command may reach. Besides this, it can read the machine's programs and shared folders."""

    project: Path | None = None  # readable, with the data that it links to; writes go to a layer
    layer: Path | None = None  # keeps that layer in its folder `upper`, which holds a copy of the source
    python: str = ""  # its environment is readable; writes go to a layer
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()  # for real
    variables: Mapping[str, str] = {}  # over the few that are passed on
    devices: tuple[str, ...] = GPU_DEVICES
    network: bool = False
    credentials: bool = False  # every variable, the files that they name, and the project's secrets
    # If not empty, the whole machine is readable and writes go to layers. It lists the likely places of those.
    machine: tuple[str, ...] = ()


class Ended(NamedTuple):
    status: int
    log: str  # the end of its output


class NotConfined(OSError):
    """The confinement could not be set up, so the command was not run."""


@functools.lru_cache(maxsize=None)
def why_unavailable() -> str:
    """Why this machine cannot confine a command. Empty if it can."""
    if sys.platform != "linux":
        return "it is not Linux"
    try:
        ended = run_confined(["/bin/sh", "-c", ":"], Path("/"), Policy())
    except NotConfined as error:
        return str(error)
    if ended.status:
        return f"a trial ended with status {ended.status}: {ended.log[-300:]}"
    return ""


@functools.lru_cache(maxsize=None)
def has_layers() -> bool:
    """Whether a confined command's writes are taken and thrown away. If not, they are refused."""
    with tempfile.TemporaryDirectory(prefix="envbuild-") as folder:
        return (
            not why_unavailable() and not run_confined(["/bin/mkdir", "new"], Path(folder), Policy(Path(folder))).status
        )


def clean_environment(variables: Mapping[str, str]) -> dict[str, str]:
    """The search paths, the locale and the compilers' settings, with `variables` over them."""
    names = [name for name in os.environ if _SEARCH_PATHS.fullmatch(name) or _SETTINGS.fullmatch(name)]
    return {**{name: os.environ[name] for name in names}, **variables}


def run_confined(command: Sequence[str], folder: Path, policy: Policy, seconds: float | None = None) -> Ended:
    """Runs the command in `folder`. No process of it outlives this call, which may raise TimeoutExpired."""
    if sys.platform != "linux":
        raise NotConfined("it is not Linux")
    variables = {**os.environ, **policy.variables} if policy.credentials else clean_environment(policy.variables)
    mounts = _mounts(policy, variables)
    plan = {"mounts": mounts, "folder": os.path.realpath(folder), "network": policy.network, "variables": variables}
    plan["room"] = _ROOM_TO_TRAIN if policy.machine else _ROOM
    with tempfile.NamedTemporaryFile("w", prefix="envbuild-") as file, tempfile.TemporaryFile() as errors:
        json.dump(plan, file)
        file.flush()
        start = [sys.executable, "-IS", namespaces.__file__, file.name, str(errors.fileno())]
        ended = run_logged([*start, *command], Path("/"), clean_environment({}), seconds, (errors.fileno(),))
        errors.seek(0)
        reason = errors.read().decode(errors="replace")
    if reason:
        raise NotConfined(reason)
    return ended


def run_logged(
    command: Sequence[str], folder: Path, variables: Mapping[str, str], seconds: float | None, fds: tuple[int, ...] = ()
) -> Ended:
    """Runs a command as it is, with no input and only these variables."""
    with tempfile.TemporaryFile() as log:
        done = subprocess.run(
            command, cwd=folder, env=variables, input=b"", stdout=log, stderr=log, timeout=seconds, pass_fds=fds
        )
        log.seek(max(0, log.seek(0, os.SEEK_END) - _LOG_BYTES))
        return Ended(done.returncode, log.read().decode(errors="replace"))


def _mounts(policy: Policy, variables: Mapping[str, str]) -> list[NamespaceMount]:
    if policy.machine:
        own = [str(policy.project or ""), variables.get("HOME", ""), variables.get("TMPDIR", ""), *policy.machine]
        return whole_machine(own, map(str, policy.writable))
    view = View(policy.devices, policy.credentials)
    if policy.python:
        view.show(os.path.dirname(os.path.dirname(policy.python)), LAYERED)
        view.show(policy.python, READ_ONLY)
        view.show_tools(os.path.dirname(os.path.realpath(policy.python)))
    for path in policy.readable:
        view.show(str(path), READ_ONLY)
    if policy.project:
        view.show_project(str(policy.project), str(policy.layer or ""))
    for name, value in variables.items():
        if _SEARCH_PATHS.fullmatch(name):
            for folder in filter(os.path.isabs, value.split(os.pathsep)):
                view.show_tools(folder)
    if policy.network:
        view.show("/etc/resolv.conf", READ_ONLY)  # often a link into /run
    for path in policy.writable:
        view.show(str(path), WRITABLE)
    return view.mounts()
