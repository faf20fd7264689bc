"""A second framework in the same image, on the first one's CUDA and cuDNN."""

from envbuild.core.findings import OK, WARN, verdict
from envbuild.core.versions import within
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.rules import judge
from envbuild.stack.search import matching_releases, platform_builds
from envbuild.stack.stack import Stack


def partners(first: Stack, other: FrameworkSpec, python: str, matrix: Matrix) -> list[Stack]:
    """Newest first. Only a build that pins no libraries of its own can share."""
    stacks = []
    for release in matching_releases(other):
        for build in platform_builds(other, release):
            shares_cudnn = build.floating_cudnn and first.cudnn and within(first.cudnn, build.floating_cudnn)
            if shares_cudnn and python in build.pythons:
                stacks.append(Stack(other.framework, build, first.cuda, first.cudnn))
    return [stack for stack in stacks if verdict(judge(stack, other.gpus, other.driver, matrix)) in (OK, WARN)]


def only(releases: list[str], known: list[str]) -> str:
    """A specifier that admits just these of the known releases. Both lists are newest first."""
    between = known[known.index(releases[0]) : known.index(releases[-1])]
    return ",".join([f">={releases[-1]}", f"<={releases[0]}", *(f"!={r}" for r in between if r not in releases)])
