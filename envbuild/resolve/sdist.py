"""Fetching the build files of a source package: an archive at a URL, or a git revision."""

import os
import re
import subprocess
import tarfile
import tempfile
import zipfile
from pathlib import Path
from typing import IO, NamedTuple
from urllib.parse import parse_qs, urlsplit

from envbuild.core.errors import Unknown
from envbuild.core.secrets import redact
from envbuild.core.text import decode
from envbuild.measure.modules import modules_in
from envbuild.projects.buildfiles import FILES
from envbuild.world import http
from envbuild.world.settings import Settings

MAX_FILE = 4 << 20


class Fetched(NamedTuple):
    build_files: dict[str, str]
    modules: tuple[str, ...]


def _modules(paths: list[str], prefix: str) -> tuple[str, ...]:
    """`prefix` is a pattern for the folders above the package's own."""
    return modules_in(re.sub(rf"^{prefix}((src|python|lib)/)?", "", path) for path in paths)


def fetch_source(url: str, settings: Settings) -> Fetched:
    address, _, fragment = url.partition("#")
    folder = parse_qs(fragment).get("subdirectory", [""])[0].strip("/")
    prefix = f"{folder}/" if folder else ""
    try:
        if address.startswith("git+"):
            return _from_git(address[4:], prefix, settings)
        with tempfile.TemporaryFile() as file:
            http.download(http.session(settings), address, file)
            return _from_archive(file, prefix)
    except (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, subprocess.SubprocessError) as error:
        raise _not_fetched(address, error) from None


def _not_fetched(address: str, error: Exception) -> Unknown:
    said = getattr(error, "stderr", None)
    why = redact(said.decode(errors="replace").strip()) if said else http.reason(error)
    message = f"{redact(address)} could not be fetched: {why}"
    return Unknown("index-unreachable", message, "Check the address, the network and the login.")


def _from_archive(file: IO[bytes], prefix: str) -> Fetched:
    names = "|".join(map(re.escape, FILES))
    wanted = re.compile(rf"[^/]+/{re.escape(prefix)}(?:({names})|(?:src/)?[^/]+\.egg-info/(requires\.txt))")
    if zipfile.is_zipfile(file):
        archive = zipfile.ZipFile(file)
        paths = archive.namelist()
        found = {name: archive.open(name).read(MAX_FILE) for name in archive.namelist() if wanted.fullmatch(name)}
    else:
        file.seek(0)
        with tarfile.open(fileobj=file) as tar:
            members = ((m.name, tar.extractfile(m)) for m in tar if m.isfile() and wanted.fullmatch(m.name))
            found = {name: member.read(MAX_FILE) for name, member in members if member}
            paths = tar.getnames()
    files = {name.rpartition("/")[2]: decode(data) for name, data in found.items()}
    return Fetched(files, _modules(paths, f"[^/]+/{re.escape(prefix)}"))


def _from_git(address: str, prefix: str, settings: Settings) -> Fetched:
    with tempfile.TemporaryDirectory(prefix="envbuild-") as folder:
        clone = _Clone(Path(folder), address, settings)
        commit = clone.fetch("--depth", "1")
        shown = {name: clone.git("show", f"{commit}:{prefix}{name}", check=False) for name in FILES}
        paths = clone.git("ls-tree", "-r", "--name-only", commit).stdout.decode(errors="replace").splitlines()
    files = {name: decode(done.stdout) for name, done in shown.items() if not done.returncode}
    return Fetched(files, _modules(paths, re.escape(prefix)))


def check_out(url: str, folder: Path, settings: Settings) -> None:
    """A `git+` link's commit with its submodules, and with the history from which a build may take its version."""
    address = url.partition("#")[0]
    try:
        folder.mkdir()
        clone = _Clone(folder, address.removeprefix("git+"), settings)
        clone.git("checkout", "--quiet", "--detach", clone.fetch("--tags"))
        clone.git("submodule", "update", "--init", "--recursive")
    except (OSError, subprocess.SubprocessError) as error:
        raise _not_fetched(address, error) from None


class _Clone:
    """A login reaches git in its environment, so that no file or command line holds it."""

    def __init__(self, folder: Path, address: str, settings: Settings) -> None:
        parts = urlsplit(address)
        path, _, revision = parts.path.partition("@")
        self._folder, self._revision, host = folder, revision or "HEAD", f"{parts.scheme}://{parts.netloc}"
        self._variables = {**os.environ, **settings.environment(), "GIT_TERMINAL_PROMPT": "0"}
        for url in settings.other_urls:
            if redact(url).startswith(f"git+{host}/"):
                count = int(self._variables.get("GIT_CONFIG_COUNT") or 0)
                self._variables[f"GIT_CONFIG_KEY_{count}"] = f"url.{parts.scheme}://{urlsplit(url).netloc}/.insteadOf"
                self._variables |= {f"GIT_CONFIG_VALUE_{count}": f"{host}/", "GIT_CONFIG_COUNT": str(count + 1)}
                break
        self.git("init", "--quiet")
        self.git("remote", "add", "--", "origin", host + path)

    def git(self, *arguments: str, check: bool = True) -> "subprocess.CompletedProcess[bytes]":
        command = ["git", *arguments]
        return subprocess.run(
            command, cwd=self._folder, env=self._variables, capture_output=True, check=check, timeout=900
        )

    def fetch(self, *options: str) -> str:
        """Fetch the revision, and return its commit."""
        revision = "FETCH_HEAD"
        if self.git("fetch", *options, "origin", "--", self._revision, check=False).returncode:
            self.git("fetch", "--tags", "origin")  # a short hash cannot be fetched by name
            revision = self._revision
        return self.git("rev-parse", "--verify", "--end-of-options", revision).stdout.decode().strip()
