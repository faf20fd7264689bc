"""An environment folder on disk: one writer at a time, and a change that lands whole.

A new folder is written beside its place and renamed. An existing one may hold other files and be a shell's
current folder, so it cannot be swapped: its change is staged inside it and committed by one rename. A process
in a session of its own then moves the files, and outlives any kill of this one. If the machine stops first,
whoever opens the folder next finishes the moves.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path

from envbuild.core.errors import BadInput
from envbuild.folder import moving
from envbuild.folder.config import parse_config_unless_damaged
from envbuild.folder.lock import LOCK, Lock, parse_lock
from envbuild.folder.migrate import migrate_lock
from envbuild.stack.request import CONFIG
from envbuild.world.files import read_text, writing

STAGING = ".envbuild-staging"


def finish_pending(folder: Path) -> None:
    real = folder.resolve()
    # It may be one environment of several, which change together.
    for place, part in ((real.parent, real.name), (folder, "")):
        if os.path.isdir(place / moving.COMMITTED / part):
            with held(place):
                pass


def read_lock(folder: Path) -> Lock | None:
    finish_pending(folder)
    text = read_text(folder / LOCK)
    if text is None:
        return None
    lock = parse_lock(text, str(folder / LOCK))
    if not lock.basis and (config := parse_config_unless_damaged(read_text(folder / CONFIG))):
        return migrate_lock(lock, config.request)
    return lock


def read_lock_unless_damaged(folder: Path, force: bool) -> Lock | None:
    """With `force`, a damaged lock counts as none."""
    try:
        return read_lock(folder)
    except BadInput:
        if force:
            return None
        raise


def require_lock(folder: Path) -> Lock:
    lock = read_lock(folder)
    if lock is None:
        raise BadInput(f"{folder} is not an environment folder: it has no {LOCK}.", "Write one with `envbuild make`.")
    return lock


def require_one_lock(folder: Path) -> Lock:
    lock = require_lock(folder)
    if lock.environments:
        fix = f"Name one of its subfolders: {', '.join(lock.environments)}."
        raise BadInput(f"{folder} holds several environments.", fix)
    return lock


def create(folder: Path, files: Mapping[str, str]) -> bool:
    """False if another run has made the folder meanwhile."""
    with writing(folder):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with _exclusive(folder.parent):
            if os.path.lexists(folder):
                return False
            with _staged(folder.parent / STAGING, files, flush=False) as staging:
                staging.rename(folder)
    return True


@contextlib.contextmanager
def held(folder: Path) -> Iterator[tuple[int, ...]]:
    """Wait for any other writer, and finish what an earlier one left. Gives the descriptors that hold the lock."""
    with writing(folder), _exclusive(folder) as descriptors:
        _finish(folder)
        yield descriptors


def replace_files(folder: Path, files: Mapping[str, str], remove: list[str], descriptors: tuple[int, ...]) -> None:
    """Call this inside `held`."""
    changed = {name: text for name, text in files.items() if not _holds(folder / name, text)}
    if not changed and not remove:
        return
    for parent in {(folder / name).parent for name in (*changed, *remove)}:
        _require_room(parent, folder)
    with _staged(folder / STAGING, {**changed, moving.REMOVALS: "\0".join(remove)}, flush=True) as staging:
        staging.rename(folder / moving.COMMITTED)
    command = [sys.executable, "-IS", moving.__file__, str(folder)]
    subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True, pass_fds=descriptors).wait()
    _finish(folder)  # if that failed, this raises the reason


def _require_room(place: Path, folder: Path) -> None:
    """Refuse a place that cannot be written. Once the change is committed, such a move would leave it half done."""
    there = next(filter(os.path.lexists, (place, *place.parents)))
    if not (there.is_dir() and os.access(there, os.W_OK | os.X_OK) and there.stat().st_dev == folder.stat().st_dev):
        message = (
            f"{there} is in the way: it is not a folder that can be written, on the same disk. Nothing was changed."
        )
        raise BadInput(message, "Move it, or choose another --out.")


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and path.read_bytes() == text.encode()


def _finish(folder: Path) -> None:
    if (folder / moving.COMMITTED).is_dir():
        moving.move_in(str(folder))


@contextlib.contextmanager
def _staged(staging: Path, files: Mapping[str, str], flush: bool) -> Iterator[Path]:
    """`flush` is for files that will replace others, which a power cut must not leave empty."""
    shutil.rmtree(staging, ignore_errors=True)
    try:
        for name, text in files.items():
            (staging / name).parent.mkdir(parents=True, exist_ok=True)
            with (staging / name).open("wb") as file:
                file.write(text.encode())
                if flush:
                    file.flush()
                    os.fsync(file.fileno())
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)


@contextlib.contextmanager
def _exclusive(folder: Path) -> Iterator[tuple[int, ...]]:
    if sys.platform == "win32":
        yield ()
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield (descriptor,)
    finally:
        os.close(descriptor)
