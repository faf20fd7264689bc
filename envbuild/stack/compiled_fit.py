"""Judging a package that the default index has only as source, from its documented needs and its makers' wheels."""

from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.core.versions import major, series, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.packages import Compiled
from envbuild.stack.wheel_fit import WheelHost, judge_wheel


def judge_compiled(name: str, release: str, row: Compiled, setting: WheelHost, matrix: Matrix) -> list[Finding]:
    """`release` is empty if any will do. Compiling can always fail, so without a published wheel the best is `warn`."""
    label = f"{name} {release}".strip()
    needs = judge_wheel(name, release, [], setting, matrix) if release else []
    if failures := [finding for finding in needs if finding.severity == FAIL]:
        return failures
    for gpu in setting.gpus:
        if not within(str(gpu.capability), row.gpus):
            message = f"{label} needs compute capability {row.gpus}, which rules out {gpu}."
            return [Finding("arch-too-old", FAIL, message, row.instead)]
    if row.nvcc_at_run_time:
        message = f"{label} compiles its kernels as it runs, which needs the nvcc of CUDA {major(setting.cuda)}."
        return [*needs, Finding("build-toolchain", WARN, message, "`envbuild make` puts that into the environment.")]

    published = matrix.extensions.published(name, release)
    beside = [
        candidate
        for candidate in published
        if within(series(setting.torch or "0"), candidate.torch) and within(setting.cuda, candidate.cuda)
    ]
    for wheel in beside:
        if all(within(str(gpu.capability), wheel.gpus) for gpu in setting.gpus):
            return needs
    fix = "`envbuild make` compiles it for this stack and GPU, and with --prebuilt looks for another published wheel."
    if beside:
        message = f"The wheel that pip fetches for {label} has no code for {' and '.join(map(str, setting.gpus))}."
        return [Finding("arch-too-new", FAIL, message, fix)]
    stack = f"torch {series(setting.torch)} and CUDA {major(setting.cuda)}" if setting.torch else "this stack"
    message = (
        f"No wheel of {label} is known for {stack}, so it has to be compiled. One for another torch does not load."
    )
    return [*needs, Finding("no-wheel", WARN, message, fix)]
