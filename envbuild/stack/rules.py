"""Whether a stack runs on a GPU."""

import re
from collections.abc import Iterator

from envbuild.core.arch import Support, Target, mismatch_cause, spell_targets, support
from envbuild.core.findings import FAIL, UNKNOWN, WARN, Finding, ranked
from envbuild.core.versions import OCI_CPUS, at_least, major, numbers, series, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.cuda import Catch
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.drivers import judge_gpu_driver, judge_stack_driver, least_driver
from envbuild.stack.stack import Stack

NOTE = "note"


def judge(stack: Stack, gpus: tuple[Gpu, ...], driver: str, matrix: Matrix) -> list[Finding]:
    if not stack.build.cuda:
        return [_cpu_build(stack)]
    findings = list(_libraries(stack, matrix))
    if findings and (obstacle := _obstacle_with_own_libraries(stack, gpus, driver, matrix)):
        fix = f"The libraries that it is built for would not help: {obstacle.message}"
        findings = [finding._replace(fix=fix) for finding in findings]
    return ranked([*findings, *_on_hardware(stack, gpus, driver, matrix)])


def _on_hardware(stack: Stack, gpus: tuple[Gpu, ...], driver: str, matrix: Matrix) -> list[Finding]:
    findings = []
    for gpu in gpus:
        findings += _on_gpu(stack, gpu, matrix)
        findings += judge_gpu_driver(gpu, driver) + judge_stack_driver(stack, gpu, driver, matrix)
    return findings


def _obstacle_with_own_libraries(stack: Stack, gpus: tuple[Gpu, ...], driver: str, matrix: Matrix) -> Finding | None:
    """What would still fail after installing the CUDA and cuDNN that the build asks for."""
    own = stack._replace(cuda=stack.build.cuda, cudnn=stack.build.cudnn)
    return next((found for found in _on_hardware(own, gpus, driver, matrix) if found.severity == FAIL), None)


def notes(stack: Stack, gpus: tuple[Gpu, ...], matrix: Matrix) -> list[str]:
    """Limits worth knowing that do not stop training."""
    lines = [f.message for gpu in gpus for f in _catches(stack, gpu, matrix) if f.severity == NOTE]
    if stack.compat:
        own = least_driver(stack._replace(compat=None), gpus, matrix)
        served = [branch for branch in stack.compat.branches if not at_least(branch, own)]
        lines.append(
            f"The forward-compatibility package serves these driver branches: {', '.join(served)}. "
            f"Any other driver must be {own} or later."
        )
    return list(dict.fromkeys(lines))


def unusable(stack: Stack, matrix: Matrix) -> list[Finding]:
    """A release that a row rules out, or that failed when it was installed for real."""
    release, name = stack.build.version, stack.framework.name
    reasons = [row.reason for row in stack.framework.unusable if within(release, row.versions)]
    reasons += [row.failure for row in matrix.sweeps if (row.framework, row.version) == (name, release) and row.failure]
    if not reasons:
        return []
    return [Finding("unusable-release", FAIL, f"{name} {release} cannot be made to work: {reasons[0].rstrip('.')}.")]


def plain_install_findings(stack: Stack) -> list[Finding]:
    """What goes wrong after `pip install` alone, and not in an image."""
    rows = [row for row in stack.framework.plain_installs if within(stack.build.version, row.versions)]
    message = f"After a plain pip install, {stack.framework.name} {stack.build.version} lists no GPU"
    fix = "Put each site-packages/nvidia/*/lib on LD_LIBRARY_PATH, as the images of `envbuild make` have them."
    return [Finding("missing-library", WARN, f"{message}: {row.reason}.", fix) for row in rows if stack.build.cuda]


def _cpu_build(stack: Stack) -> Finding:
    build = stack.build
    where = f"for {build.platform} on the default index"
    if build.index:
        where = "on that index"
    message = f"The {stack} wheel {where} is a CPU build: it never uses a GPU, whatever CUDA is installed."
    if build.platform.os == "windows":
        return Finding("cpu-build", FAIL, message, stack.framework.traits.on_windows)
    return Finding("cpu-build", FAIL, message)


def _libraries(stack: Stack, matrix: Matrix) -> Iterator[Finding]:
    """Whether the build can load the CUDA and cuDNN beside it."""
    build, name = stack.build, f"{stack.framework.name} {stack.build.version}"
    absent = [soname for soname in matrix.sonames(build.cuda) if soname not in matrix.sonames(stack.cuda)]
    if absent:
        message = f"{name} is built for CUDA {build.cuda} and opens {absent[0]}, which CUDA {stack.cuda} does not have."
        yield Finding("cuda-mismatch", FAIL, message, f"Install CUDA {build.cuda} beside it.")
    elif stack.framework.traits.refuses_older_cuda and not at_least(stack.cuda, build.cuda):
        message = f"{name} refuses a CUDA older than {build.cuda}, and this one is {stack.cuda}."
        yield Finding("cuda-mismatch", FAIL, message, f"Install CUDA {build.cuda} or a later {major(build.cuda)}.x.")
    if build.cudnn and (major(stack.cudnn) != major(build.cudnn) or not at_least(stack.cudnn, series(build.cudnn))):
        needed = f"cuDNN {series(build.cudnn)} or a later {major(build.cudnn)}.x"
        yield Finding(
            "cudnn-mismatch", FAIL, f"{name} needs {needed}, and would load {stack.cudnn}.", f"Install {needed}."
        )


def _on_gpu(stack: Stack, gpu: Gpu, matrix: Matrix) -> list[Finding]:
    """The first failure alone, since the others only repeat it; otherwise every catch."""
    findings = list(_code(str(stack), stack.build.archs, gpu))
    findings += [finding for finding in _catches(stack, gpu, matrix) if finding.severity != NOTE]
    findings += _triton(stack, gpu, matrix)
    if gpu.arch.last_cuda and numbers(stack.cuda) > numbers(gpu.arch.last_cuda):
        message = f"CUDA {stack.cuda} has dropped {gpu}; the last to support it is {gpu.arch.last_cuda}."
        findings.append(Finding("arch-too-old", FAIL, message))
    compiled = any(finding.cause == "ptx-only" for finding in findings)
    findings += [finding for finding in _cudnn(stack, gpu, matrix) if not (compiled and finding.severity == WARN)]
    return [finding for finding in findings if finding.severity == FAIL][:1] or findings


def _triton(stack: Stack, gpu: Gpu, matrix: Matrix) -> Iterator[Finding]:
    """Triton compiles with a ptxas of its own. A stack whose CUDA also predates the GPU has a catch for that."""
    if not stack.build.triton or not at_least(stack.cuda, gpu.arch.first_cuda):
        return
    name = matrix.extensions.rules.kernel_compiler
    # A release has the same ptxas for each CPU, and the default index lacks some for Arm.
    rows = (
        matrix.gpu_wheels.of_release(name, stack.build.triton, cpu) for cpu in (stack.build.platform.cpu, *OCI_CPUS)
    )
    for row in next(filter(None, rows), []):
        if row.ptxas and not at_least(row.ptxas, gpu.arch.first_cuda):
            message = (
                f"The Triton in {stack} has the ptxas of CUDA {row.ptxas}, which does not know {gpu}. "
                "torch.compile fails unless TRITON_PTXAS_PATH names a newer one. Eager mode runs."
            )
            yield Finding("library-fails", WARN, message)


def _cudnn(stack: Stack, gpu: Gpu, matrix: Matrix) -> Iterator[Finding]:
    if not stack.cudnn:
        return
    targets = matrix.cudnn_targets(stack.cudnn, stack.cuda, stack.build.platform.cpu)
    if targets is None:
        message = f"The matrix has no cuDNN {stack.cudnn} for CUDA {stack.cuda}."
        yield Finding("unknown-cudnn", UNKNOWN, message, "`envbuild matrix refresh` measures new releases.")
    else:
        yield from _code(f"cuDNN {stack.cudnn}, which {stack} loads,", targets, gpu)


def _code(owner: str, targets: tuple[Target, ...], gpu: Gpu) -> Iterator[Finding]:
    level = support(targets, gpu.capability)
    if level is Support.NONE:
        message = f"{owner} has no code for {gpu}: it is built for {spell_targets(targets)}."
        yield Finding(mismatch_cause(targets, gpu.capability), FAIL, message)
    elif level is Support.PTX:
        yield ptx_only(owner, gpu)


def ptx_only(owner: str, gpu: Gpu) -> Finding:
    message = f"{owner} has no machine code for {gpu}. The driver compiles its PTX instead, so the first start is slow."
    return Finding("ptx-only", WARN, message, "Keep ~/.nv between runs and set CUDA_CACHE_MAXSIZE=4294967296.")


def _catches(stack: Stack, gpu: Gpu, matrix: Matrix) -> Iterator[Finding]:
    for catch in matrix.catches + stack.framework.catches:
        if within(stack.build.version, catch.versions) and applies(catch, stack.cuda, stack.cudnn, gpu):
            yield caught(catch, str(stack), stack.cuda, gpu)


def applies(catch: Catch, cuda: str, cudnn: str, gpu: Gpu) -> bool:
    return (
        within(cuda, catch.cuda)
        and within(str(gpu.capability), catch.gpus)
        and (not catch.models or bool(re.fullmatch(catch.models, gpu.name)))
        and (not catch.cudnn or (bool(cudnn) and within(cudnn, catch.cudnn)))
        and not (catch.toolkit_predates_gpu and at_least(cuda, gpu.arch.first_cuda))
    )


def caught(catch: Catch, owner: str, cuda: str, gpu: Gpu) -> Finding:
    return Finding(
        catch.cause or "library-fails", catch.severity, catch.message.format(gpu=gpu, cuda=cuda, build=owner)
    )
