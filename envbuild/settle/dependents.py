"""The packages that are built on a framework which the GPU moved. uv does not hold them to an overridden package."""

import re
from collections.abc import Iterator

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import version, within
from envbuild.folder.pins import Pin, Pins
from envbuild.resolve.uv import NoSolution
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.rules import declared_range, overruling
from envbuild.settle.solving import Solved


class Dependents(Adviser):
    def improve(self, solved: Solved) -> Iterator[Change]:
        for framework, dependent in self._left_behind(solved):
            try:
                later = [f"{dependent.name}>{dependent.version}"]
                release = self._resolve_beside(framework, later, solved, lowest=True)[dependent.name].version
            except NoSolution:
                continue
            reason = f"it is the first release that admits {framework.name} {version(framework.version).public}"
            decisions = overruling(dependent.name, release, reason, Source.GPU)
            if within(release, declared_range(dependent.name, solved)):
                decisions = (Decision("constraints", f"{dependent.name}=={release}", reason, Source.GPU),)
            yield Change(decisions, accepts=solved.has_stack_of)

    def report(self, solved: Solved) -> Solved:
        findings = []
        for framework, dependent in self._left_behind(solved):
            message = (
                f"{dependent.name} {dependent.version} does not admit the {framework.name} {framework.version} that "
                "the GPU needs, and no later release of it fits. It is installed all the same."
            )
            findings.append(Finding("pin-moved", WARN, message, "`envbuild make --mend` tries whether it imports."))
        return solved.reporting(findings)

    def _left_behind(self, solved: Solved) -> list[tuple[Pin, Pin]]:
        """Each moved framework, with each package whose own metadata excludes it."""
        moved = {decision.package for decision in solved.request.decided("overrides")}
        found = []
        for name in moved.intersection(self.matrix.framework_names, solved.releases):
            framework = solved.pins[name]
            users = [solved.pins[user] for user in framework.via if user in solved.releases]
            users = [user for user in users if user.name not in self.matrix.families and not user.source]
            if users and self._excludes(framework, users, solved):
                found += [(framework, user) for user in users if self._excludes(framework, [user], solved)]
        return sorted(found)

    def _excludes(self, framework: Pin, users: list[Pin], solved: Solved) -> bool:
        try:
            self._resolve_beside(framework, [user.requirement for user in users], solved)
        except NoSolution as error:
            names_it = re.search(rf"depends?\s+on\s+{framework.name}[<>=!]", error.explanation)
            return bool(names_it) and not error.unbuildable
        return False

    def _resolve_beside(self, framework: Pin, lines: list[str], solved: Solved, lowest: bool = False) -> Pins:
        question = solved.resolution.question._replace(
            requirements=(f"{framework.name}=={version(framework.version).public}", *lines),
            constraints=(),
            overrides=(),
            keep=tuple(pin.requirement for pin in solved.pins.values() if pin.version and not lowest),
            as_of="",
            lowest=lowest,
        )
        return self.solving.resolver.resolve(question)
