"""Putting decisions into a request, and taking them out again."""

from collections.abc import Iterable
from typing import Any

from envbuild.core.decisions import LATER, Decision, Source, package_of
from envbuild.core.secrets import redact
from envbuild.stack.request import KEYS, Request

_ONE_FOR_EACH_PACKAGE = ("overrides", LATER)


def decide(request: Request, decisions: Iterable[Decision]) -> Request:
    """A decision replaces an earlier one for the same place, and never a value of the person's."""
    for decision in decisions:
        key, held = decision.key, _values(request, decision.key)
        rivals = [value for value in held if _take_one_place(key, value, decision.value)]
        if decision.value in held or any(source_of(request, key, value) is Source.PERSON for value in rivals):
            continue
        request = withdraw(request, [earlier for earlier in request.decided(key) if earlier.value in rivals])
        request = _with_values(request, key, [*_values(request, key), decision.value])
        request = request._replace(decisions=(*request.decisions, decision._replace(reason=redact(decision.reason))))
    return request


def withdraw(request: Request, decisions: Iterable[Decision]) -> Request:
    for decision in list(decisions):
        left = [value for value in _values(request, decision.key) if value != decision.value]
        request = _with_values(request, decision.key, left)
        request = request._replace(decisions=tuple(other for other in request.decisions if other != decision))
    return request


def still_held(request: Request, decisions: Iterable[Decision]) -> tuple[Decision, ...]:
    """A value that the person edited or removed is no longer envbuild's decision."""
    return tuple(
        decision for decision in decisions if decision.key in KEYS and decision.value in _values(request, decision.key)
    )


def persons_part(request: Request) -> Request:
    return withdraw(request, request.decisions)


def saved_part(request: Request) -> Request:
    """What envbuild.toml holds."""
    return withdraw(request, [decision for decision in request.decisions if not decision.source.is_saved])


def changed_keys(request: Request, before: Request) -> list[str]:
    """Those under which envbuild.toml would differ. A date that the person took over as theirs has changed too."""
    changed: set[str] = set()
    for part in (saved_part, persons_part):
        now, then = part(request), part(before)
        changed.update(key for key in KEYS if getattr(now, key) != getattr(then, key))
    return [key for key in KEYS if key in changed]


def source_of(request: Request, key: str, value: str) -> Source:
    return next((decision.source for decision in request.decided(key) if decision.value == value), Source.PERSON)


def _holds_one_value(key: str) -> bool:
    return key in KEYS and not isinstance(Request._field_defaults[key], tuple)


def _take_one_place(key: str, value: str, other: str) -> bool:
    if key in _ONE_FOR_EACH_PACKAGE:
        return package_of(value) == package_of(other)
    return _holds_one_value(key)


def _values(request: Request, key: str) -> list[str]:
    if key not in KEYS:
        return [decision.value for decision in request.decided(key)]
    held = getattr(request, key)
    if _holds_one_value(key):
        return [held] if held else []
    return list(held)


def _with_values(request: Request, key: str, values: list[str]) -> Request:
    if key not in KEYS:
        return request
    held: Any = "".join(values) if _holds_one_value(key) else tuple(values)
    return request._replace(**{key: held})
