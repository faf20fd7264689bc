"""Leaving out a page of wheels, such as PyG's or mmcv's, that were built for another torch or CUDA than the plan's."""

import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from envbuild.core.decisions import STALE_PAGE, Decision, Source
from envbuild.core.findings import FAIL, Finding
from envbuild.core.versions import major, series
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft
from envbuild.stack.request import read_cuda
from envbuild.stack.stack import Stack


class Pages(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        if stale := _stale_pages(draft):
            yield Change(stale, may_relax=True)

    def report(self, draft: Draft) -> Draft:
        findings = []
        for page in _stale_pages(draft):
            message = f"The wheels on {page.value} would not load: {page.reason}."
            findings.append(Finding("cuda-mismatch", FAIL, message, "Name the page for this stack in its place."))
        return draft.reporting(findings)


def _stale_pages(draft: Draft) -> tuple[Decision, ...]:
    stack, stale = draft.resolution.plan.stack, []
    for page in draft.dependencies.pages:
        if built_for := _other_stack(page, stack):
            reason = f"it is for {built_for}, and the plan has {stack}"
            stale.append(Decision(STALE_PAGE, page, reason, Source.GPU))
    return tuple(stale)


def _other_stack(page: str, stack: Stack) -> str:
    """Such a page says in its path what it is for, as in torch-1.13.0+cu117.html or cu113/torch1.10/index.html."""
    path, name = unquote(urlsplit(page).path), stack.framework.name
    release = re.search(rf"(?<![a-z]){name}-?(\d+\.\d+)", path)
    variant = re.search(r"(?<![a-z])(cu\d{2,3}|cpu)(?!\d)", path)
    if not release:
        return ""
    if release[1] != series(stack.build.version):
        return f"{name} {release[1]}"
    if variant and variant[1] == "cpu":
        return "the CPU"
    if variant and major(read_cuda(variant[1])) != major(stack.cuda):
        return f"CUDA {read_cuda(variant[1])}"
    return ""
