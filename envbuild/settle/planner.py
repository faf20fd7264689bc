"""From a request to a resolution: reading the project's files, and putting them to the solver."""

import os
from pathlib import Path
from typing import NamedTuple

from envbuild.core.findings import Finding
from envbuild.core.locked_plan import Held
from envbuild.folder.pins import Pins
from envbuild.folder.previous import PreviousLock
from envbuild.matrix.catalogue import Matrix
from envbuild.measure.on_demand import with_releases_measured
from envbuild.projects.normalise import Dependencies, normalise
from envbuild.projects.project import Project
from envbuild.projects.read import read_project
from envbuild.resolve.backend import BuildBackend
from envbuild.resolve.inputs import framework_specs
from envbuild.resolve.offers import Offers
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.resolving import resolve
from envbuild.resolve.uv import Uv
from envbuild.stack.request import DEFAULT_FOLDER, Hardware, Request
from envbuild.world.files import from_folder
from envbuild.world.processes import Show
from envbuild.world.settings import read_settings


class Draft(NamedTuple):
    request: Request
    kept: PreviousLock
    project: Project
    dependencies: Dependencies
    resolution: Resolution
    # What the advisers have to say of it, once it is settled.
    findings: tuple[Finding, ...] = ()
    held: tuple[Held, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def pins(self) -> Pins:
        return self.resolution.pins

    @property
    def python(self) -> str:
        return self.resolution.plan.python

    @property
    def releases(self) -> dict[str, str]:
        """Of the packages that come from an index."""
        return {name: pin.version for name, pin in self.pins.items() if pin.version}

    def has_stack_of(self, other: "Draft") -> bool:
        return (self.resolution.plan.stack, self.python) == (other.resolution.plan.stack, other.python)

    def reporting(self, findings: list[Finding] = [], held: list[Held] = [], notes: list[str] = []) -> "Draft":  # noqa: B006
        return self._replace(
            findings=(*self.findings, *findings), held=(*self.held, *held), notes=(*self.notes, *notes)
        )


class Planner:
    """One folder's request can be solved many times as it is changed. What was fetched is kept between those."""

    def __init__(
        self, request: Request, folder: Path, is_member: bool, hardware: Hardware, matrix: Matrix, progress: Show
    ) -> None:
        self.folder, self.hardware, self.matrix, self.progress = folder, hardware, matrix, progress
        self.in_code: tuple[str, ...] = ()  # the frameworks that the code uses, the likeliest to train first
        self._is_member = is_member
        self._backend = BuildBackend(folder, matrix, progress)
        project, dependencies = self.read(request)
        uv = Uv(read_settings()._replace(other_urls=project.urls()))
        specs = framework_specs(request, hardware, dependencies, matrix)
        self.matrix = with_releases_measured(specs, uv.index, matrix, progress)
        self.resolver = Resolver(uv, self.matrix, progress)

    def read_project(self, request: Request) -> Project:
        return read_project(request, self.folder, self.matrix, self._backend)

    def read(self, request: Request) -> tuple[Project, Dependencies]:
        project = self.read_project(request)
        dependencies = normalise(project, request, self.hardware.platform.cpu, self.matrix)
        return project, dependencies._replace(in_code=self.in_code)

    def solve(self, request: Request, kept: PreviousLock, current: Resolution | None) -> Draft:
        project, dependencies = self.read(request)
        resolution = resolve(self.as_typed(request), self.hardware, dependencies, kept, current, self.resolver)
        if current and current.plan.stack == resolution.plan.stack:  # the reasons for it still hold
            resolution = resolution._replace(plan=resolution.plan._replace(passed_over=current.plan.passed_over))
        return Draft(request, kept, project, dependencies, resolution)

    def offers(self, day: str = "") -> Offers:
        return Offers(self.resolver.index, self.hardware.platform, day)

    def as_typed(self, request: Request) -> Request:
        """For commands to paste, which name files from the current folder."""

        def from_here(path: str) -> str:
            return os.path.relpath(from_folder(self.folder, path))

        out = self.folder.name if self._is_member else str(self.folder)  # options cannot change one of several
        if out == DEFAULT_FOLDER and request.root == "..":
            out = ""
        return request._replace(
            driver=request.driver or self.hardware.driver,
            requirements=tuple(map(from_here, request.requirements)),
            entry=tuple(map(from_here, request.entry)),
            project=request.project and from_here(request.project),
            out=out,
        )
