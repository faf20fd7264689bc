"""Saying why no stack fits a project: what holds its framework back, and the least change that frees it."""

from typing import NamedTuple

from envbuild.core.errors import Failed, Unknown
from envbuild.core.findings import FAIL, Finding
from envbuild.core.versions import specifier, version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.normalise import Dependencies
from envbuild.resolve.python_choice import PythonChoice
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution
from envbuild.stack.alternatives import Alternative, alternatives
from envbuild.stack.choose import why_none_runs
from envbuild.stack.nearest import nearest_running
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.search import first_running, matching_releases


class Refused(Failed):
    """No stack runs as asked."""

    def __init__(
        self, findings: list[Finding], offered: tuple[Alternative, ...] = (), framework: str = "", release: str = ""
    ) -> None:
        super().__init__(findings[0].cause, findings[0].message, findings[0].fix)
        self.findings, self.alternatives = findings, offered
        self.framework, self.release = framework, release  # what the project resolves to, if it does


class NoRelease(Unknown):
    """The project asks for a release that is older than the matrix, or that is not a final one."""

    def __init__(self, spec: FrameworkSpec, release: str, origins: list[str], matrix: Matrix) -> None:
        self.framework, self.release = spec.framework.name, release
        known = spec.framework.releases
        message = f"The matrix has no {spec.label}"
        if origins:
            message += f", which is asked for in {' and '.join(origins)}"
        message += f". Its releases of {self.framework} are {known[-1]} to {known[0]}."
        fix = ""
        if nearest := nearest_running(spec._replace(versions="", cuda="", python=""), release, matrix):
            fix = f"The nearest release that runs is {self.framework}=={nearest.build.version}. Ask for that"
            fix += ", or have envbuild take it: run `envbuild make --project .` in the project."
        super().__init__("unknown-release", message, fix)


def require_in_matrix(spec: FrameworkSpec, dependencies: Dependencies, matrix: Matrix) -> None:
    """A release that is newer than the matrix is left to the search, which advises measuring it."""
    if any(within(release, spec.versions) for release in spec.framework.rows):
        return
    named = [
        version(clause.version.removesuffix(".*")) for clause in specifier(spec.versions) if clause.operator != "==="
    ]
    if named and max(named) < version(spec.framework.releases[0]):
        origins = [line.origin for line in dependencies.on(spec.framework.name) if line.requirement.specifier]
        raise NoRelease(spec, str(min(named)), list(dict.fromkeys(origins)), matrix)


class _Holder(NamedTuple):
    explanation: str
    part: str = "the requirements"  # of the request, that would have to change


def explain_refusal(
    specs: list[FrameworkSpec],
    found: PythonChoice,
    dependencies: Dependencies,
    project: ResolveInput,
    resolver: Resolver,
) -> Refused:
    name, matrix = specs[0].framework.name, resolver.matrix
    ceiling = found.release(name)
    pinned = specs[0]._replace(versions=f"=={ceiling}")
    require_in_matrix(pinned, dependencies, matrix)
    if first_running(pinned, matching_releases(pinned), matrix):
        return Refused([_explain_no_common_stack(specs)], (), name, ceiling)
    (reason, *others), _ = why_none_runs(pinned, matrix)
    choices = alternatives(pinned, ceiling, matrix)
    offered = tuple(choice for choice in choices if choice.release == ceiling)
    nearest = next((choice.release for choice in choices if choice.release != ceiling), "")
    holder = _find_capping_package(name, nearest or ceiling, found, dependencies, project, resolver)
    fix = [reason.fix, *(choice._replace(pip="").text() for choice in offered)]
    if nearest:
        fix.append(f"The least change to {holder.part} is to allow {name} {nearest}, the nearest release that runs.")
    elif not choices:
        fix.append(f"No {name} in the matrix runs with the other options as given.")
    finding = reason._replace(message=f"{reason.message}\n{holder.explanation}", fix="\n".join(filter(None, fix)))
    return Refused([finding, *others], offered, name, ceiling)


def _explain_no_common_stack(specs: list[FrameworkSpec]) -> Finding:
    if len(specs) == 1:
        message = f"The project's pins fit no {specs[0].framework.name} that runs."
        return Finding("unresolvable", FAIL, message, "Loosen the pins.")
    message = f"No one CUDA and cuDNN serves {' and '.join(spec.label for spec in specs)} on this GPU."
    return Finding("cuda-mismatch", FAIL, message, "Loosen the pins, or make a folder for each framework.")


def _find_capping_package(
    name: str, goal: str, found: PythonChoice, dependencies: Dependencies, project: ResolveInput, resolver: Resolver
) -> _Holder:
    """The package that keeps the framework from the release `goal`."""
    ceiling = found.release(name)
    for dependency in dependencies.on(name):
        if not within(goal, str(dependency.requirement.specifier)):
            return _Holder(f"{dependency.origin} holds it there: {dependency.requirement}.")
    pinned = [found.pins[dependency.name] for dependency in dependencies.packages if dependency.name in found.pins]
    direct = [pin.requirement for pin in pinned if not pin.url]
    try:
        resolver.resolve(
            project.plus(requirements=[*direct, f"{name}=={goal}"])._replace(python=found.python, as_of="")
        )
    except NoSolution as error:
        return _Holder(f"The project's requirements hold {name} at {ceiling}. {error.explanation}")
    if project.as_of:
        return _Holder(f"{name} {ceiling} was the newest on {project.as_of}.", "--as-of")
    explanation = f"{name} {ceiling} is what the request resolves to"
    if via := found.pins[name].via:
        explanation += f", through {', '.join(via)}"
    return _Holder(f"{explanation}.")
