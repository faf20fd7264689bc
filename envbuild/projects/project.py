"""What a project's dependency files ask for."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.core.decisions import Source
from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.packages import Projects
from envbuild.projects.buildfiles import Declared
from envbuild.world.settings import Folder, local_path
from envbuild.world.wheel_names import Link

MAX_FILE_BYTES = 16 << 20
MAX_INCLUDE_DEPTH = 32
MAX_REQUIREMENTS = 20_000
MAX_LINE = 100_000  # with its hashes
MAX_REQUIREMENT = 4000


# Asks a package's build backend what the package in a folder requires. None if it cannot say.
Backend = Callable[[str, Declared], Declared | None]


class Dependency(NamedTuple):
    requirement: Requirement
    origin: str
    from_conda: bool = False
    hashes: tuple[str, ...] = ()  # of the files that the project accepts, as in sha256:...
    source: Source = Source.PROJECT
    is_captured: bool = False
    on_conda_forge: str = ""  # the line as conda reads it, if the project takes it from that channel

    @property
    def name(self) -> str:
        return canonicalize_name(self.requirement.name)

    @property
    def exact(self) -> str:
        """The one release that it allows, if it names one."""
        for clause in self.requirement.specifier:
            if clause.operator == "==" and "*" not in clause.version:
                return clause.version
        return ""


class Local(NamedTuple):
    """A package in the project's own tree."""

    path: str
    name: str
    editable: bool = False
    cuda: bool = False
    build_requires: tuple[str, ...] = ()
    legacy: bool = False
    import_root: str = ""
    native: bool = False  # it has extensions to compile


class Sourced(NamedTuple):
    """A package that may come from only one place."""

    name: str
    url: str  # of an index; empty for the default one
    origin: str = ""
    is_page: bool = False  # one page of links, with no folder for each package
    marker: str = ""  # where that holds
    files: tuple[Link, ...] = ()  # in place of an index
    # If the default index serves one of these too, the place is only a mirror of it.
    unless_public: tuple[str, ...] = ()

    @property
    def place(self) -> str:
        return self.files[0].url if self.files else self.url


class MissingTool(NamedTuple):
    """A package that the image cannot get."""

    name: str
    origin: str

    def __str__(self) -> str:
        return f"{self.name} ({self.origin})"


class Project(NamedTuple):
    """All that was read. Paths are relative to the environment folder, with forward slashes."""

    requirements: tuple[Dependency, ...] = ()
    constraints: tuple[Dependency, ...] = ()
    indexes: tuple[str, ...] = ()
    pages: tuple[str, ...] = ()
    locals: tuple[Local, ...] = ()
    system: tuple[str, ...] = ()
    python: tuple[str, ...] = ()  # specifiers
    cuda_hint: str = ""
    prereleases: bool = False
    notes: tuple[str, ...] = ()
    overrides: tuple[Dependency, ...] = ()
    locked: tuple[Dependency, ...] = ()  # the releases in its own lock, which can hold several of one package
    locked_links: Mapping[str, Dependency] = {}  # likewise its commits and archives
    missing_tools: tuple[MissingTool, ...] = ()
    python_hint: str = ""
    offered_extras: Set[str] = frozenset()
    offered_groups: Set[str] = frozenset()
    texts: Mapping[str, str] = {}
    sourced: tuple[Sourced, ...] = ()
    last_indexes: tuple[str, ...] = ()  # for what the default index lacks
    instead_of_default: tuple[str, ...] = ()  # those of `indexes` that are meant to replace it
    no_index: bool = False  # its pages are meant to replace it
    folders: tuple[Folder, ...] = ()  # of package files, which a lock cannot name
    private: tuple[str, ...] = ()  # packages that are not to be had, and that no index may stand in for
    steps: str = ""  # the person's own Dockerfile lines

    def urls(self) -> tuple[str, ...]:
        """The project's addresses as written, with any logins."""
        urls = [*self.indexes, *self.last_indexes, *self.pages]
        urls += [dependency.requirement.url or "" for dependency in (*self.requirements, *self.locked_links.values())]
        for sourced in self.sourced:
            urls += [sourced.url, *(file.url for file in sourced.files)]
        return tuple(dict.fromkeys(filter(None, urls)))


@dataclass
class Reading:
    """A project while its files are being read. Paths are relative to the environment folder, with forward slashes."""

    read: Callable[[str], str | None]
    variables: Mapping[str, str]
    matching: Callable[[str], list[str]]  # the paths that fit a pattern with `*`
    on_disk: Callable[[str], Path]
    shown: Callable[[str], str]  # a path as the person would know it
    backend: Backend | None
    matrix: Matrix
    extras: tuple[str, ...]
    groups: tuple[str, ...]
    takes_overrides: bool
    is_forgiving: bool = False  # envbuild found the files itself, so one bad line does not stop it
    overrides: list[Dependency] = field(default_factory=list)
    locked: list[Dependency] = field(default_factory=list)
    locked_links: dict[str, Dependency] = field(default_factory=dict)
    missing_tools: list[MissingTool] = field(default_factory=list)
    python_hint: str = ""
    offered_extras: set[str] = field(default_factory=set)
    offered_groups: set[str] = field(default_factory=set)
    requirements: list[Dependency] = field(default_factory=list)
    constraints: list[Dependency] = field(default_factory=list)
    indexes: list[str] = field(default_factory=list)
    last_indexes: list[str] = field(default_factory=list)
    instead_of_default: list[str] = field(default_factory=list)
    sourced: list[Sourced] = field(default_factory=list)
    folders: list[Folder] = field(default_factory=list)
    private: list[str] = field(default_factory=list)
    pages: list[str] = field(default_factory=list)
    locals: list[Local] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    python: list[str] = field(default_factory=list)  # specifiers
    cuda_hint: str = ""
    steps: str = ""
    prereleases: bool = False
    no_index: bool = False
    notes: list[str] = field(default_factory=list)
    started: set[str] = field(default_factory=set)  # the requirements files whose reading has begun
    included: set[tuple[str, bool]] = field(default_factory=set)
    texts: dict[str, str] = field(default_factory=dict)

    @property
    def rows(self) -> Projects:
        return self.matrix.projects

    def is_folder(self, path: str) -> bool:
        return self.on_disk(path).is_dir()

    def text(self, path: str, origin: str = "") -> str:
        text = self.optional_text(path)
        if text is None:
            where = f", named in {origin}," if origin else ""
            raise BadInput(f"{self.shown(path)}{where} does not exist.", "Correct the path.")
        return text

    def optional_text(self, path: str) -> str | None:
        if path not in self.texts and (text := self.read(path)) is not None:
            self.texts[path] = text
        return self.texts.get(path)

    def require(
        self, text: str, origin: str, constraint: bool = False, from_conda: bool = False, hashes: Iterable[str] = ()
    ) -> None:
        if len(self.requirements) + len(self.constraints) >= MAX_REQUIREMENTS:
            raise BadInput(f"There are more than {MAX_REQUIREMENTS} requirements.", f"Check that {origin} is one.")
        listed = self.constraints if constraint else self.requirements
        listed.append(Dependency(requirement(text, origin), origin, from_conda, sha256s(hashes)))

    def override(self, text: str, origin: str) -> None:
        if self.takes_overrides:
            self.overrides.append(Dependency(requirement(text, origin), origin))
        else:
            self.leave_out(f"the override {text}", origin, "a lock must satisfy every package's own requirements")

    def lock(self, name: str, release: str, origin: str, hashes: Iterable[str]) -> None:
        self.locked.append(Dependency(requirement(f"{name}=={release}", origin), origin, hashes=sha256s(hashes)))

    def lock_link(self, name: str, url: str, origin: str, hashes: Iterable[str]) -> None:
        link = Dependency(requirement(f"{name} @ {url}", origin), origin, hashes=sha256s(hashes))
        self.locked_links[link.name] = link

    def do_without(self, name: str, origin: str, reason: str) -> None:
        """Leave out a package of the project's own that cannot be had. A public one of that name is another package."""
        self.private.append(canonicalize_name(name))
        self.missing_tools.append(MissingTool(canonicalize_name(name), origin))
        self.leave_out(name, origin, reason)

    def finished(self) -> Project:
        values = []
        for name in Project._fields:
            value = getattr(self, name)
            if isinstance(value, list):
                value = tuple(value)
            values.append(value)
        return Project._make(values)

    def is_served(self, url: str, file: str, origin: str, is_page: bool) -> bool:
        """Whether a build can reach an index or a page. A folder is recorded, so that nothing stands in for it."""
        if re.fullmatch(r"https?://[^\s\"'`]+", url):
            return True
        folder = self.on_disk(beside(file, local_path(url)))
        if not folder.exists():
            message = f"{origin} takes packages from {redact(url)}, which is no folder here and no http address."
            raise BadInput(message, "Without it, public packages could take the place of yours. Correct or remove it.")
        self.folders.append(Folder(folder, origin, is_index=not is_page))
        return False

    def leave_out(self, what: str, origin: str, reason: str) -> None:
        self.notes.append(f"{origin}: {redact(what)} is left out: {reason}.")


def requirement(text: str, origin: str) -> Requirement:
    try:
        if len(text) <= MAX_REQUIREMENT and text.isprintable():
            return Requirement(text)
    except (InvalidRequirement, RecursionError):
        pass
    fix = "Write it as pip would, such as numpy==1.26.4 or name @ https://host/file.whl."
    raise BadInput(f"{origin}: {redact(text)[:200]!r} is not a requirement.", fix)


def sha256s(hashes: Iterable[str]) -> tuple[str, ...]:
    return tuple(digest.lower() for digest in hashes if digest.startswith("sha256:"))


def beside(file: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(file), path.replace("\\", "/")))
