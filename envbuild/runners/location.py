"""Where a job runs, as given to `--on`."""

import re
from typing import NamedTuple

from envbuild.core.errors import BadInput

_CLUSTER = ("context", "namespace", "secret", "env-secret")
# Each kind of target, and the settings that it takes. Slurm takes any of sbatch's long options.
KINDS = {
    "local": ("gpus",),
    "docker": ("host", "context", "gpus"),
    "podman": ("host", "context", "gpus"),
    "host": ("gpus",),
    "apptainer": ("sif", "gpus"),
    "slurm": None,
    "kubernetes": (*_CLUSTER, "product", "selector", "count", "resource", "rdma", "runtime-class"),
}


class Location(NamedTuple):
    text: str
    kind: str
    settings: dict[str, str]

    @property
    def is_scheduler(self) -> bool:
        return self.kind in ("slurm", "kubernetes")

    @property
    def remote(self) -> str:
        """The address or the context of an engine that is not the default one."""
        return self.settings.get("host") or self.settings.get("context", "")


HOST = Location("host", "host", {})


def with_saved(location: Location, saved: Location) -> Location:
    """What --on leaves open is taken from the folder's own target, if that is of the same kind."""
    if location.kind != saved.kind or not saved.settings:
        return location
    settings = saved.settings | location.settings
    return parse_location(f"{location.kind}:" + ",".join(f"{key}={value}" for key, value in settings.items()))


def parse_location(text: str) -> Location:
    """`kind`, `kind:key=value,key=value`, or the address of a Docker host."""
    if re.match(r"(ssh|tcp|unix)://", text):
        return Location(text, "docker", {"host": text})
    kind, _, rest = text.partition(":")
    if kind == "k8s":
        kind = "kubernetes"
    if kind not in KINDS:
        raise BadInput(f"--on {text!r} names no kind of target.", f"Use one of {', '.join(KINDS)}, or ssh://HOST.")
    allowed = KINDS[kind]
    keys = ", ".join(allowed or ("sif", "sqsh", "runtime", "and sbatch's options, such as partition and gres"))
    unreadable = BadInput(f"--on {text!r} cannot be read.", f"Write {kind}:KEY=VALUE,KEY=VALUE with the keys {keys}.")
    settings = {}
    for part in filter(None, re.split(r",(?=[a-z][a-z-]*=)", rest)):
        pair = re.fullmatch(r"([a-z][a-z-]*)=(.+)", part)
        if not pair or (allowed and pair[1] not in allowed):
            raise unreadable
        settings[pair[1]] = pair[2]
    if not text.isprintable() or not settings.get("count", "1").isdecimal():
        raise unreadable
    return Location(text, kind, settings)
