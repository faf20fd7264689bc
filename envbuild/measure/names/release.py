"""One release's modules, with their imports and lazy loaders followed."""

import ast
from collections.abc import Iterable
from functools import cached_property, partial
from typing import Protocol

from envbuild.matrix.name_table import LACKS, UNTOLD
from envbuild.matrix.records.names import NamedPackage
from envbuild.measure.names.callables import ClassThing, Function
from envbuild.measure.names.definitions import Alias, Class, Definition, Imported, Signature, dotted_name
from envbuild.measure.names.outline import Outline
from envbuild.measure.names.served import (
    UNKNOWN,
    Served,
    Strings,
    joined,
    served_by_function,
    served_by_loader,
    strings_in,
)
from envbuild.measure.names.sources import COMPILED, ReleasedFile
from envbuild.measure.names.things import DROPPED, OPAQUE, Scope, Thing, opaque


class ReleaseFiles(Protocol):
    def outline(self, file: ReleasedFile) -> Outline | None: ...

    def words(self, file: ReleasedFile, quoted: bool) -> frozenset[str]:
        """The words of a file's code, or only those that are strings."""


class ReleaseCode:
    def __init__(self, package: NamedPackage, listing: Iterable[ReleasedFile], files: ReleaseFiles) -> None:
        self.package, self.files = package, files
        self.modules: dict[str, Module] = {}
        self.root = Thing()
        for file in listing:
            stem, _, suffix = file.path.rpartition(".")
            self._module(stem.removesuffix("/__init__").replace("/", ".")).files[f".{suffix}"] = file

    def _module(self, name: str) -> "Module":
        if name not in self.modules:
            module = self.modules[name] = Module(self, name)
            parent, _, last = name.rpartition(".")
            if parent:
                self._module(parent).submodules[last] = module
            else:
                self.root.scope.members[name] = module.itself
                self.root.scope.offered.add(name)
                self.root.scope.others = LACKS  # a wheel with no modules only requires the one that has them
        return self.modules[name]


class Module(Thing):
    def __init__(self, release: ReleaseCode, name: str) -> None:
        self.release, self.name = release, name
        self.files: dict[str, ReleasedFile] = {}
        self.submodules: dict[str, Module] = {}
        self._scope: Scope | None = None
        self._things: dict[tuple[str, int], Thing] = {}
        self._strings: dict[str, Strings] = {}

    def itself(self) -> Thing:
        return self

    @property
    def is_importable(self) -> bool:
        return set(self.files) != {".pyi"} or bool(self.submodules)

    @cached_property
    def outline(self) -> Outline:
        if ".py" in self.files:
            return self.release.files.outline(self.files[".py"]) or Outline(is_open=True)
        return Outline(is_open=COMPILED in self.files or not self.submodules)

    @cached_property
    def _stub(self) -> Outline:
        if ".pyi" not in self.files:
            return Outline()
        return self.release.files.outline(self.files[".pyi"]) or Outline()

    @property
    def scope(self) -> Scope:
        if self._scope is None:
            self._scope = Scope(others=UNTOLD)  # what a circle of star imports sees
            self._scope = self._read_scope()
        return self._scope

    def _read_scope(self) -> Scope:
        outline, scope = self.outline, Scope()
        is_trusted = self.name in self.release.package.trusted
        for source in reversed(outline.stars):
            self._import_all(source, scope)
        self._bind(outline.bindings, scope)
        scope.offered |= outline.offered
        scope.maybe |= outline.maybe | outline.typed.keys()
        if outline.getattr or outline.replacement or is_trusted:
            self._add_served(scope, is_trusted)
        else:
            scope.maybe |= self._stub.bindings.keys() | self._stub.typed.keys()
        for name, submodule in self.submodules.items():
            if submodule.is_importable:
                scope.members.setdefault(name, submodule.itself)
                scope.offered.add(name)
        if "__all__" in outline.values:
            scope.offered |= self.strings("__all__").names
            scope.maybe |= self.strings("__all__").names
        if outline.is_open:
            scope.others = UNTOLD
        if is_trusted and scope.others == UNTOLD and ".py" in self.files:
            scope.others = DROPPED
            scope.maybe |= self.release.files.words(self.files[".py"], quoted=False)
        return scope

    def _bind(self, bindings: dict[str, Definition], scope: Scope) -> None:
        for name, definition in bindings.items():
            scope.members[name] = partial(self.thing, name, definition)

    def _add_served(self, scope: Scope, is_trusted: bool) -> None:
        """The imports for type checkers say where a lazy module's names come from."""
        outline, typed = self.outline, Scope()
        for source in (*outline.typed_stars, *self._stub.stars):
            self._import_all(source, typed)
        for name, definition in (self._stub.typed | self._stub.bindings).items():
            if isinstance(definition, Imported):
                typed.members[name] = partial(self.thing, name, definition)
            else:
                typed.members[name] = opaque
        self._bind(outline.typed, typed)
        typed.offered |= outline.offered | self._stub.offered
        served = self._served()
        loads_stub = isinstance(outline.getattr, ast.Call) and dotted_name(outline.getattr.func).endswith("stub")
        loads_typed = outline.replacement and (outline.typed_stars or (served.is_open and outline.typed))
        if loads_stub or (loads_typed and outline.replacement and "__file__" in ast.unparse(outline.replacement)):
            served.is_open = False
        if loads_stub or (loads_typed and outline.typed_stars):
            served.names.update(dict.fromkeys(typed.members.keys() & typed.offered, ""))
            served.is_open = typed.others != LACKS
        elif is_trusted:
            served.names.update(dict.fromkeys((typed.members.keys() & typed.offered) - served.refused, ""))
        for name, submodule in served.names.items():
            if name in typed.members:
                scope.members.setdefault(name, typed.members[name])
            elif name in self.submodules:
                continue
            elif submodule:
                imported = Imported(f"{self.name}.{submodule}", name)
                scope.members.setdefault(name, partial(self.thing, name, imported))
            else:
                scope.members.setdefault(name, opaque)
        scope.offered |= served.names.keys()
        scope.maybe |= typed.members.keys() | typed.maybe
        scope.refused = served.refused
        if served.is_open:
            scope.others = UNTOLD

    def _served(self) -> Served:
        loader = self.outline.replacement or self.outline.getattr
        if isinstance(loader, ast.Call):
            return served_by_loader(loader, self.strings)
        if isinstance(loader, ast.FunctionDef):
            return served_by_function(loader, self.strings)
        return Served(is_open=loader is not None)

    def _import_all(self, source: str, scope: Scope) -> None:
        module = self.release.modules.get(source)
        if module is None:
            scope.others = UNTOLD
            return
        theirs = module.scope
        if not module.is_importable:
            theirs = Scope(offered=module._stub.offered, others=UNTOLD)
            theirs.members = dict.fromkeys(module._stub.bindings, opaque)
        public = {name for name in theirs.members if not name.startswith("_")}
        exported = module.exported
        if exported is None:
            names = public - (module.submodules.keys() - module.outline.bindings.keys())
            scope.offered |= names & theirs.offered
        else:
            names = set(exported.names)
            scope.offered |= names
        if exported is None or not exported.is_whole:
            scope.maybe |= public | theirs.maybe
            if theirs.others != LACKS:
                scope.others = UNTOLD
        for name in names:
            scope.members.setdefault(name, theirs.members.get(name, opaque))

    @cached_property
    def exported(self) -> Strings | None:
        """`__all__`, or None if a star import takes every public name."""
        if "__all__" not in self.outline.bindings:
            return UNKNOWN if isinstance(self.outline.getattr, ast.Call) else None
        exported = self.strings("__all__")
        values = self.outline.values.get("__all__", [])
        if not exported.is_whole and any(" in dir()" in ast.unparse(value) for value in values):
            return None
        return exported

    def strings(self, dotted: str) -> Strings:
        if dotted not in self._strings:
            self._strings[dotted] = Strings()  # for `names = names + [...]`
            self._strings[dotted] = self._read_strings(dotted)
        return self._strings[dotted]

    def _read_strings(self, dotted: str) -> Strings:
        owner, _, name = dotted.rpartition(".")
        if owner:
            module = self.submodules.get(owner) or self.find(owner)
            return module.strings(name) if isinstance(module, Module) else UNKNOWN
        parts = [strings_in(value, self.strings) for value in self.outline.values.get(name, [])]
        definition = self.outline.bindings.get(name)
        if isinstance(definition, Imported):
            source = self.release.modules.get(definition.module)
            imported = source.strings(definition.name) if source else UNKNOWN
            parts.append(imported)
        return joined(parts) if parts else UNKNOWN

    def find(self, dotted: str) -> Thing:
        """What an expression in this module's code stands for."""
        first, *rest = dotted.split(".")
        if first in self.outline.bindings:
            thing = self.thing(first, self.outline.bindings[first])
        else:
            thing = self.scope.members.get(first, opaque)()
        for name in rest:
            thing = thing.scope.members.get(name, opaque)()
        return thing

    def thing(self, name: str, definition: Definition) -> Thing:
        key = name, id(definition)
        if key not in self._things:
            self._things[key] = OPAQUE  # what a circle of imports sees
            self._things[key] = self._follow(name, definition)
        return self._things[key]

    def _follow(self, name: str, definition: Definition) -> Thing:
        if isinstance(definition, Signature):
            return Function(self, definition)
        if isinstance(definition, Class):
            return ClassThing(self, name, definition)
        if isinstance(definition, Alias):
            return self.find(definition.dotted)
        source = self.release.modules.get(definition.module) if definition else None
        if definition is None or source is None:
            return OPAQUE
        if not definition.name:
            return source
        found = OPAQUE if source is self else source.find(definition.name)
        return source.submodules.get(definition.name, OPAQUE) if found is OPAQUE else found
