"""Whether one package's libraries serve a GPU, and the driver that they need."""

import posixpath
import re
from typing import NamedTuple

from envbuild.audit.needs import cuda_majors, libraries_in_use
from envbuild.binaries.kernels import general_targets, library_support
from envbuild.binaries.library import Library
from envbuild.binaries.tree import BinaryTree
from envbuild.core.arch import Support, mismatch_cause, spell_targets, support
from envbuild.core.findings import FAIL, UNKNOWN, Finding
from envbuild.core.versions import at_least, major, numbers
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.drivers import judge_cuda_driver
from envbuild.stack.library_roles import alternative_for, as_judged, compiled_with, is_specialised, rule_for
from envbuild.stack.rules import applies, caught, ptx_only


class Package(NamedTuple):
    name: str
    libraries: dict[str, Library]


class Judge:
    def __init__(self, tree: BinaryTree, driver: str, lone: bool, matrix: Matrix) -> None:
        self.lone = lone  # a package that is the whole target is not optional
        self.driver, self.matrix, self.rules = driver, matrix, matrix.audit
        self.in_use = set(libraries_in_use(tree, matrix))
        self.majors = cuda_majors(tree, matrix)
        self.notes: list[str] = []

    def package(self, package: Package, gpu: Gpu) -> tuple[Support, list[Finding]]:
        package = package._replace(libraries=as_judged(package.name.split()[0], package.libraries, self.matrix))
        levels = {
            path: library_support(library.code.containers, gpu.capability)
            for path, library in package.libraries.items()
        }
        counted = self._counted(package, levels, gpu)
        level = min((levels[path] for path in counted), default=Support.NATIVE)
        weakest = [path for path in counted if levels[path] is level]
        if level is Support.NATIVE:
            return level, []
        path = max(weakest, key=lambda path: package.libraries[path].code.containers.total())
        file = posixpath.basename(path)
        owner = package.name if package.name == file else f"{file} in {package.name}"
        if level is Support.PTX:
            finding = self._ptx(owner, [package.libraries[path] for path in weakest], gpu)
            if finding.severity == FAIL:
                return Support.NONE, [finding]
            return level, [finding]
        targets = general_targets(package.libraries[path].code.containers)
        message = f"{owner} has no code for {gpu}: it is built for {spell_targets(targets)}."
        fix = f"Install a build of {package.name.split()[0]} that has {gpu.capability.sm}."
        return level, [Finding(mismatch_cause(targets, gpu.capability), FAIL, message, fix)]

    def _counted(self, package: Package, levels: dict[str, Support], gpu: Gpu) -> list[str]:
        """The libraries that this GPU cannot do without."""
        loaded = self._loaded(levels)
        optional = {}
        for path in loaded:
            if rule := rule_for(path, self.rules.optional):
                optional[path] = rule
        if len(optional) == len(loaded) and self.lone:
            return loaded
        for path, rule in optional.items():
            if not any(support(targets, gpu.capability) for targets in package.libraries[path].code.containers):
                self.notes.append(f"{posixpath.basename(path)} has no code for {gpu}, but {rule.reason}.")
        required = [path for path in loaded if path not in optional]
        if not any(levels[path] for path in required):
            return required
        return [path for path in required if levels[path] or not is_specialised(path, package.libraries[path])]

    def _loaded(self, levels: dict[str, Support]) -> list[str]:
        """Of a library's builds for different CUDAs, the package loads one: the best of those for the CUDA here."""
        builds, loaded = {}, []
        for path in levels:
            if cuda := alternative_for(path, self.matrix):
                builds[path] = cuda
            else:
                loaded.append(path)
        if builds:
            fitting = [path for path, cuda in builds.items() if major(cuda) in self.majors] or list(builds)
            loaded.append(max(reversed(fitting), key=lambda path: levels[path]))
        return loaded

    def is_optional(self, package: Package) -> bool:
        return not self.lone and all(rule_for(path, self.rules.optional) for path in package.libraries)

    def _ptx(self, owner: str, libraries: list[Library], gpu: Gpu) -> Finding:
        versions = []
        for library in libraries:
            versions += [isa for target, isa in library.code.ptx_isa.items() if target.runs_on(gpu.capability)]
        oldest = self.matrix.toolkit_writing(min(versions))
        newest = self.matrix.toolkit_writing(max(versions))
        for catch in self.matrix.catches:
            if oldest and catch.severity == FAIL and applies(catch, oldest.cuda, "", gpu):
                finding = caught(catch, owner, oldest.cuda, gpu)
                message = f"{owner} has only PTX from CUDA {oldest.cuda} for {gpu}. {finding.message}"
                return finding._replace(message=message)
        if self.driver and not newest:
            message = f"{owner} has only PTX for {gpu}, of a version newer than any toolkit in the matrix."
            return Finding("unknown-cuda", UNKNOWN, message, "Upgrade envbuild.")
        if self.driver and newest and not at_least(self.driver, newest.linux):
            message = (
                f"{owner} has only PTX from CUDA {newest.cuda} for {gpu}, which driver {self.driver} cannot compile."
            )
            return Finding("driver-too-old", FAIL, message, f"Move to driver {newest.linux} or later.")
        return ptx_only(owner, gpu)

    def driver_floor(self, packages: list[Package]) -> list[Finding]:
        """Machine code needs the first driver of the CUDA major that it is linked with, or that compiled it."""
        if not packages:
            return []
        for cuda in sorted(self.majors, reverse=True):
            user = f"The target uses CUDA {cuda}, which"
            if findings := judge_cuda_driver(user, str(cuda), "linux", self.driver, self.matrix):
                return findings
        return [finding for package in packages for finding in self._own_floor(package)]

    def _own_floor(self, package: Package) -> list[Finding]:
        """A package that links CUDA statically names no runtime. NVIDIA's libraries go with the runtime's major."""
        toolkit = re.compile("|".join(self.rules.cuda_libraries))
        cudas = [
            compiled_with(library, self.matrix)
            for path, library in package.libraries.items()
            if path in self.in_use and (self.lone or not toolkit.fullmatch(posixpath.basename(path)))
        ]
        cuda = max(filter(None, cudas), key=numbers, default="")
        if not cuda:
            return []
        user = f"{package.name} is built with CUDA {major(cuda)}, which"
        return judge_cuda_driver(user, cuda, "linux", self.driver, self.matrix)
