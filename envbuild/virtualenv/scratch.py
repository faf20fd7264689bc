"""A folder in the cache that goes with its run, or with the next run if this one is killed."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from platformdirs.unix import Unix

from envbuild.world.files import writing


@contextmanager
def scratch_folder(prefix: str) -> Iterator[Path]:
    """The folder is on the disk of uv's own cache, so that uv links its files and does not copy them."""
    cache = Unix("envbuild").user_cache_path
    with ExitStack() as stack:
        with writing(cache):
            cache.mkdir(parents=True, exist_ok=True)
            with _locked(cache, wait=True):  # so that no other run sees the new folder before it is locked
                _remove_abandoned(cache, prefix)
                folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix=prefix, dir=cache)))
                stack.enter_context(_locked(folder, wait=True))
        yield folder


def _remove_abandoned(cache: Path, prefix: str) -> None:
    for folder in cache.glob(f"{prefix}*"):
        with suppress(OSError), _locked(folder, wait=False) as abandoned:
            if abandoned:
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(folder: Path, wait: bool) -> Iterator[bool]:
    """Gives whether the lock was taken. The kernel releases it when its process ends, however that happens."""
    if sys.platform == "win32":
        yield False
        return
    import fcntl

    descriptor = os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o600)  # NFS locks only a file that is writable
    try:
        taken = False
        operation = fcntl.LOCK_EX if wait else fcntl.LOCK_EX | fcntl.LOCK_NB
        with suppress(OSError):
            fcntl.flock(descriptor, operation)
            taken = True
        yield taken
    finally:
        os.close(descriptor)
