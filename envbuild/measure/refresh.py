"""Measure the releases that the matrix lacks, saving after each so that an interruption loses nothing."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.findings import UNKNOWN, WARN, Finding
from envbuild.core.versions import PLATFORMS, at_least, series, version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.matrix.gpu_wheels import FOLDER, place
from envbuild.matrix.names import FOLDER as NAMES
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.cuda import CudnnWheel, ToolkitRelease
from envbuild.matrix.records.frameworks import Build
from envbuild.matrix.records.projects import Provider
from envbuild.matrix.records.wheels import WheelBuild
from envbuild.measure import gpu_wheel, nvidia
from envbuild.measure.modules import read_provider
from envbuild.measure.names.fetch import refreshed_table
from envbuild.measure.rows import rows_as_toml
from envbuild.measure.wheel import Unreadable
from envbuild.world.files import write_text
from envbuild.world.index import Index
from envbuild.world.wheel_names import Link, Release, WheelFile, parse_wheel, releases

PARALLEL_READS = 4


class RefreshJob(NamedTuple):
    label: str
    run: Callable[[], Sequence[Any]]


class Table(NamedTuple):
    """A file of measured rows. `place` identifies a row and orders it."""

    file: str
    name: str
    kind: Any
    place: Callable[[Any], tuple[Any, ...]]


def _build_place(build: Build) -> tuple[Any, ...]:
    return version(build.version), build.index, PLATFORMS.index(build.platform), build.extra


CUDNN = Table("measured/cudnn", "wheel", CudnnWheel, lambda row: (row.cuda, row.cpu, version(row.version)))
TOOLKITS = Table("measured/toolkits", "release", ToolkitRelease, lambda row: (version(row.version),))
IMPORTS = Table("measured/imports", "provider", Provider, lambda row: (row.distribution,))


def _wheels_of(name: str) -> Table:
    return Table(f"{FOLDER}/{name}", "build", WheelBuild, place)


class Refresh:
    """`folder` is the layer to write. Rows that any layer has already measured are not read again."""

    def __init__(self, matrix: Matrix, index: Index, folder: Path, progress: Callable[[str], None]) -> None:
        self.matrix, self.index, self.folder, self.progress = matrix, index, folder, progress
        self.findings: list[Finding] = []
        self.measured: list[str] = []

    def framework(self, framework: Framework, versions: str = "", own_index: str | None = None) -> None:
        """`own_index` replaces the address of the framework's own index; empty leaves that index out."""
        table = Table(f"measured/{framework.name}", "build", Build, _build_place)
        self._run(table, list(self._framework_jobs(framework, versions, self.index, "")))
        root = framework.traits.index if own_index is None else own_index
        if not framework.traits.index or not root:
            return
        try:
            for toolkit in self.matrix.toolkits:
                folder = "cu" + toolkit.cuda.replace(".", "")
                index = Index(f"{root.rstrip('/')}/{folder}", self.index.settings)
                self._run(table, list(self._framework_jobs(framework, versions, index, folder)))
        except Unknown as error:
            fix = f"{framework.name}'s builds on that index stay as documented."
            self.findings.append(error.finding._replace(severity=WARN, fix=fix))

    def libraries(self) -> None:
        self._run(TOOLKITS, list(self._toolkit_jobs()))
        self._run(CUDNN, list(self._cudnn_jobs()))

    def modules(self) -> None:
        known = {row.distribution for row in self.matrix.imports.rows if row.source}
        rules, jobs = self.matrix.imports.rules, []
        for name in rules.well_known:
            if name not in known:
                jobs.append(
                    RefreshJob(f"the modules of {name}", partial(read_provider, name, rules.generic, self.index))
                )
        self._run(IMPORTS, jobs)

    def names(self, package: str) -> None:
        """The names of a package's new releases. They are saved together, since each is compared with the last."""
        known, label = self.matrix.names, f"the names of {package}"
        try:
            text = refreshed_table(known.packages[package], known.table(package), self.index)
        except (Unreadable, Unknown) as error:
            self._failed(label, error)
            return
        if text:
            self._save(label, f"{NAMES}/{package}.txt", text)

    def package(self, name: str, versions: str = "") -> None:
        """A GPU package's releases on the default index: those that are named, or else all that the matrix covers."""
        versions = versions or f">={self.matrix.gpu_wheels.traits(name).oldest}"
        self._run(_wheels_of(name), list(self._package_jobs(name, versions)))

    def named_package(self, name: str, versions: str) -> None:
        """Of a package that the matrix does not follow, only the newest release that is asked for."""
        listed = [release.version for release in releases(self.index.wheels(name)) if release.platform.os == "linux"]
        matching = [number for number in listed if within(number, versions)]
        if not matching:
            message = f"The index has no Linux wheel of {name}{versions}."
            self.findings.append(Finding("not-measured", UNKNOWN, message, "Check its name and version."))
        elif name in self.matrix.gpu_wheels.measured:
            self.package(name, versions)
        else:
            self.package(name, f"=={matching[-1]}")

    def locked_wheel(self, name: str, release: str, link: Link, hashes: tuple[str, ...]) -> None:
        """One file, from wherever it is. Its row is found again by its hash."""
        wheel = parse_wheel(link)
        cpu = wheel.platform.cpu if wheel and wheel.platform else ""
        build = WheelBuild(release, cpu, hashes=hashes, source=link.filename)
        self._run(_wheels_of(name), [RefreshJob(link.filename, partial(self._read_wheel, name, link, build))])

    def _package_jobs(self, name: str, versions: str) -> Iterator[RefreshJob]:
        by_cpu: dict[tuple[str, str], list[WheelFile]] = {}
        for wheel in self.index.wheels(name):
            if within(wheel.version, versions) and not (wheel.platform and wheel.platform.os != "linux"):
                cpu = wheel.platform.cpu if wheel.platform else ""
                by_cpu.setdefault((wheel.version, cpu), []).append(wheel)
        for (number, cpu), wheels in by_cpu.items():
            release = Release(number, wheels[0].platform or PLATFORMS[0], tuple(wheels))
            pythons = release.pythons if all(wheel.python for wheel in wheels) else ()
            rows = [row for row in self.matrix.gpu_wheels.rows(name) if not row.hashes]
            known = [row for row in rows if (row.version, row.cpu) == (number, cpu)]
            label = f"{name} {number} for {cpu or 'any CPU'}"
            listed = [row._replace(pythons=pythons, yanked=release.yanked) for row in known]
            if not known:
                sample = _as_installers_prefer(release)
                build = WheelBuild(number, cpu, pythons=pythons, yanked=release.yanked, source=sample.filename)
                yield RefreshJob(label, partial(self._read_wheel, name, sample, build))
            elif listed != known:
                yield RefreshJob(label, partial(list, listed))

    def _read_wheel(self, name: str, file: WheelFile | Link, build: WheelBuild) -> list[WheelBuild]:
        with self.index.open(file) as archive:
            return gpu_wheel.read(archive, name, build, self.matrix)

    def _framework_jobs(self, framework: Framework, versions: str, index: Index, folder: str) -> Iterator[RefreshJob]:
        listed = []
        for row in framework.distributions:
            wheels = (wheel for wheel in index.wheels(row.name) if wheel.local == folder)
            listed += [release for release in releases(wheels) if within(release.version, row.versions)]
        if not listed and not folder:
            raise Unknown("index-unreachable", f"The index has no {framework.name}.", "Check its address and login.")
        for release in listed:
            if not (within(release.version, versions) and at_least(release.version, framework.traits.oldest)):
                continue
            rows = framework.rows.get(release.version, [])
            known = [b for b in rows if b.source and b.platform == release.platform and b.index == folder]
            build = f"{release.version}+{folder}" if folder else release.version
            label = f"{framework.name} {build} for {release.platform}"
            if not known:
                yield RefreshJob(label, partial(self._read_builds, framework, release, index, folder))
            elif changed := _changed_in_listing(known, release):
                yield RefreshJob(label, partial(list, changed))

    def _read_builds(self, framework: Framework, release: Release, index: Index, folder: str) -> list[Build]:
        try:
            reader = importlib.import_module(f"envbuild.measure.{framework.name}")
        except ModuleNotFoundError:
            raise Unreadable("envbuild has no wheel reader for this framework") from None
        sample = release.sample
        builds = []
        for read in reader.read(release, index, self.matrix.wheels):
            build = read._replace(index=folder, glibc=read.glibc or sample.glibc, source=read.source or sample.filename)
            builds.append(_as_listed(build, release))
        return builds

    def _toolkit_jobs(self) -> Iterator[RefreshJob]:
        wheels = self.matrix.wheels
        listed = [r for r in releases(self.index.wheels(wheels.metapackage)) if r.platform == PLATFORMS[0]]
        known = {row.version for row in self.matrix.toolkit_releases}
        for release in {series(r.version): r for r in listed if not r.yanked}.values():
            if release.version not in known:
                yield RefreshJob(
                    f"CUDA {release.version}", partial(_one, nvidia.read_toolkit, release, self.index, wheels)
                )

    def _cudnn_jobs(self) -> Iterator[RefreshJob]:
        known = {CUDNN.place(row): row for row in reversed(self.matrix.all_cudnn_wheels)}
        for cuda in (row.cuda for row in self.matrix.majors):
            for release in releases(w for w in self.index.wheels(f"{self.matrix.wheels.cudnn}-cu{cuda}") if w.glibc):
                row = known.get((cuda, release.platform.cpu, version(release.version)))
                label = f"cuDNN {release.version} for CUDA {cuda} on {release.platform}"
                if row is None and not release.yanked:
                    yield RefreshJob(label, partial(_one, nvidia.read_cudnn, release, self.index, cuda))
                elif row and row.yanked != release.yanked:
                    yield RefreshJob(label, partial(list, [row._replace(yanked=release.yanked)]))

    def _run(self, table: Table, jobs: list[RefreshJob]) -> None:
        held = Layers([self.folder]).rows(table.kind, table.name, table.file) if jobs else []
        rows = {table.place(row): row for row in held}
        pool = ThreadPoolExecutor(PARALLEL_READS)
        try:
            for job, result in [(job, pool.submit(job.run)) for job in jobs]:
                try:
                    rows.update({table.place(row): row for row in result.result()})
                except (Unreadable, Unknown, ValueError) as error:
                    self._failed(job.label, error)
                    continue
                text = rows_as_toml(table.name, (rows[place] for place in sorted(rows)), "envbuild matrix refresh")
                self._save(job.label, f"{table.file}.toml", text)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def _save(self, label: str, file: str, text: str) -> None:
        write_text(self.folder / file, text)
        self.measured.append(label)
        self.progress(f"measured {label}")

    def _failed(self, label: str, error: Exception) -> None:
        message = f"{label} could not be measured: {str(error).rstrip('.')}."
        self.findings.append(Finding("not-measured", UNKNOWN, message, "Refresh again to retry it."))


def _as_installers_prefer(release: Release) -> WheelFile:
    """The wheel for the newest glibc. One for older systems beside it can be a CPU build."""
    usable = sorted(wheel for wheel in release.wheels if wheel.yanked == release.yanked)
    return max(usable, key=lambda wheel: version(wheel.glibc or "0"))


def _one(read: Callable[..., Any], *arguments: Any) -> list[Any]:
    return [read(*arguments)]


def _as_listed(build: Build, release: Release) -> Build:
    """Releases gain Pythons and get yanked after they are measured; the listing alone shows both."""
    return build._replace(pythons=release.pythons or build.pythons, yanked=release.yanked)


def _changed_in_listing(builds: list[Build], release: Release) -> list[Build]:
    changed = []
    for build in builds:
        listed = _as_listed(build, release)
        if listed != build:
            changed.append(listed)
    return changed
