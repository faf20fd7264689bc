"""What the smoke suite is told about the image that it is in."""

from collections.abc import Sequence

from envbuild.core.arch import format_targets
from envbuild.machine.wheel_rules import wheel_rules
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.sonames import opened_libraries
from envbuild.stack.stack import Stack
from envbuild.suite.config import Expected, ExpectedFramework, ExpectedGpu, KnownError
from envbuild.suite.trial.records import Cache, TrialRules
from envbuild.suite.watch.events import Tracker


def expected_in_image(stacks: Sequence[Stack], gpus: tuple[Gpu, ...], lock: str, matrix: Matrix) -> Expected:
    frameworks = tuple(_framework(stack, matrix) for stack in stacks)
    planned = tuple(ExpectedGpu(gpu.name, str(gpu.capability)) for gpu in gpus)
    return expected_on_host((), matrix)._replace(frameworks=frameworks, gpus=planned, lock=lock)


def expected_on_host(frameworks: Sequence[str], matrix: Matrix) -> Expected:
    """Nothing was planned, so only the frameworks' names are known."""
    rows = sorted((row for row in matrix.smoke_symptoms if row.in_smoke), key=lambda row: -row.weight)
    return Expected(
        frameworks=tuple(ExpectedFramework(name) for name in frameworks),
        floors={row.name: str(row.capability) for row in reversed(matrix.features)},
        symptoms=tuple(KnownError(row.pattern, row.cause, row.advice) for row in rows),
        wheels=wheel_rules(matrix),
        trial=trial_rules(matrix),
    )


def trial_rules(matrix: Matrix) -> TrialRules:
    return TrialRules(
        variables=dict(line.partition("=")[::2] for line in matrix.trial.variables),
        trackers=tuple(Tracker(*row.split()) for row in matrix.trial.trackers),
        caches=tuple(Cache(row.places, row.module) for row in matrix.caches),
    )


def _framework(stack: Stack, matrix: Matrix) -> ExpectedFramework:
    compiles = stack.framework.traits.needs_ptxas
    return ExpectedFramework(
        name=stack.framework.name,
        archs=format_targets(stack.build.archs),
        libraries=tuple(opened_libraries(stack, matrix)),
        libdevice=compiles,
        ptxas=compiles and (not stack.conda or bool(stack.conda.wheels)),
    )
