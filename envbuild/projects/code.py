"""Following a project's imports from its entry scripts, and telling its own modules from those of packages."""

import ast
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.matrix.imports import Imports, with_parents
from envbuild.projects.configs import named_in_configs
from envbuild.projects.script_start import MAIN, called_by, starts_of
from envbuild.projects.source_file import Import, Need, SourceFile, imports_among, read_source
from envbuild.projects.tree import Tree, read_tree
from envbuild.suite import notebook
from envbuild.world.files import read_text

MAX_SOURCE = 4 << 20


class Outside(NamedTuple):
    """An import of something that is not the project's own."""

    module: str
    names: tuple[str, ...]
    need: Need
    where: str
    absent: str = ""  # the project's own folder of that name, if its code is not there

    @property
    def spellings(self) -> list[str]:
        """`from google.cloud import storage` names its package only with the last word."""
        return [self.module, *(f"{self.module}.{name}" for name in self.names)]


class Reached(NamedTuple):
    imports: list[Outside]  # the surest first
    uses: dict[str, list[str]]  # each dotted name and its parents, with the files that use it
    notes: list[str]
    files: tuple[str, ...] = ()  # that every start runs


class Code:
    def __init__(self, tree: Tree, table: Imports) -> None:
        self.tree, self.table = tree, table
        self._files = set(tree.code)
        self._folders = {folder for path in self._files for folder in _parents(path)}
        self._compiled = {path.rpartition(".")[0] for path in tree.files if path.endswith(".pyx")}
        self._read: dict[str, SourceFile] = {}
        self._anywhere: dict[str, str] = {}  # each module's name, with the folder nearest the root that has one
        for path in sorted(self._files | self._folders, key=lambda path: (path.count("/"), path)):
            folder, name = posixpath.split(path)
            self._anywhere.setdefault(name.removesuffix(".py"), folder)
        self.roots = ["", *(name for name in ("src",) if name in self._folders)]

    def source(self, path: str) -> SourceFile:
        if path not in self._read:
            try:
                self._read[path] = read_source(self._read_bytes(path))
            except OSError:
                self._read[path] = SourceFile()
        return self._read[path]

    def _read_bytes(self, path: str) -> bytes:
        with (self.tree.root / path).open("rb") as file:
            if path.lower().endswith(notebook.SUFFIX):
                return notebook.as_script(file.read()).encode(errors="replace")
            return file.read(MAX_SOURCE)

    def package_of(self, entry: str) -> str:
        """The dotted name of the package that an entry is run in, as with `python -m`. Empty for a plain script."""
        folder = posixpath.dirname(entry)
        packages: list[str] = []
        while f"{folder}/__init__.py" in self._files and folder not in self.roots:
            folder, name = posixpath.split(folder)
            packages.insert(0, name)
        modules = [imported.module for imported in self.source(entry).imports if imported.need is Need.AT_START]
        relative = any(module.startswith(".") for module in modules)
        if relative and not packages:
            return posixpath.dirname(entry).removeprefix("src/").replace("/", ".")
        if relative or entry.endswith("__init__.py") or any(m.partition(".")[0] in packages[:1] for m in modules):
            return ".".join(packages)
        return ""

    def path_of(self, entry: str) -> list[str]:
        """The folders that come before the installed packages when an entry runs."""
        folder = posixpath.dirname(entry)
        for _ in filter(None, self.package_of(entry).split(".")):
            folder = posixpath.dirname(folder)
        return list(dict.fromkeys([folder, *self.roots]))

    def packages_above(self, entry: str) -> list[str]:
        """The files that `python -m` runs before an entry."""
        package = self.package_of(entry)
        if not package:
            return []
        return self.files_run_by(Import(package, (), 0, Need.AT_START), entry, self.path_of(entry)) or []

    def reach(self, entries: Sequence[str], words: Sequence[str] | None = None) -> Reached:
        """With the `words` of a command, even none, the entries are taken to be run and not only imported."""
        found: dict[tuple[str, tuple[str, ...]], Outside] = {}
        needs: dict[str, Need] = {}
        for entry in entries:
            path = self.path_of(entry)
            waiting = [(file, Need.AT_START) for file in (*self.packages_above(entry), entry)]
            if words is not None:
                for file, imported in self._run_at_once(entry, path):
                    waiting += self._follow_import(imported, file, f"{file}:{imported.line}", path, found)
                for named in named_in_configs(entry, self.source(entry).module, words, self.tree, self.table):
                    imported = Import(named.module, named.names, 0, Need.AT_START)
                    waiting += self._follow_import(imported, entry, named.where, path, found)
            for file, need in waiting:  # the list grows as the imports are followed
                if needs.get(file, -1) < need:
                    needs[file] = need
                    waiting += self._follow(file, need, path, found)
        uses: dict[str, list[str]] = {}
        for file in (file for file, need in needs.items() if need > Need.OPTIONAL):
            for name in {parent for use in self.source(file).uses for parent in with_parents(use)}:
                uses.setdefault(name, []).append(file)
        imports = list(found.values())
        for line in found.values():
            imports += [line._replace(module=name, names=()) for name in self.table.implied_by(line.spellings)]
        at_start = tuple(file for file, need in needs.items() if need is Need.AT_START)
        return Reached(
            sorted(imports, key=lambda imported: -imported.need), uses, self._unparsed(list(needs)), at_start
        )

    def _follow(
        self, file: str, need: Need, path: list[str], found: dict[tuple[str, tuple[str, ...]], Outside]
    ) -> Iterator[tuple[str, Need]]:
        for imported in self.source(file).imports:
            yield from self._follow_import(
                imported._replace(need=min(need, imported.need)), file, f"{file}:{imported.line}", path, found
            )

    def _follow_import(
        self,
        imported: Import,
        file: str,
        where: str,
        path: list[str],
        found: dict[tuple[str, tuple[str, ...]], Outside],
    ) -> list[tuple[str, Need]]:
        local, key = self.files_run_by(imported, file, path), (imported.module, imported.names)
        if local is None and (key not in found or found[key].need < imported.need):
            found[key] = Outside(
                imported.module, imported.names, imported.need, where, self.absent(imported.module, path)
            )
        return [(target, imported.need) for target in local or ()]

    def _run_at_once(self, entry: str, path: list[str]) -> Iterator[tuple[str, Import]]:
        """The imports of an entry's `__main__` block and of the functions that it calls at once, with their files."""
        waiting = [(entry, MAIN)]
        starts: dict[str, dict[str, list[ast.stmt]]] = {}
        for file, function in waiting:  # the list grows
            source = self.source(file)
            if file not in starts:
                starts[file] = starts_of(source.module) if source.module else {}
            statements = starts[file].get(function, [])
            yield from ((file, imported) for imported in imports_among(statements))
            for called in called_by(statements):
                owner, _, name = called.rpartition(".")
                if called in starts[file]:
                    holders = [file]
                else:
                    holders = []
                    for imported in source.imports:
                        if imported.module == owner or (owner or name) in imported.names:
                            holders += self.files_run_by(imported, file, path) or ()
                waiting += [(holder, name) for holder in holders if (holder, name) not in waiting]

    def absent(self, module: str, path: Sequence[str] = ()) -> str:
        """The project's own folder for a module, if that is a submodule that was not fetched or a broken link."""
        top = module.partition(".")[0]
        for place in (self.tree.root / folder / top for folder in path or self.roots):
            if (place.is_symlink() and not place.exists()) or (place.is_dir() and not any(place.glob("*"))):
                return place.relative_to(self.tree.root).as_posix()
        return self.empty_submodules.get(canonicalize_name(top), "")

    @cached_property
    def empty_submodules(self) -> dict[str, str]:
        paths = re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", read_text(self.tree.root / ".gitmodules") or "")
        empty = [path for path in paths if not any((self.tree.root / path).glob("[!.]*"))]
        return {canonicalize_name(posixpath.basename(path)): path for path in empty}

    def _linked(self, start: str, imported: Import) -> bool:
        """Whether a link to a folder holds the code for an import. Its files are followed from then on."""
        place = self.tree.root / start
        if not (place.is_symlink() and place.is_dir()):
            return False
        inner = [*imported.module.split(".")[1:2], *imported.names, "__init__"]
        if not any((place / f"{name}.py").is_file() or (place / name / "__init__.py").is_file() for name in inner):
            return False  # a link to data often has the name of a package
        self._files.update(f"{start}/{file}" for file in read_tree(place, place).code)
        return True

    def files_run_by(self, imported: Import, file: str, path: list[str]) -> list[str] | None:
        """The project's files that an import runs. None if it is of something else."""
        module = imported.module.lstrip(".")
        if dots := len(imported.module) - len(module):
            folder = posixpath.normpath(posixpath.join(file, *[".."] * dots))
            if folder == ".":
                folder = ""
            return self._run_by(module, imported.names, folder)
        top = module.partition(".")[0]
        outside = self.table.is_standard(top) or bool(self.table.providers(module))
        for folder in path:
            start = posixpath.join(folder, top)
            if (
                {f"{start}.py", f"{start}/__init__.py"} & self._files
                or start in self._compiled
                or self._linked(start, imported)
            ):
                return self._run_by(module, imported.names, folder)
            # A folder with no __init__.py counts only where no package has its name.
            if start in self._folders and (files := self._run_by(module, imported.names, folder)):
                return files
        if outside or top not in self._anywhere:
            return None
        # Scripts often add a folder to sys.path as they start. Only one that is not a package would be added.
        folder = posixpath.dirname(file)
        if not self._run_by(module, imported.names, folder):
            folder = self._anywhere[top]
            if f"{folder}/__init__.py" in self._files:
                return None
        return self._run_by(module, imported.names, folder) or None

    def _run_by(self, module: str, names: tuple[str, ...], folder: str) -> list[str]:
        stems = [posixpath.join(folder, *parent.split(".")) for parent in with_parents(module)][::-1] or [folder]
        stems += [posixpath.join(stems[-1], name) for name in names]
        return [file for stem in stems for file in (f"{stem}/__init__.py", f"{stem}.py") if file in self._files]

    def _unparsed(self, files: list[str]) -> list[str]:
        unparsed = [file for file in files if self.source(file).module is None]
        if not unparsed:
            return []
        others = f" and {len(unparsed) - 3} more" if len(unparsed) > 3 else ""
        return [f"Only plain imports were read in {', '.join(unparsed[:3])}{others}, which cannot be parsed."]


def _parents(path: str) -> Iterator[str]:
    while path := posixpath.dirname(path):
        yield path
