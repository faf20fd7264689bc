"""`make --mend`: install the lock, try the entries' imports, and change the request until they work."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.errors import Failed
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.core.locked_plan import Inference
from envbuild.folder.environment import Environment
from envbuild.folder.previous import PreviousLock
from envbuild.render.lockfiles import lock_files
from envbuild.stack.request import CONFIG
from envbuild.virtualenv.rehearsal import Outcome, Rehearsal
from envbuild.virtualenv.scratch import scratch_folder
from envbuild.workflows.remedies import Remedies, Remedy
from envbuild.workflows.solve import Solved
from envbuild.workflows.whole_project import WholeProject
from envbuild.world.processes import Show

MAX_ROUNDS = 8  # each installs the lock and tries the imports
MAX_CHANGES = 20  # some do not resolve, and never reach a round


class Round(NamedTuple):
    solved: Solved
    environment: Environment
    outcome: Outcome

    @property
    def complaint(self) -> str:
        failure = self.outcome.failure
        return failure.error if failure else self.outcome.unbuilt


def mend(
    whole: WholeProject, solved: Solved, assemble: Callable[[Solved], Environment], progress: Show
) -> tuple[Solved, list[Finding]]:
    """The best request that was found, and what is still wrong with it. A change that gets no further is undone."""
    if not whole.overview.entries:
        message = "The project has no entry script, so no imports were tried."
        return solved, [Finding("imports-unproven", WARN, message, "Name one with --entry.")]
    with scratch_folder("mend-") as scratch:
        rehearsal = Rehearsal(scratch, whole.overview.tree, whole.solving.resolver.uv, whole.matrix, progress)

        def rehearse(solved: Solved) -> Round:
            environment = assemble(solved)
            return Round(solved, environment, rehearsal.run(environment, lock_files(environment, whole.matrix).files))

        best, rounds = rehearse(solved), 1
        tried: set[str] = set()
        while rounds < MAX_ROUNDS and len(tried) < MAX_CHANGES:
            remedy = next((one for one in _remedies(whole, best) if _named(one) not in tried), None)
            if remedy is None:
                break
            tried.add(_named(remedy))
            progress(f"Trying {_named(remedy)}: {remedy[0].reason}")
            if changed := _changed(whole, best.solved, remedy):
                now, rounds = rehearse(changed), rounds + 1
                if not now.complaint or (
                    now.complaint != best.complaint and now.outcome.progress >= best.outcome.progress
                ):
                    best = now
    return _concluded(whole, best)


def _named(remedy: Remedy) -> str:
    return " and ".join(f"{key} = {value}" for key, value, _ in remedy)


def _remedies(whole: WholeProject, best: Round) -> Iterator[Remedy]:
    remedies, failure = Remedies(whole, best.solved), best.outcome.failure
    if _beyond_this_machine(whole, best):
        return
    if best.outcome.unbuilt:
        yield from remedies.for_build(best.outcome.unbuilt)
    elif failure:
        yield from remedies.for_import(failure)


def _changed(whole: WholeProject, solved: Solved, remedy: Remedy) -> Solved | None:
    """None if it changes no pin, or does not resolve."""
    config = solved.config.inferring(remedy)
    kept = PreviousLock(pins=solved.resolution.pins, stack=solved.resolution.plan.summary())
    if config.request.date != solved.config.request.date:
        kept = PreviousLock()
    try:
        changed = whole.solve(config, kept)
    except Failed:
        return None
    same_python = changed.resolution.plan.python == solved.resolution.plan.python
    return None if same_python and changed.resolution.pins == solved.resolution.pins else changed


def _beyond_this_machine(whole: WholeProject, best: Round) -> str:
    """Why the failure says nothing of the image, if that is so."""
    outcome, failure = best.outcome, best.outcome.failure
    if outcome.unbuilt and (headers := whole.matrix.projects.source_build(outcome.unbuilt).headers):
        return f"{outcome.unbuilt} builds with Debian's {', '.join(headers)}, which the image gets"
    if not failure:
        return ""
    if packages := Remedies(whole, best.solved).for_library(failure):
        return f"{failure.importer or failure.entry} needs Debian's {', '.join(packages)}, which the image gets"
    top = failure.module.partition(".")[0]
    missing = {canonicalize_name(top), *whole.matrix.imports.providers(top)}
    if not failure.provider and (uncompiled := missing.intersection(outcome.left_out)):
        return f"{min(uncompiled)} holds CUDA code, which only the image compiles"
    return ""


def _concluded(whole: WholeProject, best: Round) -> tuple[Solved, list[Finding]]:
    solved, outcome, failure = best.solved, best.outcome, best.outcome.failure
    if reason := _beyond_this_machine(whole, best):
        if failure:
            lacking = set(Remedies(whole, solved).for_library(failure)).difference(best.environment.system)
            added = [Inference("system", name, f"{failure.where} raised {failure.error}") for name in sorted(lacking)]
            solved = whole.solve(
                solved.config.inferring(added),
                PreviousLock(pins=solved.resolution.pins, stack=solved.resolution.plan.summary()),
            )
        message = f"The imports could not all be tried on this machine: {reason}."
        return solved, [Finding("imports-unproven", WARN, message, "`envbuild build` tries them in the image.")]
    if outcome.unbuilt:
        message = f"{outcome.unbuilt} does not build from source.\n{outcome.unbuilt_log}"
        return solved, [Finding("build-failed", FAIL, message, f"Give another release under `overrides` in {CONFIG}.")]
    return solved, [one.finding("No change that --mend tried got further.") for one in outcome.attempts if one.error]
