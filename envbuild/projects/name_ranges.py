"""The releases of a package that have the names which a project's code uses."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.core.versions import version
from envbuild.matrix.names import Name, Names
from envbuild.projects.reached_names import ReachedName

MAX_RANGES, MAX_PLACES = 3, 5


class Needed(NamedTuple):
    """A name that only some releases have, and where the code uses it."""

    name: Name
    uses: tuple[ReachedName, ...]

    @property
    def is_sure(self) -> bool:
        return any(use.is_sure for use in self.uses)

    @property
    def reason(self) -> str:
        use = max(self.uses, key=lambda use: use.is_sure)
        return f"{use.where} uses {self.name}"


class Range(NamedTuple):
    versions: str
    gained: list[Needed]  # the surest first

    @property
    def requirement(self) -> str:
        return self.gained[0].name.distribution + self.versions


def needed_names(reached: Iterable[ReachedName], names: Names) -> dict[str, list[Needed]]:
    """The names that only some releases have, by distribution."""
    places: dict[tuple[str, str], list[ReachedName]] = {}
    for use in reached:
        places.setdefault((use.path, use.keyword), []).append(use)
    by_name: dict[Name, list[ReachedName]] = {}
    for (path, keyword), uses in places.items():
        if name := names.find(path, keyword):
            by_name.setdefault(name, []).extend(uses)
    needed: dict[str, list[Needed]] = {}
    for name, uses in by_name.items():
        needed.setdefault(name.distribution, []).append(Needed(name, tuple(uses)))
    return needed


def missing_from(needed: Sequence[Needed], release: str) -> list[Needed]:
    """The surest first."""
    missing = [item for item in needed if item.name.is_missing_from(release)]
    return sorted(missing, key=lambda item: not item.is_sure)


def missing_by_package(needed: Mapping[str, list[Needed]], releases: Mapping[str, str]) -> dict[str, list[Needed]]:
    missing = {name: missing_from(needed[name], releases[name]) for name in sorted(needed) if name in releases}
    return {name: items for name, items in missing.items() if items}


def better_ranges(needed: Sequence[Needed], release: str) -> list[Range]:
    """The ranges that lack less than this release does. The first lacks least, and is the nearest of those that do."""
    missing = missing_from(needed, release)
    if not missing:
        return []
    releases = missing[0].name.releases
    now = frozenset(item.name for item in missing)
    sure = frozenset(item.name for item in needed if item.is_sure)
    lacked = [_lacked(needed, now, place) for place in range(len(releases))]
    here = sum(version(number) <= version(release) for number in releases) - 1

    def distance(run: Sequence[int]) -> int:
        return min(abs(place - here) for place in run)

    choices = []
    for names in dict.fromkeys(lacked):
        if names < now or names & sure < now & sure:
            runs = groupby(range(len(releases)), lambda place: lacked[place] <= names)  # noqa: B023
            run = min((list(places) for is_enough, places in runs if is_enough), key=distance)
            gained = [item for item in missing if item.name not in names]
            choice = Range(_specifier(releases, run), gained)
            choices.append(((len(names & sure), len(names), distance(run)), choice))
    choices.sort(key=lambda ranked: ranked[0])
    ranges = [choice for _, choice in choices]
    if len(ranges) > MAX_RANGES:  # the smallest step is the likeliest to be possible
        return [*ranges[: MAX_RANGES - 1], ranges[-1]]
    return ranges


def _lacked(needed: Sequence[Needed], missing_now: frozenset[Name], place: int) -> frozenset[Name]:
    """A move is made only for a release that is known to have the name, and not for one that might."""
    lacked = set()
    for item in needed:
        name = item.name
        if name.lacks_at(place) or (name in missing_now and not name.works_at(place)):
            lacked.add(name)
    return frozenset(lacked)


def _specifier(releases: Sequence[str], run: Sequence[int]) -> str:
    bounds = []
    if run[0] > 0:
        bounds.append(f">={releases[run[0]]}")
    if run[-1] + 1 < len(releases):
        bounds.append(f"<{releases[run[-1] + 1]}")
    return ",".join(bounds)


def name_removed(missing: Sequence[Needed], release: str, fix: str) -> Finding:
    """The list to port the code by. It is a failure if every run comes to one of the names."""
    distribution = missing[0].name.distribution
    count = "a name" if len(missing) == 1 else f"{len(missing)} names"
    lines = [f"{distribution} {release} lacks {count} that the code uses:"]
    lines += [f"  {_places(item)}: {item.name}, {_history(item.name, release)}" for item in missing]
    severity = FAIL if any(item.is_sure for item in missing) else WARN
    return Finding("name-removed", severity, "\n".join(lines), fix)


def _places(item: Needed) -> str:
    places = list(dict.fromkeys(use.where for use in item.uses))
    if len(places) > MAX_PLACES:
        return f"{', '.join(places[:MAX_PLACES])} and {len(places) - MAX_PLACES} more"
    return ", ".join(places)


def _history(name: Name, release: str) -> str:
    if coming := name.next_with(release):
        return f"which {coming} has"
    removal = f"removed in {name.removed_in}"
    if name.ceiling != name.removed_in:
        removal = f"last seen in {name.last_with} and gone from {name.removed_in}"
    return f"{removal}, now {name.moved_to}" if name.moved_to else removal
