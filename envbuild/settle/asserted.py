"""Taking the releases that the code asserts, and saying so where that cannot be."""

from collections.abc import Iterator
from functools import partial

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import FAIL, Finding
from envbuild.core.versions import within
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.rules import unmet_rules
from envbuild.settle.solving import Solved, Solving


class AssertedReleases(Adviser):
    def __init__(self, solving: Solving, asserted: list[Decision]) -> None:
        super().__init__(solving)
        self._asserted = asserted

    def improve(self, solved: Solved) -> Iterator[Change]:
        for limit in self._unmet(solved):
            holds = [hold for hold in solved.request.decided("constraints") if hold.source is Source.CODE]
            earlier = tuple(hold for hold in holds if hold.package == limit.package)
            yield Change((limit,), earlier, accepts=partial(self._is_met, limit))

    def report(self, solved: Solved) -> Solved:
        findings = []
        for limit in self._unmet(solved):
            release = self.matrix.by_usual_name(solved.releases)[limit.package]
            message = f"The code needs {limit.value}: {limit.reason}. The lock has {release}."
            fix = f"Remove that assertion. `envbuild why {limit.package}` says what keeps it from that release."
            findings.append(Finding("import-failed", FAIL, message, fix))
        return solved.reporting(findings)

    def _is_met(self, limit: Decision, solved: Solved) -> bool:
        return limit not in self._unmet(solved) and not unmet_rules(solved, self.matrix, limit.package)

    def _unmet(self, solved: Solved) -> list[Decision]:
        releases = self.matrix.by_usual_name(solved.releases)
        locked = [limit for limit in self._asserted if limit.package in releases]
        return [
            limit for limit in locked if not within(releases[limit.package], limit.value.removeprefix(limit.package))
        ]
