"""Finding a library in a tree as the loader would."""

import errno
import os
import posixpath
import re
from collections import defaultdict
from typing import NamedTuple

from envbuild.binaries.tree import DANGLING, BinaryTree
from envbuild.core.wheels import File
from envbuild.suite.damage import Files

SYSTEM_FOLDERS = ("/lib", "/usr/lib", "/lib64", "/usr/lib64", "/lib/{cpu}-linux-gnu", "/usr/lib/{cpu}-linux-gnu")


class Loader(NamedTuple):
    library_path: tuple[str, ...] = ()  # LD_LIBRARY_PATH
    outside: frozenset[str] = frozenset()  # sonames that the machine supplies to a folder


class Search(Files):
    def __init__(self, tree: BinaryTree, loader: Loader) -> None:
        self.tree, self.outside = tree, loader.outside
        cpus = {library.cpu for library in tree.libraries.values()}
        system = [folder.format(cpu=cpu) for folder in SYSTEM_FOLDERS for cpu in cpus]
        self._everywhere = list(dict.fromkeys([*loader.library_path, *tree.loader_folders, *system]))
        self._copies: dict[str, list[str]] = defaultdict(list)
        self._names: dict[str, list[str]] = defaultdict(list)
        for path in (*tree.files, *tree.links):
            folder, name = posixpath.split(path)
            real = tree.resolve(path)
            if real in tree.files:
                self._names[folder].append(name)
            if real in tree.libraries and "/stubs/" not in path:
                self._copies[name].append(path)
        absent = (DANGLING, os.strerror(errno.ENOENT))
        self._unreadable = [f"{path}/" for path, why in tree.corrupt.items() if why not in absent]

    def find(self, name: str, needed_by: str) -> str:
        """The file that the loader would give that library, or nothing."""
        origin = posixpath.dirname(needed_by)
        search = self.tree.libraries[needed_by].links.search
        own = [re.sub(r"\$\{?ORIGIN\}?", lambda _: origin, folder) for folder in search]
        return self._first(name, [*own, *self._everywhere])

    def copies(self, name: str) -> list[str]:
        """Every library of that name, whether or not the loader would find it."""
        return self._copies.get(name, [])

    def _first(self, name: str, folders: list[str]) -> str:
        for folder in folders:
            path = self.tree.resolve(f"{folder}/{name}")
            if path in self.tree.libraries:
                return path
        return ""

    def file(self, path: str) -> File | None:
        real = self.tree.resolve(path)
        if real in self.tree.files:
            return self.tree.files[real]
        if f"{real}/".startswith(tuple(self._unreadable)):
            return File()
        return None

    def beside(self, path: str) -> list[str]:
        folders = {self.tree.resolve(posixpath.dirname(path)), posixpath.dirname(self.tree.resolve(path))}
        names = [name for folder in folders for name in self._names.get(folder, [])]
        unreadable = [posixpath.split(path.rstrip("/")) for path in self._unreadable]
        return names + [name for folder, name in unreadable if folder in folders]

    def on_loader_path(self, name: str) -> bool:
        return name in self.outside or bool(self._first(name, self._everywhere))
