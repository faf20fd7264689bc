"""The matrix's part on imports: which package holds a module."""

import sys
from collections.abc import Iterable, Iterator
from functools import cached_property

from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.projects import Elsewhere, Implied, ImportRules, Provider, Setting, Standard, Syntax


def with_parents(module: str) -> Iterator[str]:
    """`a.b.c`, then `a.b`, then `a`."""
    while module:
        yield module
        module = module.rpartition(".")[0]


class Imports:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self.rules = layers.one(ImportRules, "imports", "imports")
        self._standard = {name: row for row in layers.rows(Standard, "standard", "imports") for name in row.modules}
        self._implied = layers.rows(Implied, "implied", "imports")
        self._settings = layers.rows(Setting, "setting", "imports")
        self._elsewhere = layers.rows(Elsewhere, "elsewhere", "imports")

    @cached_property
    def rows(self) -> list[Provider]:
        """In order of preference."""
        order = {name: place for place, name in enumerate(self.rules.well_known)}
        rows = self._layers.rows(Provider, "provider", "imports", "measured/imports")

        def rank(row: Provider) -> int:
            return order.get(row.distribution, -1) if row.source else -1

        return sorted(rows, key=rank)

    @cached_property
    def _providers(self) -> dict[str, list[str]]:
        providers: dict[str, list[str]] = {}
        for row in self.rows:
            for module in row.modules:
                providers.setdefault(module, []).append(row.distribution)
        return providers

    def well_known(self, spellings: Iterable[str]) -> list[str]:
        """The packages that hold an import, by the first of its spellings that has any."""
        return next(filter(None, map(self.providers, spellings)), [])

    def providers(self, module: str) -> list[str]:
        """The well-known packages that hold a module, with the one to add first."""
        return next((self._providers[name] for name in with_parents(module) if name in self._providers), [])

    def implied_by(self, modules: Iterable[str]) -> list[str]:
        """What these import from packages that their own do not require."""
        run = {name for module in modules for name in with_parents(module)}
        return [name for row in self._implied if run.intersection(row.modules) for name in row.imports]

    @cached_property
    def syntax(self) -> list[Syntax]:
        return self._layers.rows(Syntax, "syntax", "imports")

    def is_well_known(self, package: str) -> bool:
        return any(row.distribution == package for row in self.rows)

    def called_for(self, key: str, value: str) -> list[str]:
        """The modules that a library imports when it is given this setting."""
        return [value for row in self._settings if key in row.keys and value in row.modules]

    def is_standard(self, module: str) -> bool:
        top = module.partition(".")[0]
        return top in sys.stdlib_module_names or top in self._standard or top == "__main__"

    def pythons_with(self, module: str) -> str:
        """The range of Pythons that have a standard module. Empty if all do."""
        return next((self._standard[name].pythons for name in with_parents(module) if name in self._standard), "")

    def elsewhere(self, module: str) -> str:
        """The requirement for a module that does not come from the default index."""
        return next((row.requirement for row in self._elsewhere if module.partition(".")[0] in row.modules), "")
