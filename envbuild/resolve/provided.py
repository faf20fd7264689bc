"""Which of a project's imports its lock does not serve."""

from concurrent.futures import ThreadPoolExecutor

from packaging.utils import canonicalize_name

from envbuild.core.errors import Unknown
from envbuild.folder.pins import Pin, Pins
from envbuild.matrix.imports import with_parents
from envbuild.measure.modules import modules_in
from envbuild.projects.code import Outside
from envbuild.resolve.resolver import Resolver
from envbuild.world.wheel_names import Link

PARALLEL_READS = 16


class Provided:
    """The matrix answers for well-known packages. The files of any other are read, when an import is left over."""

    def __init__(self, resolver: Resolver) -> None:
        self._resolver, self._table = resolver, resolver.matrix.imports
        self._modules: dict[str, tuple[str, ...]] = {}

    def lacking(self, imports: list[Outside], pins: Pins, direct: set[str]) -> list[Outside]:
        names = set(self._resolver.matrix.by_usual_name(dict.fromkeys(pins, "")))
        outside = [imported for imported in imports if not self._table.is_standard(imported.module)]
        left = [imported for imported in outside if not self._by_name(imported, names)]
        known = {row.distribution for row in self._table.rows}
        packages = self._resolver.matrix.packages
        unknown = [pin for pin in pins.values() if pin.name not in known and not packages.is_cuda(pin.name)]
        left = self._not_held_by(left, [pin for pin in unknown if pin.name in direct])
        if all(map(self.well_known, left)):  # a stand-in for a well-known package would have been required directly
            return left
        return self._not_held_by(left, [pin for pin in unknown if pin.name not in direct])

    def well_known(self, imported: Outside) -> list[str]:
        return self._table.well_known(imported.spellings)

    def _by_name(self, imported: Outside, names: set[str]) -> bool:
        return bool(
            names.intersection(self.well_known(imported) or [canonicalize_name(imported.module.partition(".")[0])])
        )

    def _not_held_by(self, imports: list[Outside], pins: list[Pin]) -> list[Outside]:
        if not imports:
            return []
        with ThreadPoolExecutor(PARALLEL_READS) as pool:
            held = {module for modules in pool.map(self._modules_of, pins) for module in modules}
        namespaces = {parent for module in held for parent in with_parents(module)}

        def is_held(imported: Outside) -> bool:
            return imported.module in namespaces or any(
                held.intersection(with_parents(name)) for name in imported.spellings
            )

        return [imported for imported in imports if not is_held(imported)]

    def _modules_of(self, pin: Pin) -> tuple[str, ...]:
        if pin.requirement not in self._modules:
            try:
                self._modules[pin.requirement] = self._read(pin)
            except Unknown:  # an index that serves no ranges; the import then draws a warning
                self._modules[pin.requirement] = ()
        return self._modules[pin.requirement]

    def _read(self, pin: Pin) -> tuple[str, ...]:
        url = pin.wheel or pin.sdist or pin.url
        if not url.partition("#")[0].endswith(".whl"):
            return self._resolver.declared(url).modules if url else ()
        with self._resolver.index.open(Link(pin.requirement, url.partition("#")[0])) as archive:
            return modules_in(archive.namelist())
