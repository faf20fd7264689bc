"""The other stacks to try where a required GPU package has no release for the newest one."""

from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.versions import agree, major
from envbuild.resolve.addons import LockedAddon
from envbuild.stack.request import FrameworkSpec


class OtherCuda(NamedTuple):
    spec: FrameworkSpec
    constraints: list[str]  # they admit the releases that run beside it


def select_stack_bound(misfits: list[LockedAddon]) -> list[LockedAddon]:
    """A pin that only has to move to another release is no reason to move the framework."""
    stuck = []
    for addon in misfits:
        if addon.is_direct and addon.rows and not addon.rows[0].hashes and not addon.releases.fitting():
            stuck.append(addon)
    return stuck


def list_other_cudas(spec: FrameworkSpec, cuda: str, stuck: list[LockedAddon]) -> Iterator[OtherCuda]:
    """`cuda` is that of the stack that they do not fit. The majors that serve most of them come first."""
    serving: dict[str, list[str]] = {}
    for addon in stuck:
        versions = f"=={addon.pin.version}" if addon.is_pinned else addon.versions
        ties_the_framework = any(row.torch for row in addon.rows)
        for other in addon.releases.cudas_that_fit(versions):
            if agree(other, spec.cuda or other) and (major(other) != major(cuda) or ties_the_framework):
                there = addon.releases.beside_any(other)
                serving.setdefault(other, []).append(there.admitting(there.fitting(versions)))
    for other in sorted(serving, key=lambda other: (len(serving[other]), major(other)), reverse=True):
        narrowed = spec._replace(cuda=spec.cuda or other)
        yield OtherCuda(narrowed, serving[other])
        if spec.framework.traits.index and not spec.request.pypi_only:  # that index may be out of reach
            yield OtherCuda(narrowed._replace(request=spec.request._replace(pypi_only=True)), serving[other])
