"""A plan: the chosen stack with everything that follows from it."""

from typing import Any, NamedTuple

from envbuild.core.arch import format_targets
from envbuild.core.findings import Finding
from envbuild.core.locked_plan import Held, LockedPlan, PlannedGpu
from envbuild.core.versions import at_least, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.frameworks import ImageNeed
from envbuild.matrix.records.packages import Base
from envbuild.matrix.records.rules import Rule
from envbuild.stack.alternatives import Alternative, usual_python
from envbuild.stack.drivers import least_driver
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.rules import notes
from envbuild.stack.stack import Stack


class Plan(NamedTuple):
    wanted: FrameworkSpec
    stack: Stack
    python: str
    min_driver: str
    needs: tuple[ImageNeed, ...]
    notes: tuple[str, ...]
    held: tuple[Rule, ...] = ()
    passed_over: tuple[str, ...] = ()

    def summary(self) -> LockedPlan:
        stack, build = self.stack, self.stack.build
        return LockedPlan(
            framework=stack.framework.name,
            version=build.version,
            variant=build.variant,
            requirement=stack.requirement,
            index=build.index or "default",
            cuda=stack.cuda,
            cudnn=stack.cudnn,
            python=self.python,
            min_driver=self.min_driver,
            platform=build.platform.oci,
            gpus=tuple(PlannedGpu(gpu.name, str(gpu.capability)) for gpu in self.wanted.gpus),
            archs=format_targets(build.archs),
            evidence="measured" if build.source else "documented",
            source=build.source or stack.framework.traits.documented_in,
            forward_compat=stack.compat.driver if stack.compat else "",
            limits=tuple(Held(limit.requirement, limit.reason) for limit in self.held),
            notes=self.notes,
            passed_over=self.passed_over,
        )


class Outcome(NamedTuple):
    findings: list[Finding]
    plan: Plan | None = None
    alternatives: tuple[Alternative, ...] = ()

    def fields(self) -> dict[str, Any]:
        return {
            "plan": self.plan and self.plan.summary().as_json(),
            "alternatives": [alternative._asdict() for alternative in self.alternatives],
        }


def plan_for(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> Plan:
    needs = tuple(need for need in stack.framework.image_needs if within(stack.build.version, need.versions))
    remarks = notes(stack, wanted.gpus, matrix) if stack.cuda else []
    if stack.framework.traits.cuda_is_built_in and wanted.cudnn and not stack.cudnn.startswith(wanted.cudnn):
        remarks.append(f"{stack.framework.name} brings its own cuDNN, so cuDNN {wanted.cudnn} is not used.")
    least = least_driver(stack, wanted.gpus, matrix)
    return Plan(wanted, stack, wanted.python or usual_python(stack, matrix), least, needs, tuple(remarks))


def default_base(plan: Plan, gcc: str, matrix: Matrix) -> Base | None:
    """New enough for the wheel's glibc and old enough for its known limits and for `gcc`, if that is given."""

    def serves(base: Base) -> bool:
        return (
            within(plan.python, base.pythons)
            and at_least(base.glibc, plan.stack.build.glibc or "0")
            and all(within(base.glibc, need.glibc) for need in plan.needs)
            and at_least(gcc or base.gcc, base.gcc)
        )

    return next(filter(serves, matrix.bases), None)
