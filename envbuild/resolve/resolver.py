"""Putting questions to the resolver, including about packages that cannot be built just to learn their needs."""

import re
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from packaging.requirements import InvalidRequirement, Requirement

from envbuild.core.decisions import package_of
from envbuild.core.versions import Platform, numbers, version, within
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.buildfiles import Declared, has_old_ranges, read_declared
from envbuild.projects.lenient import corrected
from envbuild.resolve.offers import Offers
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.reuse import answers
from envbuild.resolve.uv import Uv
from envbuild.resolve.uv_errors import NoSolution
from envbuild.world.wheel_names import parse_wheel

if TYPE_CHECKING:  # it brings in `requests`, which a plain `make` loads while uv is running
    from envbuild.world.index import Index


class Resolver:
    """A package that compiles CUDA code imports torch in its setup.py, so uv is given its metadata instead."""

    def __init__(self, uv: Uv, matrix: Matrix, progress: Callable[[str], None]) -> None:
        self.uv, self.matrix, self.progress = uv, matrix, progress
        self._declared: dict[str, Declared] = {}
        self._metadata: dict[tuple[str, str], dict[str, object]] = {}
        self._last_python = ""
        self._linked: set[str] = set()
        self._answered: list[tuple[ResolveInput, Pins]] = []
        self._failed: list[tuple[ResolveInput, NoSolution]] = []
        self._with_files: list[tuple[Pins, Pins]] = []

    @property
    def index(self) -> "Index":
        return self.uv.index()

    def declared(self, url: str) -> Declared:
        from envbuild.resolve.sdist import fetch_source

        if url not in self._declared:
            self.progress(f"Reading the build files of {url.partition('?')[0].rpartition('/')[2]}")
            files, modules = fetch_source(url, self.uv.settings)
            self._declared[url] = read_declared(files.get, url)._replace(modules=modules)
        return self._declared[url]

    def inspect_link(self, name: str, url: str) -> None:
        """Read the build files behind a requirement on a repository or an archive."""
        self._linked.add(name)
        if not url.partition("#")[0].endswith(".whl") and (package := self.declared(url)).cuda:
            self._describe(name, package.version or "0", package)

    def resolve(self, question: ResolveInput) -> Pins:
        for before, pins in self._answered:
            if answers(before, pins, question):
                return pins
        for before, error in self._failed:
            if before == question:
                raise error
        try:
            pins = self._resolve_by_date(question)
        except NoSolution as error:
            error.question = question
            self._failed.append((question, error))
            raise
        self._answered.append((question, pins))
        return pins

    def _resolve_by_date(self, question: ResolveInput) -> Pins:
        """An exempt pin may stay however new it is. If it must move, it gets no release later than its own time."""
        while True:
            pins = self._resolve(question)
            moved = _find_moved_pins(question, pins)
            if not moved:
                return pins
            offers = Offers(self.index, Platform("linux", question.cpu))
            from_default = {line: name for line, name in moved.items() if not pins[name].source}
            offers.fetch(set(from_default.values()))
            dates = dict(question.redated)
            for line, name in from_default.items():
                dates[name] = max(dates.get(name, question.as_of), offers.released(name, line.partition("==")[2]))
            exempt = tuple(line for line in question.exempt if line not in moved)
            question = question._replace(exempt=exempt, redated=tuple(dates.items()))

    def _resolve(self, question: ResolveInput) -> Pins:
        if question.python != self._last_python:
            self.progress(f"Resolving packages for Python {question.python}")
        self._last_python = question.python
        known = [row.name for row in self.matrix.packages.compiled_rows if re.fullmatch(r"[\w-]+", row.name)]
        stand_ins: list[dict[str, object]] = []
        for name in known:
            if name not in self._linked:
                stand_ins.append({"name": name, "requires-dist": [self.matrix.extensions.rules.framework]})
        while True:
            try:
                pins = self.uv.resolve(question._replace(metadata=(*self._metadata.values(), *stand_ins)))
            except NoSolution as error:
                if not self._read_unbuildable(error, question.python):
                    raise
                continue
            from_index = [pins[name] for name in known if name in pins and not pins[name].url]
            unread = [pin for pin in from_index if (pin.name, pin.version) not in self._metadata]
            if not [pin for pin in unread if self._read(pin.name, pin.version)]:
                return pins

    def _read_unbuildable(self, error: NoSolution, python: str) -> bool:
        """uv builds with this Python. If the image's is older, a failure here says nothing about it there."""
        if not error.unbuildable or error.unbuildable in self._metadata or error.unbuildable[0] in self._linked:
            return False
        older = numbers(python) < sys.version_info[:2]

        def builds_there(package: Declared) -> bool:
            return package.cuda or has_old_ranges(package) or (older and package.requires is not None)

        return self._read(*error.unbuildable, builds_there)

    def with_page_hashes(self, question: ResolveInput, pins: Pins) -> Pins:
        """uv gives no hashes for files on a page of links."""
        from envbuild.world.index import Index

        hashed = dict(pins)
        for page in question.pages:
            index = Index(page, self.uv.settings)
            for link in index.page(page):
                wheel, name = parse_wheel(link), link.package
                pin = hashed.get(name)
                if not pin or link.release != pin.version:
                    continue
                usable = (
                    wheel
                    and wheel.python in ("", question.python)
                    and wheel.platform in (None, ("linux", question.cpu))
                )
                if usable or not link.filename.endswith(".whl"):
                    hashed[name] = pin._replace(hashes=tuple({*pin.hashes, f"sha256:{index.sha256(link)}"}))
        return hashed

    def with_files(self, question: ResolveInput, pins: Pins) -> Pins:
        """`pins` are what `resolve` gave for that question."""
        for before, narrowed in self._with_files:
            if before is pins:
                return narrowed
        narrowed = self.uv.with_files(question._replace(metadata=tuple(self._metadata.values())), pins)
        self._with_files.append((pins, narrowed))
        return narrowed

    def _read(self, name: str, release: str, serves: Callable[[Declared], bool] = bool) -> bool:
        for link in self.index.links(name):
            number = re.fullmatch(r".+-(\d[^-]*)\.(tar\.gz|zip)", link.filename)
            if number and number[1] == release and serves(package := self.declared(link.url)):
                self._describe(name, release, package)
                return (name, release) in self._metadata
        return False

    def _describe(self, name: str, release: str, package: Declared) -> None:
        compiled = package.cuda or bool(self.matrix.packages.compiled(name))
        try:
            number = str(version(release))
            requires = [str(Requirement(corrected(line))) for line in package.requires or []]
        except (InvalidRequirement, ValueError):
            if not compiled:
                return
            number, requires = "0", []
        if compiled:
            requires.append(self.matrix.extensions.rules.framework)
        self._metadata[name, release] = {"name": name, "version": number, "requires-dist": requires}


def _find_moved_pins(question: ResolveInput, pins: Pins) -> dict[str, str]:
    """The exempt pins of those packages that kept none of theirs, each with its package."""
    if not question.as_of:
        return {}
    released = {name: pin.version for name, pin in pins.items() if pin.version and name not in question.undated}
    locked = {line: package_of(line) for line in question.exempt if package_of(line) in released}
    stayed = {name for line, name in locked.items() if within(released[name], "==" + line.partition("==")[2])}
    return {line: name for line, name in locked.items() if name not in stayed}
