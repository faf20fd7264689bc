"""Fetching a file that a lock names, and holding it to the lock's hash."""

import hashlib
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from envbuild.core.errors import Failed, Unknown
from envbuild.core.secrets import redact
from envbuild.world.processes import Show
from envbuild.world.settings import Settings


class LockedFile(NamedTuple):
    url: str
    sha256: str

    @property
    def name(self) -> str:
        return Path(unquote(urlsplit(self.url).path)).name


def file_of(link: str) -> LockedFile:
    """As a conda lock writes it, with its hash after a #."""
    url, _, sha256 = link.strip().partition("#")
    return LockedFile(url, sha256)


def sha256_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


class Downloads:
    """`at_hand` is a folder whose files stand in for those of the same names."""

    def __init__(self, settings: Settings, progress: Show, at_hand: Path | None = None) -> None:
        self._settings, self._progress, self._at_hand = settings, progress, at_hand

    def get(self, file: LockedFile, folder: Path) -> Path:
        path = (self._at_hand or folder) / file.name
        if not self._at_hand:
            self._download(file.url, path)
        if (found := sha256_of(path)) != file.sha256:
            message = f"{redact(file.url)} has the hash {found}, and the lock says {file.sha256}."
            raise Failed("hash-mismatch", message, "Check the mirror or proxy that served it.")
        return path

    def _download(self, url: str, path: Path) -> None:
        import requests

        from envbuild.world import http

        self._progress(f"Fetching {path.name}")
        with path.open("w+b") as target:
            try:
                http.download(http.session(self._settings), url, target)
            except requests.RequestException as error:
                message = f"{redact(url)} could not be downloaded: {http.reason(error)}."
                fix = "Check the network and proxy, and run this again."
                raise Unknown("index-unreachable", message, fix) from None
