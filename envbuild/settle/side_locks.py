"""The locks that `--with cpu` and `--with dev` add. They follow the training's, and never change it."""

from typing import NamedTuple

from envbuild.core.findings import Finding
from envbuild.folder.basis import digest
from envbuild.folder.environment import Environment
from envbuild.folder.previous import PreviousLock
from envbuild.settle.planner import Draft, Planner


class WithSideLocks(NamedTuple):
    environment: Environment
    notes: list[str]
    findings: list[Finding]
    dev_digest: str


def add_side_locks(
    environment: Environment, wanted: tuple[str, ...], draft: Draft, kept: PreviousLock, planner: Planner
) -> WithSideLocks:
    notes: list[str] = []
    findings: list[Finding] = []
    dev_digest = ""
    if "cpu" in wanted:
        from envbuild.resolve.cpu_lock import lock_for_cpus

        lock = lock_for_cpus(draft.resolution, environment.sources.compiled, kept.cpu, planner.resolver)
        environment = environment._replace(cpu_lock=lock.text)
        notes += lock.notes
        findings += lock.findings
    if "dev" in wanted:
        from envbuild.projects.dev_tools import read_dev_tools
        from envbuild.resolve.dev_lock import lock_dev_tools

        tools = read_dev_tools(draft.request, planner.folder, planner.matrix)
        lock = lock_dev_tools(tools, draft.request, draft.resolution, kept.dev, planner.resolver)
        environment, dev_digest = environment._replace(dev_lock=lock.text), digest(tools.lines)
        findings += lock.findings
    return WithSideLocks(environment, notes, findings, dev_digest)
