"""Why a package is in a lock, and why at that release. It is read from the folder alone."""

from pathlib import Path
from typing import Any, NamedTuple

from packaging.requirements import Requirement

from envbuild.core.decisions import LATER, SUPERSEDED, Source, package_of
from envbuild.core.versions import within
from envbuild.folder.demands import demands_on
from envbuild.folder.lock import Lock
from envbuild.folder.pins import Pin, Pins, needed_by
from envbuild.folder.previous import read_previous
from envbuild.stack.decided import persons_part
from envbuild.stack.request import CONFIG


class Reason(NamedTuple):
    source: str  # a value of `Source`, "package" for another package's metadata, or "folder" for the pin itself
    text: str


class Why(NamedTuple):
    package: str
    release: str
    required_by: list[Reason]
    held_by: list[Reason]  # the strongest first

    def as_json(self) -> dict[str, Any]:
        fields = self._asdict()
        fields["required_by"] = [reason._asdict() for reason in self.required_by]
        fields["held_by"] = [reason._asdict() for reason in self.held_by]
        return fields


def explain(name: str, folder: Path) -> Why | None:
    """The reasons for a package's release, or None if the lock does not have it."""
    previous = read_previous(folder)
    lock, pin = previous.lock, previous.pins.get(name)
    if lock is None or pin is None:
        return None
    held_by = [*_set_by_the_person(pin, lock), *_decided(pin, lock), *_declared(pin, lock)]
    held_by += _by_default(pin, lock, previous.pins)
    return Why(name, pin.version or pin.url, _required_by(pin, lock), held_by)


def _required_by(pin: Pin, lock: Lock) -> list[Reason]:
    reasons = []
    for origin, line in demands_on(pin.name, lock.demands.required):
        reasons.append(Reason(Source.PROJECT.value, f"{origin}: {line}"))
    for line in persons_part(lock.request).packages:
        if package_of(line) == pin.name:
            reasons.append(Reason(Source.PERSON.value, f"{CONFIG}: {line}"))
    for decision in lock.request.decided("packages"):
        if decision.package == pin.name:
            reasons.append(Reason(decision.source.value, decision.reason))
    ranges = dict(demands_on(pin.name, lock.demands.indirect))
    reasons += [Reason("package", f"{name}: {ranges.get(name, pin.name)}") for name in pin.via]
    if reasons:
        return reasons
    if not lock.basis and pin.name != package_of(lock.plan.requirement):
        return [Reason("folder", "the project or the stack. This lock does not say which until `envbuild make` is run")]
    return [Reason(Source.GPU.value, f"the stack of {lock.plan.requirement}")]


def _set_by_the_person(pin: Pin, lock: Lock) -> list[Reason]:
    request, reasons = persons_part(lock.request), []
    for key in ("framework", "overrides", "constraints", "packages"):
        for line in getattr(request, key):
            if package_of(line) == pin.name and (key == "overrides" or any(sign in line for sign in "<=@")):
                reasons.append(Reason(Source.PERSON.value, f"{CONFIG} has {key} = {line}"))
    return reasons


def _decided(pin: Pin, lock: Lock) -> list[Reason]:
    reasons, held = [], [hold for hold in lock.plan.limits if package_of(hold.requirement) == pin.name]
    for decision in lock.request.decisions:
        is_about_it = decision.key in ("constraints", "overrides", LATER, SUPERSEDED) and decision.package == pin.name
        if is_about_it and all(hold.reason != decision.reason for hold in held):
            reasons.append(Reason(decision.source.value, f"{decision.value}: {decision.reason}"))
    return reasons + [Reason(Source.RULE.value, f"{hold.requirement}: {hold.reason}") for hold in held]


def _declared(pin: Pin, lock: Lock) -> list[Reason]:
    demands, reasons = lock.demands, []
    for group in (demands.overridden, demands.locked, demands.required, demands.constrained):
        for origin, line in demands_on(pin.name, group):
            if _keeps_from_later(Requirement(line), pin):
                reasons.append(Reason(Source.PROJECT.value, f"{origin} has {line}"))
    for parent, line in demands_on(pin.name, demands.indirect):
        if "<" in line or "==" in line:
            reasons.append(Reason("package", f"{parent} requires {line}"))
    return reasons


def _keeps_from_later(requirement: Requirement, pin: Pin) -> bool:
    """A line that the pin does not meet was overruled, and holds nothing."""
    if requirement.url or not pin.version:
        return bool(requirement.url)
    is_bounded = any(clause.operator in ("<", "<=", "==", "~=", "===") for clause in requirement.specifier)
    return is_bounded and within(pin.version, str(requirement.specifier))


def _by_default(pin: Pin, lock: Lock, pins: Pins) -> list[Reason]:
    request, plan, reasons = lock.request, lock.plan, []
    framework = package_of(plan.requirement)
    if pin.name == framework:
        gpus = ", ".join(gpu.name for gpu in plan.gpus)
        reasons.append(Reason(Source.GPU.value, f"it must run on {gpus}, on Python {plan.python}"))
    elif pin.name in needed_by(pins, [framework]) or framework in needed_by(pins, [pin.name]):
        reasons.append(Reason(Source.GPU.value, f"it must fit {plan.requirement}"))
    upgrade = f"`envbuild make --upgrade {pin.name}`"
    if request.date and not request.date_is_inferred:
        reasons.append(Reason(Source.PERSON.value, f"{CONFIG} has as_of = {request.date}, and nothing later is taken"))
    reasons.append(Reason("folder", f"a locked release stays until {upgrade}"))
    if request.date and request.date_is_inferred:
        reasons.append(Reason(Source.HISTORY.value, f"releases are otherwise chosen as of {request.date}"))
    return reasons
