"""Making a project's requirements fit an image: the framework's lines become a request, and stale lines are mended."""

import copy
import re
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envbuild.core.decisions import STALE_PAGE, SUPERSEDED, Source, package_of
from envbuild.core.errors import BadInput
from envbuild.core.markers import linux_with
from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.projects.project import Dependency, MissingTool, Project, Sourced
from envbuild.projects.project import requirement as parse_requirement
from envbuild.stack.decided import source_of
from envbuild.stack.request import CONFIG, Request, read_cuda
from envbuild.world.settings import Folder
from envbuild.world.wheel_names import Link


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
    normaliser = _Normaliser(project, request, cpu, matrix)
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

    searched = (*project.indexes, *project.last_indexes, *project.pages)
    planned = [sourced for sourced in project.sourced if normaliser.is_left_to_the_plan(sourced)]
    own = [sourced.place for sourced in planned if normaliser.could_hold(sourced) and not sourced.unless_public]
    own = list(dict.fromkeys([*own, *filter(normaliser.is_a_frameworks_own, searched)]))
    normaliser.notes += [f"{redact(url)} is not searched: the plan says where the framework comes from." for url in own]
    hint = re.search(r"/cu(\d+)(\d)\b", " ".join(own))
    variant, cuda_hint = normaliser.variant, f"{hint[1]}.{hint[2]}" if hint else project.cuda_hint
    if request.project and variant:  # the GPU may call for another
        variant, cuda_hint = "", read_cuda(variant)
    of_another_build = {sourced.name for sourced in planned} | (normaliser.with_variants if own else set())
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
        indexes=tuple(redact(url) for url in dict.fromkeys(project.indexes) if url not in own),
        pages=tuple(redact(url) for url in dict.fromkeys(project.pages) if url not in own),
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
        last_indexes=tuple(redact(url) for url in project.last_indexes if url not in own),
        replaces_default=any(url not in own for url in project.instead_of_default)
        or (project.no_index and any(url not in own for url in project.pages)),
        hashed=tuple(hashed),
        own=tuple(sorted(normaliser.own.difference(matrix.framework_names))),
        folders=project.folders,
    )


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


def _with_variants(matrix: Matrix) -> set[str]:
    guests = [row.name for name in matrix.framework_names for row in matrix.framework(name).guests]
    return {*matrix.framework_names, *matrix.families, *guests}


class _Normaliser:
    def __init__(self, project: Project, request: Request, cpu: str, matrix: Matrix) -> None:
        self.cpu, self.matrix, self.packages = cpu, matrix, matrix.packages
        self.with_variants = _with_variants(matrix)
        self.framework_index = request.framework_index.rstrip("/")
        linked = {dependency.name for dependency in project.requirements if dependency.requirement.url}
        self.own = {local.name for local in project.locals} | (set(project.private) - linked)
        self.without = {*map(canonicalize_name, request.without), *map(package_of, request.conda)}
        self.locked_links = project.locked_links
        origin = f"{CONFIG} (overrides)"
        asked = [
            Dependency(parse_requirement(line, CONFIG), origin, source=source_of(request, "overrides", line))
            for line in request.overrides
        ]
        self.overrides = {
            dependency.name: dependency
            for dependency in (*project.overrides, *asked)
            if self._could_apply(dependency.requirement)
        }
        self.cpu_asked: set[str] = set()
        self.notes: list[str] = []
        self.left: list[Dependency] = []
        self.sourced: list[Sourced] = []
        self.hashed: list[Dependency] = []
        self.variant = ""

    def is_a_frameworks_own(self, url: str) -> bool:
        every = [self.matrix.framework(name).traits for name in self.matrix.framework_names]
        hosts = {urlsplit(traits.index).hostname for traits in every if traits.index}
        is_its_mirror = bool(self.framework_index) and redact(url).startswith(f"{self.framework_index}/")
        return is_its_mirror or urlsplit(url).hostname in hosts or any(t.pages and t.pages in url for t in every)

    def is_left_to_the_plan(self, sourced: Sourced) -> bool:
        """The GPU decides which of the framework's indexes serves, or whether the default one does."""
        of_the_stack = sourced.name in self.with_variants or self.packages.is_pinned_by_framework(sourced.name)
        return of_the_stack and self.is_a_frameworks_own(sourced.place)

    def as_locked(self, pin: Dependency) -> Dependency:
        """The plan picks the variant that a local part such as +cpu would name."""
        release, plus, _ = pin.exact.partition("+")
        if plus and pin.name in self.with_variants:
            return pin._replace(requirement=Requirement(f"{pin.name}=={release}"), hashes=())
        return pin

    def indirect_links(self, required: list[Dependency]) -> list[Dependency]:
        """The lock's links as constraints, which hold for whichever package requires them."""
        direct = {dependency.name for dependency in required} | self.with_variants
        return [link for name, link in self.locked_links.items() if name not in direct]

    def normalise_line(self, dependency: Dependency, is_constraint: bool = False) -> Dependency | None:
        requirement, name = copy.copy(dependency.requirement), dependency.name
        if name in self.own or name in self.without or not self._could_apply(requirement):
            return None
        if (row := self.packages.mend(name)) and not row.to:
            self.notes.append(f"{dependency.origin}: {name} is left out: {row.reason}.")
            return None
        if row:
            if row.to in self.matrix.framework_names and name == self.matrix.framework(row.to).traits.cpu_distribution:
                self.cpu_asked.add(row.to)
            else:
                self.notes.append(f"{dependency.origin}: {name} becomes {row.to}: {row.reason}.")
            dependency = dependency._replace(hashes=())
            requirement.name = name = row.to
            requirement.specifier = SpecifierSet() if row.unpin else requirement.specifier
        if self.packages.is_pinned_by_framework(name) and any(s.operator == "==" for s in requirement.specifier):
            self.left.append(dependency)
            return None
        link = self.locked_links.get(name)
        if link and name not in self.with_variants:  # a lock has a link of those for each system
            requirement.url, requirement.specifier = link.requirement.url, SpecifierSet()
            dependency = dependency._replace(hashes=link.hashes)
        elif link and (requirement.url or "").startswith("git+"):
            requirement.url = link.requirement.url
        compiled = self.packages.compiled(name)
        if compiled and compiled.repository and not requirement.url:
            fix = f"Write it as {name} @ {compiled.repository}"
            raise BadInput(f"{dependency.origin}: the index's {name} is not NVIDIA's package of that name.", fix)
        if name in (*self.matrix.framework_names, *self.matrix.families):
            self._without_variant(requirement, dependency)
        elif name in self.with_variants and re.search(r"\+(cpu|cu\d+)$", dependency.exact):
            self.notes.append(
                f"{dependency.origin}: {name} loses its variant: the plan picks one to fit the framework."
            )
            requirement.specifier = SpecifierSet("==" + dependency.exact.partition("+")[0])
        if requirement.url:
            requirement.url = redact(requirement.url)
        was_another_build = "+" in dependency.exact or (dependency.requirement.url and not requirement.url)
        if dependency.hashes and not (was_another_build and name in self.with_variants):
            self.hashed.append(dependency._replace(requirement=copy.copy(requirement)))  # before any override
        if self._gives_way(dependency, name, is_constraint):
            self._override(requirement, name)
        return dependency._replace(requirement=requirement)

    def _gives_way(self, dependency: Dependency, name: str, is_constraint: bool) -> bool:
        """An override replaces the project's lines. It replaces the person's packages only if it is theirs too."""
        if dependency.source is Source.PROJECT:
            return True
        if is_constraint:
            return False
        override = self.overrides.get(name)
        return dependency.source is not Source.PERSON or bool(override and override.source is Source.PERSON)

    def _override(self, requirement: Requirement, name: str) -> None:
        if override := self.overrides.get(name):
            requirement.specifier, requirement.url = override.requirement.specifier, override.requirement.url
            override.requirement.extras |= requirement.extras  # uv would drop them
        elif any(name == row.name for framework in self._overridden_frameworks() for row in framework.family):
            requirement.specifier = SpecifierSet()  # it follows its framework

    def _overridden_frameworks(self) -> list[Framework]:
        return [self.matrix.framework(name) for name in self.matrix.framework_names if name in self.overrides]

    def could_hold(self, sourced: Sourced) -> bool:
        return not sourced.marker or self._could_apply(Requirement(f"{sourced.name} ; {sourced.marker}"))

    def _could_apply(self, requirement: Requirement) -> bool:
        """Whether its marker holds on Linux for some Python. The resolver settles the Python."""
        marker = requirement.marker
        return not marker or any(marker.evaluate(linux_with(self.cpu, python)) for python in self.matrix.pythons)

    def _without_variant(self, requirement: Requirement, dependency: Dependency) -> None:
        origin, url = dependency.origin, requirement.url or ""
        wheel = re.search(r"/[\w.]+-([^-/]+)-[^/]+\.whl", unquote(requirement.url or ""))
        text = f"=={wheel[1]}" if wheel else str(requirement.specifier)
        if requirement.url and not wheel and requirement.name in self.matrix.framework_names:
            raise BadInput(f"{origin}: {requirement.name} from source is not in the matrix.", "Pin a release of it.")
        if wheel and not self.is_a_frameworks_own(url):  # it is the plan's to choose only if it is a published one
            address, _, fragment = url.partition("#")
            hashes = (*dependency.hashes, *re.findall(r"sha256:\w+", fragment.replace("=", ":")))
            file = Link(unquote(address.rpartition("/")[2]), address)
            marker = str(requirement.marker or "")
            self.sourced.append(
                Sourced(dependency.name, "", origin, marker=marker, files=(file,), unless_public=hashes)
            )
        local = re.search(r"\+([\w.]+)", text)
        if local and re.fullmatch(r"cu\d+", local[1]):
            self.variant = local[1]
        elif local:
            self.notes.append(f"{origin}: +{local[1]} is dropped from {requirement.name}: the plan picks a CUDA build.")
        requirement.specifier = SpecifierSet(re.sub(r"\+[\w.]+", "", text))
        requirement.url = None if wheel else requirement.url
        if requirement.name in self.matrix.framework_names:  # the plan picks the extra that brings CUDA
            if "cpu" in requirement.extras or (local and local[1] == "cpu"):
                self.cpu_asked.add(requirement.name)
            requirement.extras = {extra for extra in requirement.extras if not re.search("cuda|cpu|gpu|tpu", extra)}
