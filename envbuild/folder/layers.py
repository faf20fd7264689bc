"""Which image layer each package goes into, by how often it changes."""

from envbuild.folder.pins import Pins, needed_by
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.plan import Plan
from envbuild.stack.stack import Stack

LAYERS = {
    "cuda": "the CUDA libraries",
    "framework": "the framework",
    "support": "what the framework requires",
    "project": "the project's own packages",
    "source": "packages with no wheel, which the image builds",
}


def layer_names(pins: Pins, plan: Plan, others: tuple[Stack, ...], matrix: Matrix) -> dict[str, str]:
    roots = ["pip", *(limit.package for limit in plan.held if limit.install)]
    for stack in (plan.stack, *others):
        roots += [stack.framework.distribution(stack.build.version), *stack.framework.traits.companions]
    support = needed_by(pins, roots)

    def layer(name: str) -> str:
        if matrix.packages.is_cuda(name):
            return "cuda"
        if matrix.packages.is_framework(name):
            return "framework"
        return "support" if name in support else "project"

    return {name: layer(name) for name in pins}
