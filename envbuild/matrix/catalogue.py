"""The whole matrix. Files are read and checked when first needed, so `check` reads only its own framework."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.core.arch import Target
from envbuild.core.versions import agree, major, numbers, series, version, within
from envbuild.matrix.extensions import Extensions
from envbuild.matrix.framework import Framework
from envbuild.matrix.gpu_wheels import GpuWheels
from envbuild.matrix.gpus import Gpus
from envbuild.matrix.imports import Imports
from envbuild.matrix.overlays import Layers
from envbuild.matrix.packages import Packages, Projects
from envbuild.matrix.records.cuda import (
    Catch,
    Compat,
    CondaSet,
    CudnnRange,
    CudnnWheel,
    Feature,
    Sonames,
    Toolkit,
    ToolkitRelease,
    ToolkitWheels,
)
from envbuild.matrix.records.faults import AuditRules, Symptom
from envbuild.matrix.records.frameworks import Sweep
from envbuild.matrix.records.packages import Archived, Base, Python
from envbuild.matrix.records.remedies import GpuPackage, LibraryWheel, RemedyRules
from envbuild.matrix.records.rules import Rule
from envbuild.matrix.records.running import CacheRow, JobVariable, Launcher, RunningRules, TrialRows
from envbuild.matrix.records.validated import Validation
from envbuild.matrix.schema import PATTERN, record, value_of

if TYPE_CHECKING:
    from envbuild.matrix.names import Names


class Matrix:
    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = tuple(folders)
        self._layers = layers = Layers(folders)
        self._frameworks: dict[str, Framework] = {}
        self.toolkits = layers.rows(Toolkit, "toolkit", "cuda")
        self.majors = layers.rows(Toolkit, "major", "cuda")
        self.catches = layers.rows(Catch, "catch", "cuda")
        self.conda_sets = layers.rows(CondaSet, "conda", "cuda")
        self.compats = layers.rows(Compat, "compat", "cuda")
        self.wheels = layers.one(ToolkitWheels, "wheels", "cuda")
        self.soname_rows = layers.rows(Sonames, "sonames", "cuda")

    @cached_property
    def gpus(self) -> Gpus:
        return Gpus(self._layers)

    @cached_property
    def framework_names(self) -> list[str]:
        return self._layers.names("frameworks")

    def framework(self, name: str) -> Framework:
        if name not in self._frameworks:
            self._frameworks[name] = Framework(name, self._layers)
        return self._frameworks[name]

    @cached_property
    def families(self) -> tuple[str, ...]:
        """The packages that are built for one release of a framework."""
        return tuple({row.name: None for name in self.framework_names for row in self.framework(name).family})

    def by_usual_name(self, releases: Mapping[str, str]) -> dict[str, str]:
        """Public releases, with a framework's other distributions, such as its CPU build, under its own name too."""
        named = {name: release.partition("+")[0] for name, release in releases.items()}
        for name in releases:
            if (renamed := self.packages.mend(name)) and renamed.to in self.framework_names:
                named[renamed.to] = named[name]
        return named

    def framework_called(self, name: str) -> Framework | None:
        if name in self.framework_names:
            return self.framework(name)
        return next((f for f in map(self.framework, self.framework_names) if name in f.traits.aliases), None)

    def toolkit(self, cuda: str) -> Toolkit | None:
        return next((row for row in self.toolkits if row.cuda == series(cuda)), None)

    def toolkit_writing(self, ptx_isa: tuple[int, int]) -> Toolkit | None:
        """The first toolkit whose driver reads this version of PTX."""
        able = [row for row in self.toolkits if row.ptx_isa and numbers(row.ptx_isa) >= ptx_isa]
        return min(able, key=lambda row: numbers(row.cuda), default=None)

    def major(self, cuda: str) -> Toolkit | None:
        return next((row for row in self.majors if major(row.cuda) == major(cuda)), None)

    def sonames(self, cuda: str) -> tuple[str, ...]:
        return next((row.names for row in self.soname_rows if within(cuda, row.cuda)), ())

    def cudnn_targets(self, cudnn: str, cuda: str, cpu: str) -> tuple[Target, ...] | None:
        """Measured if that wheel was read, documented otherwise, None if there is no such cuDNN."""
        measured = (wheel.archs for wheel in self.cudnn_wheels(cuda, cpu) if agree(wheel.version, cudnn))
        ranges = (row.archs for row in self._cudnn_ranges if within(cudnn, row.cudnn) and within(cuda, row.cuda))
        return next(measured, None) or next(ranges, None)

    def cudnn_wheels(self, cuda: str, cpu: str) -> list[CudnnWheel]:
        """Newest first."""
        wanted = str(major(cuda))
        return [wheel for wheel in self.all_cudnn_wheels if wheel.cuda == wanted and wheel.cpu == cpu]

    @cached_property
    def all_cudnn_wheels(self) -> list[CudnnWheel]:
        rows = self._layers.rows(CudnnWheel, "wheel", "measured/cudnn")
        return sorted(rows, key=lambda row: version(row.version), reverse=True)

    @cached_property
    def _cudnn_ranges(self) -> list[CudnnRange]:
        return self._layers.rows(CudnnRange, "range", "cudnn")

    @cached_property
    def toolkit_releases(self) -> list[ToolkitRelease]:
        """Newest first."""
        rows = self._layers.rows(ToolkitRelease, "release", "measured/toolkits")
        return sorted(rows, key=lambda row: version(row.version), reverse=True)

    @cached_property
    def features(self) -> list[Feature]:
        return self._layers.rows(Feature, "feature", "cuda")

    @cached_property
    def running(self) -> RunningRules:
        return self._layers.one(RunningRules, "running", "running")

    @cached_property
    def trial(self) -> TrialRows:
        return self._layers.one(TrialRows, "trial", "running")

    @cached_property
    def caches(self) -> list[CacheRow]:
        return self._layers.rows(CacheRow, "cache", "running")

    @cached_property
    def job_variables(self) -> list[JobVariable]:
        return self._layers.rows(JobVariable, "variable", "running")

    @cached_property
    def launchers(self) -> list[Launcher]:
        return self._layers.rows(Launcher, "launcher", "running")

    @cached_property
    def sweeps(self) -> list[Sweep]:
        return self._layers.rows(Sweep, "sweep", "measured/sweep")

    @cached_property
    def bases(self) -> list[Base]:
        return self._layers.rows(Base, "base", "bases")

    @cached_property
    def archived(self) -> list[Archived]:
        return self._layers.rows(Archived, "archived", "bases")

    @cached_property
    def pythons(self) -> dict[str, str]:
        """Each Python's month of release, in order of preference."""
        return {row.python: row.released for row in self._layers.rows(Python, "python", "bases")}

    @cached_property
    def packages(self) -> Packages:
        return Packages(self._layers)

    @property
    def rules(self) -> list[Rule]:
        return self._layers.rules

    def rules_for(self, name: str, release: str, when: str = "") -> list[Rule]:
        return [rule for rule in self.rules if rule.when == when and rule.is_about(name, release)]

    @cached_property
    def extensions(self) -> Extensions:
        return Extensions(self._layers)

    @cached_property
    def imports(self) -> Imports:
        return Imports(self._layers)

    @cached_property
    def names(self) -> "Names":
        from envbuild.matrix.names import Names  # `check` has no use for it

        return Names(self._layers)

    @cached_property
    def projects(self) -> Projects:
        return Projects(self._layers)

    @cached_property
    def validations(self) -> list[Validation]:
        return sorted(set(self._layers.rows(Validation, "run", "validated")))

    @cached_property
    def gpu_wheels(self) -> GpuWheels:
        return GpuWheels(self._layers)

    @cached_property
    def audit(self) -> AuditRules:
        return self._layers.one(AuditRules, "audit", "audit")

    @cached_property
    def symptoms(self) -> list[Symptom]:
        return self._layers.rows(Symptom, "symptom", "symptoms")

    @cached_property
    def smoke_symptoms(self) -> list[Symptom]:
        """Those that travel into an image. Reading a row compiles its patterns, which `make` need not do for all."""
        rows = self._layers.tables("symptom", "symptoms")
        return [record(Symptom, row, where) for where, row in rows if not isinstance(row, dict) or "in_smoke" in row]

    @cached_property
    def gpu_packages(self) -> list[GpuPackage]:
        return self._layers.rows(GpuPackage, "package", "remedies")

    @cached_property
    def library_wheels(self) -> list[LibraryWheel]:
        return self._layers.rows(LibraryWheel, "library", "remedies")

    @cached_property
    def remedies(self) -> RemedyRules:
        return self._layers.one(RemedyRules, "remedies", "remedies")

    @cached_property
    def harmless(self) -> list[str]:
        return [value_of(PATTERN, pattern, where) for where, pattern in self._layers.tables("harmless", "symptoms")]
