"""What a run takes over from the decisions of the lock before it."""

from envbuild.core.decisions import SUPERSEDED, UPGRADED, Decision, Source
from envbuild.folder.basis import Basis
from envbuild.folder.demands import Demands
from envbuild.folder.lock import Lock
from envbuild.stack.decided import changed_keys, decide
from envbuild.stack.request import Request

_ON_PACKAGES = ("packages", "constraints", "overrides")


def with_saved_sources(request: Request, lock: Lock) -> Request:
    """envbuild.toml keeps a decision's reason, and only the lock its source."""
    sources = {(decision.key, decision.value): decision.source for decision in lock.request.decisions}
    decisions = []
    for decision in request.decisions:
        source = sources.get((decision.key, decision.value), decision.source)
        if source.is_saved:
            decisions.append(decision._replace(source=source))
        else:
            decisions.append(decision)
    return request._replace(decisions=tuple(decisions))


def outdated_lessons(request: Request, lock: Lock, demands: Demands) -> list[Decision]:
    """What --mend learned of a package, where the project has since said something else of it."""
    if not lock.basis:
        return []
    outdated = []
    for decision in request.decisions:
        is_learned = decision.source is Source.MEND and decision.key in _ON_PACKAGES
        if is_learned and demands.declared(decision.package) != lock.demands.declared(decision.package):
            outdated.append(decision)
    return outdated


def with_upgrades_kept(request: Request, lock: Lock, demands: Demands) -> Request:
    """What --upgrade moved past stays behind: a pin until the project's lock changes it, a name until the code does."""
    declared = demands.declared()
    superseded = [decision for decision in lock.request.decided(SUPERSEDED) if decision.value in declared]
    return decide(request, [*superseded, *lock.request.decided(UPGRADED)])


def settled_before(
    request: Request, lock: Lock, basis: Basis, demands: Demands, found: tuple[Decision, ...]
) -> Request | None:
    """The lock's request, if nothing that it was worked out from has changed. `found` has today's reasons."""
    if (
        not lock.basis
        or basis != lock.basis._replace(dev="")
        or demands.declared() != lock.demands.declared()
        or changed_keys(request, lock.request)
    ):
        return None
    current = {
        (decision.key, decision.value, decision.source): decision for decision in reversed((*request.decisions, *found))
    }
    decisions = [
        current.get((decision.key, decision.value, decision.source), decision) for decision in lock.request.decisions
    ]
    return lock.request._replace(decisions=tuple(decisions))
