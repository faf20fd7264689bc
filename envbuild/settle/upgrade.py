"""`make --upgrade`, which outranks the inferred date, what --mend learned, and the project's own lock."""

from collections.abc import Callable

from envbuild.core.decisions import SUPERSEDED, Decision, Source
from envbuild.core.versions import version, within
from envbuild.folder.pins import Pins
from envbuild.folder.previous import PreviousLock
from envbuild.projects.project import Dependency
from envbuild.settle.planner import Draft
from envbuild.stack.decided import decide, withdraw
from envbuild.stack.request import TODAY, Request

Settle = Callable[[Request, PreviousLock], Draft]
_TODAY = Decision("as_of", TODAY, "--upgrade moved every package forward", Source.HISTORY)


def upgrade_all(request: Request, locked: tuple[Dependency, ...], settle: Settle) -> tuple[Request, PreviousLock]:
    """The request, and the pins to settle it from. `locked` are those of the project's own lock."""
    request = _undated(withdraw(request, [*_learned_limits(request), *request.decided(SUPERSEDED)]))
    if not locked:
        return request, PreviousLock()
    newest = settle(_superseding(request, list(locked)), PreviousLock())
    return _superseding(request, _left_behind(locked, newest.pins)), _keeping(newest, PreviousLock())


def upgrade_named(
    request: Request, kept: PreviousLock, locked: tuple[Dependency, ...], settle: Settle
) -> tuple[Request, PreviousLock]:
    """As `upgrade_all`, for the packages in `kept.upgraded`. Others move only if those need it."""
    request = withdraw(request, [limit for limit in _learned_limits(request) if limit.package in kept.upgraded])
    freed = _superseding(_undated(request), [pin for pin in locked if pin.name in kept.upgraded])
    newest = settle(freed, kept)
    if _any_went_back(kept.pins, newest.pins):
        newest = settle(freed, kept._replace(upgraded=()))
    moved = [pin for pin in locked if pin.name in kept.upgraded or not _left_behind((pin,), kept.pins)]
    return _superseding(request, _left_behind(tuple(moved), newest.pins)), _keeping(newest, kept)


def _learned_limits(request: Request) -> list[Decision]:
    limits = [*request.decided("constraints"), *request.decided("overrides")]
    return [limit for limit in limits if limit.source is Source.MEND]


def _undated(request: Request) -> Request:
    """A date that the person gave stays."""
    if not request.date_is_inferred:
        return request
    return decide(withdraw(request, request.decided("as_of")), [_TODAY])


def _superseding(request: Request, locked: list[Dependency]) -> Request:
    reason = "--upgrade moved past this pin of the project's lock"
    return decide(request, [Decision(SUPERSEDED, str(pin.requirement), reason, Source.PERSON) for pin in locked])


def _left_behind(locked: tuple[Dependency, ...], pins: Pins) -> list[Dependency]:
    released = [pin for pin in locked if pin.name in pins and pins[pin.name].version]
    return [pin for pin in released if not within(pins[pin.name].version, f"=={version(pin.exact).public}")]


def _any_went_back(before: Pins, after: Pins) -> bool:
    both = [name for name, pin in before.items() if pin.version and name in after and after[name].version]
    return any(version(after[name].version) < version(before[name].version) for name in both)


def _keeping(draft: Draft, kept: PreviousLock) -> PreviousLock:
    return kept._replace(pins=draft.pins, stack=draft.resolution.plan.summary(), upgraded=())
