"""Telling when an earlier resolution also answers a new question, which saves running uv again."""

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.folder.pins import Pins
from envbuild.resolve.resolve_input import ResolveInput


def answers(before: ResolveInput, pins: Pins, now: ResolveInput) -> bool:
    """`pins` came from `before`. They serve if `now` only narrows it, in ways that they already meet."""
    if _settings(before) != _settings(now) or not set(now.only_binary) <= set(before.only_binary):
        return False
    new = [Requirement(line) for line in set(now.requirements) - set(before.requirements)]
    if not all(_is_plain(dependency) and _name(dependency) in pins for dependency in new):
        return False
    narrowed = set(map(_name, new))
    for dropped in map(Requirement, set(before.requirements) - set(now.requirements)):
        if not _is_plain(dropped) or _name(dropped) not in narrowed:
            return False
    if not set(before.constraints) <= set(now.constraints):
        return False
    limits = {*now.constraints, *now.keep} - {*before.constraints, *before.keep}
    return all(_allows(limit, pins) for limit in (*new, *map(Requirement, limits)))


def _settings(question: ResolveInput) -> ResolveInput:
    return question._replace(requirements=(), constraints=(), keep=(), only_binary=())


def _name(requirement: Requirement) -> str:
    return canonicalize_name(requirement.name)


def _is_plain(requirement: Requirement) -> bool:
    return not (requirement.extras or requirement.url or requirement.marker)


def _allows(requirement: Requirement, pins: Pins) -> bool:
    pin = pins.get(_name(requirement))
    if pin is None or not requirement.specifier:
        return True
    return bool(pin.version) and requirement.specifier.contains(pin.version, prereleases=True)
