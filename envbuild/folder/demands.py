"""Who asks for each locked package, and in what range. The lock keeps this for `envbuild why`."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from envbuild.core.decisions import Source, package_of
from envbuild.core.secrets import redact
from envbuild.folder.pins import Pins
from envbuild.projects.project import Dependency, Project

Lines = Mapping[str, tuple[str, ...]]
_NONE: Lines = {}


class Demand(NamedTuple):
    origin: str
    requirement: str


class Demands(NamedTuple):
    """Requirements, by the line of a file or the package that they come from."""

    required: Lines = _NONE
    constrained: Lines = _NONE
    overridden: Lines = _NONE
    locked: Lines = _NONE  # by the project's own lock
    indirect: Lines = _NONE  # by locked packages, where they name releases

    @classmethod
    def of(cls, project: Project, pins: Pins) -> "Demands":
        lists = (project.requirements, project.constraints, project.overrides, project.locked)
        return cls._make(
            [*map(_by_origin, lists), {name: pin.ranges for name, pin in sorted(pins.items()) if pin.ranges}]
        )

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Demands":
        def lines(key: str) -> Lines:
            return {origin: tuple(map(str, listed)) for origin, listed in table.get(key, {}).items()}

        return cls._make(map(lines, cls._fields))

    def as_table(self) -> dict[str, Any]:
        return {key: lines for key, lines in self._asdict().items() if lines}

    def declared(self, package: str = "") -> set[str]:
        """The lines of the project's files, or those on one package."""
        every: set[str] = set()
        for group in (self.required, self.constrained, self.overridden, self.locked):
            for lines in group.values():
                every.update(lines)
        return {line for line in every if package in ("", package_of(line))}


def demands_on(package: str, group: Lines) -> list[Demand]:
    return [Demand(origin, line) for origin, lines in group.items() for line in lines if package_of(line) == package]


def _by_origin(dependencies: Iterable[Dependency]) -> Lines:
    lines: dict[str, list[str]] = {}
    for dependency in dependencies:
        if dependency.source is Source.PROJECT:
            lines.setdefault(dependency.origin, []).append(redact(str(dependency.requirement)))
    return {origin: tuple(listed) for origin, listed in lines.items()}
