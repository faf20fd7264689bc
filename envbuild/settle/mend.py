"""`make --mend`: install the lock, try the imports and the training, and change the request until they work."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import FAIL, UNKNOWN, WARN, Finding
from envbuild.folder.environment import Environment
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.planner import Draft, Planner
from envbuild.settle.remedies import Remedies, Remedy
from envbuild.stack.request import CONFIG
from envbuild.suite.entries import Attempt
from envbuild.suite.trial.verdict import FAILED, NO_STEP
from envbuild.virtualenv.rehearsal import Rehearsal, RehearsalResult, TrainingAccess

MAX_ROUNDS = 8  # each installs the lock and tries the imports
MAX_REMEDIES = 20  # some do not resolve, and never reach a round
_NO_FURTHER = "No change that --mend tried got further."


class Round(NamedTuple):
    draft: Draft
    environment: Environment
    outcome: RehearsalResult

    @property
    def complaint(self) -> str:
        failure = self.outcome.failure
        return failure.error if failure else self.outcome.unbuilt

    def installed(self, draft: Draft) -> bool:
        return (draft.python, draft.pins) == (self.draft.python, self.draft.pins)

    def got_further_than(self, other: "Round") -> bool:
        if not self.complaint:
            return self.outcome.verdict is None or self.outcome.verdict.cause != "not-finite"
        return self.complaint != other.complaint and self.outcome.progress >= other.outcome.progress


class Mend(Adviser):
    """It comes last, so that what it tries is what would be written."""

    def __init__(
        self,
        planner: Planner,
        needs: CodeNeeds,
        assemble: Callable[[Draft], Environment],
        scratch: Path,
        training: TrainingAccess,
    ) -> None:
        super().__init__(planner)
        self._needs, self._assemble = needs, assemble
        self._rehearsal = Rehearsal(
            scratch, needs.overview.tree, planner.resolver.uv, self.matrix, planner.progress, training
        )
        self._is_trusted = training.is_trusted
        self._best: Round | None = None
        self._rounds = 0
        self._tried: set[str] = set()

    def improve(self, draft: Draft) -> Iterator[Change]:
        best = self._round_of(draft)
        failure = best.outcome.failure
        if self._beyond_this_machine(best):
            if failure:
                lacking = set(self._remedies(draft).for_library(failure)).difference(best.environment.system)
                reason = f"{failure.where} raised {failure.error}"
                yield Change(tuple(Decision("system", name, reason, Source.MEND) for name in sorted(lacking)))
            return
        for remedy in self._remedies_for(best):
            named = " and ".join(f"{decision.key} = {decision.value}" for decision in remedy)
            if named not in self._tried and self._rounds < MAX_ROUNDS and len(self._tried) < MAX_REMEDIES:
                self._tried.add(named)
                self.planner.progress(f"Trying {named}: {remedy[0].reason}")
                yield Change(tuple(remedy), accepts=self._gets_further, may_relax=True)

    def findings(self) -> list[Finding]:
        """Of the last result that the loop put to it."""
        assert self._best
        best = self._best
        outcome = best.outcome
        if reason := self._beyond_this_machine(best):
            message = f"The imports could not all be tried on this machine: {reason}."
            return [Finding("imports-unproven", WARN, message, "`envbuild build` tries them in the image.")]
        if outcome.unbuilt:
            message = f"{outcome.unbuilt} does not build from source.\n{outcome.unbuilt_log}"
            return [Finding("build-failed", FAIL, message, f"Give another release under `overrides` in {CONFIG}.")]
        failed = [attempt for attempt in outcome.attempts if attempt.error]
        if outcome.trained and outcome.trained.training.steps:  # then the imports ran where they had what they need
            failed = []
        findings = [self._on_import(attempt) for attempt in failed]
        return [*findings, self._on_training(outcome.verdict)] if outcome.verdict else findings

    def notes(self) -> list[str]:
        outcome = self._best and self._best.outcome
        if not outcome or not outcome.trained or outcome.verdict:
            return []
        return [f"The training ran here: {outcome.trained.training.text()}."]

    def _on_import(self, attempt: Attempt) -> Finding:
        finding = attempt.finding(_NO_FURTHER)
        if attempt.is_missing and (manual := self._needs.describe_manual_download(attempt.module.partition(".")[0])):
            return finding._replace(fix=manual)
        return finding

    def _on_training(self, verdict: Finding) -> Finding:
        if verdict.cause == FAILED:
            return verdict._replace(fix=f"{verdict.fix}\n{_NO_FURTHER}".strip())
        if self._is_trusted or verdict.cause not in (NO_STEP, "missing-data"):
            return verdict
        fix = "A saved command gets no network, token or home folder. To give it those, type it after --mend --"
        return Finding(NO_STEP, UNKNOWN, verdict.message, f"{fix}\n{verdict.fix}")

    def _round_of(self, draft: Draft) -> Round:
        if self._best is None or not self._best.installed(draft):
            self._best = self._rehearse(draft)
        return self._best

    def _rehearse(self, draft: Draft) -> Round:
        self._rounds += 1
        environment = self._assemble(draft)
        return Round(draft, environment, self._rehearsal.run(environment))

    def _gets_further(self, candidate: Draft) -> bool:
        assert self._best
        if self._best.installed(candidate):
            return False
        tried = self._rehearse(candidate)
        if not tried.got_further_than(self._best):
            return False
        self._best = tried
        return True

    def _remedies(self, draft: Draft) -> Remedies:
        return Remedies(self.planner, self._needs, draft)

    def _remedies_for(self, best: Round) -> Iterator[Remedy]:
        if best.outcome.unbuilt:
            yield from self._remedies(best.draft).for_build(best.outcome.unbuilt)
        elif best.outcome.failure and best.outcome.trained:
            yield from self._remedies(best.draft).for_training(best.outcome.failure)
        elif best.outcome.failure:
            yield from self._remedies(best.draft).for_import(best.outcome.failure)

    def _beyond_this_machine(self, best: Round) -> str:
        """Why the failure says nothing of the image, if that is so."""
        outcome, failure = best.outcome, best.outcome.failure
        if outcome.unbuilt and (headers := self.matrix.projects.source_build(outcome.unbuilt).headers):
            return f"{outcome.unbuilt} builds with Debian's {', '.join(headers)}, which the image gets"
        if not failure:
            return ""
        if packages := self._remedies(best.draft).for_library(failure):
            return f"{failure.importer or failure.entry} needs Debian's {', '.join(packages)}, which the image gets"
        top = failure.module.partition(".")[0]
        missing = {canonicalize_name(top), *self.matrix.imports.providers(top)}
        if not failure.provider and (uncompiled := missing.intersection(outcome.left_out)):
            return f"{min(uncompiled)} holds CUDA code, which only the image compiles"
        return ""
