"""`check --package`: a GPU package beside the framework that was judged."""

import re

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.core.findings import FAIL, UNKNOWN, Finding, ranked
from envbuild.core.versions import within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.packages import Compiled
from envbuild.stack.compiled_fit import judge_compiled
from envbuild.stack.plan import Outcome, Plan
from envbuild.stack.sonames import wheels_brought
from envbuild.stack.wheel_choice import Releases
from envbuild.stack.wheel_fit import WheelHost, beside


def read_package(text: str) -> tuple[str, str]:
    """Its name and a version specifier."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or requirement.marker or "+" in str(requirement.specifier):
        fix = "Give a release on the default index as pip would take it, such as xformers==0.0.30."
        raise BadInput(f"--package {text!r} cannot be read.", fix)
    return canonicalize_name(requirement.name), str(requirement.specifier)


def with_packages(outcome: Outcome, packages: list[tuple[str, str]], matrix: Matrix) -> Outcome:
    plan = outcome.plan
    if not plan or not plan.stack.cuda:
        return outcome
    findings, notes = list(outcome.findings), list(plan.notes)
    for name, versions in packages:
        found, note = _judged(name, versions, plan, matrix)
        findings += found
        notes += filter(None, [note])
    return outcome._replace(findings=ranked(findings), plan=plan._replace(notes=tuple(notes)))


def _judged(name: str, versions: str, plan: Plan, matrix: Matrix) -> tuple[list[Finding], str]:
    """The findings, and a note of the release that they are about."""
    wanted = plan.wanted
    if wanted.platform.os != "linux":
        return [Finding("not-covered", UNKNOWN, f"Only the Linux wheels of {name} can be judged.")], ""
    setting = beside(plan.stack, wanted.gpus, wanted.driver, wanted.python)
    releases = Releases(name, setting._replace(installed=wheels_brought(plan.stack, matrix)), matrix)
    matching = releases.offered(versions) or [release for release in releases.rows if within(release, versions)]
    compiled = matrix.packages.compiled(name)
    if not matching and compiled and not matrix.extensions.predates_its_rows(name, versions):
        return _judged_as_source(name, versions, compiled, setting, matrix)
    if not matching:
        message = f"The matrix has no {name}{versions} for {wanted.platform}, so it is unjudged."
        fix = f"If it has such a wheel, this measures it:\n  envbuild matrix refresh --package '{name}{versions}'"
        return [Finding("unknown-release", UNKNOWN, message, fix)], ""
    release = matching[0]
    findings, pythons = releases.judge(release), releases.rows[release][0].pythons
    if wanted.python and pythons and wanted.python not in pythons:
        message = f"{name} {release} has no wheel for Python {wanted.python}; it has {', '.join(pythons)}."
        findings = [Finding("python-mismatch", FAIL, message)]
    findings = [_add_way_out(finding, releases, release) for finding in findings]
    if name in setting.from_own_index:
        return findings, f"{name} is taken to be {release} from the framework's own index, whose GPU code is unjudged."
    return findings, f"{name} is taken to be {release} (measured)."


def _add_way_out(finding: Finding, releases: Releases, release: str) -> Finding:
    if finding.severity != FAIL:
        return finding
    return finding._replace(fix=releases.way_out(release))


def _judged_as_source(
    name: str, versions: str, row: Compiled, setting: WheelHost, matrix: Matrix
) -> tuple[list[Finding], str]:
    """A range stands for the newest release in it that has published wheels."""
    exact = re.fullmatch(r"==([^*,]+)", versions)
    known = [release for release in matrix.extensions.published_releases(name) if within(release, versions)]
    newest = known[0] if known else ""
    release = exact[1] if exact else newest
    note = f"{name} is taken to be {release or 'any release'} (documented)."
    return judge_compiled(name, release, row, setting, matrix), note
