"""The GPU packages of a lock, each judged beside its stack."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.decisions import Source
from envbuild.core.findings import FAIL, Finding, verdict
from envbuild.core.versions import version
from envbuild.folder.pins import Pin
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.wheels import WheelBuild
from envbuild.projects.normalise import Dependencies
from envbuild.resolve.pin_stack import Resolution
from envbuild.stack.wheel_choice import Releases
from envbuild.stack.wheel_fit import beside, judge_wheel


class LockedAddon(NamedTuple):
    """A locked package as it stands beside the stack."""

    pin: Pin
    rows: list[WheelBuild]  # empty if this wheel was not measured
    releases: Releases
    findings: list[Finding]
    is_direct: bool
    versions: str  # what the project allows
    is_pinned: bool  # by a requirement, or by the project's own lock

    @property
    def fits(self) -> bool:
        return verdict(self.findings) != FAIL

    @property
    def alternatives(self) -> list[str]:
        """The releases that fit, and that the project would allow."""
        return [] if self.is_pinned or self.pin.url else self.releases.fitting(self.versions)


def find_misfits(resolution: Resolution, dependencies: Dependencies, matrix: Matrix) -> list[LockedAddon]:
    return [addon for addon in list_addons(resolution, dependencies, matrix) if not addon.fits]


def list_addons(resolution: Resolution, dependencies: Dependencies, matrix: Matrix) -> list[LockedAddon]:
    plan, pins, wheels = resolution.plan, resolution.pins, matrix.gpu_wheels
    setting = beside(plan.stack, plan.wanted.gpus, plan.wanted.driver, plan.python)
    if not setting.driver:
        setting = setting._replace(promised_driver=plan.min_driver)
    direct = {dependency.name for dependency in dependencies.packages}
    addons = []
    for pin in _list_other_pins(resolution, matrix):
        rows = _find_rows(pin, setting.cpu, pin.name in setting.from_own_index, matrix)
        release = release_of(pin, rows)
        if not release or not (rows or wheels.needs(pin.name, release)):
            continue
        others = [other for other in pins.values() if other.name in direct or other.via != (pin.name,)]
        installed = {other.name for other in others if matrix.packages.is_cuda(other.name)}
        installed.update(other.name for other in pins.values() if _is_from_elsewhere(other))
        here = setting._replace(installed=frozenset(installed))
        findings = judge_wheel(pin.name, release, rows, here, matrix)
        limits = [*dependencies.packages, *dependencies.constraints, *dependencies.overrides]
        limits = [limit for limit in limits if limit.name == pin.name and not limit.requirement.marker]
        limits = [limit for limit in limits if limit.source is not Source.GPU]
        versions = ",".join(str(limit.requirement.specifier) for limit in limits if limit.requirement.specifier)
        is_pinned = any(line.exact for line in (*limits, *dependencies.locked) if line.name == pin.name)
        releases = Releases(pin.name, here, matrix)
        addons.append(LockedAddon(pin, rows, releases, findings, pin.name in direct, versions, is_pinned))
    return addons


def find_unjudged(resolution: Resolution, matrix: Matrix) -> list[Pin]:
    """Wheels that show signs of GPU code and have no row. What the image compiles is built for its GPUs."""
    stack, wheels = resolution.plan.stack, matrix.gpu_wheels
    family = {row.name for row in stack.framework.family if row.tagged or stack.build.index}
    users = {name for pin in resolution.pins.values() if matrix.packages.is_cuda(pin.name) for name in pin.via}
    base = matrix.extensions.rules.framework
    extensions = {name for pin in resolution.pins.values() if pin.name == base for name in pin.via}
    found = []
    for pin in _list_other_pins(resolution, matrix):
        address = wheel_address(pin)
        if not address or pin.name in family or _find_rows(pin, stack.build.platform.cpu, False, matrix):
            continue
        is_named = pin.name in wheels.measured or re.fullmatch(wheels.rules.gpu_names, pin.name)
        is_compiled = not address.endswith("-any.whl")
        if is_named or (is_compiled and pin.name in users | extensions):
            found.append(pin)
    return found


def wheel_address(pin: Pin) -> str:
    address = (pin.wheel or pin.url).partition("#")[0]
    return address if address.partition("?")[0].endswith(".whl") else ""


def _list_other_pins(resolution: Resolution, matrix: Matrix) -> Iterator[Pin]:
    packages = matrix.packages
    for pin in resolution.pins.values():
        if not (packages.is_framework(pin.name) or packages.is_pinned_by_framework(pin.name)):
            yield pin


def _find_rows(pin: Pin, cpu: str, is_of_the_family: bool, matrix: Matrix) -> list[WheelBuild]:
    if rows := matrix.gpu_wheels.of_files(pin.name, pin.hashes):
        return rows
    if not pin.version or pin.sdist or (_is_from_elsewhere(pin) and not is_of_the_family):
        return []
    return matrix.gpu_wheels.of_release(pin.name, version(pin.version).public, cpu)


def release_of(pin: Pin, rows: list[WheelBuild]) -> str:
    if pin.version:
        return version(pin.version).public
    return rows[0].version if rows else ""


def _is_from_elsewhere(pin: Pin) -> bool:
    return bool(pin.url or pin.source) or "+" in pin.version
