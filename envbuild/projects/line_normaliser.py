"""Making one requirement fit an image: renamed, left out, overridden, or stripped of a variant such as +cu118."""

import copy
import re
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envbuild.core.decisions import Source, package_of
from envbuild.core.errors import BadInput
from envbuild.core.markers import linux_with
from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.projects.project import Dependency, Project, Sourced
from envbuild.projects.project import requirement as parse_requirement
from envbuild.stack.decided import source_of
from envbuild.stack.request import CONFIG, Request
from envbuild.world.wheel_names import Link


def _with_variants(matrix: Matrix) -> set[str]:
    guests = [row.name for name in matrix.framework_names for row in matrix.framework(name).guests]
    return {*matrix.framework_names, *matrix.families, *guests}


class LineNormaliser:
    def __init__(self, project: Project, request: Request, cpu: str, matrix: Matrix) -> None:
        self.cpu, self.matrix, self.packages = cpu, matrix, matrix.packages
        self.with_variants = _with_variants(matrix)
        self.framework_index = request.framework_index.rstrip("/")
        linked = {dependency.name for dependency in project.requirements if dependency.requirement.url}
        self.own = {local.name for local in project.locals} | (set(project.private) - linked)
        self.without = {*map(canonicalize_name, request.without), *map(package_of, request.conda)}
        self.locked_links = project.locked_links
        origin = f"{CONFIG} (overrides)"
        overrides = list(project.overrides)
        for line in request.overrides:
            requirement = parse_requirement(line, CONFIG)
            overrides.append(Dependency(requirement, origin, source=source_of(request, "overrides", line)))
        self.overrides = {override.name: override for override in overrides if self._could_apply(override.requirement)}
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
        if is_its_mirror or urlsplit(url).hostname in hosts:
            return True
        return any(traits.pages and traits.pages in url for traits in every)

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
            if row.unpin:
                requirement.specifier = SpecifierSet()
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
        if wheel:
            requirement.url = None
        if requirement.name in self.matrix.framework_names:  # the plan picks the extra that brings CUDA
            if "cpu" in requirement.extras or (local and local[1] == "cpu"):
                self.cpu_asked.add(requirement.name)
            requirement.extras = {extra for extra in requirement.extras if not re.search("cuda|cpu|gpu|tpu", extra)}
