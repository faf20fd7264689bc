"""`make`: choose the newest stack that runs on every GPU named."""

from itertools import groupby

from envbuild.core.findings import WARN, Finding, ranked
from envbuild.core.versions import major, numbers, version
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.check import never_published, no_such_build, refusal
from envbuild.stack.plan import Outcome, Plan, plan_for
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.requirements import supply
from envbuild.stack.search import Judged, first_running, matching_releases, options


def choose(wanted: FrameworkSpec, matrix: Matrix) -> Outcome:
    releases = matching_releases(wanted)
    refused: list[Judged] = []
    for release in releases:
        ways = options(wanted, release, matrix)
        if ways and ways[0].runs:
            return _chosen(wanted, ways, refused, matrix)
        refused += ways[:1]
    findings, release = why_none_runs(wanted, matrix)
    return refusal(findings, wanted, release, matrix)


def why_none_runs(wanted: FrameworkSpec, matrix: Matrix) -> tuple[list[Finding], str]:
    """The findings of the release that comes closest, and that release."""
    releases = matching_releases(wanted)
    refused = [way for release in releases for way in options(wanted, release, matrix)[:1]]
    if not refused:
        return [never_published(wanted, releases, matrix) or no_such_build(wanted, releases[0])], releases[0]
    closest = min(refused, key=lambda judged: len(judged.findings))
    return ranked(closest.findings), closest.stack.build.version


def choose_release(
    wanted: FrameworkSpec, narrowed: FrameworkSpec, release: str, matrix: Matrix, ceiling: str = ""
) -> Outcome:
    """A release that a project or an existing lock has settled. `narrowed` adds its CUDA and Python."""
    ways = options(narrowed, release, matrix)
    if not ways or not ways[0].runs:
        return Outcome([])
    newer = [r for r in matching_releases(wanted) if version(release) < version(r) <= version(ceiling or r)]
    tried = [way for r in newer for way in options(wanted, r, matrix)[:1]]
    default = [way for way in options(wanted, release, matrix) if not way.stack.build.index]
    outcome = _chosen(wanted, ways + default, [way for way in tried if not way.runs], matrix)
    assert outcome.plan
    name, lines = wanted.framework.name, list(outcome.plan.passed_over)
    if ceiling and version(ceiling) < version(matching_releases(wanted)[0]):
        limits = "requirements and date" if wanted.request.date else "requirements"
        lines.insert(0, f"The project's {limits} allow no {name} after {ceiling}.")
    if running := next((way for way in tried if way.runs), None):
        if ceiling:
            why = "the rest of the request rules it out"
        else:
            why = "the lock's pins and Python stay until a bare --upgrade"
        lines.append(f"{running.stack} would run, but {why}.")
    return outcome._replace(plan=outcome.plan._replace(python=narrowed.python, passed_over=tuple(lines)))


def _chosen(wanted: FrameworkSpec, ways: list[Judged], refused: list[Judged], matrix: Matrix) -> Outcome:
    stack, findings = ways[0]
    plan = plan_for(wanted, stack, matrix)
    passed_over = _why_nothing_newer(refused)
    if stack.build.index:
        passed_over += [way.findings[0].message for way in ways if not way.stack.build.index and way.findings][:1]
    remarks = [stack.conda.note] if stack.conda and stack.conda.note else []
    if stack.compat:
        remarks.append(
            f"The image loads NVIDIA's user-mode driver {stack.compat.driver} over an older data-centre driver."
        )
    elif wanted.request.forward_compat:
        remarks.append("No forward-compatibility package is added: none is both needed and supported here.")
    held = supply(wanted, stack, matrix).held
    plan = plan._replace(held=held, passed_over=tuple(passed_over), notes=(*plan.notes, *remarks))
    return Outcome([*findings, *_driver_caution(plan, matrix)], plan)


def _why_nothing_newer(refused: list[Judged]) -> list[str]:
    """One line for each run of releases that fail for one cause, quoting the oldest of them."""
    lines = []
    for _, group in groupby(refused, key=lambda judged: judged.findings[0].cause):
        run = list(group)
        newest, oldest = run[0].stack.build.version, run[-1].stack.build.version
        message = run[-1].findings[0].message
        if len(run) > 1:
            message = f"{oldest} to {newest}: {message}"
        lines.append(message)
    return lines


def _driver_caution(plan: Plan, matrix: Matrix) -> list[Finding]:
    """With no driver given, say so if many machines with this GPU would be too old for the image."""
    wanted = plan.wanted
    *_, previous, newest = sorted(matrix.majors, key=lambda row: major(row.cuda))
    if wanted.driver or major(plan.stack.cuda) < major(newest.cuda):
        return []
    branch = max(filter(None, [previous.linux, *(g.listed or g.arch.first_driver for g in wanted.gpus)]), key=numbers)
    if major(branch) >= major(newest.linux):
        return []
    older = wanted._replace(hardware=wanted.hardware._replace(driver=str(major(branch))))
    found = first_running(older, matching_releases(older), matrix)
    command = wanted.request._replace(driver=older.driver).command_line("make")
    fix = "nvidia-smi on the target shows its driver. If that is older, give it with --driver"
    fix += f"; this gives {found.stack}:\n  {command}" if found else "."
    message = (
        f"The image needs driver {plan.min_driver} or later for CUDA {plan.stack.cuda}, and the target's is not known."
    )
    return [Finding("driver-unknown", WARN, message, fix)]
