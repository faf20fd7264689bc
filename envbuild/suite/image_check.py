"""The last step of an image's build: all that can be shown without a GPU."""

from __future__ import annotations

import ctypes
import os
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from ..core.arch import Capability, Support, mismatch_cause, parse_targets, spell_targets, support
from ..core.findings import FAIL, Finding, verdict
from .config import Expected, ExpectedFramework, ExpectedGpu
from .installation import this_python
from .kernel import Wrong
from .worker import Worker, kernels_of

_AGAIN = "Run `envbuild make` again."


def check_image(expected: Expected) -> list[Finding]:
    findings = [damage.finding for damage in this_python(expected.wheels).damage()]
    if verdict(findings) == FAIL:  # whatever else would fail follows from it
        return findings
    for framework in expected.frameworks:
        findings += _check(framework, expected.gpus)
    return findings


def _check(framework: ExpectedFramework, gpus: tuple[ExpectedGpu, ...]) -> list[Finding]:
    worker = Worker()
    answer = worker.answer("start", framework=framework.name, gpu=None, lacks={})
    if answer.passed:
        answer = worker.answer("run", name="matmul-float32")
    if not answer.passed:
        message = f"{framework.name} does not import and compute on the CPU: {answer.detail}"
        return [Finding("import-failed", FAIL, message, "The traceback above shows which package is at fault.")]
    return [*_architectures(framework.name, gpus), *_libraries(framework), *_compiler(framework)]


def _architectures(name: str, gpus: tuple[ExpectedGpu, ...]) -> Iterator[Finding]:
    fix = "Run `envbuild make` again for this GPU."
    try:
        declared = parse_targets(kernels_of(name).declared_targets())
    except Wrong as wrong:
        yield Finding(wrong.cause, FAIL, f"{name} cannot use a GPU: {wrong}.", fix)
        return
    if not declared:
        return
    for gpu in gpus:
        capability = Capability.parse(gpu.capability)
        if support(declared, capability) is Support.NONE:
            message = (
                f"The installed {name} has no code for the {gpu.name} ({capability.sm}), only "
                f"{spell_targets(declared)}."
            )
            yield Finding(mismatch_cause(declared, capability), FAIL, message, fix)


def _libraries(framework: ExpectedFramework) -> Iterator[Finding]:
    """These frameworks open their CUDA libraries on first use, and fall back to the CPU if one is missing."""
    for soname in framework.libraries:
        try:
            ctypes.CDLL(soname)
        except OSError as error:
            yield Finding("missing-library", FAIL, f"{soname} does not load: {error}", _AGAIN)


def _compiler(framework: ExpectedFramework) -> Iterator[Finding]:
    libdevice = Path(os.environ.get("CUDA_DIR", "/"), "nvvm/libdevice")
    if framework.libdevice and not any(libdevice.glob("*.bc")):
        yield Finding("missing-library", FAIL, "XLA's libdevice is not under CUDA_DIR.", _AGAIN)
    if framework.ptxas and not _runs("ptxas"):
        yield Finding("missing-library", FAIL, "ptxas is not on PATH, or does not run.", _AGAIN)


def _runs(program: str) -> bool:
    return bool(shutil.which(program)) and subprocess.call([program, "--version"], stdout=subprocess.DEVNULL) == 0
