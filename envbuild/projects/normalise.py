"""Making a project's requirements fit an image: the framework's lines become a request, and stale lines are mended."""

import copy
import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from envbuild.core.decisions import STALE_PAGE, SUPERSEDED
from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.line_normaliser import LineNormaliser
from envbuild.projects.project import Dependency, MissingTool, Project, Sourced
from envbuild.stack.request import Request, read_cuda
from envbuild.world.settings import Folder


class Dependencies(NamedTuple):
    packages: tuple[Dependency, ...]
    constraints: tuple[Dependency, ...]
    frameworks: dict[str, list[Dependency]]  # direct requirements on them, without variants
    variant: str  # as in a pin such as torch==2.0.1+cu118
    cuda_hint: str  # from an index or a conda package, which does not bind
    indexes: tuple[str, ...]
    pages: tuple[str, ...]
    left_to_framework: tuple[Dependency, ...]
    python: tuple[str, ...]
    prereleases: bool
    notes: tuple[str, ...]
    overrides: tuple[Dependency, ...] = ()
    locked: tuple[Dependency, ...] = ()
    missing_tools: tuple[MissingTool, ...] = ()
    python_hint: str = ""
    cpu_asked: frozenset[str] = frozenset()  # the frameworks whose CPU build it names
    in_code: tuple[str, ...] = ()  # the frameworks that its code uses, the likeliest to train first
    sourced: tuple[Sourced, ...] = ()
    last_indexes: tuple[str, ...] = ()
    replaces_default: bool = False  # its indexes are meant to supply everything
    hashed: tuple[Dependency, ...] = ()  # those that say which files they accept
    own: tuple[str, ...] = ()  # packages that no index may supply
    folders: tuple[Folder, ...] = ()

    @property
    def are_none(self) -> bool:
        return not (self.packages or self.constraints or self.frameworks)

    def on(self, framework: str) -> list[Dependency]:
        """The requirements, constraints and overrides on it."""
        limits = [dependency for dependency in (*self.constraints, *self.overrides) if dependency.name == framework]
        return [*self.frameworks.get(framework, []), *limits]

    def on_frameworks(self) -> list[Dependency]:
        return [dependency for group in self.frameworks.values() for dependency in group]

    def noting(self, note: str) -> "Dependencies":
        return self._replace(notes=(*self.notes, note))


def normalise(project: Project, request: Request, cpu: str, matrix: Matrix) -> Dependencies:
    project = _without_stale_pages(project, request)
    normaliser = LineNormaliser(project, request, cpu, matrix)
    required = list(filter(None, map(normaliser.normalise_line, project.requirements)))
    frameworks: dict[str, list[Dependency]] = {}
    for dependency in required:
        if dependency.name in matrix.framework_names:
            frameworks.setdefault(dependency.name, []).append(dependency)
    limits = (*project.constraints, *normaliser.indirect_links(required))
    constraints = list(filter(None, (normaliser.normalise_line(line, is_constraint=True) for line in limits)))
    pythons = [str(dependency.requirement.specifier) for dependency in constraints if dependency.name == "python"]
    locked = [
        normaliser.as_locked(pin) for pin in still_locked(project, request) if pin.name not in normaliser.overrides
    ]

    planned = [sourced for sourced in project.sourced if normaliser.is_left_to_the_plan(sourced)]
    unsearched = _find_frameworks_places(project, planned, normaliser)
    for url in unsearched:
        normaliser.notes.append(f"{redact(url)} is not searched: the plan says where the framework comes from.")
    variant, cuda_hint = normaliser.variant, project.cuda_hint
    if request.project and variant:  # the GPU may call for another
        variant, cuda_hint = "", read_cuda(variant)
    elif hint := re.search(r"/cu(\d+)(\d)\b", " ".join(unsearched)):
        cuda_hint = f"{hint[1]}.{hint[2]}"
    of_another_build = {sourced.name for sourced in planned}
    if unsearched:
        of_another_build |= normaliser.with_variants
    hashed = [pin for pin in (*normaliser.hashed, *locked) if pin.hashes and pin.name not in of_another_build]
    sourced = [
        _without_logins(sourced) for sourced in (*project.sourced, *normaliser.sourced) if sourced not in planned
    ]
    return Dependencies(
        packages=tuple(dependency for dependency in required if dependency.name not in frameworks),
        constraints=tuple(dependency for dependency in constraints if dependency.name != "python"),
        frameworks=frameworks,
        variant=variant,
        cuda_hint=cuda_hint,
        indexes=_list_searched(dict.fromkeys(project.indexes), unsearched),
        pages=_list_searched(dict.fromkeys(project.pages), unsearched),
        left_to_framework=tuple(normaliser.left),
        python=(*project.python, *pythons),
        prereleases=project.prereleases,
        notes=(*project.notes, *normaliser.notes),
        overrides=tuple(normaliser.overrides.values()),
        locked=tuple(locked),
        missing_tools=tuple(tool for tool in project.missing_tools if tool.name not in request.without),
        python_hint=project.python_hint,
        cpu_asked=frozenset(normaliser.cpu_asked),
        sourced=tuple(sourced),
        last_indexes=_list_searched(project.last_indexes, unsearched),
        replaces_default=_replaces_default_index(project, unsearched),
        hashed=tuple(hashed),
        own=tuple(sorted(normaliser.own.difference(matrix.framework_names))),
        folders=project.folders,
    )


def _find_frameworks_places(project: Project, planned: list[Sourced], normaliser: LineNormaliser) -> list[str]:
    """The frameworks' own indexes and pages, among those that the project names."""
    places = [sourced.place for sourced in planned if normaliser.could_hold(sourced) and not sourced.unless_public]
    places += filter(normaliser.is_a_frameworks_own, (*project.indexes, *project.last_indexes, *project.pages))
    return list(dict.fromkeys(places))


def _list_searched(urls: Iterable[str], unsearched: list[str]) -> tuple[str, ...]:
    return tuple(redact(url) for url in urls if url not in unsearched)


def _replaces_default_index(project: Project, unsearched: list[str]) -> bool:
    if any(url not in unsearched for url in project.instead_of_default):
        return True
    return project.no_index and any(url not in unsearched for url in project.pages)


def _without_stale_pages(project: Project, request: Request) -> Project:
    """A pin such as 2.1.0+pt113cu117 names a wheel there, and becomes that release."""
    stale = {decision.value for decision in request.decided(STALE_PAGE)}
    if not stale:
        return project
    requirements = []
    for dependency in project.requirements:
        release, _, variant = dependency.exact.partition("+")
        if re.search(r"(pt|torch)\.?\d", variant):
            requirement = copy.copy(dependency.requirement)
            requirement.specifier = SpecifierSet(f"=={release}")
            dependency = dependency._replace(requirement=requirement, hashes=())
        requirements.append(dependency)
    pages = tuple(page for page in project.pages if redact(page) not in stale)
    return project._replace(pages=pages, requirements=tuple(requirements))


def still_locked(project: Project, request: Request) -> list[Dependency]:
    """The pins of the project's own lock, less those that --upgrade moved past."""
    superseded = {decision.value for decision in request.decided(SUPERSEDED)}
    return [pin for pin in project.locked if str(pin.requirement) not in superseded]


def _without_logins(sourced: Sourced) -> Sourced:
    files = tuple(file._replace(url=redact(file.url)) for file in sourced.files)
    return sourced._replace(url=redact(sourced.url), files=files)
