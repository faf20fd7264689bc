"""Searching the matrix for stacks that run."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.findings import FAIL, OK, RANK, WARN, Finding, verdict
from envbuild.core.versions import major, numbers, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.frameworks import Build
from envbuild.stack.drivers import compat_packages
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.rules import judge, unusable
from envbuild.stack.stack import Stack, as_installed, as_lockable


class Judged(NamedTuple):
    stack: Stack
    findings: list[Finding]

    @property
    def verdict(self) -> str:
        return verdict(self.findings)

    @property
    def runs(self) -> bool:
        return self.verdict in (OK, WARN)


def matching_releases(wanted: FrameworkSpec) -> list[str]:
    """Newest first. A yanked release counts only if nothing else matches, as with pip."""
    framework = wanted.framework
    matching = [release for release in framework.releases if within(release, wanted.versions)]
    if not matching:
        known = f"{framework.releases[-1]} to {framework.releases[0]}" if framework.releases else "none"
        raise Unknown(
            "unknown-release",
            f"The matrix has no {wanted.label}. Its releases of {framework.name} are {known}.",
            "If that release is new, `envbuild matrix refresh` measures it.",
        )
    offered = [release for release in matching if not _is_yanked(framework.rows[release])]
    return offered or matching


def _is_yanked(builds: Iterable[Build]) -> bool:
    return any(build.yanked for build in builds)


def platform_builds(wanted: FrameworkSpec, release: str) -> list[Build]:
    return [build for build in wanted.framework.builds(release) if build.platform == wanted.platform]


def options(wanted: FrameworkSpec, release: str, matrix: Matrix) -> list[Judged]:
    """Every way to install a release as asked, best first."""
    builds = [
        b for b in platform_builds(wanted, release) if not (b.elsewhere or (b.index and wanted.request.pypi_only))
    ]
    stacks = (_installable(wanted, build, matrix) for build in builds)
    return best_first(_judged(wanted, stack, matrix) for stack in stacks if stack)


def best_first(judged: Iterable[Judged]) -> list[Judged]:
    """By verdict, then the default index, then the CUDA major that most drivers run, then its newest minor."""

    def order(judged: Judged) -> tuple[object, ...]:
        stack, cuda = judged.stack, judged.stack.cuda or "0"
        return (
            RANK[judged.verdict],
            bool(stack.compat),
            bool(stack.build.index),
            major(cuda),
            [-n for n in numbers(cuda)],
        )

    return sorted(judged, key=order)


def first_running(wanted: FrameworkSpec, releases: Iterable[str], matrix: Matrix) -> Judged | None:
    best = (judged for release in releases for judged in options(wanted, release, matrix)[:1])
    return next((judged for judged in best if judged.runs), None)


def python_findings(wanted: FrameworkSpec, stack: Stack) -> Iterator[Finding]:
    pythons = stack.build.pythons
    if wanted.python and pythons and wanted.python not in pythons:
        message = f"{stack} has no wheel for Python {wanted.python}; it has {', '.join(pythons)}."
        yield Finding("python-mismatch", FAIL, message)


def _installable(wanted: FrameworkSpec, build: Build, matrix: Matrix) -> Stack | None:
    if wanted.platform.os == "linux" or wanted.framework.traits.cuda_is_built_in:
        return as_lockable(wanted, build, matrix)
    return as_installed(wanted, build, matrix)  # on Windows people install the toolkit themselves


def _judged(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> Judged:
    findings = judge(stack, wanted.gpus, wanted.driver, matrix)
    if wanted.request.forward_compat:
        stack, findings = with_forward_compat(wanted, Judged(stack, findings), matrix)
    return Judged(stack, [*unusable(stack, matrix), *findings, *python_findings(wanted, stack)])


def with_forward_compat(wanted: FrameworkSpec, plain: Judged, matrix: Matrix) -> Judged:
    """The package is added only where the driver is too old without it, and new enough with it."""
    if not _driver_is_too_old(plain.findings):
        return plain
    for compat in compat_packages(wanted, matrix)[:1]:
        stack = plain.stack._replace(compat=compat)
        findings = judge(stack, wanted.gpus, wanted.driver, matrix)
        if not _driver_is_too_old(findings):
            return Judged(stack, findings)
    why = f"No forward-compatibility package that is new enough serves driver {wanted.driver} on this GPU."
    first, *others = plain.findings
    return Judged(plain.stack, [first._replace(fix=f"{first.fix}\n{why}".strip()), *others])


def _driver_is_too_old(findings: list[Finding]) -> bool:
    return any(finding.cause == "driver-too-old" and finding.severity == FAIL for finding in findings)
