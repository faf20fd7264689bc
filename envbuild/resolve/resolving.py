"""Resolving a project: giving its frameworks their roles, and setting the solver to work from what a lock keeps."""

from collections.abc import Iterator
from dataclasses import dataclass

from envbuild.core.errors import BadInput
from envbuild.folder.pins import Pins, needed_by
from envbuild.folder.previous import PreviousLock
from envbuild.projects.normalise import Dependencies
from envbuild.resolve import inputs
from envbuild.resolve.conflicts import Refused, require_in_matrix
from envbuild.resolve.later import apply_overrides
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.places import require_none_in_folders
from envbuild.resolve.python_choice import list_permitted_pythons
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.roles import Roles, assign_roles, describe_roles, move_assistants_to_cpu
from envbuild.resolve.source_builds import require_capable
from envbuild.resolve.stack_search import StackSearch
from envbuild.resolve.uv_errors import NoSolution
from envbuild.stack.request import Hardware, Request


class NoFramework(BadInput):
    def __init__(self, fix: str = "Name one with --framework.") -> None:
        super().__init__("Nothing in the project requires torch, TensorFlow or JAX.", fix)


def resolve(
    request: Request,
    hardware: Hardware,
    dependencies: Dependencies,
    kept: PreviousLock,
    current: Resolution | None,
    resolver: Resolver,
) -> Resolution:
    """Raises `Refused` if no stack fits, and `NoSolution` if the requirements conflict.

    `current` is what this run has resolved so far. Its stack and its pins stay if they can, after the folder's.
    """
    require_capable([dependency.name for dependency in dependencies.packages], hardware.gpus, resolver.matrix)
    dependencies = inputs.drop_unknown_conda_names(dependencies, resolver)
    work = _RoleSearch(request, hardware, dependencies, inputs.prefer_project_lock(kept, dependencies), resolver)
    resolution, roles, first_choice = work.keep_previous_stack(current) or work.choose_new_stack()
    notes, findings = describe_roles(roles, first_choice, resolution.pins, resolver.matrix)
    if not dependencies.are_none:  # a framework alone needs none of these rows
        of_the_stack = needed_by(resolution.pins, [*roles.on_gpu, *roles.on_cpu])
        indirect = [name for name, pin in resolution.pins.items() if not pin.url and name not in of_the_stack]
        require_none_in_folders(indirect, dependencies, resolver)
    return resolution._replace(
        plan=resolution.plan._replace(notes=(*resolution.plan.notes, *notes, *dependencies.notes)),
        findings=[*resolution.findings, *findings],
        pins=_record_requested_links(resolution.pins, dependencies),
        missing_tools=dependencies.missing_tools,
    )


@dataclass
class _RoleSearch:
    request: Request
    hardware: Hardware
    dependencies: Dependencies
    kept: PreviousLock
    resolver: Resolver

    def keep_previous_stack(self, current: Resolution | None) -> tuple[Resolution, Roles, Roles] | None:
        stacks, pins = [self.kept.stack], self.kept.pins
        if current:
            stacks.append(current.plan.summary())
            locked = {pin.name for pin in self.dependencies.locked}
            pins = {name: pin for name, pin in current.pins.items() if name not in locked} | pins
        latest_pins = current.pins if current else pins
        for stack in filter(None, stacks):
            first_choice = self._assign_roles(latest_pins)
            for roles in _list_role_choices(first_choice):
                search = self._make_search(roles, pins, pins)
                if search.specs and (resolution := search.again(stack)):
                    return resolution, roles, first_choice
        return None

    def choose_new_stack(self) -> tuple[Resolution, Roles, Roles]:
        matrix = self.resolver.matrix
        staying = inputs.drop_stack_pins(self.kept.pins, matrix)
        tied = inputs.find_framework_dependents(self.kept.pins, matrix)
        free = {name: pin for name, pin in staying.items() if name not in tied}
        # Other packages can bring a framework, which only a first resolution shows.
        assumed = self._assign_roles({})
        search = self._make_search(assumed.split(), {}, free)
        pins = {} if search.is_framework_alone else search.first_trial.pins
        first_choice = self._assign_roles(pins)
        if not first_choice.on_gpu:
            raise NoFramework
        *sharing, alone = _list_role_choices(first_choice)
        for roles in sharing:
            try:
                return self._make_search(roles, pins, free).solve(staying), roles, first_choice
            except (Refused, NoSolution):
                continue
        if alone != assumed or alone.on_cpu:
            search = self._make_search(alone, pins, free)
        return search.solve(staying), alone, first_choice

    def _assign_roles(self, pins: Pins) -> Roles:
        return assign_roles(self.request, self.dependencies, pins, self.resolver.matrix)

    def _make_search(self, roles: Roles, seen: Pins, preferred: Pins) -> StackSearch:
        request, hardware, resolver = self.request, self.hardware, self.resolver
        dependencies = move_assistants_to_cpu(roles, self.dependencies, seen, request, hardware, resolver)
        specs = inputs.framework_specs(request, hardware, dependencies, resolver.matrix, roles.on_gpu)
        for spec in specs:
            require_in_matrix(spec, dependencies, resolver.matrix)
        pythons = list_permitted_pythons(request, dependencies, resolver.matrix)
        project = inputs.project_input(request, hardware, dependencies, preferred, self.kept, resolver)
        project = apply_overrides(project, dependencies, specs, pythons, hardware, resolver)
        return StackSearch(specs, hardware, dependencies, project, pythons, resolver)


def _list_role_choices(roles: Roles) -> Iterator[Roles]:
    yield roles
    if roles.split() != roles:
        yield roles.split()


def _record_requested_links(pins: Pins, dependencies: Dependencies) -> Pins:
    links = {dependency.name: dependency.requirement.url or "" for dependency in dependencies.packages}
    recorded = dict(pins)
    for name, pin in pins.items():
        if pin.url:
            recorded[name] = pin._replace(source=links.get(name, ""))
    return recorded
