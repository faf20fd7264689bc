"""The nearest stacks that do run, as commands to paste."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from packaging.version import InvalidVersion

from envbuild.core.findings import FAIL, OK, Finding
from envbuild.core.versions import agree, series, version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.request import FrameworkSpec, Request
from envbuild.stack.requirements import supply
from envbuild.stack.rules import plain_install_findings
from envbuild.stack.search import Judged, first_running, matching_releases
from envbuild.stack.stack import Stack


class Alternative(NamedTuple):
    why: str
    release: str
    command: str  # for envbuild; on Windows, where there is no image to make, a `check`
    pip: str = ""

    def text(self) -> str:
        return "\n".join([f"{self.why}:", *(f"  {line}" for line in (self.command, self.pip) if line)])


def alternatives(wanted: FrameworkSpec, release: str, matrix: Matrix) -> list[Alternative]:
    return [_alternative(why, loose, found, matrix) for why, loose, found in _search(wanted, release, matrix)]


def working_stack(wanted: FrameworkSpec, release: str, matrix: Matrix) -> Alternative | None:
    """The nearest stack with no catch, or else the nearest that runs. `release` may be unknown or partial."""
    near = _known_release(wanted.framework.releases, release)
    running = []
    for other in [near, *_by_distance(wanted, near)]:
        if found := first_running(wanted, [other], matrix):
            running.append(found)
    if not running:
        return None
    best = next((way for way in running if way.verdict == OK), running[0])
    return _alternative("A stack that runs here", wanted, best, matrix)


def _known_release(known: list[str], release: str) -> str:
    """The release itself, or the next older one. With no release to go by, the newest."""
    try:
        return next((r for r in known if agree(r, release) or version(r) < version(release)), known[-1])
    except InvalidVersion:
        return known[0]


def with_alternatives(findings: list[Finding], offered: list[Alternative], wanted: FrameworkSpec) -> list[Finding]:
    """Put the choices into the fix of the finding that matters most."""
    first, *others = findings
    lines = [first.fix, *(choice.text() for choice in offered)]
    if not offered and first.severity == FAIL:
        lines.append(f"No {wanted.framework.name} in the matrix runs with the other options as given.")
    return [first._replace(fix="\n".join(filter(None, lines))), *others]


def _search(wanted: FrameworkSpec, release: str, matrix: Matrix) -> Iterator[tuple[str, FrameworkSpec, Judged]]:
    loose = wanted._replace(versions="", cuda="", cudnn="")
    if same := first_running(loose, [release], matrix):
        yield "The same version, built or installed differently", loose, same
        if same.stack.build.index and (found := _nearest(_with(loose, pypi_only=True), release, matrix)):
            yield "The nearest version on the default index", loose, found
        return
    any_index = _with(loose, pypi_only=False)
    if found := first_running(any_index, [release], matrix):
        yield f"The same version from {wanted.framework.name}'s own index", any_index, found
    elif found := first_running(loose._replace(python=""), [release], matrix):
        python = usual_python(found.stack, matrix)
        yield f"The same version on Python {python}", loose._replace(python=python), found
    if found := _nearest(loose, release, matrix):
        yield "The nearest version", loose, found
    if not wanted.request.forward_compat:
        with_compat = _with(loose, forward_compat=True)
        found = first_running(with_compat, [release], matrix)
        if found and found.stack.compat:
            yield "The same version on this driver, with NVIDIA's forward-compatibility package", with_compat, found


def usual_python(stack: Stack, matrix: Matrix) -> str:
    """The most preferred Python that the build has a wheel for, and if possible no known limit on."""
    limits = [need.python for need in stack.framework.image_needs if within(stack.build.version, need.versions)]
    offered = [python for python in matrix.pythons if python in (stack.build.pythons or matrix.pythons)]
    for python in offered:
        if all(within(python, limit) for limit in limits):
            return python
    return offered[0] if offered else ""


def _nearest(wanted: FrameworkSpec, release: str, matrix: Matrix) -> Judged | None:
    """If the nearest is an older release with a catch, a newer one that runs is the better way out."""
    releases = _by_distance(wanted, release)
    found = first_running(wanted, releases, matrix)
    if found and found.verdict != OK:
        return first_running(wanted, [r for r in releases if version(r) > version(release)], matrix) or found
    return found


def _with(wanted: FrameworkSpec, **changes: bool) -> FrameworkSpec:
    return wanted._replace(request=wanted.request._replace(**changes))  # type: ignore[arg-type]


def _by_distance(wanted: FrameworkSpec, release: str) -> list[str]:
    """Other releases, nearest minor first and the last patch of each first. A tie goes to the newer."""
    releases = matching_releases(wanted)
    minors = list(dict.fromkeys(map(series, wanted.framework.releases)))
    here = minors.index(series(release))
    return sorted((r for r in releases if r != release), key=lambda r: abs(minors.index(series(r)) - here))


def request_for(wanted: FrameworkSpec, stack: Stack) -> Request:
    """A request that gives exactly this stack, to `make` and `check` alike."""
    request = wanted.request._replace(
        gpu=tuple(gpu.slug for gpu in wanted.gpus),
        framework=(f"{stack.framework.name}=={stack.build.pinned}",),
        cuda="",
        cudnn="",
        python=wanted.python,
        forward_compat=bool(stack.compat),
    )
    if stack.build.floating_cudnn:
        return request._replace(cuda=stack.cuda, cudnn=stack.cudnn)
    return request


def _alternative(why: str, wanted: FrameworkSpec, found: Judged, matrix: Matrix) -> Alternative:
    stack = found.stack
    request = request_for(wanted, stack)
    why = f"{why}, {stack}"
    if found.verdict != OK:
        why += f", with a catch: {found.findings[0].cause}"
    command = request.command_line("make")
    if wanted.platform.os != "linux":
        command = request.command_line("check") + " --os windows"
        if not stack.framework.traits.cuda_is_built_in:
            why += f" and cuDNN {stack.cudnn} installed"
    return Alternative(why, stack.build.version, command, _pip(wanted, stack, matrix))


def _pip(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> str:
    """The same without an image. Empty where pip alone cannot install the stack."""
    if stack.conda or stack.compat or plain_install_findings(stack):
        return ""
    needs = supply(wanted, stack, matrix)
    words = [
        *needs.requirements,
        *(held.requirement for held in needs.held if not (held.optional or held.requirement in needs.requirements)),
    ]
    quote = shlex.quote if wanted.platform.os == "linux" else '"{}"'.format
    index = f" --extra-index-url {needs.index}" if needs.index else ""
    return f"pip install {' '.join(map(quote, words))}{index}"
