"""Choosing releases that have the names which the code uses, and listing the names that the locked ones lack."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from envbuild.core.decisions import UPGRADED, Decision, Source
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.core.locked_plan import Held
from envbuild.core.versions import numbers, version, within
from envbuild.projects.name_ranges import Needed, Range, better_ranges, missing_by_package, name_removed
from envbuild.resolve.conflicts import Refused
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft, Planner
from envbuild.settle.rules import declared_range
from envbuild.stack.choose import why_none_runs
from envbuild.stack.decided import withdraw
from envbuild.stack.request import CONFIG, read_spec
from envbuild.stack.search import first_running, matching_releases


class NameAdviser(Adviser):
    """Where only files were given, it changes nothing and only warns."""

    def __init__(self, planner: Planner, needed: Mapping[str, list[Needed]]) -> None:
        super().__init__(planner)
        self._needed = needed

    def improve(self, draft: Draft) -> Iterator[Change]:
        if not draft.request.project:
            return
        fixed = {pin.name for pin in draft.dependencies.locked}
        fixed.update(decision.package for decision in draft.request.decided(UPGRADED))
        accepts = partial(self._lacks_less, draft)
        free = [name for name in self._missing(draft) if name not in fixed]
        for name in sorted(free, key=lambda name: name not in self.matrix.framework_names):
            holds = [hold for hold in draft.request.decided("constraints") if hold.source is Source.CODE]
            earlier = [hold for hold in holds if hold.package == name]
            is_framework = name in self.matrix.framework_names
            if is_framework:  # the GPU then chooses again, among the releases that have the names
                earlier += [decision for decision in draft.request.decisions if decision.source is Source.GPU]
            for choice in better_ranges(self._needed[name], self._releases(draft)[name]):
                for decisions in self._ways_to(name, choice, draft):
                    yield Change(decisions, tuple(earlier), accepts, may_relax=is_framework)

    def report(self, draft: Draft) -> Draft:
        missing, releases = self._missing(draft), self._releases(draft)
        findings = [self._finding(name, missing[name], draft) for name in missing]
        decided = {hold.package for hold in draft.request.decided("constraints") if hold.source is Source.CODE}
        held = []
        if draft.request.project:
            for name in sorted(set(self._needed).intersection(releases) - decided):
                if first := _find_first_removed(self._needed[name], releases[name]):
                    held.append(Held(f"{name}<{first.name.ceiling}", first.reason))
        ported = [decision for decision in draft.request.decided(UPGRADED) if decision.package not in missing]
        return draft._replace(request=withdraw(draft.request, ported)).reporting(findings, held)

    def _ways_to(self, name: str, choice: Range, draft: Draft) -> Iterator[tuple[Decision, ...]]:
        """With an older Python first, if only that has a wheel. Nothing, if the project allows no such release."""
        versions = ",".join(filter(None, [choice.versions, self._declared(name, draft)]))
        if not any(within(release, versions) for release in choice.gained[0].name.releases):
            return
        hold = Decision("constraints", choice.requirement, choice.gained[0].reason, Source.CODE)
        offers = self.planner.offers()
        if name not in self.matrix.framework_names and offers.newest(name, versions, draft.python).needs_compiling:
            newer = draft.python
            for python in sorted(self.matrix.pythons, key=numbers, reverse=True):
                offer = offers.newest(name, versions, python)
                if numbers(python) < numbers(draft.python) and offer.release and not offer.needs_compiling:
                    reason = f"{choice.requirement} has no wheel for a later one"
                    yield hold, Decision("constraints", f"python<{newer}", reason, Source.CODE)
                    break
                newer = python
        yield (hold,)

    def _declared(self, name: str, draft: Draft) -> str:
        """A framework that the GPU moved is still held to what the project says, as far as it can be."""
        if not any(move.package == name and move.source is Source.GPU for move in draft.request.decided("overrides")):
            return declared_range(name, draft)
        lines = [line for line in draft.project.requirements if not line.requirement.marker]
        lines = [line for line in lines if name in self.matrix.by_usual_name({line.name: ""})]
        return ",".join(str(clause).partition("+")[0] for line in lines for clause in line.requirement.specifier)

    def _lacks_less(self, draft: Draft, candidate: Draft) -> bool:
        if _relaxed(candidate) - _relaxed(draft):
            return False
        catches = {finding.cause for finding in candidate.resolution.findings}
        if catches - {finding.cause for finding in draft.resolution.findings}:
            return False
        return self._count_missing(candidate) < self._count_missing(draft)

    def _count_missing(self, draft: Draft) -> tuple[int, int]:
        """Those that every run comes to, and all."""
        missing = [item for items in self._missing(draft).values() for item in items]
        return sum(item.is_sure for item in missing), len(missing)

    def _finding(self, name: str, missing: list[Needed], draft: Draft) -> Finding:
        """Raises `Refused` where only the GPU keeps the code from its framework, so that a working folder stays."""
        release = self._releases(draft)[name]
        better = better_ranges(self._needed[name], release)
        choice = better[0] if better else None
        refusal = self._refusal(name, choice, draft) if choice else None
        fix = "Change those lines."
        if choice and refusal:
            fix += f" {choice.requirement} has them, and does not run on this GPU."
        elif choice:
            key = "overrides" if draft.request.project else "constraints"
            fix = f'Change those lines, or add "{choice.requirement}" to `{key}` in {CONFIG}.'
        finding = name_removed(missing, release, fix)
        if not draft.request.project:
            return finding._replace(severity=WARN)
        is_asked_for = name not in draft.request.framework or draft.request.decided(UPGRADED)
        if refusal and finding.severity == FAIL and not is_asked_for:
            fix += f" For a folder to port the code in, add --framework {name}=={release}."
            raise Refused([refusal, finding._replace(fix=fix)])
        return finding

    def _refusal(self, name: str, choice: Range, draft: Draft) -> Finding | None:
        """Why no release in that range runs on the GPU, if that is so."""
        if name != draft.resolution.plan.stack.framework.name:
            return None
        spec = read_spec(name, self.planner.as_typed(draft.request), self.planner.hardware, self.matrix)
        spec = spec._replace(versions=choice.versions, python="")
        if not matching_releases(spec) or first_running(spec, matching_releases(spec), self.matrix):
            return None
        return why_none_runs(spec, self.matrix)[0][0]

    def _releases(self, draft: Draft) -> dict[str, str]:
        return self.matrix.by_usual_name(draft.releases)

    def _missing(self, draft: Draft) -> dict[str, list[Needed]]:
        return missing_by_package(self._needed, self._releases(draft))


def _find_first_removed(needed: Iterable[Needed], release: str) -> Needed | None:
    """Of the names that this release has, the first that a later release removes."""
    going = [item for item in needed if item.name.ceiling and item.name.is_known_in(release)]
    return min(going, key=lambda item: version(item.name.ceiling), default=None)


def _relaxed(draft: Draft) -> set[str]:
    """The packages whose pins in the project have given way to a conflict."""
    decisions = [*draft.request.decided("overrides"), *draft.request.decided("without")]
    from_conflicts = [decision for decision in decisions if decision.source is Source.INDEX]
    return {decision.package for decision in from_conflicts if decision.value == decision.package}
