"""Telling the libraries that a package needs to start from those of its optional modules. Nothing is run."""

import posixpath
from collections import defaultdict

from envbuild.binaries.imports import imported_modules
from envbuild.binaries.tree import BinaryTree
from envbuild.machine.installed import installed_frameworks
from envbuild.matrix.catalogue import Matrix


class Startup:
    """A package starts with its main library, the modules that importing it always loads, and what those link.

    Frameworks and NVIDIA's wheels load their libraries by name as work arrives, so all of theirs count.
    """

    def __init__(self, tree: BinaryTree, in_use: list[str], matrix: Matrix) -> None:
        self._tree = tree
        self._frameworks = {part for reported in installed_frameworks(tree.packages, matrix) for part in reported.parts}
        self._libraries: dict[str, list[str]] = defaultdict(list)
        for path in in_use:
            self._libraries[tree.owners.get(path, "")].append(path)
        self._needed: dict[str, set[str]] = {}

    def needs(self, path: str) -> bool:
        package, owner = self._tree.package_of(path), self._tree.owners.get(path, "")
        if not package or package.startswith("nvidia-") or package in self._frameworks:
            return True
        if owner not in self._needed:
            self._needed[owner] = self._needed_by(owner)
        return path in self._needed[owner]

    def _needed_by(self, owner: str) -> set[str]:
        libraries = self._libraries[owner]
        modules = self._always_imported(owner)
        waiting = [path for path in libraries if _module_of(path) in modules or self._is_main(path, libraries)]
        needed = set()
        while waiting:
            path = waiting.pop()
            if path not in needed:
                needed.add(path)
                linked = self._tree.libraries[path].links.needed
                waiting += [other for other in libraries if posixpath.basename(other) in linked]
        return needed

    def _is_main(self, path: str, libraries: list[str]) -> bool:
        """The one with the most GPU code, or else the largest. Equals are all main."""

        def weight(path: str) -> tuple[int, int]:
            return self._tree.libraries[path].code.containers.total(), self._tree.files[path].size or 0

        return weight(path) == max(map(weight, libraries))

    def _always_imported(self, owner: str) -> set[str]:
        """Modules as paths with no ending. Only imports within the package's own folders are followed."""
        reached: set[str] = set()
        for site, names in self._tree.top_levels[owner].items():
            waiting = [[name] for name in names]
            while waiting:
                parts = waiting.pop()
                module = posixpath.join(site, *parts)
                if not parts or module in reached:
                    continue
                reached.add(module)
                waiting.append(parts[:-1])
                if parts[0] in names:
                    waiting += imported_modules(self._tree.imports_of(f"{module}/__init__.py"), parts)
                    waiting += imported_modules(self._tree.imports_of(f"{module}.py"), parts[:-1])
        return reached


def _module_of(path: str) -> str:
    folder, file = posixpath.split(path)
    return posixpath.join(folder, file.partition(".")[0])
