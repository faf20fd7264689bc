"""uv, which resolves for the image's Python and platform whatever this machine's are."""

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli
import tomli_w
from uv import find_uv_bin

from envbuild.core.decisions import package_of
from envbuild.core.errors import BadInput, EnvbuildError
from envbuild.core.secrets import redact
from envbuild.folder.pins import Pins, parse_pins
from envbuild.resolve import sourcing, uv_log
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.uv_errors import NoSolution, classify_error
from envbuild.world.settings import Settings

if TYPE_CHECKING:
    from envbuild.world.index import Index

# Of uv's variables, only those that say how to reach an index. Others would change the lock from machine to machine.
_KEPT = re.compile(
    r"(?!UV_).*|UV_(HTTP_\w+|INDEX_\w+_(USERNAME|PASSWORD)|CACHE_DIR|NO_CACHE|CONCURRENT_\w+|INSECURE_HOST"
    r"|KEYRING_PROVIDER|CREDENTIALS_DIR|OFFLINE|GIT_LFS|LOCK_TIMEOUT)"
)
# The public index says this of its files. If a proxy drops it, uv builds each source archive again in every run.
_NEVER_CHANGES = "max-age=365000000, immutable"
_MACOS = "14.0"  # the oldest that the CPU lock is for


class Uv:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._indexes: dict[str, Index] = {}
        self._log = ""  # of the last run
        self.meanwhile: list[Callable[[], object]] = []  # each is called as the next run starts, and must not wait
        # Where the user keeps no cache, one that goes with this run still saves fetching everything twice.
        self._own_cache: tempfile.TemporaryDirectory[str] | None = None
        if (
            os.environ.get("UV_NO_CACHE", "").lower() in ("1", "true", "yes", "on")
            or ("no-cache", True) in settings.uv_network
        ):
            self._own_cache = tempfile.TemporaryDirectory(prefix="envbuild-")

    def index(self) -> "Index":
        """The default one."""
        return self.index_at("")

    def index_at(self, url: str) -> "Index":
        from envbuild.world.index import Index  # it brings in `requests`, which a bare framework does not need

        if url not in self._indexes:
            self._indexes[url] = Index(url or self.default_index(), self.settings, on_s3=False)
        return self._indexes[url]

    @cached_property
    def _bound(self) -> sourcing.BoundPages:
        return sourcing.BoundPages(self)

    def default_index(self) -> str:
        return self.settings.default_index or self.public_index

    @cached_property
    def public_index(self) -> str:
        """The one that uv takes unless it is told of a mirror."""
        output = Uv(self.settings._replace(default_index=""))._compile({}, ["--emit-index-url"])
        return output.split("--index-url")[1].split()[0]

    def is_default(self, url: str) -> bool:
        """Old files name the public one by its earlier host, or over http."""
        public = self.public_index.rstrip("/")
        spellings = (redact(self.default_index()).rstrip("/"), public, public.replace(".org/", ".python.org/"))
        return url.rstrip("/") in spellings or url.rstrip("/").replace("http:", "https:", 1) in spellings

    def resolve(self, question: ResolveInput) -> Pins:
        try:
            options = ["--generate-hashes", "--emit-index-url", "--emit-index-annotation"]
            output = self._ask(question, options, "locked.txt")
        except NoSolution:
            self._require_answers(question)
            raise
        self._require_answers(question)
        default = redact(output.split("--index-url")[1].split()[0]).rstrip("/")
        pins, sources = parse_pins(output), question.sources()
        ranges = uv_log.read_required_ranges(self._log, pins, question.constraints, question.overrides)
        pins = {name: pin._replace(ranges=ranges.get(name, ())) for name, pin in pins.items()}
        for name, pin in pins.items():
            if pin.source.startswith("file:") and name in sources:
                pins[name] = pin._replace(source=sources[name].place.rstrip("/"))
            elif pin.source == default:
                pins[name] = pin._replace(source="")
        return pins

    def _require_answers(self, question: ResolveInput) -> None:
        """To uv, a refusal or a sign-in page is a package with no releases, and it takes an older one of its parent.

        Our own reader raises `Unknown` for those.
        """
        sources = question.sources()
        for name in uv_log.list_not_found(self._log):
            if name in sources:
                sourcing.list_files(sources[name], self)
                continue
            for url in (*question.indexes, *self.settings.extra_indexes, "", *question.last_indexes):
                if self.index_at(url).links(name):
                    break

    def with_files(self, question: ResolveInput, pins: Pins) -> Pins:
        """The pins with only the files that the planned Python and platform would install.

        Only uv's pylock.toml names the files, and only its other format says who requires whom.
        """
        exact = tuple(pin.requirement for pin in pins.values() if not pin.url)
        question = question._replace(requirements=exact, constraints=(), keep=(), overrides=())
        if not question.date_is_ceiling:
            question = question._replace(as_of="")
        try:
            output = self._ask(question, ["--no-deps", "--offline"], "pylock.toml")
        except EnvbuildError:  # the index forbade caching its pages
            output = self._ask(question, ["--no-deps"], "pylock.toml")
        narrowed, sources = dict(pins), question.sources()
        for package in tomli.loads(output).get("packages", []):
            pin = pins[package["name"]]
            files = _choose_files(package, {digest for line in question.accepted(pin) for digest in line.hashes})
            digests = {_digest(file) for file in files if "sha256" in file.get("hashes", {})}
            pin = pin._replace(hashes=tuple(sorted(digests)) or pin.hashes)
            if files[0] is package.get("sdist"):
                pin = pin._replace(sdist=files[0]["url"])
            else:
                pin = pin._replace(wheel=files[0]["url"])
            if pin.name in sources and sources[pin.name].files:  # no index has it, so the lock names the file
                hashes = tuple({_digest(files[0])}.intersection(pin.hashes)) or pin.hashes
                pin = pin._replace(version="", url=files[0]["url"], hashes=hashes)
            narrowed[pin.name] = pin
        return narrowed

    def run(
        self, arguments: list[str], folder: str, variables: Mapping[str, str] = {}, config: str = "", quiet: bool = True
    ) -> str:
        """Run uv in a private folder, with only the user's network settings. Raises `NoSolution` or `Unreachable`."""
        network = {key: value for key, value in self.settings.uv_network if key != "no-cache"}
        Path(folder, "uv.toml").write_text(tomli_w.dumps(network) + config, encoding="utf-8")
        Path(folder, "netrc").write_text(self.settings.netrc(), encoding="utf-8")
        command = [find_uv_bin(), "--config-file", "uv.toml", "--no-progress", "--color", "never", "--system-certs"]
        command += ["--no-python-downloads", *arguments]
        if quiet:
            command.insert(1, "--quiet")
        environment = {**self._environment(folder), **variables}
        while self.meanwhile:
            self.meanwhile.pop(0)()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
        self._log = done.stderr.decode(errors="replace")
        if done.returncode:
            raise classify_error(redact(uv_log.without_log(self._log)))
        return done.stdout.decode(errors="replace")

    def _ask(self, question: ResolveInput, options: list[str], output: str) -> str:
        require_remote((*question.requirements, *question.constraints, *question.overrides))
        glibc = question.glibc.replace(".", "_")
        system = question.system or f"manylinux_{glibc}"
        options += ["--python-version", question.python, "--python-platform", f"{question.cpu}-{system}"]
        options += ["--constraints", "constraints.in", "--overrides", "overrides.in", "--excludes", "excluded.in"]
        options += [f"--find-links={page}" for page in question.pages]
        options += [f"--only-binary={name}" for name in question.only_binary]
        if question.prereleases:
            options.append("--prerelease=allow")
        if question.lowest:
            options.append("--resolution=lowest-direct")
        if question.as_of:
            dates = {name: f"{date}T23:59:59Z" for name, date in question.redated}
            dates |= dict.fromkeys([*question.undated, *map(package_of, question.exempt)], "false")
            options += [f"--exclude-newer={question.as_of}T23:59:59Z"]
            options += [f"--exclude-newer-package={name}={date}" for name, date in dates.items()]
        files = {
            "requirements.in": "\n".join(question.requirements),
            "constraints.in": "\n".join(question.constraints),
            "overrides.in": "\n".join(question.overrides),
            "excluded.in": "\n".join(question.excluded),
            "locked.txt": "\n".join(question.keep),
        }
        return self._compile(files, options, self._config(question), output)

    def _config(self, question: ResolveInput) -> str:
        """Extra indexes go here and not on the command line, where others would see their logins."""
        indexes: list[dict[str, object]] = [{"url": url} for url in (*question.indexes, *self.settings.extra_indexes)]
        last: list[dict[str, object]] = [{"url": url} for url in question.last_indexes]
        if question.as_of:  # few of them say when a file was uploaded, and uv would then take none
            for index in (*indexes, *last):
                index["exclude-newer"] = False
        if last:
            indexes += [{"url": self.default_index()}, *last]
        elif question.as_of and not self.settings.default_index:  # such a project has old source archives
            indexes.append({"url": self.public_index, "default": True, "cache-control": {"files": _NEVER_CHANGES}})
        if sources := question.sources():
            indexes = [*self._bound.indexes(sources.values()), *indexes]
        return tomli_w.dumps({"index": indexes, "dependency-metadata": question.metadata})

    def _compile(self, files: dict[str, str], options: list[str], config: str = "", output: str = "locked.txt") -> str:
        arguments = ["pip", "compile", "requirements.in", "--output-file", output, "--no-header"]
        with tempfile.TemporaryDirectory(prefix="envbuild-") as folder:
            for name, text in {"requirements.in": "", **files}.items():
                Path(folder, name).write_text(text, encoding="utf-8")
            self.run([*arguments, "--python", sys.executable, *options], folder, {"RUST_LOG": uv_log.LEVEL}, config)
            return Path(folder, output).read_text(encoding="utf-8")

    def _environment(self, folder: str) -> dict[str, str]:
        environment = {name: value for name, value in os.environ.items() if _KEPT.fullmatch(name)}
        environment |= {**self.settings.environment(), "UV_NO_WRAP": "1", "GIT_TERMINAL_PROMPT": "0"}
        environment["MACOSX_DEPLOYMENT_TARGET"] = _MACOS
        if self._own_cache:
            environment |= {"UV_NO_CACHE": "false", "UV_CACHE_DIR": self._own_cache.name}
        if self.settings.logins:
            environment["NETRC"] = os.path.join(folder, "netrc")
        return environment


def _choose_files(package: dict[str, Any], accepted: set[str]) -> list[dict[str, Any]]:
    """Its wheels, or else its source. Where the project lists hashes, those that it lists come first."""
    choices: list[list[dict[str, Any]]] = [package.get("wheels", [])]
    if "sdist" in package:
        choices.append([package["sdist"]])
    for files in choices:
        if listed := [file for file in files if _digest(file) in accepted]:
            return listed
    return next(files for files in choices if files)


def _digest(file: dict[str, Any]) -> str:
    return f"sha256:{file.get('hashes', {}).get('sha256')}"


def require_remote(requirements: Iterable[str]) -> None:
    """uv would build a folder or an archive of this machine, and so run the project's code outside the confinement."""
    for line in requirements:
        link = re.match(r"\s*[\w.-]+\s*(?:\[.*?\])?\s*@\s*(\S+)", line)
        address = link[1] if link else line.strip()
        is_path = bool(link) or not re.match(r"[\w.-]*\w\s*($|[\[(<>=!~;])", address)
        if (
            address
            and is_path
            and not re.match(r"(git\+)?(https?|ssh)://|git\+(git|file)://|[^#?]*\.whl(#|$)", address)
        ):
            fix = (
                "List a package of the project by its path, such as ./libs/name. A build tool must come from an index."
            )
            raise BadInput(f"{redact(line)} names a path on this machine, which a lock cannot hold.", fix)
