"""Releases that are newer than a project's date: what they require may be as new as they are, and no more."""

import datetime

from packaging.utils import canonicalize_name

from envbuild.core.versions import version, within
from envbuild.projects.normalise import Dependencies
from envbuild.projects.project import Dependency
from envbuild.resolve.offers import Offers
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution
from envbuild.stack.request import FrameworkSpec, Hardware
from envbuild.stack.search import first_running

LATE_FILES = datetime.timedelta(30)  # a release's wheels for some Pythons, and those of what it requires, can follow it


def apply_overrides(
    project: ResolveInput,
    dependencies: Dependencies,
    specs: list[FrameworkSpec],
    pythons: list[str],
    hardware: Hardware,
    resolver: Resolver,
) -> ResolveInput:
    """uv ignores what packages require of an overridden framework, so its family is pinned to match it here."""
    binding = [line for line in dependencies.overrides if line.requirement.specifier or line.requirement.url]
    project = project._replace(overrides=tuple(str(dependency.requirement) for dependency in binding))
    exact = [dependency for dependency in binding if dependency.exact]
    if not exact:
        return project
    python, pins = _resolve_overrides_alone(project, exact, dependencies, specs, pythons, resolver)
    if not pins:
        return project
    family = [f"{name}=={version(pins[name]).public}" for name in resolver.matrix.families if name in pins]
    overridden = {dependency.name for dependency in binding}
    project = project.plus(overrides=(line for line in family if line.partition("==")[0] not in overridden))
    if not project.as_of:
        return project
    ever, by_then = (Offers(resolver.index, hardware.platform, date) for date in ("", project.as_of))
    ever.fetch(pins)
    roots = [name for name in pins if name in overridden or name in resolver.matrix.families]
    date = max(project.as_of, *(ever.released(name, pins[name]) for name in roots))
    if date > project.as_of:
        date = (datetime.date.fromisoformat(date) + LATE_FILES).isoformat()
    dated = []
    for name in pins:
        if name in roots or any(line.startswith(f"{name}==") for line in project.keep):
            continue
        if release := by_then.newest(name, "", python).release:
            dated.append(f"{name}=={release}")
    return project.plus(undated=roots, keep=dated)._replace(redated=tuple((name, date) for name in pins))


def _resolve_overrides_alone(
    project: ResolveInput,
    exact: list[Dependency],
    dependencies: Dependencies,
    specs: list[FrameworkSpec],
    pythons: list[str],
    resolver: Resolver,
) -> tuple[str, dict[str, str]]:
    """A Python that they suit, and all that they require with no regard to the date or to the project."""
    lines, constraints = [], []
    declared = {dependency.name for dependency in dependencies.packages}
    for dependency in exact:
        spec = next((spec for spec in specs if spec.framework.name == dependency.name), None)
        lines.append(str(dependency.requirement))
        if spec and dependency.exact in spec.framework.rows:
            family = [row for row in spec.framework.family if within(dependency.exact, row.versions)]
            lines += [row.name for row in family if row.tagged or row.name in declared]
            constraints += [row.name + row.releases for row in family]
            if running := first_running(spec, [dependency.exact], resolver.matrix):
                pythons = [python for python in pythons if python in running.stack.build.pythons] or pythons
                lines.append(running.stack.requirement.partition("+")[0])
    question = ResolveInput(tuple(lines), "", project.cpu, project.glibc, tuple(constraints), indexes=project.indexes)
    question = question._replace(sourced=project.sourced, last_indexes=project.last_indexes, excluded=project.excluded)
    for python in pythons[:3]:
        try:
            pins = resolver.resolve(question._replace(python=python, only_binary=resolver.matrix.families))
        except NoSolution:
            continue
        return python, {canonicalize_name(name): pin.version for name, pin in pins.items() if pin.version}
    return "", {}
