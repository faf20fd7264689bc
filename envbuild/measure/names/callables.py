"""A release's functions and classes, with their decorators and base classes followed."""

import builtins
import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from envbuild.matrix.name_table import UNTOLD
from envbuild.measure.names.definitions import Class, Signature
from envbuild.measure.names.skeleton import ANY
from envbuild.measure.names.things import DROPPED, Keywords, Scope, Thing, opaque

if TYPE_CHECKING:
    from envbuild.measure.names.release import Module

_EMPTY_BASES = ("ABC", "Generic", "Protocol", "object")
_REWRITES_INIT = re.compile(r"attrs?\.|define$|frozen$")


class Function(Thing):
    def __init__(self, module: "Module", signature: Signature) -> None:
        self.module, self.signature = module, signature

    def itself(self) -> Thing:
        return self

    @cached_property
    def keywords(self) -> Keywords | None:
        """A decorator of the package's own may still accept any keyword that its file spells out."""
        maybe = self.signature.mentioned
        if self.signature.takes_any:
            return Keywords(self.signature.keywords, maybe, takes_any=True)
        for name in self.signature.decorators:
            decorator = self.module.find(name)
            if isinstance(decorator, Function | ClassThing) and ".py" in decorator.module.files:
                words = self.module.release.files.words(decorator.module.files[".py"], quoted=True)
                maybe = maybe | words if maybe else words
        return Keywords(self.signature.keywords, maybe, takes_any=False)


class ClassThing(Thing):
    def __init__(self, module: "Module", name: str, definition: Class) -> None:
        self.module, self.name, self.definition = module, name, definition
        self._lineage: list[ClassThing | type | None] | None = None

    @property
    def lineage(self) -> "list[ClassThing | type | None]":
        """The class and its bases, nearest first. None stands for a base from elsewhere."""
        if self._lineage is None:
            self._lineage = [None]  # what a class sees that is named like its base
            inherited: list[ClassThing | type | None] = []
            for name in self.definition.bases:
                base = self.module.find(name)
                if isinstance(base, ClassThing):
                    inherited += base.lineage
                elif name.rpartition(".")[2] not in _EMPTY_BASES:
                    builtin = getattr(builtins, name, None)
                    inherited.append(builtin if isinstance(builtin, type) else None)
            known = [base for place, base in enumerate(inherited) if not base or base not in inherited[place + 1 :]]
            self._lineage = [self, *known]
        return self._lineage

    @cached_property
    def _own(self) -> dict[str, Callable[[], Thing]]:
        own: dict[str, Callable[[], Thing]] = {}
        for name, method in self.definition.members.items():
            own[name] = Function(self.module, method).itself if method else opaque
        return own

    @cached_property
    def scope(self) -> Scope:
        scope = Scope()
        is_open = is_trusted = False
        for base in reversed(self.lineage):
            if isinstance(base, ClassThing):
                scope.members.update(base._own)
                scope.maybe |= base.definition.maybe
                is_open |= base.definition.has_metaclass
                is_trusted |= f"{base.module.name}.{base.name}" in self.module.release.package.trusted
                scope.maybe |= base._set_by_decorators
            elif base:
                scope.maybe.update(dir(base))
        scope.offered = set(scope.members)
        is_open |= ANY in scope.maybe or "__getattr__" in scope.members or "__getattribute__" in scope.members
        if None in self.lineage:
            scope.others = UNTOLD
        elif is_open:
            scope.others = DROPPED if is_trusted else UNTOLD
        return scope

    @cached_property
    def _set_by_decorators(self) -> frozenset[str]:
        """A decorator of the package's own may add any attribute that its file mentions."""
        words: frozenset[str] = frozenset()
        for decorator in map(self.module.find, self.definition.decorators):
            if isinstance(decorator, Function | ClassThing) and ".py" in decorator.module.files:
                mentioned = self.module.release.files.words(decorator.module.files[".py"], quoted=False)
                words |= mentioned
                if "setattr" in mentioned:
                    words |= {ANY}
        return words

    @cached_property
    def keywords(self) -> Keywords | None:
        classes = [base for base in self.lineage if isinstance(base, ClassThing)]
        is_intercepted = any(base.definition.has_metaclass or "__init_subclass__" in base._own for base in classes)
        for base in self.lineage:
            if not isinstance(base, ClassThing) or any(map(_REWRITES_INIT.search, base.definition.decorators)):
                return None
            if "__init__" in base._own:
                keywords = base._own["__init__"]().keywords
            elif base.definition.fields:
                keywords = base._fields()
            else:
                continue
            if keywords is None or (is_intercepted and base is not self):
                return None
            return keywords._replace(takes_any=keywords.takes_any or self.definition.has_metaclass)
        return None

    def _fields(self) -> Keywords:
        classes = [base for base in self.lineage if isinstance(base, ClassThing)]
        fields = [base.definition.fields for base in classes if base.definition.fields]
        names = frozenset().union(*(signature.keywords for signature in fields))
        mentioned = frozenset().union(*(signature.mentioned for signature in fields))
        return Keywords(names, mentioned, takes_any=None in self.lineage)
