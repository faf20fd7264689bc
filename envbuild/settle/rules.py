"""Applying matrices/rules.toml: pairs of releases that resolve together, and then do not work."""

from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import WARN, Finding
from envbuild.core.locked_plan import Held
from envbuild.core.versions import admits_python, series, version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.rules import ASSUMED, Rule
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft

MAX_RELEASES = 4  # that are tried of a package that must move


class AppliedRule(NamedTuple):
    """A rule, with the locked release that it is about and the locked release that it limits."""

    rule: Rule
    name: str
    release: str
    limited: str

    @property
    def is_met(self) -> bool:
        if self.rule.package == "python":
            return admits_python(self.rule.range, self.limited)
        return within(self.limited, self.rule.range)

    @property
    def reason(self) -> str:
        return f"for {self.name} {self.release}, since {self.rule.reason}"


class Rules(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        needs = _needs(draft, self.matrix)
        needed = {need.rule.requirement for need in needs}
        unneeded = {rule.requirement for rule in self.matrix.rules} - needed
        holds = [hold for hold in draft.request.decided("constraints") if hold.source is Source.RULE]
        yield Change(withdrawn=tuple(hold for hold in holds if hold.value in unneeded))  # their package has moved on
        for need in needs:
            if not need.is_met:
                yield from self._ways_to_meet(need, draft)
        yield from self._equal_variants(draft)
        yield from self._additions(draft)

    def report(self, draft: Draft) -> Draft:
        findings = []
        held: dict[str, Held] = {}
        for need in _needs(draft, self.matrix):
            rule = need.rule
            if need.is_met and "<" in rule.range:
                held.setdefault(rule.requirement, Held(rule.requirement, need.reason))
            elif not need.is_met:
                message = (
                    f"{need.name} {need.release} is made for {rule.requirement}: {rule.reason}. "
                    f"Beside {rule.package} {need.limited} it may not build or load."
                )
                fix = f"Require another {need.name} or, if the GPU allows it, {rule.requirement}."
                findings.append(Finding(rule.cause, WARN, message, fix))
        return draft.reporting(findings, list(held.values()))

    def _ways_to_meet(self, need: AppliedRule, draft: Draft) -> Iterator[Change]:
        """Either package moves within what the project allows. Only if neither can is a whole project overruled."""
        rule = need.rule

        def is_met(candidate: Draft) -> bool:
            needs = _needs(candidate, self.matrix)
            return all(other.is_met for other in needs if (other.name, other.rule.package) == (need.name, rule.package))

        def is_met_on_this_stack(candidate: Draft) -> bool:
            return is_met(candidate) and candidate.has_stack_of(draft)

        hold = Decision("constraints", rule.requirement, need.reason, Source.RULE)
        if not _is_pinned(rule.package, draft):
            yield Change((hold,), accepts=is_met)
        why = f"{need.name} {need.release} is made for {rule.requirement}, since {rule.reason}"
        declared = declared_range(need.name, draft)
        releases = self._other_releases(need, draft)
        for release in [release for release in releases if within(release, declared)][:MAX_RELEASES]:
            move = Decision("constraints", f"{need.name}=={release}", why, Source.RULE)
            yield Change((move,), accepts=is_met_on_this_stack)
        if not draft.request.project:
            return
        if not self._is_of_the_stack(rule.package):
            yield Change(
                (Decision("overrides", rule.package, need.reason, Source.RULE), hold), accepts=is_met_on_this_stack
            )
        for release in [release for release in releases if not within(release, declared)][:MAX_RELEASES]:
            yield Change(overruling(need.name, release, why, Source.RULE), accepts=is_met_on_this_stack)

    def _other_releases(self, need: AppliedRule, draft: Draft) -> list[str]:
        """Those that work beside the limited package: the last of each series, later series first and nearest first."""
        if self._is_of_the_stack(need.name) or draft.pins[need.name].source:
            return []
        last_of_series: dict[str, str] = {}
        for release in self.planner.offers().with_wheels(need.name, draft.python):
            rules = [rule for rule in self.matrix.rules_for(need.name, release) if rule.package == need.rule.package]
            if not version(release).is_prerelease and all(need._replace(rule=rule).is_met for rule in rules):
                last_of_series.setdefault(series(release), release)
        later = [release for release in last_of_series.values() if version(release) > version(need.release)]
        return [*reversed(later), *(release for release in last_of_series.values() if release not in later)]

    def _is_of_the_stack(self, name: str) -> bool:
        return name == "python" or self.matrix.packages.is_framework(name) or name in self.matrix.families

    def _equal_variants(self, draft: Draft) -> Iterator[Change]:
        releases = draft.releases
        for names in self.matrix.projects.variants_among(list(releases)):
            names.sort(key=lambda name: version(releases[name]))
            for name in names[1:]:
                oldest = releases[names[0]]
                if releases[name] != oldest and not _is_pinned(name, draft):
                    reason = f"it writes the same files as {names[0]} {oldest}"
                    yield Change((Decision("constraints", f"{name}=={oldest}", reason, Source.RULE),))

    def _additions(self, draft: Draft) -> Iterator[Change]:
        wanted = []
        for name, release in sorted(draft.releases.items()):
            rules = [rule for rule in self.matrix.rules_for(name, release) if rule.install]
            wanted += [(rule, AppliedRule(rule, name, release, "").reason) for rule in rules]
        if draft.request.project:
            wanted += [(rule, rule.reason) for rule in self.matrix.rules_for("python", draft.python, ASSUMED)]
        for rule, reason in wanted:
            if rule.package not in (*draft.pins, *draft.request.without):
                yield Change((Decision("packages", rule.requirement, reason, Source.RULE),))


def overruling(name: str, release: str, reason: str, source: Source) -> tuple[Decision, ...]:
    """An override with no range sets the project's own lines aside, and leaves what other packages require."""
    return Decision("overrides", name, reason, source), Decision("constraints", f"{name}=={release}", reason, source)


def declared_range(name: str, draft: Draft) -> str:
    """What the person and the project allow of a package."""
    dependencies = draft.dependencies
    lines = [line for line in (*dependencies.packages, *dependencies.on(name)) if line.name == name]
    lines = [line for line in lines if line.source in (Source.PERSON, Source.PROJECT) and not line.requirement.marker]
    return ",".join(str(clause) for line in lines for clause in line.requirement.specifier)


def unmet_rules(draft: Draft, matrix: Matrix, name: str) -> list[Rule]:
    return [need.rule for need in _needs(draft, matrix) if need.name == name and not need.is_met]


def _is_pinned(name: str, draft: Draft) -> bool:
    dependencies = draft.dependencies
    return any(line.name == name and line.exact for line in (*dependencies.packages, *dependencies.on(name)))


def _needs(draft: Draft, matrix: Matrix) -> list[AppliedRule]:
    releases = draft.releases
    locked = matrix.by_usual_name(releases) | {"python": draft.python}
    needs = []
    for name, release in sorted(releases.items()):
        is_published_build = "+" in release and not matrix.packages.is_framework(name)
        if is_published_build:
            continue
        for rule in matrix.rules_for(name, release):
            applies = any(within(str(gpu.capability), rule.gpus) for gpu in draft.resolution.plan.wanted.gpus)
            if applies and rule.package in locked:
                needs.append(AppliedRule(rule, name, release, locked[rule.package]))
    return needs
