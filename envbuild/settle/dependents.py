"""The packages that are built on a framework which the GPU moved. uv does not hold them to an overridden package."""

import re
from collections.abc import Iterator
from contextlib import suppress

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import version, within
from envbuild.folder.pins import Pin, Pins
from envbuild.resolve.uv_errors import NoSolution
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft
from envbuild.settle.rules import declared_range, overruling


class Dependents(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        if floors := self._raise_floors(draft):
            yield Change(floors, accepts=draft.has_stack_of)
        for framework, dependent in self._left_behind(draft):
            release = self._find_nearest_admitting(framework, dependent, draft)
            if not release:
                continue
            reason = f"it is the nearest release that admits {framework.name} {version(framework.version).public}"
            decisions = overruling(dependent.name, release, reason, Source.GPU)
            if within(release, declared_range(dependent.name, draft)):
                decisions = (Decision("constraints", f"{dependent.name}=={release}", reason, Source.GPU),)
            yield Change(decisions, accepts=draft.has_stack_of)

    def report(self, draft: Draft) -> Draft:
        findings = []
        for framework, dependent in self._left_behind(draft):
            message = (
                f"{dependent.name} {dependent.version} does not admit the {framework.name} {framework.version} that "
                "the GPU needs, and no other release of it fits. It is installed all the same."
            )
            findings.append(Finding("pin-moved", WARN, message, "`envbuild make --mend` tries whether it imports."))
        return draft.reporting(findings)

    def _find_nearest_admitting(self, framework: Pin, dependent: Pin, draft: Draft) -> str:
        """The first later release, or else the last earlier one. Empty if there is none."""
        name, broken = dependent.name, []
        for release in self.planner.offers().with_wheels(name, draft.python):
            rules = [rule for rule in self.matrix.rules_for(name, release) if rule.package == framework.name]
            if not all(within(framework.version, rule.range) for rule in rules):
                broken.append(f"{name}!={release}")
        for bound in (">", "<"):
            with suppress(NoSolution):
                lines = [f"{name}{bound}{dependent.version}", *broken]
                return self._resolve_beside(framework, lines, draft, lowest=bound == ">")[name].version
        return ""

    def _raise_floors(self, draft: Draft) -> tuple[Decision, ...]:
        """A framework that removes names in every release takes the libraries that are built on it to its own time."""
        stack = draft.resolution.plan.stack
        name, release = stack.framework.name, stack.build.version
        if not (stack.framework.traits.patches_break and draft.request.date_is_inferred and draft.request.date):
            return ()
        day = self.planner.offers().released(name, release)
        if day <= draft.request.date:
            return ()
        floors, locked = [], {pin.name for pin in draft.dependencies.locked}
        for user in sorted(set(draft.pins[name].via).intersection(draft.releases) - locked):
            newest = self.planner.offers(day).newest(user, declared_range(user, draft), draft.python).release
            if newest and not draft.pins[user].source and version(newest) > version(draft.releases[user]):
                reason = f"it is built on {name}, which moved to {release}"
                floors.append(Decision("constraints", f"{user}>={newest}", reason, Source.GPU))
        return tuple(floors)

    def _left_behind(self, draft: Draft) -> list[tuple[Pin, Pin]]:
        """Each moved framework, with each package whose own metadata excludes it."""
        moved = {decision.package for decision in draft.request.decided("overrides")}
        found = []
        for name in moved.intersection(self.matrix.framework_names, draft.releases):
            framework = draft.pins[name]
            users = [draft.pins[user] for user in framework.via if user in draft.releases]
            users = [user for user in users if user.name not in self.matrix.families and not user.source]
            if users and self._excludes(framework, users, draft):
                found += [(framework, user) for user in users if self._excludes(framework, [user], draft)]
        return sorted(found)

    def _excludes(self, framework: Pin, users: list[Pin], draft: Draft) -> bool:
        try:
            self._resolve_beside(framework, [user.requirement for user in users], draft)
        except NoSolution as error:
            names_it = re.search(rf"depends?\s+on\s+{framework.name}[<>=!]", error.explanation)
            return bool(names_it) and not error.unbuildable
        return False

    def _resolve_beside(self, framework: Pin, lines: list[str], draft: Draft, lowest: bool = False) -> Pins:
        question = draft.resolution.question._replace(
            requirements=(f"{framework.name}=={version(framework.version).public}", *lines),
            constraints=(),
            overrides=(),
            keep=tuple(pin.requirement for pin in draft.pins.values() if pin.version and not lowest),
            as_of="",
            lowest=lowest,
        )
        return self.planner.resolver.resolve(question)
