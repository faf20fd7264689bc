"""What the solver starts from: the frameworks asked for, and the project as input to uv."""

from collections.abc import Iterable

from packaging.utils import canonicalize_name

from envbuild.core.decisions import LATER, package_of
from envbuild.folder.pins import Pins
from envbuild.folder.previous import PreviousLock
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.normalise import Dependencies
from envbuild.projects.project import MissingTool
from envbuild.resolve.places import add_package_sources
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.stack.request import FrameworkSpec, Hardware, Request, read_cuda, read_spec


def framework_specs(
    request: Request, hardware: Hardware, dependencies: Dependencies, matrix: Matrix, names: Iterable[str] | None = None
) -> list[FrameworkSpec]:
    """A spec for each framework that is named or required directly. The first decides the CUDA."""
    specs = {}
    for text in request.framework:
        spec = read_spec(text, request, hardware, matrix)
        specs[spec.framework.name] = spec
    if names is None:
        names = dependencies.frameworks
    for name in names:
        if name not in specs:
            specs[name] = read_spec(name, request, hardware, matrix)
    narrowed = [_as_the_project_allows(spec, dependencies) for spec in specs.values()]
    return sorted(narrowed, key=lambda spec: not spec.framework.traits.cuda_is_built_in)


def _as_the_project_allows(spec: FrameworkSpec, dependencies: Dependencies) -> FrameworkSpec:
    ranges = [spec.versions]
    for dependency in dependencies.on(spec.framework.name):
        if not dependency.requirement.marker:
            ranges.append(str(dependency.requirement.specifier))
    spec = spec._replace(versions=",".join(filter(None, ranges)))
    if spec.framework.traits.cuda_is_built_in and not spec.cuda:
        return spec._replace(cuda=read_cuda(dependencies.variant))
    return spec


def project_input(
    request: Request,
    hardware: Hardware,
    dependencies: Dependencies,
    preferred: Pins,
    kept: PreviousLock,
    resolver: Resolver,
) -> ResolveInput:
    """The project's own requirements and settings, with no framework and no Python yet."""
    lines = [
        str(dependency.requirement) for dependency in dependencies.on_frameworks() if dependency.requirement.extras
    ]
    for dependency in dependencies.packages:
        line, url, pin = str(dependency.requirement), dependency.requirement.url, kept.pins.get(dependency.name)
        if url and pin and pin.source == url:  # a branch stays at the commit that it was locked to
            line, url = line.replace(url, pin.url), pin.url
        if url:
            resolver.inspect_link(dependency.name, url)
        lines.append(line)
    locked = tuple(str(pin.requirement) for pin in dependencies.locked)
    later = tuple(decision.value for decision in request.decided(LATER))
    overtaken = set(map(package_of, later))
    exempt = later
    if request.date_is_inferred:
        exempt += (*locked, *as_preferences(kept.pins))
    if not request.date:
        exempt = ()
    preferences = [line for line in as_preferences(preferred) if package_of(line) not in overtaken]
    question = ResolveInput(
        (*kept.upgraded, *lines),  # uv gives the first requirements their newest releases
        python="",
        cpu=hardware.platform.cpu,
        glibc=request.glibc_within(resolver.matrix.bases[0].glibc),
        constraints=tuple(str(dependency.requirement) for dependency in dependencies.constraints),
        pages=dependencies.pages,
        hashed=dependencies.hashed,
        excluded=dependencies.own,
        keep=(*locked, *later, *preferences),
        undated=tuple(map(canonicalize_name, request.undated)),
        as_of=request.date,
        exempt=exempt,
        date_is_ceiling=not request.date_is_inferred and not later,
        prereleases=dependencies.prereleases,
    )
    return add_package_sources(question, dependencies, resolver)


def as_preferences(pins: Pins) -> tuple[str, ...]:
    return tuple(pin.requirement for pin in pins.values() if not pin.url)


def prefer_project_lock(kept: PreviousLock, dependencies: Dependencies) -> PreviousLock:
    """Where the project's own lock and the folder's earlier one differ, the project's counts."""
    locked = {pin.name for pin in dependencies.locked}
    pins = {name: pin for name, pin in kept.pins.items() if name not in locked}
    if kept.stack and kept.stack.framework in locked:
        releases = [pin.exact for pin in dependencies.locked if pin.name == kept.stack.framework]
        if kept.stack.version not in releases:
            return kept._replace(pins=pins, stack=None)
    return kept._replace(pins=pins)


def drop_unknown_conda_names(dependencies: Dependencies, resolver: Resolver) -> Dependencies:
    names = [dependency.name for dependency in dependencies.packages if dependency.from_conda]
    if not names:
        return dependencies
    listings = resolver.index.listings(names)
    unlisted = {name for name, links in listings.items() if not links}
    absent = [dependency for dependency in dependencies.packages if dependency.name in unlisted]
    for dependency in absent:
        dependencies = dependencies.noting(
            f"{dependency.origin}: {dependency.name} is left out: the index has no such package."
        )
    packages = tuple(dependency for dependency in dependencies.packages if dependency not in absent)
    missing = [MissingTool(dependency.name, dependency.origin) for dependency in absent]
    return dependencies._replace(packages=packages, missing_tools=(*dependencies.missing_tools, *missing))


def drop_stack_pins(pins: Pins, matrix: Matrix) -> Pins:
    """Earlier pins that may stay when the stack is chosen afresh."""
    staying = {}
    for name, pin in pins.items():
        of_the_stack = "+" in pin.version or matrix.packages.is_framework(name) or matrix.packages.is_cuda(name)
        if not pin.url and not of_the_stack:
            staying[name] = pin
    return staying


def find_framework_dependents(pins: Pins, matrix: Matrix) -> set[str]:
    """The packages whose earlier pins could hold a framework back."""
    tied = set(matrix.families)
    for pin in pins.values():
        if matrix.packages.is_framework(pin.name):
            tied.update(pin.via)
    return tied
