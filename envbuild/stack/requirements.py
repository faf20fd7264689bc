"""What to ask the resolver for, so that it installs exactly a stack."""

from typing import NamedTuple

from envbuild.core.arch import support
from envbuild.core.versions import major, version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.rules import Rule
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.stack import Stack, limits_for


class Supply(NamedTuple):
    requirements: tuple[str, ...]
    constraints: tuple[str, ...]
    held: tuple[Rule, ...]  # the constraints that a person would ask about
    index: str = ""  # type: ignore[assignment]  # the folder of the framework's own index
    page: str = ""  # the framework's page there: no other package is taken from that index


def supply(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> Supply:
    traits, build = stack.framework.traits, stack.build
    held = limits_for(wanted, build.version)
    limited = {limit.package for limit in held}
    requirements = [stack.requirement, *(name for name in traits.companions if name not in limited)]
    requirements += [limit.requirement for limit in held if limit.install or limit.package in traits.companions]
    if stack.conda:
        requirements += stack.conda.wheels
    constraints = [limit.requirement for limit in held]
    if stack.toolkit:
        suffix = f"-cu{major(stack.cuda)}"
        cudnn = f"{matrix.wheels.cudnn}{suffix}=={stack.cudnn}"
        if build.extra:
            constraints += [*stack.toolkit.pins, cudnn]
            held += [Rule(cudnn, reason) for reason in _why_not_newest_cudnn(wanted, stack, matrix)]
        else:
            requirements += [*stack.toolkit.pins, cudnn, matrix.wheels.nccl + suffix]
    index = page = ""
    if build.index:
        root = wanted.request.framework_index or traits.index
        index = f"{root.rstrip('/')}/{build.index}"
        page = f"{index}/{stack.framework.distribution(build.version)}/"
    return Supply(tuple(requirements), tuple(constraints), tuple(held), index, page)


def _why_not_newest_cudnn(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> list[str]:
    later = [
        wheel
        for wheel in matrix.cudnn_wheels(stack.cuda, wanted.platform.cpu)
        if version(wheel.version) > version(stack.cudnn) and within(wheel.version, stack.build.floating_cudnn)
    ]
    for gpu in wanted.gpus:
        if later and not any(support(wheel.archs, gpu.capability) for wheel in later):
            return [f"later releases have no code for {gpu}"]
    return []
