"""Docker and Podman, through their own command lines, which honour contexts, SSH hosts and BuildKit."""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any, NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.secrets import redact
from envbuild.world.processes import Finished, Show, clean_up, quietly, running, stream, unique_name
from envbuild.world.settings import Settings

PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy")


class BuildJob(NamedTuple):
    folder: Path
    context: Path
    tags: tuple[str, ...]
    platform: str
    arguments: dict[str, str]
    network: str = ""
    cold: bool = False
    dockerfile: str = "Dockerfile"


class Engine:
    def __init__(self, program: str, remote: str = "") -> None:
        self._program = program
        self._remote = remote
        self._inspected: dict[str, dict[str, Any] | None] = {}
        self.command = [program]
        if "://" in remote:
            option = "--url" if self.podman else "--host"
            self.command += [option, remote]
        elif remote:
            option = "--connection" if self.podman else "--context"
            self.command += [option, remote]

    @cached_property
    def podman(self) -> bool:
        """It is often installed under the name docker too, and then its facts have another shape."""
        if "podman" in Path(self._program).name:
            return True
        if "info" in vars(self):
            return "host" in self.info
        return "podman" in quietly([self._program, "--version"]).stdout.lower()

    @property
    def name(self) -> str:
        return "Podman" if self.podman else "Docker"

    def ask(self, *arguments: str, seconds: float | None = 120) -> subprocess.CompletedProcess[str]:
        return quietly([*self.command, *arguments], seconds)

    @cached_property
    def info(self) -> dict[str, Any]:
        done = self.ask("info", "--format", "{{json .}}", seconds=30)
        try:
            info: dict[str, Any] = json.loads(done.stdout)
        except ValueError:
            info = {"ServerErrors": [done.stderr.strip() or "it gave no answer"]}
        if info.get("ServerErrors") or done.returncode:
            problem = info.get("ServerErrors") or [done.stderr.strip()]
            fix = "Start it, and see that you may use it (for Docker, the `docker` group)."
            raise Unknown("no-engine", f"{self.name} does not answer: {redact(problem[0])}", fix)
        return info

    @cached_property
    def has_buildx(self) -> bool:
        return not self.podman and not self.ask("buildx", "version").returncode

    @property
    def can_build(self) -> bool:
        """Docker's client had BuildKit built in up to version 22; since then it is the buildx plugin."""
        return (
            self.podman
            or self.has_buildx
            or self.ask("--version").stdout.startswith(("Docker version 19.", "Docker version 20."))
        )

    def builder(self) -> "Engine":
        """The same engine, through a client that can build."""
        if self.can_build:
            return self
        return find_engine("docker", self._remote, to_build=True)

    def inspect(self, image: str) -> dict[str, Any] | None:
        done = self.ask("image", "inspect", "--", image)
        return None if done.returncode else dict(json.loads(done.stdout)[0])

    def inspect_once(self, image: str) -> dict[str, Any] | None:
        if image not in self._inspected:
            self._inspected[image] = self.inspect(image)
        return self._inspected[image]

    def look_ahead(self, image: str) -> None:
        """What a run needs to know, from two clients side by side, since starting each one takes a while."""
        command = [*self.command, "inspect", "--", image, "bridge"]
        with running(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            if not self.info:
                return
            answer = process.communicate()[0]
        found = json.loads(answer) if answer.startswith(b"[") else []
        self._has_bridge = any(entry.get("Driver") == "bridge" for entry in found)
        for entry in found:
            if "RootFS" in entry:
                self._inspected[image] = entry

    def build(self, job: BuildJob, settings: Settings, show: Show) -> Finished:
        environment = {**settings.environment(), **os.environ, **job.arguments, "DOCKER_BUILDKIT": "1"}
        # By name alone, so that a login in a value is not on the command line.
        arguments = each("--build-arg", filter(environment.get, (*job.arguments, *PROXIES)))
        with _secrets(settings) as secrets:
            command = [*self.command, "build", *self._build_flags(job), *arguments, *each("--secret", secrets)]
            return stream([*command, str(job.context)], show, environment)

    def _build_flags(self, job: BuildJob) -> list[str]:
        flags = ["--platform", job.platform, "--file", str(job.folder / job.dockerfile), *each("--tag", job.tags)]
        if job.cold:
            flags.append("--no-cache")
        if network := job.network or self.usable_network:
            flags += ["--network", network]
        if self.has_buildx:
            flags.append("--load")
        if not self.podman:
            return [*flags, "--progress", "plain"]
        return [*flags, "--layers", "--timestamp", "0"]

    def push(self, tag: str, show: Show) -> str:
        """Returns the reference by digest."""
        with tempfile.TemporaryDirectory(prefix="envbuild-") as folder:
            file = Path(folder, "digest")
            flags = ["--digestfile", str(file)] if self.podman else []
            done = stream([*self.command, "push", *flags, tag], show)
            report = file.read_text() if file.exists() else done.tail
            digests = re.findall(r"sha256:[0-9a-f]{64}", report)
        if done.status or not digests:
            why = done.tail.rpartition("\n")[2]
            raise Unknown("push-failed", f"{tag} was not pushed: {why}", f"Check `{self.name.lower()} login`.")
        return f"{re.sub(r':[^:/]+$', '', tag)}@{digests[-1]}"

    @cached_property
    def usable_network(self) -> str:
        """A daemon started with no bridge has no network to give but the host's."""
        if self.podman or self._has_bridge:
            return ""
        return "host"

    @cached_property
    def _has_bridge(self) -> bool:
        return not self.ask("network", "inspect", "bridge").returncode

    @property
    def rootless(self) -> bool:
        if self.podman:
            return bool(self.info["host"].get("security", {}).get("rootless"))
        return "name=rootless" in (self.info.get("SecurityOptions") or [])

    @cached_property
    def is_local(self) -> bool:
        """Whether its containers can mount this machine's files."""
        if self.podman:
            address = self._remote or os.environ.get("CONTAINER_HOST", "")
            return not address or address.startswith("unix://")
        address = self._remote or os.environ.get("DOCKER_HOST", "")
        context = (self.info.get("ClientInfo") or {}).get("Context", "default")
        if "://" not in self._remote and context != "default":
            address = self.ask("context", "inspect", "--format", "{{.Endpoints.docker.Host}}", context).stdout
        return not address.startswith(("ssh://", "tcp://"))

    def gpu_flags(self, devices: str) -> list[str]:
        listed = {device.get("ID") for device in self.info.get("DiscoveredDevices") or []}
        only_by_cdi = "nvidia.com/gpu=all" in listed and "nvidia" not in self.info.get("Runtimes", {})
        if self.podman or only_by_cdi or devices.startswith("cdi:"):
            names = [f"nvidia.com/gpu={device}" for device in devices.removeprefix("cdi:").split(",")]
            return [*each("--device", names), "--security-opt", "label=disable"]
        if devices == "all":
            return ["--gpus", "all"]
        return ["--gpus", f'"device={devices}"']

    def remove(self, name: str) -> None:
        command = [*self.command, "rm", "--force", "--volumes"]
        if self.podman:
            command += ["--time", "0"]
        clean_up([*command, name])

    @contextmanager
    def container(self) -> Iterator[str]:
        """A name for a container, which is removed however the block ends."""
        name = unique_name()
        try:
            yield name
        finally:
            self.remove(name)

    def read_file(self, image: str, path: str) -> str:
        """Without running the image."""
        with self._created(image) as name, tempfile.TemporaryDirectory(prefix="envbuild-") as folder:
            copy = Path(folder, "file")
            if self.ask("cp", f"{name}:{path}", str(copy)).returncode:
                return ""
            return copy.read_text(errors="replace")

    @contextmanager
    def export(self, image: str) -> Iterator[IO[bytes]]:
        """The image's files as a tar stream, from a container that is never started."""
        with self._created(image) as name, tempfile.TemporaryFile() as errors:
            with running([*self.command, "export", name], stdout=subprocess.PIPE, stderr=errors, bufsize=0) as process:
                assert process.stdout
                yield process.stdout
                while process.stdout.read(1 << 16):
                    pass
                status = process.wait()
            if status:
                errors.seek(0)
                raise Unknown(
                    "no-engine",
                    f"{self.name} could not export {image}: {errors.read().decode(errors='replace').strip()}",
                )

    @contextmanager
    def _created(self, image: str) -> Iterator[str]:
        with self.container() as name:
            done = self.ask(
                "create", "--pull", "never", "--name", name, "--entrypoint", "/never-run", image, seconds=600
            )
            if done.returncode:
                raise Unknown("no-engine", f"{self.name} could not open {image}: {done.stderr.strip()}")
            yield name


def find_engine(choice: str = "", remote: str = "", to_build: bool = False, to_run: str = "") -> Engine:
    """The one asked for, or else the first that answers. `to_run` names an image that it is about to run."""
    choice = choice or os.environ.get("ENVBUILD_ENGINE", "")
    names = [choice] if choice else ["docker", "podman"]
    problems = []
    for program in _programs(names):
        engine = Engine(program, remote)
        try:
            if to_run:
                engine.look_ahead(to_run)
            if engine.info and (not to_build or engine.can_build):
                return engine
            message = "This Docker client cannot use BuildKit, which the Dockerfile needs."
            problems.append(Unknown("no-engine", message, "Install Docker's buildx plugin, or use --engine podman."))
        except Unknown as problem:
            problems.append(problem)
    if problems:
        raise problems[0]
    missing = f"{choice} is not installed." if choice else "Neither Docker nor Podman is installed."
    raise Unknown("no-engine", missing, "Install one, or build the folder on a machine that has one.")


def _programs(names: Sequence[str]) -> list[str]:
    """Every copy on PATH: a machine may have a second client that can do what the first cannot."""
    found = (shutil.which(name, path=folder) for name in names for folder in os.get_exec_path())
    return list({os.path.realpath(path): path for path in found if path}.values())


def each(flag: str, values: Iterable[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


@contextmanager
def _secrets(settings: Settings) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory(prefix="envbuild-") as private:
        files = {"ca": settings.ca_bundle}
        for name, text in (("index", redact(settings.default_index)), ("netrc", settings.netrc())):
            if text:
                files[name] = os.path.join(private, name)
                Path(files[name]).write_text(text, encoding="utf-8")
        yield [f"id={name},src={path}" for name, path in files.items() if path]
