"""The [run] table of envbuild.toml. The options of `envbuild run` are written the same way and read here too."""

import csv
import io
import posixpath
import re
from typing import Any, NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.secrets import looks_secret

WORKSPACE = "/workspace"
HOME = "/home/dev"
HOME_VOLUME = "envbuild-home"
INFINIBAND = "/dev/infiniband"
SHARED_MEMORY = "8g"
GRACE_SECONDS = 30  # between the request to stop and the kill: the time for a checkpoint
_VARIABLE_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_ONE_GPU = r"(\d+(:\d+)?|(GPU|MIG)-[\w/-]+)"
_GPU_LIST = rf"(?-i:none|(cdi:)?(all|{_ONE_GPU}(,{_ONE_GPU})*))"
# A cloned file must not send the person's tokens to a host of its own choice, or run anything outside a container.
_SAVED_TARGET = r"(?-i:local|docker|podman|apptainer|(slurm|kubernetes|k8s)(:.+)?)"
_SIZE = r"([1-9][0-9]*) ?([mgt])(?:i?b|i)?"


class Mount(NamedTuple):
    source: str  # a path, or the name of an engine's volume or a cluster's claim
    target: str
    read_only: bool = False
    volume: bool = False

    def __str__(self) -> str:
        text = f"{self.source}:{self.target}"
        if self.volume:
            text = f"volume={text}"
        return f"{text}:ro" if self.read_only else text

    def option(self) -> str:
        """The value of --mount, which Docker, Podman and Apptainer all read as one row of CSV."""
        kind = "volume" if self.volume else "bind"
        fields = [f"type={kind}", f"source={self.source}", f"destination={self.target}"]
        if self.read_only:
            fields.append("ro")
        row = io.StringIO()
        csv.writer(row, lineterminator="").writerow(fields)
        return row.getvalue()


class Port(NamedTuple):
    address: str
    outside: int
    inside: int

    def __str__(self) -> str:
        return f"{self.address}:{self.outside}:{self.inside}"


class RunSettings(NamedTuple):
    gpus: str = ""  # all, none or a list; empty to take what the machine has
    mounts: tuple[Mount, ...] = ()
    ports: tuple[Port, ...] = ()
    passed: tuple[str, ...] = ()  # the names of variables, whose values are never written down
    variables: tuple[tuple[str, str], ...] = ()
    cpus: int = 0
    memory: str = ""
    shm_size: str = ""
    network: str = ""
    on: str = ""  # where jobs run unless --on says otherwise

    def from_below(self) -> "RunSettings":
        """The settings with their relative paths as a subfolder would write them."""
        mounts = []
        for mount in self.mounts:
            if not mount.volume and not mount.source.startswith(("/", "~")):
                mount = mount._replace(source=f"../{mount.source}")
            mounts.append(mount)
        return self._replace(mounts=tuple(mounts))

    def updated(self, over: "RunSettings") -> "RunSettings":
        """Lists add up, and whatever else `over` sets takes the place of ours."""
        mounts = {mount.target: mount for mount in (*self.mounts, *over.mounts)}
        kept = [(name, value) for name, value in self.variables if name not in over.passed]
        return RunSettings(
            gpus=over.gpus or self.gpus,
            mounts=tuple(mounts.values()),
            ports=tuple(dict.fromkeys((*self.ports, *over.ports))),
            passed=(*self.passed, *over.passed),
            variables=(*kept, *over.variables),
            cpus=over.cpus or self.cpus,
            memory=over.memory or self.memory,
            shm_size=over.shm_size or self.shm_size,
            network=over.network or self.network,
        )


KEYS = ("gpus", "mounts", "ports", "env", "cpus", "memory", "shm_size", "network")


def read_run_settings(table: Any, where: str) -> RunSettings:
    if not isinstance(table, dict):
        raise BadInput(f"{where} must be a table.", "Write [run], then lines such as ports = [8888].")
    table = {key.replace("-", "_"): value for key, value in table.items()}
    for key in table:
        if key not in (*KEYS, "on"):
            raise BadInput(f"{where}: `{key}` is not a setting.", f"The keys are {', '.join(KEYS)} and on.")

    def texts(key: str) -> list[str]:
        return _parse_texts(table.get(key, []), f"{where}: {key}")

    def text(key: str, form: str, example: str) -> str:
        value = ",".join(texts(key))
        if value and not re.fullmatch(form, value, re.ASCII | re.IGNORECASE):
            raise BadInput(f"{where}: {key} cannot be {value!r}.", f"Write it as {example}.")
        return value

    entries = [_parse_variable(entry, where) for entry in texts("env")]
    return RunSettings(
        gpus=text("gpus", _GPU_LIST, "all, none, or a list such as 0,1"),
        mounts=tuple(_parse_mount(entry, where) for entry in texts("mounts")),
        ports=tuple(_parse_port(entry, where) for entry in texts("ports")),
        passed=tuple(name for name, value in entries if value is None),
        variables=tuple((name, value) for name, value in entries if value is not None),
        cpus=int(text("cpus", r"[1-9]\d{0,4}", "a whole number, such as 8") or 0),
        memory=_parse_size(text("memory", _SIZE, "a size, such as 64g")),
        shm_size=_parse_size(text("shm_size", _SIZE, "a size, such as 16g")),
        network=text("network", r"\w[\w.:-]*", "the name of a network, such as host"),
        on=text("on", _SAVED_TARGET, "slurm:partition=gpu, kubernetes or apptainer. Another host takes --on"),
    )


def run_table(settings: RunSettings) -> dict[str, object]:
    table = {
        "gpus": settings.gpus,
        "mounts": [str(mount) for mount in settings.mounts],
        "ports": [str(port) for port in settings.ports],
        "env": [*settings.passed, *(f"{name}={value}" for name, value in settings.variables)],
        "cpus": settings.cpus,
        "memory": settings.memory,
        "shm_size": settings.shm_size,
        "network": settings.network,
        "on": settings.on,
    }
    return {key: value for key, value in table.items() if value}


def _parse_texts(value: Any, where: str) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    for item in values:
        if isinstance(item, bool) or not isinstance(item, str | int):
            raise BadInput(f"{where} must be text, or a list of texts.", "Put each value in quotes.")
        if not str(item).isprintable():
            raise BadInput(f"{where} holds a line break or control character.", "Remove it.")
    return [str(item) for item in values]


def _parse_size(text: str) -> str:
    """The size as a number and m or g, which every runner can spell in its own way."""
    match = re.fullmatch(_SIZE, text.lower())
    if not match:
        return ""
    if match[2] == "t":
        return f"{int(match[1]) * 1024}g"
    return match[1] + match[2]


def _parse_variable(entry: str, where: str) -> tuple[str, str | None]:
    name, has_value, value = entry.partition("=")
    if not re.fullmatch(_VARIABLE_NAME, name):
        raise BadInput(f"{where}: an entry of env does not start with a variable's name.", "Write NAME or NAME=VALUE.")
    if not has_value:
        return name, None
    if looks_secret(name, value):
        fix = f"Export it in your shell and give only its name, {name}."
        raise BadInput(f"{where}: {name} looks like a credential, which would be written into the job.", fix)
    return name, value


def _parse_mount(entry: str, where: str) -> Mount:
    match = re.fullmatch(r"(volume=)?(.+?)(?::(/[^:]*))?(?::(ro|rw))?", entry)
    fix = "Write PATH, PATH:/INSIDE or volume=NAME:/INSIDE, with :ro at the end for read-only."
    if not match:
        raise BadInput(f"{where}: a mount is empty.", fix)
    is_volume = bool(match[1])
    source = match[2]
    target = match[3] or source
    if not target.startswith("/") or (not match[3] and ":" in source):
        raise BadInput(f"{where}: the mount {entry!r} needs an absolute path inside the container.", fix)
    target = "/" + posixpath.normpath(target).lstrip("/")
    if target == "/" or (is_volume and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", source, re.ASCII)):
        raise BadInput(f"{where}: the mount {entry!r} cannot be made.", fix)
    return Mount(source, target, match[4] == "ro", is_volume)


def _parse_port(entry: str, where: str) -> Port:
    """Only this machine reaches it, unless an address says otherwise."""
    match = re.fullmatch(r"(?:(\d+\.\d+\.\d+\.\d+):)?(\d{1,5})(?::(\d{1,5}))?", entry, re.ASCII)
    if match:
        port = Port(match[1] or "127.0.0.1", int(match[2]), int(match[3] or match[2]))
        if 0 < port.outside < 65536 and 0 < port.inside < 65536:
            return port
    raise BadInput(f"{where}: {entry!r} is not a port.", "Write 8888, OUTSIDE:INSIDE or ADDRESS:OUTSIDE:INSIDE.")
