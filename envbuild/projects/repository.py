"""What a git repository tracks and ignores. A folder holds a copy, so this needs only Python 3.7."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

from envbuild.projects.ignore_rules import read_lines

_FALSE = ("false", "no", "off", "0")


class Repository(NamedTuple):
    """Paths are from `top`. A plain folder is one that tracks nothing."""

    top: Path
    tracked: frozenset[str] = frozenset()  # the files, and each folder that leads to one
    excludes: tuple[str, ...] = ()  # what is ignored apart from its .gitignore files
    ignore_case: bool = False
    executables: frozenset[str] | None = None  # only where the file system's own bits mean nothing


def is_repository(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git" / "HEAD")


def read_repository(top: Path) -> Repository:
    """With no git program it tracks nothing, so a file that is ignored and tracked all the same is left out."""
    tracked, executables = set(), set()
    for record in filter(None, run_git(top, "ls-files", "--stage", "-z").split("\0")):
        path = record.partition("\t")[2]
        if record.startswith("100755"):
            executables.add(path)
        while path and path not in tracked:
            tracked.add(path)
            path = path.rpartition("/")[0]
    settings = {}
    for record in run_git(top, "config", "--list", "-z").split("\0"):
        key, _, value = record.partition("\n")
        settings[key] = value
    usual = os.path.join(os.environ.get("XDG_CONFIG_HOME") or "~/.config", "git", "ignore")
    personal = os.path.expanduser(settings.get("core.excludesfile", usual))
    ignores_file_modes = settings.get("core.filemode", "").lower() in _FALSE
    return Repository(
        top,
        frozenset(tracked),
        (*read_lines(top / personal), *read_lines(_common_folder(top) / "info" / "exclude")),
        ignore_case=settings.get("core.ignorecase", "false").lower() not in _FALSE,
        executables=frozenset(executables) if ignores_file_modes else None,
    )


def _common_folder(top: Path) -> Path:
    """In a submodule or a linked work tree, .git is a file that names the real folder."""
    folder = top / ".git"
    for line in read_lines(folder)[:1]:
        folder = top / line.partition(": ")[2]
    for line in read_lines(folder / "commondir")[:1]:
        folder = folder / line
    return folder


def run_git(top: Path, *arguments: str, within: Path | None = None) -> str:
    """Naming the repository lets git read one of another owner.

    Its configuration could name two programs that these commands would start: a file system monitor, and a transport
    for missing objects. Both are turned off.
    """
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment.update({name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG")})
    environment.update(GIT_ALLOW_PROTOCOL="", GIT_NO_LAZY_FETCH="1", GIT_OPTIONAL_LOCKS="0")
    place = [f"--git-dir={top.absolute() / '.git'}", f"--work-tree={top.absolute()}"]
    command = ["git", "--no-pager", *place, "-c", "core.fsmonitor=", *arguments]
    try:
        done = subprocess.run(
            command, cwd=within or top, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return ""
    return os.fsdecode(done.stdout)
