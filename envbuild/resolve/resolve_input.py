"""All that one resolution depends on: the requirements, the Python and platform, the indexes and the date."""

from collections.abc import Iterable
from typing import NamedTuple

from envbuild.core.versions import within
from envbuild.folder.pins import Pin
from envbuild.projects.project import Dependency, Sourced
from envbuild.resolve import sourcing


class ResolveInput(NamedTuple):
    requirements: tuple[str, ...]
    python: str
    cpu: str
    glibc: str
    constraints: tuple[str, ...] = ()
    pages: tuple[str, ...] = ()  # of links to files
    indexes: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()  # pins that stay unless they no longer fit
    as_of: str = ""
    undated: tuple[str, ...] = ()  # packages that `as_of` leaves alone
    redated: tuple[tuple[str, str], ...] = ()  # packages with a later date of their own
    exempt: tuple[str, ...] = ()  # pins that may be newer than `as_of`
    date_is_ceiling: bool = True  # no file that is newer than `as_of` may be locked, even of an older release
    overrides: tuple[str, ...] = ()  # these replace whatever any package requires
    metadata: tuple[dict[str, object], ...] = ()  # for packages that cannot be built just to ask them
    only_binary: tuple[str, ...] = ()
    prereleases: bool = False
    lowest: bool = False  # take the oldest release of each of `requirements`
    sourced: tuple[Sourced, ...] = ()
    last_indexes: tuple[str, ...] = ()  # for what the default index lacks
    replaces_default: bool = False  # the project means `indexes` to supply all that it requires
    hashed: tuple[Dependency, ...] = ()  # requirements that say which files they accept
    excluded: tuple[str, ...] = ()  # packages that no index may supply, whatever requires them
    system: str = ""  # uv's name for it, if it is not Linux

    def accepted(self, pin: Pin) -> list[Dependency]:
        """The requirements with hashes that are about this release or link."""
        named = [dependency for dependency in self.hashed if dependency.name == pin.name]
        if pin.url:
            return [dependency for dependency in named if dependency.requirement.url == pin.url]
        released = [dependency for dependency in named if not dependency.requirement.url]
        return [dependency for dependency in released if within(pin.version, str(dependency.requirement.specifier))]

    def sources(self) -> dict[str, Sourced]:
        """The package sources that apply to this Python and CPU."""
        return sourcing.select_applicable(self.sourced, self.python, self.cpu)

    def plus(self, **more: Iterable[str]) -> "ResolveInput":
        """A copy with these values added to the fields of the same names."""
        merged = {key: tuple(dict.fromkeys((*getattr(self, key), *values))) for key, values in more.items()}
        return self._replace(**merged)  # type: ignore[arg-type]
