"""Taking the releases that the code asserts, and saying so where that cannot be."""

from collections.abc import Iterator
from functools import partial

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import FAIL, Finding
from envbuild.core.versions import within
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft, Planner
from envbuild.settle.rules import unmet_rules


class AssertedReleases(Adviser):
    def __init__(self, planner: Planner, asserted: list[Decision]) -> None:
        super().__init__(planner)
        self._asserted = asserted

    def improve(self, draft: Draft) -> Iterator[Change]:
        for limit in self._unmet(draft):
            holds = [hold for hold in draft.request.decided("constraints") if hold.source is Source.CODE]
            earlier = tuple(hold for hold in holds if hold.package == limit.package)
            yield Change((limit,), earlier, accepts=partial(self._is_met, limit))

    def report(self, draft: Draft) -> Draft:
        findings = []
        for limit in self._unmet(draft):
            release = self.matrix.by_usual_name(draft.releases)[limit.package]
            message = f"The code needs {limit.value}: {limit.reason}. The lock has {release}."
            fix = f"Remove that assertion. `envbuild why {limit.package}` says what keeps it from that release."
            findings.append(Finding("import-failed", FAIL, message, fix))
        return draft.reporting(findings)

    def _is_met(self, limit: Decision, draft: Draft) -> bool:
        return limit not in self._unmet(draft) and not unmet_rules(draft, self.matrix, limit.package)

    def _unmet(self, draft: Draft) -> list[Decision]:
        releases = self.matrix.by_usual_name(draft.releases)
        locked = [limit for limit in self._asserted if limit.package in releases]
        return [
            limit for limit in locked if not within(releases[limit.package], limit.value.removeprefix(limit.package))
        ]
