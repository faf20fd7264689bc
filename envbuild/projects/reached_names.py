"""The packages' names in the code that the entries reach.

A file is reached by an import, and a function or class by a mention of its name, in code that is itself reached.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from envbuild.matrix.imports import with_parents
from envbuild.projects.code import Code
from envbuild.projects.name_uses import (
    CALLED,
    Block,
    UsedFunction,
    Variables,
    is_registered,
    read_function,
    read_module,
)
from envbuild.projects.source_file import Import, Need


class ReachedName(NamedTuple):
    path: str
    keyword: str
    file: str
    line: int
    is_sure: bool  # every run comes to it

    @property
    def where(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass
class _CodeFile:
    path: str
    folders: list[str]  # where its imports are looked for
    top: Block
    is_sure: bool
    waiting: list[UsedFunction]
    read: dict[UsedFunction, Block] = field(default_factory=dict)


def reached_names(code: Code, entries: Sequence[str]) -> list[ReachedName]:
    """The names that the entries use, but for guarded ones and those that the project sets itself."""
    search = _NameWalk(code, entries)
    for entry in entries:
        folders = code.path_of(entry)
        for path in (*code.packages_above(entry), entry):
            search.add_file(path, folders, is_sure=True)
    search.add_functions()
    return search.names()


class _NameWalk:
    def __init__(self, code: Code, entries: Sequence[str]) -> None:
        self._code, self._entries = code, entries
        self._files: dict[str, _CodeFile] = {}
        self._mentions = {"main"}  # which absl, tf.app and console scripts call
        self._patched: set[str] = set()
        self._found: list[ReachedName] = []
        self._own: dict[tuple[str, str], bool] = {}

    def names(self) -> list[ReachedName]:
        """A place that was read twice counts as the surer."""
        by_place = {(name.file, name.line, name.path, name.keyword): name for name in self._found}
        names = [by_place[place] for place in sorted(by_place)]
        return [name for name in names if self._patched.isdisjoint(with_parents(name.path))]

    def add_file(self, path: str, folders: list[str], is_sure: bool) -> None:
        module, known = self._code.source(path).module, self._files.get(path)
        if module is None or (known and known.is_sure >= is_sure):
            return
        top = read_module(module, is_entry=path in self._entries)
        file = self._files[path] = _CodeFile(path, folders, top, is_sure, list(top.functions))
        self._add_block(top, file, is_sure)

    def add_functions(self) -> None:
        while called := [(function, file) for file in self._files.values() for function in self._called(file)]:
            for function, file in called:
                self._add_function(function, file, is_sure=False)

    def _called(self, file: _CodeFile) -> list[UsedFunction]:
        called = []
        for function in file.waiting:
            owner = function.owner
            has_instances = not owner or owner.name in self._mentions or is_registered(owner)
            if has_instances and (function.node.name in self._mentions or function.is_called_by_others):
                called.append(function)
        return called

    def _add_function(self, function: UsedFunction, file: _CodeFile, is_sure: bool) -> None:
        if function not in file.waiting:
            return
        file.waiting.remove(function)
        block = read_function(function.node, file.top.variables | _attributes(function, file))
        file.read[function] = block
        self._add_block(block, file, is_sure)

    def _add_block(self, block: Block, file: _CodeFile, is_sure: bool) -> None:
        self._mentions |= block.mentions
        self._patched |= block.patched
        for use in block.uses:
            if self._is_own(use.path, file):
                self._mentions.update(use.path.replace(CALLED, "").split("."))
            else:
                runs = is_sure and use.need is Need.AT_START
                self._found.append(ReachedName(use.path, use.keyword, file.path, use.line, runs))
        for imported in block.imports:
            self._add_import(imported, file, is_sure and imported.need is Need.AT_START)
        if not is_sure:
            return
        for function in list(file.waiting):
            if not function.owner and function.node.name in block.calls:
                self._add_function(function, file, is_sure=True)

    def _add_import(self, imported: Import, file: _CodeFile, is_sure: bool) -> None:
        own = self._code.files_run_by(imported, file.path, file.folders)
        if own is None:
            path = ".".join([imported.module, *imported.names]).removesuffix(".*")
            self._found.append(ReachedName(path, "", file.path, imported.line, is_sure))
        for path in own or ():
            self.add_file(path, file.folders, is_sure)

    def _is_own(self, path: str, file: _CodeFile) -> bool:
        module = ".".join(path.partition(CALLED)[0].split(".")[:2])
        if (file.path, module) not in self._own:
            imported = Import(module, (), 0, Need.AT_START)
            is_own = path.startswith(".") or self._code.files_run_by(imported, file.path, file.folders) is not None
            self._own[file.path, module] = is_own
        return self._own[file.path, module]


def _attributes(method: UsedFunction, file: _CodeFile) -> Variables:
    """The attributes that the class's `__init__` left on `self`."""
    if not method.owner:
        return {}
    for other, block in file.read.items():
        if other.owner is method.owner and other.node.name == "__init__":
            return {name: path for name, path in block.variables.items() if name.startswith("self.")}
    return {}
