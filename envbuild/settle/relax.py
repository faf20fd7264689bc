"""Letting a whole project's pins give way, as little as lets it resolve and run."""

import re
from collections.abc import Iterable, Iterator
from functools import partial

from packaging.requirements import Requirement

from envbuild.core.decisions import Decision, Source, package_of
from envbuild.core.errors import EnvbuildError
from envbuild.core.versions import admits_python, at_least, numbers, series, version
from envbuild.projects.normalise import Dependencies
from envbuild.projects.project import Dependency
from envbuild.resolve.addons import LockedAddon, find_misfits
from envbuild.resolve.conflicts import NoRelease, Refused
from envbuild.resolve.python_choice import NoPython
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.uv_errors import NoSolution
from envbuild.settle.dates import is_between_pins, resolve_undated
from envbuild.settle.gpu_packages import hold_to_fit
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft, Planner
from envbuild.stack.nearest import nearest_running
from envbuild.stack.request import Request, read_spec
from envbuild.stack.search import first_running

MAX_MOVES = 2  # of the framework, for one GPU package's sake


class Relax(Adviser):
    relaxes = True

    def __init__(self, planner: Planner, request: Request) -> None:
        super().__init__(planner)
        learned = [decision for decision in request.decisions if decision.source is Source.MEND]
        self._learned = [decision for decision in learned if decision.key != "system"]

    def repair(self, request: Request, error: EnvbuildError) -> Iterator[Change]:
        """What an earlier --mend learned gives way first, since the project has changed under it."""
        if not isinstance(error, NoPython | Refused | NoRelease | NoSolution):
            return
        for decision in self._learned:
            if _place(decision.package, error.finding.message.lower()) >= 0:
                yield Change(withdrawn=(decision,))
        _, dependencies = self.planner.read(request)
        if isinstance(error, NoPython):
            python = _nearest_python(dependencies.python, list(self.matrix.pythons))
            reason = f"no image has Python {' and '.join(dependencies.python)}"
            yield Change((Decision("python", python, reason, Source.INDEX),))
        elif isinstance(error, NoSolution):
            yield from self._after_a_conflict(self._whatever_the_date(error, request), request, dependencies)
        elif error.framework:
            reason = error.finding.message.partition("\n")[0].rstrip(".")
            yield from self._move(error.framework, error.release, reason, request, dependencies)

    def improve(self, draft: Draft) -> Iterator[Change]:
        """A GPU package whose pin gave way must get a release that runs, even if other pins give way to that."""
        relaxed = [decision.value for decision in draft.request.decided("overrides") if decision.source is Source.INDEX]
        if not relaxed:
            return
        for addon in find_misfits(draft.resolution, draft.dependencies, self.matrix):
            if addon.pin.name not in relaxed or not addon.alternatives:
                continue
            hold, fits = hold_to_fit(addon), partial(self._fits, addon.pin.name)
            yield Change((hold,), accepts=fits, may_relax=True)
            for release in self._releases_with_the_cuda_of(addon, draft)[:MAX_MOVES]:
                name, reason = draft.resolution.plan.stack.framework.name, hold.reason
                for move in self._move(name, release, reason, draft.request, draft.dependencies):
                    yield Change((*move.decisions, hold), accepts=fits, may_relax=True)

    def _fits(self, name: str, draft: Draft) -> bool:
        return all(addon.pin.name != name for addon in find_misfits(draft.resolution, draft.dependencies, self.matrix))

    def _releases_with_the_cuda_of(self, addon: LockedAddon, draft: Draft) -> list[str]:
        """The framework's later series, nearest first, whose CUDA is as new as that package's first fitting release."""
        plan, cuda = draft.resolution.plan, addon.releases.rows[addon.alternatives[-1]][0].cuda
        spec = read_spec(plan.stack.framework.name, draft.request, self.planner.hardware, self.matrix)
        later = [release for release in spec.framework.releases if version(release) > version(plan.stack.build.version)]
        last_of_series = {series(release): release for release in reversed(later)}
        running = filter(None, (first_running(spec, [release], self.matrix) for release in last_of_series.values()))
        return [way.stack.build.version for way in running if cuda and at_least(way.stack.cuda, cuda)]

    def _whatever_the_date(self, error: NoSolution, request: Request) -> NoSolution:
        """A conflict that later releases would leave too. The dated one may name a pin that is only too new."""
        try:
            if error.question and error.question.as_of and request.date_is_inferred and not is_between_pins(error):
                resolve_undated(error.question, request, self.planner)
        except NoSolution as undated:
            return error if undated.unbuildable else undated
        return error

    def _move(
        self, name: str, release: str, reason: str, request: Request, dependencies: Dependencies
    ) -> Iterator[Change]:
        """The framework goes only as far as it must, and never beyond what the person or the code says of it."""
        asked = [read_spec(text, request, self.planner.hardware, self.matrix) for text in (*request.framework, name)]
        spec = next(spec for spec in asked if spec.framework.name == name)
        limits = [line for line in dependencies.on(name) if line.source in (Source.PERSON, Source.CODE)]
        versions = ",".join(filter(None, [spec.versions, *(str(line.requirement.specifier) for line in limits)]))
        stack = nearest_running(spec._replace(versions=versions, python=""), release, self.matrix)
        if stack is None:
            return
        reason = f"it is the nearest release that runs. {reason}"
        decisions = [Decision("overrides", f"{name}=={stack.build.version}", reason, Source.GPU)]
        pythons = [python for python in self.matrix.pythons if python in stack.build.pythons]
        ranges = (f"=={request.python}.*",) if request.python else dependencies.python
        if not any(_is_admitted(python, ranges) for python in pythons):
            reason = f"{name} {stack.build.version} has no wheel for Python {' and '.join(ranges)}"
            decisions.append(Decision("python", _nearest_python(ranges, pythons), reason, Source.GPU))
        yield Change(tuple(decisions))

    def _after_a_conflict(self, error: NoSolution, request: Request, dependencies: Dependencies) -> Iterator[Change]:
        """uv's explanation names the packages. The project's pins give way one at a time, and its framework's last."""
        text, frameworks = " ".join(error.explanation.split()), self.matrix.framework_names
        direct = [*dependencies.packages, *dependencies.on_frameworks(), *dependencies.constraints]
        named = [line for line in direct if _place(line.name, text) >= 0 and line.source is Source.PROJECT]
        named.sort(key=lambda line: (f"depends on {line.name}" not in text, _place(line.name, text)))
        for line in named:
            if re.search(rf"\b{re.escape(line.name)} was not found in the package registry", text):
                reason = f"{line.origin} asks for it, and no index has it"
                yield Change((Decision("without", line.name, reason, Source.INDEX),))
        changed = {line.name for line in dependencies.overrides}
        for name, release in re.findall(r"([\w-]+)==(\S+) depends on", text):
            if error.question and name in changed.intersection(frameworks):
                pinned = [line for line in direct if line.source is Source.PROJECT and line.name not in changed]
                yield Change(self._relax_all_against(name, release, pinned, error.question))
        for line in named:
            if line.requirement.specifier and line.name not in (*changed, *frameworks):
                yield Change((Decision("overrides", line.name, _gave_way(line, text), Source.INDEX),))
        captured = {package_of(line.rpartition("::")[2]) for line in request.captured}
        for line in named:  # such an environment can come from another system
            if line.name in captured and line.name not in frameworks and not line.requirement.specifier:
                yield Change((Decision("without", line.name, _gave_way(line, text), Source.INDEX),))
        for name in frameworks:
            if _place(name, text) >= 0 and name not in changed:
                release = next((line.exact for line in dependencies.on(name) if line.exact), "0")
                reason = f"The project's own cannot be had: {text[:200]}"
                yield from self._move(name, release, reason, request, dependencies)

    def _relax_all_against(
        self, name: str, release: str, lines: list[Dependency], question: ResolveInput
    ) -> tuple[Decision, ...]:
        """uv names one conflict at a time. A moved framework's own requirements show all of them at once."""
        alone = question._replace(requirements=(f"{name}=={release}",), constraints=(), overrides=(), as_of="")
        try:
            required = list(map(Requirement, self.planner.resolver.resolve(alone)[name].ranges))
        except NoSolution:
            return ()
        decisions = []
        for line in lines:
            for needed in required:
                applies = needed.name == line.name and not line.requirement.marker
                if applies and (needed.specifier & line.requirement.specifier).is_unsatisfiable():
                    reason = _gave_way(line, f"{name}=={release} depends on {needed}")
                    decisions.append(Decision("overrides", line.name, reason, Source.INDEX))
        return tuple(decisions)


def _is_admitted(python: str, ranges: Iterable[str]) -> bool:
    return all(admits_python(versions, python) for versions in ranges)


def _nearest_python(ranges: tuple[str, ...], pythons: list[str]) -> str:
    named = re.search(r"(\d)\.(\d+)", " ".join(ranges))
    wanted = int(named[2]) if named and named[1] == "3" else 0
    return min(pythons, key=lambda python: abs(numbers(python)[1] - wanted))


def _place(name: str, text: str) -> int:
    found = re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text)
    return found.start() if found else -1


def _gave_way(dependency: Dependency, explanation: str) -> str:
    because = explanation.partition(", we can conclude")[0].removeprefix("Because ")[:240]
    return f"{dependency.origin} asks for {dependency.requirement}, which cannot be had: {because}"
