"""A stand-in for a folder that a trial must not change: copies of its small files, and links to the rest."""

from __future__ import annotations

import contextlib
import itertools
import os
import shutil
from collections import deque
from typing import Collection, NamedTuple

_MAX_IN_A_FOLDER = 2000  # one with more holds a data set
_NEVER_WRITTEN = (".git", "node_modules", "site-packages")


class Budget(NamedTuple):
    """It is spent on the files nearest the top."""

    entries: int
    file_bytes: int
    total_bytes: int


OF_A_PROJECT = Budget(50_000, 64 << 20, 1 << 30)
OF_A_HOME = Budget(5000, 1 << 20, 32 << 20)


def copy_lightly(original: str, place: str, budget: Budget, linked: Collection[str] = ()) -> None:
    """What `place` holds already is kept. The `linked` paths, from the folder's top, are not entered."""
    entries_left, bytes_left = budget.entries, budget.total_bytes
    os.makedirs(place, exist_ok=True)
    folders = deque([""])
    while folders:
        folder = folders.popleft()
        for entry in _entries(os.path.join(original, folder)):
            path = os.path.join(folder, entry.name)
            target = os.path.join(place, path)
            entries_left -= 1
            with contextlib.suppress(OSError):  # it is there already, or the person cannot read it either
                leads_to_linked = any(other.startswith(f"{path}/") for other in linked)
                if entry.is_symlink():
                    os.symlink(_link_text(entry, original), target)
                elif path not in linked and (leads_to_linked or entries_left > 0) and _is_worth_entering(entry):
                    if not os.path.ismount(target):
                        os.makedirs(target, exist_ok=True)
                        folders.append(path)
                elif _size(entry) <= min(budget.file_bytes, bytes_left) and not os.path.lexists(target):
                    bytes_left -= _size(entry)
                    shutil.copy2(entry.path, target)
                else:
                    os.symlink(entry.path, target)


def _entries(folder: str, most: int | None = None) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(itertools.islice(listing, most))
    except OSError:
        return []


def _is_worth_entering(entry: os.DirEntry[str]) -> bool:
    if not entry.is_dir() or entry.name in _NEVER_WRITTEN or os.path.exists(f"{entry.path}/pyvenv.cfg"):
        return False
    return len(_entries(entry.path, _MAX_IN_A_FOLDER)) < _MAX_IN_A_FOLDER


def _size(entry: os.DirEntry[str]) -> int:
    """Only a plain file can be copied."""
    return entry.stat().st_size if entry.is_file() else 1 << 62


def _link_text(link: os.DirEntry[str], original: str) -> str:
    """A link out of the folder must still arrive."""
    text = os.readlink(link.path)
    target = os.path.normpath(os.path.join(os.path.dirname(link.path), text))
    leaves = not f"{target}/".startswith(f"{original}/")
    return target if leaves and os.path.exists(target) else text
