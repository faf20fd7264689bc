"""Judging the GPU code in a tree, package by package."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.audit.gpu_code import Judge, Package
from envbuild.audit.loader import Loading
from envbuild.audit.search import Loader
from envbuild.binaries.kernels import general_targets, library_support
from envbuild.binaries.library import Library
from envbuild.binaries.tree import BinaryTree
from envbuild.core.arch import Support, format_targets
from envbuild.core.findings import FAIL, UNKNOWN, Finding, ranked
from envbuild.core.versions import OCI_CPUS, major
from envbuild.machine.installed import installed_frameworks
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.drivers import judge_gpu_driver

LEVELS = {Support.NATIVE: "machine-code", Support.PTX: "ptx", Support.NONE: "none"}


class JudgedFile(NamedTuple):
    path: str
    archs: list[str]
    general: str  # the architecture list that it was built with
    containers: int
    support: dict[str, str]  # by GPU


class JudgedPackage(NamedTuple):
    name: str
    support: dict[str, str]
    files: list[JudgedFile]


class ServedGpu(NamedTuple):
    capability: str
    architecture: str
    support: str
    examples: str


class Audit(NamedTuple):
    findings: list[Finding]
    packages: list[JudgedPackage]
    serves: list[ServedGpu]
    notes: list[str]


def audit(tree: BinaryTree, gpus: tuple[Gpu, ...], driver: str, loader: Loader | None, matrix: Matrix) -> Audit:
    """`loader` is None for a lone library or wheel, which is judged on its own code."""
    packages = _packages(tree)
    loading = Loading(tree, loader, matrix) if loader else None
    lost = loading.lost if loading else set()
    findings = [
        Finding("unreadable", UNKNOWN, f"{path} cannot be read: {why}.", "Install or download it again.")
        for path, why in tree.corrupt.items()
        if path not in lost
    ]
    # A package that has lost its GPU library is not a CPU build.
    if not packages and not findings and not lost:
        findings.append(_no_gpu_code(tree, gpus))
    on_cpu, on_gpu = _frameworks(tree, lost, matrix)
    if packages and gpus and on_cpu and not on_gpu:
        message = f"{' and '.join(on_cpu)} is a CPU build. The GPU code here belongs to other packages."
        findings.append(Finding("cpu-build", FAIL, message, "`envbuild check` gives the build to install."))
    judge = Judge(tree, driver, len(packages) == 1, matrix)
    untold = {package.name: package for package in packages}  # whose need of a later driver has not been named
    for gpu in gpus:
        findings += judge_gpu_driver(gpu, driver) + _wrong_cpu(packages, gpu)
        for package in packages:
            _, found = judge.package(package, gpu)
            findings += found
            if any(finding.cause == "driver-too-old" for finding in found):
                untold.pop(package.name, None)
    findings += _foreign(tree, packages)
    findings += judge.driver_floor(list(untold.values()))
    notes = [*dict.fromkeys(judge.notes), *(f"{name} is a CPU build." for name in on_cpu)]
    if loading:
        findings += loading.findings
        notes += loading.notes
    notes += [f"Not read: {kind}, such as {path}." for kind, path in tree.unread.items()]
    detail = [_describe(package, gpus, judge) for package in packages]
    return Audit(ranked(findings), detail, list(_serves(packages, judge)), notes)


def _no_gpu_code(tree: BinaryTree, gpus: tuple[Gpu, ...]) -> Finding:
    if tree.unread:
        skipped = "; ".join(f"{kind}, such as {path}" for kind, path in tree.unread.items())
        fix = "Give a wheel or a linked folder by its own path. Only Linux libraries can be audited."
        return Finding("not-covered", UNKNOWN, f"No GPU code was found, and some files were not read: {skipped}.", fix)
    fix = "If it should have some, a CPU build was installed; `envbuild check` gives the right one."
    cause, severity = ("cpu-build", FAIL) if gpus else ("no-gpu-code", UNKNOWN)
    return Finding(cause, severity, "The target holds no GPU code.", fix)


def _wrong_cpu(packages: list[Package], gpu: Gpu) -> list[Finding]:
    """For a GPU that comes with its CPU."""
    wrong = [package for package in packages if gpu.cpu and _cpus(package) and gpu.cpu not in _cpus(package)]
    if not wrong:
        return []
    more = f" (as are {len(wrong) - 1} more)" if len(wrong) > 1 else ""
    message = (
        f"{wrong[0].name} is built for {min(_cpus(wrong[0]))}{more}, and the {gpu.name} comes with an {gpu.cpu} CPU."
    )
    return [
        Finding("wrong-cpu", FAIL, message, f"Take the builds for {gpu.cpu}, as `envbuild make` does for this GPU.")
    ]


def _foreign(tree: BinaryTree, packages: list[Package]) -> list[Finding]:
    """A wheel that claims to serve any CPU can be installed among those of another."""
    usual = Counter(tree.libraries[path].cpu for path in tree.owners if path in tree.libraries).most_common(1)
    findings = []
    for cpu, _ in usual:
        for package in packages:
            if not set(package.libraries).isdisjoint(tree.owners) and _cpus(package) and cpu not in _cpus(package):
                message = f"{package.name} is built for {min(_cpus(package))}, and most libraries here for {cpu}."
                findings.append(Finding("wrong-cpu", FAIL, message, f"Install a release that is built for {cpu}."))
    return findings


def _cpus(package: Package) -> set[str]:
    return {library.cpu for library in package.libraries.values()}.intersection(OCI_CPUS)


def _frameworks(tree: BinaryTree, lost: set[str], matrix: Matrix) -> tuple[list[str], list[str]]:
    """The installed frameworks that have no GPU code, and those that have."""
    with_code = [path for path, library in tree.libraries.items() if library.code.containers]
    # conda keeps a framework's large libraries outside its Python package.
    files = [posixpath.basename(path) for path in with_code]
    on_gpu = []
    for name in matrix.framework_names:
        if any(file.startswith(f"lib{name}_") for file in files):
            on_gpu.append(name)
    on_cpu = []
    for installed in installed_frameworks(tree.packages, matrix):
        own = {path for path in tree.owners if tree.package_of(path) in installed.parts}
        readable = own.intersection(tree.libraries)
        if own.intersection(with_code):
            on_gpu.append(installed.framework.name)
        elif readable and installed.framework.name not in on_gpu and own.isdisjoint([*tree.corrupt, *lost]):
            on_cpu.append(min(tree.owners[path] for path in readable))
    return on_cpu, on_gpu


def _packages(tree: BinaryTree) -> list[Package]:
    """A library that no Python package owns stands for itself."""
    grouped: dict[str, dict[str, Library]] = defaultdict(dict)
    for path, library in sorted(tree.libraries.items()):
        if library.code.containers:
            grouped[tree.owners.get(path) or posixpath.basename(path)][path] = library
    return [Package(*item) for item in sorted(grouped.items())]


def _describe(package: Package, gpus: tuple[Gpu, ...], judge: Judge) -> JudgedPackage:
    if judge.is_optional(package):
        support = {gpu.name: "optional" for gpu in gpus}
    else:
        support = {gpu.name: LEVELS[judge.package(package, gpu)[0]] for gpu in gpus}
    files = [_describe_file(path, library, gpus) for path, library in package.libraries.items()]
    return JudgedPackage(package.name, support, files)


def _describe_file(path: str, library: Library, gpus: tuple[Gpu, ...]) -> JudgedFile:
    containers = library.code.containers
    return JudgedFile(
        path=path,
        archs=[str(target) for target in sorted(library.code.stubs.union(*containers))],
        general=format_targets(general_targets(containers)),
        containers=containers.total(),
        support={gpu.name: LEVELS[library_support(containers, gpu.capability)] for gpu in gpus},
    )


def _serves(packages: list[Package], judge: Judge) -> Iterator[ServedGpu]:
    if not packages:
        return
    gpus = judge.matrix.gpus
    for capability, arch in sorted(gpus.architectures.items()):
        gpu = gpus.of_capability(capability)
        level = min(judge.package(package, gpu)[0] for package in packages)
        dropped = arch.last_cuda and any(cuda > major(arch.last_cuda) for cuda in judge.majors)
        if level is Support.NONE or dropped:
            continue
        models = [model for model in gpus.models if model.capability == capability]
        models.sort(key=lambda model: (model.name not in gpus.typical, model.kind != "data-centre"))
        yield ServedGpu(
            str(capability), arch.architecture, LEVELS[level], ", ".join(model.name for model in models[:4])
        )
