"""The matrix's part on packages other than the frameworks."""

import re

from envbuild.core.versions import within
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.packages import Compiled, PackageRules, Replacement, SystemNeed
from envbuild.matrix.records.projects import ImageName, PythonFault, SourceBuild, SystemLibrary, Variants


class Packages:
    def __init__(self, layers: Layers) -> None:
        self.rules = layers.one(PackageRules, "packages", "packages")
        self.compiled_rows = layers.rows(Compiled, "compiled", "packages")
        self._system = layers.rows(SystemNeed, "system", "packages")
        self._mends = layers.rows(Replacement, "mend", "packages")
        self._conda = layers.rows(Replacement, "conda", "packages")

    def system(self, name: str, version: str) -> list[str]:
        packages: list[str] = []
        for row in self._system:
            if re.fullmatch(row.name, name) and (not version or within(version, row.versions)):
                packages += row.packages
        return packages

    def compiled(self, name: str) -> Compiled | None:
        return next((row for row in self.compiled_rows if re.fullmatch(row.name, name)), None)

    def mend(self, name: str) -> Replacement | None:
        return _applied(self._mends, name)

    def from_conda(self, name: str) -> Replacement | None:
        return _applied(self._conda, name)

    def is_cuda(self, name: str) -> bool:
        return bool(re.fullmatch(self.rules.cuda, name))

    def is_gpu_part(self, name: str) -> bool:
        return bool(re.fullmatch(self.rules.gpu_parts, name))

    def is_compiler(self, name: str) -> bool:
        return bool(re.fullmatch(self.rules.compiler, name))

    def is_framework(self, name: str) -> bool:
        return bool(re.fullmatch(self.rules.framework, name))

    def is_pinned_by_framework(self, name: str) -> bool:
        return self.is_cuda(name) or bool(re.fullmatch(self.rules.framework_pins, name))


class Projects:
    """The rows for reading whole projects and building their source packages."""

    def __init__(self, layers: Layers) -> None:
        self._sources = layers.rows(SourceBuild, "source", "projects")
        self._variants = layers.rows(Variants, "variants", "projects")
        self._images = layers.rows(ImageName, "image", "projects")
        self._apt = layers.rows(Replacement, "apt", "projects")
        self._libraries = layers.rows(SystemLibrary, "library", "projects")
        self._python_faults = layers.rows(PythonFault, "python_fault", "projects")

    def source_build(self, name: str) -> SourceBuild:
        return next((row for row in self._sources if re.fullmatch(row.name, name)), SourceBuild(name))

    def variants_among(self, names: list[str]) -> list[list[str]]:
        groups = []
        for row in self._variants:
            groups.append([name for name in names if re.fullmatch(row.name, name)])
        return groups

    def in_image(self, reference: str) -> list[str]:
        """The requirements that a Dockerfile's base image stands for."""
        requirements = []
        for row in self._images:
            if match := re.search(row.pattern, reference):
                requirements.append(match.expand(row.requirement))
        return requirements

    def from_apt(self, name: str) -> Replacement | None:
        return _applied(self._apt, name)

    def holding(self, soname: str) -> tuple[str, ...]:
        """The Debian packages for a shared library."""
        return next((row.packages for row in self._libraries if re.match(row.pattern, soname)), ())

    def pythons_without(self, error: str) -> str:
        return next((row.pythons for row in self._python_faults if re.search(row.pattern, error)), "")


def _applied(rows: list[Replacement], name: str) -> Replacement | None:
    for row in rows:
        if match := re.fullmatch(row.name, name):
            return row._replace(to=match.expand(row.to), system=match.expand(row.system))
    return None
