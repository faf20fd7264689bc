"""Which releases of a package the index has wheels of, for a platform and a date."""

import re
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

from packaging.version import InvalidVersion, Version

from envbuild.core.versions import Platform, admits_python, within
from envbuild.world.wheel_names import Link, WheelFile, parse_wheel

if TYPE_CHECKING:
    from envbuild.world.index import Index


class Offer(NamedTuple):
    release: str = ""
    needs_compiling: bool = False


class Offers:
    """A listing can hold thousands of files, so only those of the releases that are looked at are parsed."""

    def __init__(self, index: "Index", platform: Platform, as_of: str = "") -> None:
        self._index, self._platform, self._as_of = index, platform, as_of or "9999"
        self._releases: dict[str, dict[str, list[Link]]] = {}

    def fetch(self, names: Collection[str]) -> None:
        self._index.listings(names)

    def newest(self, name: str, versions: str, python: str) -> Offer:
        """The release that this Python would get."""
        found = Offer()
        for release, wheels in self._fitting(name, versions):
            found = Offer(needs_compiling=True)
            usable = [wheel for wheel in wheels if admits_python(wheel.requires_python, python)]
            if usable:
                return Offer(release, not any(wheel.python in ("", python) for wheel in usable))
        return found

    def has_wheels(self, name: str, release: str) -> bool:
        return any(self._fitting(name, f"=={release}"))

    def with_wheels(self, name: str, python: str) -> list[str]:
        """The releases that this Python need not compile, newest first."""
        found = []
        for release, wheels in self._fitting(name, ""):
            if any(wheel.python in ("", python) and admits_python(wheel.requires_python, python) for wheel in wheels):
                found.append(release)
        return found

    def released(self, name: str, release: str) -> str:
        """The day on which it appeared. Empty if the index does not say."""
        of_it = re.compile(rf"-{re.escape(release.partition('+')[0])}(-|\.tar\.|\.zip)")
        return min((link.uploaded[:10] for link in self._index.links(name) if of_it.search(link.filename)), default="")

    def days(self, name: str, versions: str = "") -> dict[str, str]:
        """The day of each final release in a range, newest release first. It needs no wheel."""
        days: dict[str, str] = {}
        for link in self._index.links(name):
            number = _parsed(link.release)
            if number and not number.is_prerelease and not link.yanked and within(link.release, versions):
                days[link.release] = min(days.get(link.release, "9999"), link.uploaded[:10])
        return {release: days[release] for release in sorted(days, key=Version, reverse=True)}

    def _fitting(self, name: str, versions: str) -> Iterator[tuple[str, list[WheelFile]]]:
        for release, links in self._by_release(name).items():
            if within(release, versions):
                wheels = [
                    wheel for wheel in map(parse_wheel, links) if wheel and wheel.platform in (None, self._platform)
                ]
                if wheels:
                    yield release, wheels

    def _by_release(self, name: str) -> dict[str, list[Link]]:
        """The package's wheels by release, newest first."""
        if name not in self._releases:
            grouped: dict[str, list[Link]] = {}
            for link in self._index.links(name):
                if link.filename.endswith(".whl") and not link.yanked and link.uploaded[:10] <= self._as_of:
                    grouped.setdefault(link.filename.partition("-")[2].partition("-")[0], []).append(link)
            valid = {release: number for release in grouped if (number := _parsed(release))}
            oldest_first = sorted(valid, key=valid.__getitem__)
            self._releases[name] = {release: grouped[release] for release in reversed(oldest_first)}
        return self._releases[name]


def _parsed(release: str) -> Version | None:
    try:
        return Version(release)
    except InvalidVersion:
        return None
