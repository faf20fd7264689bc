"""When a project was last worked on."""

import datetime
import os
import re
from pathlib import Path
from typing import NamedTuple

from envbuild.core.decisions import Source
from envbuild.projects.formats import FORMATS, Role
from envbuild.projects.repository import is_repository, run_git
from envbuild.projects.tree import Tree
from envbuild.stack.request import TODAY

_CODE_OR_DEPENDENCIES = (
    *("*.py", "*.pyx", "*.cu", "*.cpp"),
    *("*requirements*", "*pyproject.toml", "*setup.cfg", "*env*.y*ml", "*conda*.y*ml"),
    *(f"*{row.pattern}" for row in FORMATS if row.role is not Role.OTHER),
)


class LastChange(NamedTuple):
    date: str
    reason: str
    source: Source


def last_commit(tree: Tree, folder: Path) -> LastChange | None:
    """`folder` is the environment folder, whose files are not the project's."""
    others = [path for path in (os.path.relpath(folder.resolve(), tree.root), *tree.heavy[:100]) if path[:1] not in "."]
    notebooks = () if tree.code else ("*.ipynb",)  # beside scripts, one is often a demonstration that came later
    paths = [*_CODE_OR_DEPENDENCIES, *notebooks, *(f":(exclude,literal){path}" for path in others)]
    said = _git(tree, "log", "-1", "--no-merges", "--no-show-signature", "--format=%ct %h %p", "--", *paths).split()
    if len(said) < 2:
        return None
    day, commit, parents = _day(int(said[0])), said[1], said[2:]
    if not parents and _git(tree, "rev-parse", "--is-shallow-repository").strip() == "true":
        reason = f"the day of {commit}, where this shallow clone's history ends. The code may be older"
        return LastChange(day, reason, Source.GUESS)
    return LastChange(day, f"the day of {commit}, the last commit that changed code or dependencies", Source.HISTORY)


def last_change(tree: Tree, folder: Path) -> LastChange:
    """With no history, the files' own times serve: an archive from a code host dates them by its commit."""
    if commit := last_commit(tree, folder):
        return commit
    day = _day(max(((tree.root / path).stat().st_mtime for path in tree.code), default=0))
    if "2015" < day < _day(datetime.datetime.now().timestamp()):
        return LastChange(day, "the day of its newest Python file, since it has no git history", Source.GUESS)
    return LastChange(TODAY, "it has no git history, and its files' times say nothing", Source.GUESS)


def last_version(tree: Tree) -> str:
    """The version in the repository's latest tag."""
    tagged = re.search(r"\d+(\.\d+)+", _git(tree, "describe", "--tags", "--abbrev=0"))
    return tagged[0] if tagged else "0.0.0"


def _git(tree: Tree, *arguments: str) -> str:
    root = tree.root.resolve()
    top = next(filter(is_repository, (root, *root.parents)), None)
    return run_git(top, *arguments, within=root) if top else ""


def _day(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.timezone.utc).date().isoformat()
