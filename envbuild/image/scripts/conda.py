"""conda.py LOCK FOLDER: download the conda packages of a lock, check their hashes and unpack them."""

from __future__ import annotations

import hashlib
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
import urllib.request
import zipfile
from http.client import HTTPException
from importlib import import_module
from pathlib import Path

CA = Path("/run/secrets/ca")
ATTEMPTS = 3


def download(url: str, sha256: str, file: Path) -> None:
    context = ssl.create_default_context(cafile=str(CA) if CA.exists() and CA.stat().st_size else None)
    request = urllib.request.Request(url, headers={"User-Agent": "envbuild"})
    for attempt in range(ATTEMPTS):
        time.sleep(attempt)
        digest = hashlib.sha256()
        try:
            with urllib.request.urlopen(request, timeout=120, context=context) as response, file.open("wb") as out:
                for block in iter(lambda: response.read(1 << 20), b""):
                    digest.update(block)
                    out.write(block)
        except (OSError, HTTPException) as error:
            problem = f"could not be downloaded: {error}"
            continue
        if digest.hexdigest() == sha256:
            return
        problem = f"has the hash {digest.hexdigest()}, and the lock says {sha256}"
    sys.exit(f"{url} {problem}.")


def unpack(package: Path, folder: Path) -> None:
    parts = [str(package)]
    if package.suffix == ".conda":  # a zip file that holds the payload and its description
        with zipfile.ZipFile(package) as archive:
            parts = [archive.extract(name, package.parent) for name in archive.namelist() if ".tar." in name]
    for part in parts:
        subprocess.check_call(["tar", "--no-same-owner", "-xf", part, "-C", str(folder)])


def main(lock: Path, folder: Path) -> None:
    prefixes = import_module("envbuild.world.conda_prefixes" if __package__ else "conda_prefixes")
    folder.mkdir(parents=True, exist_ok=True)
    for line in lock.read_text().splitlines():
        if line.strip() and not line.startswith(("#", "@")):
            url, _, sha256 = line.strip().partition("#")
            print(url, flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                package = Path(scratch, url.rpartition("/")[2])
                download(url, sha256, package)
                unpack(package, folder)
            prefixes.set_prefix(folder / "info", folder)
            shutil.rmtree(folder / "info", ignore_errors=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
