"""Two locked wheels that write one file. Whichever is installed last wins, and no installer says so."""

import re
from itertools import combinations

from envbuild.binaries.tree import is_library
from envbuild.core.errors import Unknown
from envbuild.core.findings import WARN, Finding
from envbuild.folder.pins import Pin, Pins
from envbuild.resolve.addons import LockedAddon, wheel_address
from envbuild.resolve.resolver import Resolver
from envbuild.world.wheel_names import Link


def report_clashes(pins: Pins, addons: list[LockedAddon], resolver: Resolver) -> list[Finding]:
    """A finding for each pair of variants that install the same files."""
    told: set[str] = set()
    for addon in addons:
        if any(finding.cause == "file-clash" for finding in addon.findings):
            told.update(name for row in addon.rows for name in row.requires)
    variants: dict[str, list[Pin]] = {}
    for pin in pins.values():
        if wheel_address(pin) and pin.name not in told:
            variants.setdefault(re.sub(resolver.matrix.gpu_wheels.rules.variant_suffix, "", pin.name), []).append(pin)
    findings = []
    for group in variants.values():
        for pin, other in combinations(group, 2):
            if finding := _report_clash(pin, other, resolver):
                findings.append(finding)
    return findings


def _report_clash(pin: Pin, other: Pin, resolver: Resolver) -> Finding | None:
    both = f"{_describe(pin)} and {_describe(other)}"
    try:
        ours, theirs = _list_libraries(pin, resolver), _list_libraries(other, resolver)
    except Unknown as error:
        message = f"{both} are variants of one package, and may write the same files."
        return Finding("not-measured", WARN, message, error.finding.message)
    differing = [path for path in ours if path in theirs and ours[path] != theirs[path]]
    if not differing:
        return None
    message = f"{both} both write {min(differing)}, so the one that is installed last replaces the other's."
    return Finding("file-clash", WARN, message, "Keep one of them, or make a folder for each.")


def _list_libraries(pin: Pin, resolver: Resolver) -> dict[str, int]:
    """The checksum of each."""
    with resolver.index.open(Link(pin.requirement, wheel_address(pin))) as archive:
        return {member.filename: member.CRC for member in archive.infolist() if is_library(member.filename)}


def _describe(pin: Pin) -> str:
    name = f"{pin.name} {pin.version}".strip()
    return f"{name} (for {pin.via[0]})" if pin.via else name
