"""Wheel files as an index lists them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from envbuild.core.versions import PLATFORMS, Platform, numbers, version

if TYPE_CHECKING:
    from zipfile import ZipFile

_OLD_MANYLINUX = {"manylinux1": "2.5", "manylinux2010": "2.12", "manylinux2014": "2.17"}


class Link(NamedTuple):
    filename: str
    url: str
    yanked: bool = False
    requires_python: str = ""
    uploaded: str = ""
    sha256: str = ""

    @property
    def package(self) -> str:
        return canonicalize_name(re.split(r"-(?=\d)", self.filename)[0])

    @property
    def release(self) -> str:
        """Empty if the file's name shows none."""
        found = re.search(r"-(\d[^-]*?)(-.*\.whl|\.tar\.\w+|\.tgz|\.zip)$", self.filename)
        return found[1] if found else ""


class WheelFile(NamedTuple):
    filename: str
    url: str
    version: str  # without its local part
    local: str
    python: str  # empty if it serves any
    platform: Platform | None  # None if it serves any
    glibc: str
    yanked: bool
    requires_python: str
    uploaded: str


class Shelf(Protocol):
    """An index, as readers see it."""

    def wheels(self, project: str) -> list[WheelFile]: ...

    def open(self, wheel: WheelFile) -> AbstractContextManager["ZipFile"]: ...


class Release(NamedTuple):
    """The wheels of one version for one platform. They differ only in their Python."""

    version: str
    platform: Platform
    wheels: tuple[WheelFile, ...]

    @property
    def sample(self) -> WheelFile:
        return min(self.wheels, key=lambda wheel: (wheel.yanked, wheel.filename))

    @property
    def yanked(self) -> bool:
        return self.sample.yanked

    @property
    def pythons(self) -> tuple[str, ...]:
        offered = {wheel.python for wheel in self.wheels if wheel.python and wheel.yanked == self.yanked}
        return tuple(sorted(offered, key=numbers))


def parse_wheel(link: Link) -> WheelFile | None:
    """None for what no image would install: source archives, pre-releases, macOS, free-threaded Pythons."""
    try:
        _, number, _, tags = parse_wheel_filename(link.filename)
    except InvalidWheelFilename:
        return None
    tag = min(tags, key=str)
    systems = " ".join(offered.platform for offered in tags).replace("win_amd64", "windows_x86_64")
    platform = next((p for p in PLATFORMS if re.search(rf"(?<!musl){p.os}\w*_{p.cpu}", systems)), None)
    if number.is_prerelease or re.fullmatch(r"cp\d+t", tag.abi) or tag.interpreter.startswith(("cp2", "pp")):
        return None
    if platform is None and tag.platform != "any":
        return None
    python = ""
    if tag.abi != "abi3" and tag.interpreter.startswith("cp3"):
        python = "3." + tag.interpreter.removeprefix("cp3")
    facts = number.public, number.local or "", python, platform, _least_glibc(systems)
    return WheelFile(link.filename, link.url, *facts, link.yanked, link.requires_python, link.uploaded)


def _least_glibc(systems: str) -> str:
    floors = [f"2.{minor}" for minor in re.findall(r"manylinux_2_(\d+)", systems)]
    floors += [floor for tag, floor in _OLD_MANYLINUX.items() if f"{tag}_" in systems]
    return min(floors, key=numbers, default="")


def releases(wheels: Iterable[WheelFile]) -> list[Release]:
    """Oldest first. A wheel for any platform counts for each."""
    grouped = defaultdict(list)
    for wheel in wheels:
        platforms = [wheel.platform] if wheel.platform else PLATFORMS
        for platform in platforms:
            grouped[wheel.version, platform].append(wheel)
    ordered = sorted(grouped, key=lambda key: (version(key[0]), PLATFORMS.index(key[1])))
    return [Release(*key, tuple(grouped[key])) for key in ordered]
