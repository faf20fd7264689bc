"""`check`: judge the one combination that a request describes."""

from envbuild.core.findings import FAIL, UNKNOWN, Finding, ranked
from envbuild.core.versions import agree, numbers, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.frameworks import Build
from envbuild.stack.alternatives import alternatives, with_alternatives
from envbuild.stack.plan import Outcome, plan_for
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.rules import judge, plain_install_findings, unusable
from envbuild.stack.search import (
    Judged,
    best_first,
    matching_releases,
    platform_builds,
    python_findings,
    with_forward_compat,
)
from envbuild.stack.stack import Stack, as_installed


def check(wanted: FrameworkSpec, matrix: Matrix) -> Outcome:
    releases = matching_releases(wanted)
    if wanted.cuda == "cpu":
        message = f"A CPU build of {wanted.framework.name} never uses a GPU, whatever CUDA is installed."
        return refusal([Finding("cpu-build", FAIL, message)], wanted, releases[0], matrix)
    described = []
    for release in releases:
        if builds := _described(wanted, release):
            described.append(builds)
    if not described:
        missing = never_published(wanted, releases, matrix) or no_such_build(wanted, releases[0])
        return refusal([missing], wanted, releases[0], matrix)
    # As pip would, take the newest release that has a wheel for this Python.
    builds = next((b for b in described if not wanted.python or wanted.python in b[0].pythons), described[0])
    judged = best_first(_judged(wanted, build, matrix) for build in builds)[0]
    plan = plan_for(wanted, judged.stack, matrix)
    plan = plan._replace(notes=(*plan.notes, *_assumed_extra(wanted, judged.stack)))
    if not judged.runs:
        return refusal(judged.findings, wanted, judged.stack.build.version, matrix)._replace(plan=plan)
    return Outcome(judged.findings, plan)


def _assumed_extra(wanted: FrameworkSpec, stack: Stack) -> list[str]:
    name, extra = stack.framework.name, stack.build.extra
    if not extra or f"[{extra}]" in "".join(wanted.request.framework):
        return []
    if wanted.cuda:
        return []
    return [f"This is for {name}[{extra}]. A plain `pip install {name}` brings no CUDA, and by itself uses no GPU."]


def refusal(findings: list[Finding], wanted: FrameworkSpec, release: str, matrix: Matrix) -> Outcome:
    offered = alternatives(wanted, release, matrix)
    return Outcome(with_alternatives(ranked(findings), offered, wanted), None, tuple(offered))


def never_published(wanted: FrameworkSpec, releases: list[str], matrix: Matrix) -> Finding | None:
    """For a CUDA variant that none of these releases has. None unless the matrix knows all their variants."""
    if not wanted.cuda or not all(_variants_are_known(wanted, release, matrix) for release in releases):
        return None
    message = f"{wanted.label} was never published for CUDA {wanted.cuda} on {wanted.platform}."
    fix = "The CUDA that counts is the wheel's own, as in +cu126, and not the one that nvidia-smi or nvcc shows."
    return Finding("no-wheel", FAIL, message + _built_for(wanted, releases[0]), fix)


def _variants_are_known(wanted: FrameworkSpec, release: str, matrix: Matrix) -> bool:
    framework = wanted.framework
    if not framework.traits.cuda_is_built_in or not any(build.index for build in framework.rows[release]):
        return False
    return not any(
        within(release, row.versions) and within(wanted.cuda, row.cuda) and row.os in ("", wanted.platform.os)
        for row in framework.unlisted
    )


def no_such_build(wanted: FrameworkSpec, release: str) -> Finding:
    asked = []
    if wanted.cuda:
        asked.append(f"CUDA {wanted.cuda}")
    if wanted.cudnn:
        asked.append(f"cuDNN {wanted.cudnn}")
    message = f"The matrix has no {wanted.label} for {' and '.join([*asked, str(wanted.platform)])}"
    if wanted.request.pypi_only:
        message += " on the default index"
    return Finding("unknown-build", UNKNOWN, f"{message}.{_built_for(wanted, release)}")


def _built_for(wanted: FrameworkSpec, release: str) -> str:
    cudas = {build.cuda for build in platform_builds(wanted, release) if build.cuda}
    if not cudas:
        return ""
    return f" {release} is built for CUDA {', '.join(sorted(cudas, key=numbers))}."


def _described(wanted: FrameworkSpec, release: str) -> list[Build]:
    """The builds of a release that the request could mean."""
    builds = platform_builds(wanted, release)
    named = [build for build in builds if wanted.cuda and build.cuda and agree(build.cuda, wanted.cuda)]
    if wanted.framework.traits.cuda_is_built_in and wanted.cuda:
        return [build for build in named if not build.index] or named
    same_major = [b for b in builds if wanted.cuda and b.cuda and agree(b.cuda, wanted.cuda.split(".")[0])]
    return same_major or [build for build in builds if not build.index and not build.elsewhere]


def _judged(wanted: FrameworkSpec, build: Build, matrix: Matrix) -> Judged:
    stack = as_installed(wanted, build, matrix)
    findings = judge(stack, wanted.gpus, wanted.driver, matrix)
    if wanted.request.forward_compat:
        stack, findings = with_forward_compat(wanted, Judged(stack, findings), matrix)
    findings = [*unusable(stack, matrix), *findings, *python_findings(wanted, stack)]
    if not wanted.cuda:
        findings += plain_install_findings(stack)
    elif stack.cuda and not matrix.toolkit(stack.cuda):
        fix = "Check the number with `nvcc --version` or `pip list`. nvidia-smi shows the driver's, which is another."
        findings.append(Finding("unknown-cuda", UNKNOWN, f"The matrix has no CUDA {stack.cuda}.", fix))
    return Judged(stack, ranked(findings))
