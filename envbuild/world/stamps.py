"""A digest of files' names, sizes and times, which shows within milliseconds whether any has changed."""

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

_PASSED_OVER = (".git", "__pycache__", "node_modules")
_MARKS_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


class Stamp(NamedTuple):
    digest: str  # empty if there was no time to look at every file
    newest: int = 0  # the latest time of change, in nanoseconds


def stamp(paths: Iterable[str], seconds: float = 5, counts: Callable[[str], bool] = bool) -> Stamp:
    """Of these files, and of those under these folders. Another environment within a folder is passed over."""
    deadline, lines, newest = time.monotonic() + seconds, [], 0
    for path in paths:
        for file, status in _files(path, deadline):
            if counts(file):
                lines.append(f"{file}\0{status.st_size} {status.st_mtime_ns} {status.st_ino} {status.st_mode}")
                newest = max(newest, status.st_mtime_ns)
    if time.monotonic() > deadline:
        return Stamp("")
    return Stamp(hashlib.sha256("\n".join(sorted(lines)).encode(errors="backslashreplace")).hexdigest(), newest)


def _files(top: str, deadline: float) -> Iterator[tuple[str, os.stat_result]]:
    if os.path.isfile(top):
        yield top, os.stat(top)
    folders = [top]
    while folders and time.monotonic() < deadline:
        folder = folders.pop()
        try:
            with os.scandir(folder) as listing:
                entries = list(listing)
            if folder != top and any(entry.name in _MARKS_AN_ENVIRONMENT for entry in entries):
                continue
            for entry in entries:
                if entry.name in _PASSED_OVER:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                else:
                    yield entry.path, entry.stat(follow_symlinks=not entry.is_symlink() or os.path.isfile(entry))
        except OSError:
            continue
