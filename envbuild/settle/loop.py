"""The one loop that settles a request.

The request is solved. If that fails, advisers propose a repair. Then each adviser in turn proposes changes to the
result. A change is solved and settled by the advisers before it, and is kept if its own adviser accepts the outcome.
What no change could mend, the advisers report at the end.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from envbuild.core.decisions import LATER, Decision, Source
from envbuild.core.errors import EnvbuildError, Failed
from envbuild.core.versions import within
from envbuild.folder.previous import PreviousLock
from envbuild.resolve.conflicts import NoRelease
from envbuild.resolve.python_choice import NoPython
from envbuild.settle.planner import Draft, Planner
from envbuild.stack.decided import decide, withdraw
from envbuild.stack.request import Request

MAX_REPAIRS = 30  # of one request
MAX_CHANGES = 150  # that are tried in all


def _always(draft: Draft) -> bool:
    return True


class Change(NamedTuple):
    decisions: tuple[Decision, ...] = ()
    withdrawn: tuple[Decision, ...] = ()
    accepts: Callable[[Draft], bool] = _always
    may_relax: bool = False  # the project's pins may give way to it

    def applied_to(self, request: Request) -> Request:
        return decide(withdraw(request, self.withdrawn), self.decisions)


class Adviser:
    relaxes = False  # its repairs overrule the project

    def __init__(self, planner: Planner) -> None:
        self.planner, self.matrix = planner, planner.matrix

    def repair(self, request: Request, error: EnvbuildError) -> Iterator[Change]:
        """For a request that does not resolve. The first one that alters the request is kept."""
        return iter(())

    def improve(self, draft: Draft) -> Iterator[Change]:
        """The likeliest first. Once one is kept, the adviser is asked anew."""
        return iter(())

    def report(self, draft: Draft) -> Draft:
        """It may depend on the final pins and request alone, so that a second run writes the same lock."""
        return draft


class Loop:
    def __init__(self, planner: Planner, advisers: Sequence[Adviser]) -> None:
        self._planner, self._advisers = planner, advisers
        self._refused: set[Change] = set()
        self._tried = 0

    def settle(self, request: Request, kept: PreviousLock) -> Draft:
        draft = self._solve(request, kept, None, may_relax=True)
        # A change that was refused may be possible after a later one, so the last pass must change nothing.
        while (improved := self._improve(draft, self._advisers)) is not draft:
            draft = improved
            self._refused.clear()
        for adviser in self._advisers:
            draft = adviser.report(draft)
        return draft

    def _solve(self, request: Request, kept: PreviousLock, current: Draft | None, may_relax: bool) -> Draft:
        advisers = [adviser for adviser in self._advisers if may_relax or not adviser.relaxes]
        resolution = current.resolution if current else None
        for _ in range(MAX_REPAIRS):
            try:
                return self._planner.solve(request, kept, resolution)
            except EnvbuildError as error:
                repaired = _repaired(request, error, advisers)
                if repaired is None:
                    raise
                request = repaired
        return self._planner.solve(request, kept, resolution)

    def _improve(self, draft: Draft, advisers: Sequence[Adviser]) -> Draft:
        for position, adviser in enumerate(advisers):
            while better := self._first_accepted(draft, adviser, advisers[:position]):
                draft = better
        return draft

    def _first_accepted(self, draft: Draft, adviser: Adviser, earlier: Sequence[Adviser]) -> Draft | None:
        for change in adviser.improve(draft):
            request, key = change.applied_to(draft.request), change._replace(accepts=_always)
            if request == draft.request or key in self._refused or self._tried >= MAX_CHANGES:
                continue
            self._tried += 1
            self._refused.add(key)  # until it is accepted, so that it is not proposed within itself
            candidate = self._candidate(request, draft, change.may_relax)
            if candidate is None or not _obeys_the_person(candidate):
                continue
            candidate = self._improve(candidate, earlier)
            if change.accepts(candidate):
                self._refused.discard(key)
                return candidate
        return None

    def _candidate(self, request: Request, draft: Draft, may_relax: bool) -> Draft | None:
        try:
            if request.date == draft.request.date:
                return self._solve(request, draft.kept, draft, may_relax)
            return self._solve(withdraw(request, request.decided(LATER)), PreviousLock(), None, may_relax)
        except (Failed, NoRelease, NoPython):
            return None


def _repaired(request: Request, error: EnvbuildError, advisers: Sequence[Adviser]) -> Request | None:
    for adviser in advisers:
        for change in adviser.repair(request, error):
            if (repaired := change.applied_to(request)) != request:
                return repaired
    return None


def _obeys_the_person(draft: Draft) -> bool:
    """To uv, an override replaces every other line on its package."""
    dependencies, releases = draft.dependencies, draft.releases
    decided = {line.name for line in dependencies.overrides if line.source is not Source.PERSON}
    for line in (*dependencies.packages, *dependencies.on_frameworks(), *dependencies.constraints):
        binds = line.source is Source.PERSON and line.name in decided and not line.requirement.marker
        if binds and line.name in releases and not within(releases[line.name], str(line.requirement.specifier)):
            return False
    return True
