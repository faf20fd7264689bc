"""The files of a project, found without walking its data."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from envbuild.projects.git_scope import not_ignored
from envbuild.projects.source_files import HEAVY, MARKS_ANOTHER_THING, MAX_DEPTH, MAX_WITHOUT_CODE

MAX_ENTRIES = 300_000
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")
_SIZES_OF_A_POINTER = range(126, 140)


class _Size(NamedTuple):
    entries: int = 0
    bytes: int = 0
    has_code: bool = False


@dataclass
class Tree:
    """Paths are from the root, with forward slashes."""

    root: Path
    files: list[str] = field(default_factory=list)
    heavy: list[str] = field(default_factory=list)  # data, checkpoints and environments, which no build needs
    notes: list[str] = field(default_factory=list)
    pointers: list[str] = field(default_factory=list)  # of Git LFS, in place of the files

    @property
    def notebooks(self) -> list[str]:
        return [path for path in self.files if path.lower().endswith(".ipynb")]

    @property
    def code(self) -> list[str]:
        return [path for path in self.files if path.endswith(".py")]

    @cached_property
    def shared_code(self) -> list[str]:
        """The Python files that git does not ignore. Another clone would lack a run's copy of the scripts."""
        try:
            return not_ignored(self.root, self.code) or self.code
        except OSError:
            return self.code


def read_tree(root: Path, without: Path) -> Tree:
    """Links to folders are not followed. `without` is the environment folder."""
    walk = _TreeWalk(Tree(root), without)
    walk.folder(root, "", 0)
    if walk.entries > MAX_ENTRIES:
        walk.tree.notes.append(f"The project has more than {MAX_ENTRIES} files, and the rest were not looked at.")
    walk.tree.files.sort()
    walk.tree.heavy.sort()
    walk.tree.pointers.sort()
    return walk.tree


@dataclass
class _TreeWalk:
    tree: Tree
    without: Path
    entries: int = 0

    def folder(self, path: Path, prefix: str, depth: int) -> _Size:
        files, folders = self._listing(path, prefix)
        has_code = any(file.name.endswith(".py") for file in files)
        entries, size = len(files) + len(folders), self._add_files(files, prefix)
        without_code: dict[str, _Size] = {}
        for entry in folders:
            inner, name = Path(entry.path), prefix + entry.name
            if inner == self.without or entry.name in (".git", *_NOT_SOURCE):
                continue
            if any(os.path.lexists(inner / mark) for mark in MARKS_ANOTHER_THING):
                self.tree.heavy.append(name)
                continue
            in_data = entries > MAX_WITHOUT_CODE and depth > 0 and not os.path.lexists(inner / "__init__.py")
            if in_data or depth >= MAX_DEPTH or self.entries > MAX_ENTRIES:
                without_code[name] = _Size(MAX_WITHOUT_CODE)
                continue
            below = self.folder(inner, f"{name}/", depth + 1)
            if below.has_code:
                has_code = True
            else:
                without_code[name] = below
                entries, size = entries + below.entries, size + below.bytes
        if has_code or not depth:
            for name, below in without_code.items():
                if below.bytes > HEAVY or below.entries >= MAX_WITHOUT_CODE:
                    self.tree.heavy.append(name)
        return _Size(entries, size, has_code)

    def _listing(self, path: Path, prefix: str) -> tuple[list[os.DirEntry[str]], list[os.DirEntry[str]]]:
        files: list[os.DirEntry[str]] = []
        folders: list[os.DirEntry[str]] = []
        has_code = not prefix or os.path.lexists(path / "__init__.py")
        try:
            with os.scandir(path) as listing:
                for entry in listing:
                    self.entries += 1
                    has_code = has_code or entry.name.endswith(".py")
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry)
                    else:
                        files.append(entry)
                    if len(files) + len(folders) > MAX_WITHOUT_CODE and not has_code:
                        break
        except OSError as error:
            self.tree.notes.append(f"{prefix or '.'} was not read: {error.strerror}.")
            self.tree.heavy.append(prefix.rstrip("/"))
        return files, sorted(folders, key=lambda entry: entry.name)

    def _add_files(self, files: list[os.DirEntry[str]], prefix: str) -> int:
        total = 0
        for file in files:
            if not os.path.isfile(file.path):  # a link to a folder, to nothing or to itself, or a pipe
                continue
            size = file.stat(follow_symlinks=False).st_size
            if size > HEAVY:
                self.tree.heavy.append(prefix + file.name)
            elif not prefix.startswith(".") and "/." not in prefix:
                self.tree.files.append(prefix + file.name)
                if size in _SIZES_OF_A_POINTER and _is_pointer(file.path):
                    self.tree.pointers.append(prefix + file.name)
            total += size if size <= HEAVY else 0
        return total


def _is_pointer(path: str) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(40).startswith(b"version https://git-lfs")
    return False
