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
        """For where they cannot share one CUDA."""
        kept = max(self.named, 1)
        return self._replace(on_gpu=self.on_gpu[:kept], on_cpu=(*self.on_gpu[kept:], *self.on_cpu))


def assign_roles(request: Request, dependencies: Dependencies, pins: Pins, matrix: Matrix) -> Roles:
    """`pins` show the frameworks that other packages bring, as far as that is known yet."""
    named = list(dict.fromkeys(read_framework(text, matrix)[0].name for text in request.framework))
    kept_off = _kept_off_the_gpu(request, named, matrix)
    direct = {one.name for one in dependencies.packages}
    modelled = {name for name in matrix.framework_names if direct.intersection(_traits(name, matrix).model_libraries)}
    wanted = {*dependencies.frameworks, *modelled}
    present = {*named, *wanted, *(name for name in matrix.framework_names if name in pins)}

    def claim(name: str) -> tuple[object, ...]:
        in_code = dependencies.in_code.index(name) if name in dependencies.in_code else len(present)
        traits = _traits(name, matrix)
        # With nothing else to go by, a framework that people often install only for its data tools comes last.
        usual = (bool(traits.cpu_distribution), not traits.cuda_is_built_in)
        return (
            name not in named,
            name in dependencies.cpu_asked,
            in_code,
            name not in modelled,
            name not in wanted,
            usual,
        )

    order = sorted(present - kept_off, key=claim)
    sharing = [name for name in order[1:] if name in named or name in wanted - dependencies.cpu_asked]
    on_gpu = (*order[:1], *sharing)
    guessed = len(on_gpu) > 1 and claim(on_gpu[0])[:-1] == claim(on_gpu[1])[:-1]
    return Roles(on_gpu, tuple(sorted(present.difference(on_gpu))), len(named), guessed)


def _traits(name: str, matrix: Matrix) -> Traits:
    return matrix.framework(name).traits


def _kept_off_the_gpu(request: Request, named: list[str], matrix: Matrix) -> set[str]:
    names = set()
    for text in request.cpu:
        framework = matrix.framework_called(text)
        if framework is None:
            raise BadInput(f"{CONFIG}: `cpu` holds {text!r}.", f"Name one of {', '.join(matrix.framework_names)}.")
        if framework.name in named:
            raise BadInput(f"{CONFIG}: `framework` and `cpu` both name {framework.name}.", "Take it out of one.")
        names.add(framework.name)
    return names


def with_assistants(
    roles: Roles, dependencies: Dependencies, pins: Pins, request: Request, hardware: Hardware, resolver: Resolver
) -> Dependencies:
    """The frameworks that stay on the CPU become packages like any other, in their CPU builds where those exist."""
    frameworks, packages, pages = dict(dependencies.frameworks), list(dependencies.packages), list(dependencies.pages)
    for name in roles.on_cpu:
        framework, required = resolver.matrix.framework(name), frameworks.pop(name, [])
        others_need_it = name in pins and pins[name].via and name not in dependencies.cpu_asked
        has_cpu_build = hardware.platform.cpu == "x86_64" and _has_cpu_distribution(framework, dependencies, request)
        if has_cpu_build and not others_need_it:
            required = [_renamed(one, framework.traits.cpu_distribution) for one in required]
        for one in required[:1]:
            required += [Dependency(Requirement(part), one.origin) for part in framework.traits.cpu_parts]
        packages += required
        pages += cpu_pages(framework, {*pins, *(one.name for one in packages)}, request, resolver)
    return dependencies._replace(frameworks=frameworks, packages=tuple(packages), pages=tuple(pages))


def _has_cpu_distribution(framework: Framework, dependencies: Dependencies, request: Request) -> bool:
    """For a release that the project allows."""
    traits = framework.traits
    if not traits.cpu_distribution or (request.date and request.date < traits.cpu_distribution_day):
        return False
    allowed = SpecifierSet(f">={traits.cpu_distribution_from}")
    for one in dependencies.on(framework.name):
        allowed &= one.requirement.specifier
    return not allowed.is_unsatisfiable()


def _renamed(dependency: Dependency, name: str) -> Dependency:
    requirement = copy.copy(dependency.requirement)
    requirement.name = name
    return dependency._replace(requirement=requirement)


def cpu_pages(framework: Framework, used: set[str], request: Request, resolver: Resolver) -> list[str]:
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


def roles_told(roles: Roles, first_choice: Roles, pins: Pins, matrix: Matrix) -> tuple[list[str], list[Finding]]:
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
