"""The packages of a conda lock, unpacked into a folder. Each is fetched once, into a cache from which it is linked."""

import os
import shutil
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from platformdirs.unix import Unix
from rattler.package_streaming import extract

from envbuild.world.conda_prefixes import set_prefix
from envbuild.world.downloads import Downloads, LockedFile, file_of
from envbuild.world.files import writing

_AT_ONCE = 4


def unpack_toolkit(links: Sequence[str], folder: Path, downloads: Downloads) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with ThreadPoolExecutor(_AT_ONCE) as pool, writing(folder):
        for unpacked in pool.map(lambda link: _unpacked(file_of(link), downloads), links):
            _link_into(unpacked, folder, top=True)
            set_prefix(unpacked / "info", folder)


def _unpacked(file: LockedFile, downloads: Downloads) -> Path:
    """rattler unpacks it, since a machine with no root may lack zstd."""
    cache = Unix("envbuild").user_cache_path / "conda"
    unpacked = cache / file.sha256
    if not unpacked.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache, prefix="fetching-") as scratch:
            extract(downloads.get(file, Path(scratch)), Path(scratch, "unpacked"))
            with suppress(OSError):  # another run has put it there
                Path(scratch, "unpacked").rename(unpacked)
    return unpacked


def _link_into(source: Path, folder: Path, top: bool = False) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for path in source.iterdir():
        target = folder / path.name
        if top and path.name == "info":
            continue
        if path.is_dir() and not path.is_symlink():
            _link_into(path, target)
        elif not target.is_dir():
            target.unlink(missing_ok=True)
            try:
                os.link(path, target, follow_symlinks=False)
            except OSError:  # the cache is on another disk
                shutil.copy2(path, target, follow_symlinks=False)
