"""Which CUDA libraries the files of a tree need."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.binaries.tree import BinaryTree
from envbuild.machine.installed import installed_frameworks
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.frameworks import Build
from envbuild.stack.library_roles import compiled_with, rule_for
from envbuild.stack.sonames import opened_libraries
from envbuild.stack.stack import Stack


class DriverNeed(NamedTuple):
    soname: str
    path: str  # of the library that links it
    owner: str  # that library's package and version, or else its path

    @property
    def is_nvidias(self) -> bool:
        return self.owner.startswith("nvidia-")


class Opened(NamedTuple):
    """A library that TensorFlow or JAX opens by name. Their files do not list it, and the matrix does."""

    soname: str
    paths: list[str]  # the framework's libraries, any of which may open it
    owner: str


def libraries_in_use(tree: BinaryTree, matrix: Matrix) -> list[str]:
    rules = (*matrix.audit.optional, *matrix.audit.alternatives)
    return [path for path in tree.libraries if not rule_for(path, rules) and "/stubs/" not in path]


def cuda_majors(tree: BinaryTree, matrix: Matrix) -> set[int]:
    """The CUDA majors that libraries are linked with."""
    majors = set()
    for path in libraries_in_use(tree, matrix):
        for name in tree.libraries[path].links.needed:
            if match := re.fullmatch(r"libcu(?:dart|blas)[-.]?\w*\.so\.(\d+).*", name):
                majors.add(int(match[1]))
    return majors


def linked_needs(tree: BinaryTree, in_use: list[str], matrix: Matrix) -> Iterator[DriverNeed]:
    cuda = re.compile("|".join(matrix.audit.cuda_libraries))
    for path in in_use:
        for soname in filter(cuda.fullmatch, tree.libraries[path].links.needed):
            yield DriverNeed(soname, path, tree.owners.get(path) or path)


def measured_needs(tree: BinaryTree, matrix: Matrix) -> Iterator[Opened]:
    """What other packages open by name, as their rows have it. A build with a local version is another wheel."""
    for name, release in tree.packages.items():
        if name not in matrix.gpu_wheels.with_rows or not re.fullmatch(r"\d+(\.\d+)*(\.post\d+)?", release):
            continue
        paths = [path for path in tree.libraries if tree.package_of(path) == name]
        with_code = [tree.libraries[path] for path in paths if tree.libraries[path].code.containers]
        linked = {soname.partition(".")[0] for path in paths for soname in tree.libraries[path].links.needed}
        for library in with_code[:1]:
            for row in matrix.gpu_wheels.of_release(name, release, library.cpu):
                # The same release is also built for other CUDAs, on other indexes.
                if row.cuda and row.cuda in (compiled_with(library, matrix) for library in with_code):
                    unlinked = [soname for soname in row.loads if soname.partition(".")[0] not in linked]
                    yield from (Opened(soname, paths, f"{name} {release}") for soname in unlinked)


def opened_needs(tree: BinaryTree, in_use: list[str], matrix: Matrix) -> Iterator[Opened]:
    for installed in installed_frameworks(tree.packages, matrix):
        framework = installed.framework
        paths = [path for path in in_use if tree.package_of(path) in installed.parts]
        with_code = {tree.package_of(path) for path in paths if tree.libraries[path].code.containers}
        if not with_code or installed.version not in framework.rows:
            continue
        builds = [build for build in framework.builds(installed.version) if build.cuda and build.platform.os == "linux"]
        if not builds:
            continue
        build = _installed_build(builds, with_code)
        for soname in opened_libraries(Stack(framework, build, build.cuda, build.cudnn), matrix):
            yield Opened(soname, paths, f"{framework.name} {build.version}")


def _installed_build(builds: list[Build], packages: set[str]) -> Build:
    """The build whose extra is in a package's name, as in jax-cuda12-plugin, or else the first."""
    for build in builds:
        if any(f"-{build.extra}-" in package for package in packages):
            return build
    return builds[0]
