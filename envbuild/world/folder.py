"""An environment folder on disk: one writer at a time, and a change that lands whole.

A change is written to a staging folder, which one rename commits. Its files are then moved into place. If
that is cut short, whoever opens the folder next finishes it.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from envbuild.core.errors import BadInput, Unknown
from envbuild.decide.lock import LOCK, Lock, parse_lock
from envbuild.world.files import read_text

STAGING, COMMITTED, REMOVALS = ".envbuild-staging", ".envbuild-committed", ".removals"


def finish_pending(folder: Path) -> None:
    if (folder / COMMITTED).is_dir():
        with held(folder):
            pass


def read_lock(folder: Path) -> Lock | None:
    finish_pending(folder)
    text = read_text(folder / LOCK)
    return None if text is None else parse_lock(text, str(folder / LOCK))


def require_lock(folder: Path) -> Lock:
    lock = read_lock(folder)
    if lock is None:
        raise BadInput(f"{folder} is not an environment folder: it has no {LOCK}.", "Write one with `envbuild make`.")
    return lock


@contextlib.contextmanager
def held(folder: Path) -> Iterator[None]:
    """Wait for any other writer, and finish what an earlier one left. The folder is made if need be."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with _exclusive(folder):
            if (folder / COMMITTED).is_dir():
                _move_in(folder)
            yield
    except OSError as error:
        message = f"{folder} cannot be written: {error.strerror}."
        raise Unknown(
            "cannot-write", message, "Check its permissions and the free space, then run this again."
        ) from None


def replace_files(folder: Path, files: Mapping[str, str], remove: Iterable[str]) -> None:
    """Call this inside `held`."""
    staging = folder / STAGING
    shutil.rmtree(staging, ignore_errors=True)
    try:
        staging.mkdir()
        for name, text in files.items():
            path = folder / name
            if not path.is_file() or path.read_bytes() != text.encode():
                (staging / name).parent.mkdir(parents=True, exist_ok=True)
                (staging / name).write_bytes(text.encode())
        (staging / REMOVALS).write_text(json.dumps(list(remove)))
        with _uninterrupted():
            staging.rename(folder / COMMITTED)
            _move_in(folder)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _move_in(folder: Path) -> None:
    committed = folder / COMMITTED
    for name in json.loads(read_text(committed / REMOVALS) or "[]"):
        (folder / name).unlink(missing_ok=True)
    names = [path.relative_to(committed) for path in committed.rglob("*") if path.is_file() and path.name != REMOVALS]
    for name in sorted(names, key=lambda name: str(name) == LOCK):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (committed / name).replace(folder / name)
    shutil.rmtree(committed)


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
