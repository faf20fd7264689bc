"""Planning and resolving together: the newest framework build that the GPU, the driver and a project allow.

The project is first resolved by itself. That release of the framework is the newest that its requirements
allow, and the search goes down from there in one more resolution. It never goes up, which would mean taking an old
release of a direct requirement only because its cap on the framework is looser.

Only where a GPU package has no release that fits the stack is another CUDA tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from envbuild.core.errors import Failed, Unknown
from envbuild.core.findings import Finding
from envbuild.core.locked_plan import LockedPlan
from envbuild.core.versions import at_least, series, version, within
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.normalise import Dependencies
from envbuild.resolve import inputs
from envbuild.resolve.addons import LockedAddon, find_misfits
from envbuild.resolve.conflicts import Refused, explain_refusal
from envbuild.resolve.other_cuda import list_other_cudas, select_stack_bound
from envbuild.resolve.own_index import OwnIndexFailed
from envbuild.resolve.pin_stack import Resolution, pin_stack
from envbuild.resolve.python_choice import PythonChoice, choose_python
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution
from envbuild.stack.choose import choose, choose_release
from envbuild.stack.partners import only, partners
from envbuild.stack.plan import Plan
from envbuild.stack.request import FrameworkSpec, Hardware
from envbuild.stack.search import first_running, matching_releases, options
from envbuild.stack.stack import Stack

MAX_ATTEMPTS = 4


@dataclass
class StackSearch:
    specs: list[FrameworkSpec]  # the frameworks that get the GPU; none until a first trial shows one
    hardware: Hardware
    dependencies: Dependencies
    project: ResolveInput
    pythons: list[str]
    resolver: Resolver

    @property
    def matrix(self) -> Matrix:
        return self.resolver.matrix

    @property
    def is_framework_alone(self) -> bool:
        if len(self.specs) != 1 or self.specs[0].request.project:
            return False
        return self.dependencies.are_none and not self.project.as_of

    def again(self, before: LockedPlan) -> Resolution | None:
        """The stack of an existing lock, if it still serves."""
        first = self.specs[0]
        if first.framework.name != before.framework or before.python not in self.pythons:
            return None
        if before.version not in first.framework.rows or not within(before.version, first.versions):
            return None
        if not before.cuda.startswith(first.cuda):
            return None
        cudnn = "" if first.framework.traits.cuda_is_built_in else before.cudnn
        narrowed = first._replace(cuda=before.cuda, cudnn=cudnn, python=before.python)
        outcome = choose_release(first, narrowed, before.version, self.matrix)
        if not outcome.plan:
            return None
        try:
            resolution = self._lock_plan(outcome.plan, outcome.findings, self.project)
        except NoSolution:
            return None
        kept = {line.partition("==")[0] for line in self.project.keep}
        is_new = any(addon.pin.name not in kept for addon in self._find_unfit_addons(resolution))
        return None if is_new else resolution

    def solve(self, preferred: Pins) -> Resolution:
        """`preferred` are earlier pins, which stay if they fit the stack and have no say in choosing it."""
        if self.is_framework_alone:
            return self._lock_framework_alone(self.specs[0])
        first = self.specs[0]
        hinted = self._apply_cuda_hint(first, self.first_trial.release(first.framework.name))
        resolution = self._search([*hinted, first], preferred)
        return self._try_another_cuda(resolution, preferred) or resolution

    def _search(self, specs: list[FrameworkSpec], preferred: Pins) -> Resolution:
        """`specs` are the first framework as it may be narrowed, in order of preference."""
        first, *others = self.specs
        found, errors = self.first_trial, []
        ceiling = found.release(first.framework.name)
        for spec in specs:
            for stack, trial in islice(self._list_candidates(spec, others, found), MAX_ATTEMPTS):
                narrowed = spec._replace(cuda=stack.cuda, python=trial.python)
                findings, plan, _ = choose_release(first, narrowed, stack.build.version, self.matrix, ceiling)
                assert plan
                pins = trial.pins | preferred
                if stack.build.index:  # its family must come from there too
                    pins = {name: pin for name, pin in pins.items() if name not in self.matrix.families}
                unused = [str(pin.requirement) for pin in self.dependencies.locked if pin.name not in trial.pins]
                project = self.project._replace(keep=(*inputs.as_preferences(pins), *unused))
                try:
                    return self._lock_plan(plan, findings, project)
                except NoSolution as error:
                    errors.append(error)
                except OwnIndexFailed:
                    if spec is not specs[-1]:
                        break  # the project only preferred that CUDA
                    # Its packages may call for another stack anyway, which the default index may have.
                    as_tried = Resolution(plan, findings, trial.pins, project)
                    if spec is first and (other := self._try_another_cuda(as_tried, preferred)):
                        return other
                    raise
        if errors:
            raise errors[0]
        raise explain_refusal(self.specs, found, self.dependencies, self._add_requirements(), self.resolver)

    def _lock_plan(self, plan: Plan, findings: list[Finding], project: ResolveInput) -> Resolution:
        return pin_stack(plan, findings, project, self.specs[1:], self.resolver)

    def _find_unfit_addons(self, resolution: Resolution) -> list[LockedAddon]:
        """A project of a certain date, or with a lock of its own, keeps the stack that it was written for."""
        if self.is_framework_alone or self.project.as_of or self.dependencies.locked:
            return []
        return select_stack_bound(find_misfits(resolution, self.dependencies, self.matrix))

    def _try_another_cuda(self, resolution: Resolution, preferred: Pins) -> Resolution | None:
        """Another stack, if it leaves fewer GPU packages unfit and has no catch of its own."""
        stuck, stack = self._find_unfit_addons(resolution), resolution.plan.stack
        for spec, constraints in list_other_cudas(self.specs[0], stack.cuda, stuck):
            search = replace(self, project=self.project.plus(constraints=constraints))
            try:
                other = search._search([spec], preferred)
            except (Failed, Unknown):
                continue
            if self._is_better(other, resolution):
                why = [f"No release of {addon.pin.name} fits {stack}. {addon.findings[0].message}" for addon in stuck]
                return other._replace(plan=other.plan._replace(passed_over=tuple(why)))
        return None

    def _is_better(self, other: Resolution, first: Resolution) -> bool:
        packages = self.matrix.packages
        compiles = any(packages.compiled(pin.name) or pin.url for pin in other.pins.values())
        if compiles and not at_least(other.plan.stack.cuda, packages.rules.nvcc_from):
            return False
        known_causes = {finding.cause for finding in first.findings}
        if any(finding.cause not in known_causes for finding in other.findings):
            return False
        return self._count_unfit(other) < self._count_unfit(first)

    def _count_unfit(self, resolution: Resolution) -> int:
        return sum(not addon.alternatives for addon in find_misfits(resolution, self.dependencies, self.matrix))

    def _lock_framework_alone(self, spec: FrameworkSpec) -> Resolution:
        outcome = choose(spec._replace(python=spec.python or spec.request.base_python), self.matrix)
        if not outcome.plan and spec.request.base_python:
            outcome = choose(spec, self.matrix)
        if not outcome.plan:
            raise Refused(outcome.findings, outcome.alternatives)
        return pin_stack(outcome.plan, outcome.findings, self.project, [], self.resolver)

    def _apply_cuda_hint(self, first: FrameworkSpec, ceiling: str) -> list[FrameworkSpec]:
        """The spec with the CUDA that the project's files prefer, if its newest release runs with that."""
        if first.cuda or not self.dependencies.cuda_hint or ceiling not in first.framework.rows:
            return []
        hinted = first._replace(cuda=self.dependencies.cuda_hint)
        return [hinted] if first_running(hinted, [ceiling], self.matrix) else []

    @cached_property
    def first_trial(self) -> PythonChoice:
        specs = self.specs
        direct = [*self.dependencies.packages, *self.dependencies.on_frameworks()]
        offered = [_list_offered_pythons(spec) for spec in specs]
        pythons = [python for python in self.pythons if all(python in some for some in offered)]
        # With what every image has, so that this resolution can often serve as the last one too.
        companions = [name for spec in specs for name in spec.framework.traits.companions]
        project = self._add_requirements(*(spec.label for spec in specs), *companions, "pip")
        return choose_python(project, direct, pythons or self.pythons, self.hardware.platform, self.resolver)

    def _add_requirements(self, *requirements: str) -> ResolveInput:
        marked = [str(line.requirement) for line in self.dependencies.on_frameworks() if line.requirement.marker]
        # What the GPU rules out for every release of a framework can in turn hold that framework back.
        held = []
        for name in self.matrix.framework_names:
            for limit in self.matrix.framework(name).limits:
                if not limit.versions and any(within(str(gpu.capability), limit.gpus) for gpu in self.hardware.gpus):
                    held.append(limit.requirement)
        # The family's old source releases name no framework version, and would pass for any.
        return self.project.plus(
            requirements=(*marked, *requirements), constraints=held, only_binary=self.matrix.families
        )

    def _list_candidates(
        self, first: FrameworkSpec, others: list[FrameworkSpec], found: PythonChoice
    ) -> Iterator[tuple[Stack, PythonChoice]]:
        """Stacks that the project admits, newest first, and one of each minor release."""
        ceiling = version(found.release(first.framework.name))
        releases = [r for r in matching_releases(first) if version(r) <= ceiling and self._family_fits(first, r)]
        while candidate := self._find_newest(first, others, releases, found):
            yield candidate
            tried = series(candidate[0].build.version)
            releases = [release for release in releases if series(release) != tried]

    def _find_newest(
        self, first: FrameworkSpec, others: list[FrameworkSpec], releases: list[str], found: PythonChoice
    ) -> tuple[Stack, PythonChoice] | None:
        name = first.framework.name
        at_the_top = self._find_running_stacks(first, others, releases[:1], found.python)
        if stack := at_the_top.get(found.release(name)):  # the usual case, and no other Python can do better
            return stack, found
        running = {}
        for python in dict.fromkeys([found.python, *self.pythons]):
            if stacks := self._find_running_stacks(first, others, releases, python):
                running[python] = stacks

        def newest_release(python: str) -> int:
            return min(map(releases.index, running[python]))

        for python in sorted(running, key=newest_release):
            stacks, trial = running[python], found
            if python != found.python or found.release(name) not in stacks:
                project = self._add_requirements(name + only(list(stacks), first.framework.releases))
                try:
                    trial = PythonChoice(python, self.resolver.resolve(project._replace(python=python)))
                except NoSolution:
                    continue
            if stack := stacks.get(trial.release(name)):
                return stack, trial
        return None

    def _find_running_stacks(
        self, first: FrameworkSpec, others: list[FrameworkSpec], releases: list[str], python: str
    ) -> dict[str, Stack]:
        """The best stack of each release that runs on this Python, beside the other frameworks."""
        running = {}
        for release in releases:
            for way in options(first._replace(python=python), release, self.matrix):
                if way.runs and all(partners(way.stack, other, python, self.matrix) for other in others):
                    running[release] = way.stack
                    break
        return running

    def _family_fits(self, first: FrameworkSpec, release: str) -> bool:
        allowed = {row.name: row.releases for row in first.framework.family if within(release, row.versions)}
        for dependency in self.dependencies.packages:
            if (
                dependency.name in allowed
                and dependency.exact
                and not within(dependency.exact, allowed[dependency.name])
            ):
                return False
        return True


def _list_offered_pythons(spec: FrameworkSpec) -> set[str]:
    offered: set[str] = set()
    for release in matching_releases(spec):
        for build in spec.framework.rows[release]:
            if build.platform == spec.platform:
                offered.update(build.pythons)
    return offered
