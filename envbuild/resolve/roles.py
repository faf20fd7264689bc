"""Which of a project's frameworks gets the GPU, and which only assist it from the CPU."""

import copy
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envbuild.core.errors import BadInput, Unknown
from envbuild.core.findings import WARN, Finding
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.matrix.records.frameworks import Traits
from envbuild.projects.normalise import Dependencies
from envbuild.projects.project import Dependency
from envbuild.resolve.resolver import Resolver
from envbuild.stack.request import CONFIG, Hardware, Request, read_framework


class Roles(NamedTuple):
    on_gpu: tuple[str, ...] = ()  # the one that trains comes first
    on_cpu: tuple[str, ...] = ()
    named: int = 0  # so many of the first were named, and must have the GPU
    guessed: bool = False  # nothing says which one trains

    def split(self) -> "Roles":
        """The roles to fall back on if the frameworks cannot share one CUDA."""
        kept = max(self.named, 1)
        return self._replace(on_gpu=self.on_gpu[:kept], on_cpu=(*self.on_gpu[kept:], *self.on_cpu))


class _Evidence(NamedTuple):
    is_unnamed: bool
    is_asked_for_the_cpu: bool
    rank_in_code: int
    has_no_model_library: bool
    is_indirect: bool


class _Claim(NamedTuple):
    """The smallest claim gets the GPU. Without evidence, a framework often installed for its data tools is last."""

    evidence: _Evidence
    has_a_cpu_distribution: bool
    takes_any_cuda: bool


def assign_roles(request: Request, dependencies: Dependencies, pins: Pins, matrix: Matrix) -> Roles:
    """`pins` show the frameworks that other packages bring, as far as that is known yet."""
    named = list(dict.fromkeys(read_framework(text, matrix)[0].name for text in request.framework))
    kept_off = _list_cpu_frameworks(request, named, matrix)
    direct = {dependency.name for dependency in dependencies.packages}
    modelled = {name for name in matrix.framework_names if direct.intersection(_traits(name, matrix).model_libraries)}
    wanted = {*dependencies.frameworks, *modelled}
    present = {*named, *wanted, *(name for name in matrix.framework_names if name in pins)}

    def claim(name: str) -> _Claim:
        traits = _traits(name, matrix)
        rank_in_code = len(present)
        if name in dependencies.in_code:
            rank_in_code = dependencies.in_code.index(name)
        evidence = _Evidence(
            is_unnamed=name not in named,
            is_asked_for_the_cpu=name in dependencies.cpu_asked,
            rank_in_code=rank_in_code,
            has_no_model_library=name not in modelled,
            is_indirect=name not in wanted,
        )
        return _Claim(evidence, bool(traits.cpu_distribution), not traits.cuda_is_built_in)

    order = sorted(present - kept_off, key=claim)
    sharing = [name for name in order[1:] if name in named or name in wanted - dependencies.cpu_asked]
    on_gpu = (*order[:1], *sharing)
    guessed = len(on_gpu) > 1 and claim(on_gpu[0]).evidence == claim(on_gpu[1]).evidence
    return Roles(on_gpu, tuple(sorted(present.difference(on_gpu))), len(named), guessed)


def _traits(name: str, matrix: Matrix) -> Traits:
    return matrix.framework(name).traits


def _list_cpu_frameworks(request: Request, named: list[str], matrix: Matrix) -> set[str]:
    names = set()
    for text in request.cpu:
        framework = matrix.framework_called(text)
        if framework is None:
            raise BadInput(f"{CONFIG}: `cpu` holds {text!r}.", f"Name one of {', '.join(matrix.framework_names)}.")
        if framework.name in named:
            raise BadInput(f"{CONFIG}: `framework` and `cpu` both name {framework.name}.", "Take it out of one.")
        names.add(framework.name)
    return names


def move_assistants_to_cpu(
    roles: Roles, dependencies: Dependencies, pins: Pins, request: Request, hardware: Hardware, resolver: Resolver
) -> Dependencies:
    """The frameworks that stay on the CPU become packages like any other, in their CPU builds where those exist."""
    frameworks, packages, pages = dict(dependencies.frameworks), list(dependencies.packages), list(dependencies.pages)
    for name in roles.on_cpu:
        framework, required = resolver.matrix.framework(name), frameworks.pop(name, [])
        others_need_it = name in pins and pins[name].via and name not in dependencies.cpu_asked
        has_cpu_build = hardware.platform.cpu == "x86_64" and _has_cpu_distribution(framework, dependencies, request)
        if has_cpu_build and not others_need_it:
            required = [_rename(dependency, framework.traits.cpu_distribution) for dependency in required]
        for dependency in required[:1]:
            required += [Dependency(Requirement(part), dependency.origin) for part in framework.traits.cpu_parts]
        packages += required
        pages += find_cpu_pages(framework, {*pins, *(dependency.name for dependency in packages)}, request, resolver)
    return dependencies._replace(frameworks=frameworks, packages=tuple(packages), pages=tuple(pages))


def _has_cpu_distribution(framework: Framework, dependencies: Dependencies, request: Request) -> bool:
    """Whether the framework has a CPU distribution, in a release that the project allows."""
    traits = framework.traits
    if not traits.cpu_distribution or (request.date and request.date < traits.cpu_distribution_day):
        return False
    allowed = SpecifierSet(f">={traits.cpu_distribution_from}")
    for dependency in dependencies.on(framework.name):
        allowed &= dependency.requirement.specifier
    return not allowed.is_unsatisfiable()


def _rename(dependency: Dependency, name: str) -> Dependency:
    requirement = copy.copy(dependency.requirement)
    requirement.name = name
    return dependency._replace(requirement=requirement)


def find_cpu_pages(framework: Framework, used: set[str], request: Request, resolver: Resolver) -> list[str]:
    """torch's CPU build is only on its own index. Without it, the default build brings a CUDA that it will not use."""
    from envbuild.world.index import Index

    if request.pypi_only or not framework.traits.index:
        return []
    folder = f"{(request.framework_index or framework.traits.index).rstrip('/')}/cpu"
    try:
        if not Index(folder, resolver.uv.settings).links(framework.name):
            return []
    except Unknown:
        return []
    family = dict.fromkeys(row.name for row in framework.family if row.tagged and row.name in used)
    return [f"{folder}/{name}/" for name in (framework.name, *family)]


def describe_roles(roles: Roles, first_choice: Roles, pins: Pins, matrix: Matrix) -> tuple[list[str], list[Finding]]:
    """Notes for the plan, and a warning if the framework that lost the GPU may be the one that trains."""
    notes, findings, trainer = [], [], roles.on_gpu[0]
    for name in roles.on_cpu:
        if name not in pins and _traits(name, matrix).cpu_distribution not in pins:
            continue
        fix = f'To give it the GPU instead, set framework = "{name}" in {CONFIG}.'
        if name not in first_choice.on_gpu:
            notes.append(f"{name} stays on the CPU, and {trainer} gets the GPU. {fix}")
            continue
        message = f"{name} stays on the CPU: it cannot share one CUDA with {trainer}, which gets the GPU."
        notes.append(f"{message} {fix}")
        if roles.guessed:
            findings.append(Finding("cpu-build", WARN, message, f'If it only assists, set cpu = ["{name}"]. {fix}'))
    return notes, findings
