"""Where a project's own range for one of NVIDIA's wheels leaves out the release that envbuild would pin."""

from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.findings import FAIL, Finding
from envbuild.core.versions import at_least
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.resolve.resolve_input import ResolveInput


class Reconciled(NamedTuple):
    project: ResolveInput
    yielded: set[str]  # envbuild's own lines that give way
    notes: list[str]


def reconcile(project: ResolveInput, ours: list[str], matrix: Matrix) -> Reconciled:
    """The project may choose the compiler, which stands alone. The libraries must be of one toolkit."""
    pinned = dict(line.split("==") for line in ours if "==" in line and matrix.packages.is_cuda(line.split("==")[0]))
    yielded, notes = set(), []

    def as_it_may_stay(line: str) -> str:
        requirement = Requirement(line) if pinned else None
        name = canonicalize_name(requirement.name) if requirement else ""
        if not requirement or name not in pinned or requirement.specifier.contains(pinned[name]):
            return line
        if matrix.packages.is_compiler(name):
            yielded.add(f"{name}=={pinned[name]}")
            return line
        notes.append(f"{name}{requirement.specifier} is set aside: this GPU and framework need {pinned[name]}.")
        return name

    requirements, constraints = (
        tuple(map(as_it_may_stay, lines)) for lines in (project.requirements, project.constraints)
    )
    return Reconciled(project._replace(requirements=requirements, constraints=constraints), yielded, notes)


def compiler_findings(pins: Pins, gpus: tuple[Gpu, ...], matrix: Matrix) -> list[Finding]:
    """The catches of the locked ptxas, for a framework that compiles its kernels with it."""
    findings = []
    for pin in (pin for pin in pins.values() if matrix.packages.is_compiler(pin.name)):
        for gpu in gpus:
            if not at_least(pin.version, gpu.arch.first_cuda):
                message = f"The project holds {pin.name} at {pin.version}, whose ptxas does not know {gpu}."
                findings.append(Finding("arch-too-new", FAIL, message, f"Allow {pin.name}>={gpu.arch.first_cuda}."))
    return findings
