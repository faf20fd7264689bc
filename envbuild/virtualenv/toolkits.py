"""CUDA, cuDNN and nvcc from a conda lock. rattler unpacks them, since a machine with no root may lack zstd."""

import hashlib
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import requests
from rattler.package_streaming import extract

from envbuild.core.errors import Failed, Unknown
from envbuild.core.secrets import redact
from envbuild.world import http
from envbuild.world.processes import Show
from envbuild.world.settings import Settings


def unpack_toolkit(links: Sequence[str], folder: Path, settings: Settings, progress: Show) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    session = http.session(settings)
    for link in links:
        url, _, sha256 = link.strip().partition("#")
        name = url.rpartition("/")[2]
        progress(f"Fetching {name}")
        with tempfile.TemporaryDirectory(dir=folder.parent, prefix="fetching-") as scratch:
            archive, unpacked = Path(scratch, name), Path(scratch, "unpacked")
            _download(session, url, sha256, archive)
            extract(archive, unpacked)
            shutil.rmtree(unpacked / "info", ignore_errors=True)
            _move_into(unpacked, folder)


def _download(session: requests.Session, url: str, sha256: str, archive: Path) -> None:
    digest = hashlib.sha256()
    with archive.open("w+b") as file:
        try:
            http.download(session, url, file)
        except requests.RequestException as error:
            message = f"{redact(url)} could not be downloaded: {http.reason(error)}."
            raise Unknown("index-unreachable", message, "Check the network and proxy, and run this again.") from None
        while block := file.read(1 << 20):
            digest.update(block)
    if digest.hexdigest() != sha256:
        message = f"{redact(url)} has the hash {digest.hexdigest()}, and the lock says {sha256}."
        raise Failed("hash-mismatch", message, "Check the mirror or proxy that served it.")


def _move_into(source: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_dir() and not path.is_symlink():
            _move_into(path, folder / path.name)
        elif not (folder / path.name).is_dir():
            path.replace(folder / path.name)
