"""From a resolution to the rest of its environment: sources, system packages, the project's own code and the base."""

import re
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.environment import Context, Environment, Sources, Workspace
from envbuild.folder.pins import Pins
from envbuild.folder.previous import PreviousLock
from envbuild.image.base import Bases, base_image
from envbuild.image.context import Places, context_for
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.history import last_version
from envbuild.projects.normalise import Dependencies
from envbuild.projects.overview import Overview
from envbuild.projects.project import Local, Project
from envbuild.resolve import conda
from envbuild.resolve.conda_packages import lock_packages
from envbuild.resolve.origins import index_lines
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.source_builds import plan_sources
from envbuild.stack.plan import Plan
from envbuild.stack.request import Request
from envbuild.suite.entries import Entry


class Parts(NamedTuple):
    request: Request
    project: Project
    dependencies: Dependencies
    resolution: Resolution
    overview: Overview | None  # of a project that is read whole


def assemble(parts: Parts, folder: Path, kept: PreviousLock, bases: Bases, resolver: Resolver) -> Environment:
    request, project, dependencies, resolution, overview = parts
    plan, matrix, places = resolution.plan, resolver.matrix, Places.of(request, folder)
    locals = [_from_the_root(local, places) for local in project.locals]
    # Unless it is read whole, a project's editable packages are only put on the path, which no extension can be.
    built = tuple(local for local in locals if not local.editable or (local.cuda and not overview))
    live = tuple(local for local in locals if local not in built)
    installed_live = live if overview else ()
    sources = plan_sources(resolution, built, installed_live, kept, resolver)
    base = bases.pin(base_image(plan, sources.gcc, matrix))
    system, reasons = _system(resolution, sources, project, matrix)
    notes = [*plan.notes, *_set_aside(dependencies, resolution.pins), *reasons, *sources.notes]
    notes += [f"{local.name} holds CUDA code, so it is built in and not editable." for local in built if local.editable]
    context, import_roots = Context(), [local.import_root for local in live]
    if overview:
        import_roots += [root or "." for root in overview.code.roots]
    if built or request.source or overview:
        installed = [*(local._replace(editable=False) for local in built), *installed_live]
        context = context_for(request, places, project.texts, installed)
    locked = [*resolution.pins.values(), *sources.tools.values(), *sources.editable_tools.values()]
    locked += sources.nvcc_headers.values()
    conda_links = _conda_links(plan, sources)
    if request.conda:
        conda_links["packages"] = lock_packages(request.conda, resolution, kept.conda, matrix)
        notes.append(f"From conda-forge: {', '.join(request.conda)}. The matrix does not judge GPU code there.")
    return Environment(
        plan=plan._replace(notes=tuple(dict.fromkeys(notes))),
        others=resolution.others,
        pins=resolution.pins,
        indexes=index_lines(resolution.question, locked),
        sources=sources,
        conda=conda_links,
        system=system,
        base=base,
        installer=kept.installer,
        import_roots=tuple(dict.fromkeys(import_roots)),
        context=context,
        project_root=request.root,
        steps=project.steps,
        workspace=overview and _workspace(overview, live, kept, matrix),
    )


def _from_the_root(local: Local, places: Places) -> Local:
    path, import_root = (places.in_project(path, local.name) for path in (local.path, local.import_root))
    return local._replace(path=path, import_root=import_root)


def _workspace(overview: Overview, editable: tuple[Local, ...], kept: PreviousLock, matrix: Matrix) -> Workspace:
    code = overview.code
    entries = tuple(Entry(path, code.package_of(path), tuple(code.path_of(path))) for path in overview.entries)
    if not editable:
        return Workspace(entries, editable, ())
    # The version stays like a pin, since another clone may lack the tag that it came from.
    names = matrix.packages.rules.version_variables
    before = {}
    if kept.lock and kept.lock.recipe:
        before = dict(kept.lock.recipe.editable_variables)
    number = before.get(names[0], "")
    if not re.fullmatch(r"[\d.]+", number):
        number = last_version(overview.tree)
    return Workspace(entries, editable, tuple((name, number) for name in names))


def _conda_links(plan: Plan, sources: Sources) -> dict[str, list[str]]:
    links = {}
    if plan.stack.conda:
        links["cuda"] = conda.links(plan.stack.conda.packages)
    if plan.stack.compat:
        links["compat"] = conda.links([plan.stack.compat.package])
    if sources.nvcc:
        links["nvcc"] = list(sources.nvcc)
    return links


def _system(
    resolution: Resolution, sources: Sources, project: Project, matrix: Matrix
) -> tuple[tuple[str, ...], list[str]]:
    """The image's Debian packages, and a note for each that was added unasked."""
    request = resolution.plan.wanted.request
    for name in request.system:
        if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](=[\w.+:~-]+)?", name, re.ASCII):
            message = f"`system` holds {name!r}, which is not a Debian package name."
            raise BadInput(message, "List one package in each string.")
    packages, notes = {*request.system, *project.system}, []
    for name, pin in resolution.pins.items():
        needs = matrix.packages.system(name, pin.version)
        if name in sources.plain:
            needs += matrix.projects.source_build(name).libraries
        if needs:
            packages.update(needs)
            notes.append(f"Added for {name}: {', '.join(dict.fromkeys(needs))}.")
    for need in resolution.plan.needs:
        packages.update(need.packages)
    if request.rdma:
        packages.update(matrix.packages.rules.rdma)
    if sources.nvcc_stays:
        packages.update(["gcc", "g++"])
    return tuple(sorted(packages)), notes


def _set_aside(dependencies: Dependencies, pins: Pins) -> list[str]:
    notes = []
    for dependency in dependencies.left_to_framework:
        pin, versions = pins.get(dependency.name), dependency.requirement.specifier
        if not pin or not versions.contains(pin.version):
            instead = f"the framework needs {pin.version}" if pin else "this stack does not use it"
            notes.append(f"{dependency.origin}: {dependency.requirement.name}{versions} is set aside: {instead}.")
    return notes
