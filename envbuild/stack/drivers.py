"""Which driver a stack needs."""

from envbuild.core.arch import Support, support
from envbuild.core.findings import FAIL, UNKNOWN, WARN, Finding
from envbuild.core.versions import at_least, major, numbers
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.cuda import Compat
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.stack import Stack


def own_driver(cuda: str, os: str, matrix: Matrix) -> str:
    """The driver that came with a toolkit. Its PTX needs that one."""
    toolkit = matrix.toolkit(cuda)
    return str(getattr(toolkit, os)) if toolkit else ""


def floor_driver(cuda: str, os: str, matrix: Matrix, as_seen: bool = False) -> str:
    """The least driver for a toolkit's machine code. Empty if the matrix does not know."""
    row = matrix.major(cuda)
    floors = [own_driver(cuda, os, matrix), getattr(row, os, "")]
    floors += [row.seen] if row and as_seen and os == "linux" else []
    return min(filter(None, floors), key=numbers, default="")


def judge_cuda_driver(user: str, cuda: str, os: str, driver: str, matrix: Matrix, loaded: str = "") -> list[Finding]:
    """Whether a driver can run a toolkit's machine code. `user` is what needs it, and begins the message.

    `loaded` is the version of a forward-compatibility package that is loaded over the driver.
    There is no finding if the driver is not given, or if the matrix does not know the toolkit.
    """
    seen_working = floor_driver(cuda, os, matrix, as_seen=True)
    if not driver or not seen_working or at_least(loaded or driver, seen_working):
        return []
    least = floor_driver(cuda, os, matrix)
    message = f"{user} needs driver {least} or later, and this one is {driver}."
    return [Finding("driver-too-old", FAIL, message, f"Move to driver {least} or later.")]


def ptx_toolkit(stack: Stack, gpu: Gpu, matrix: Matrix) -> str:
    """The toolkit whose PTX the driver must compile for this GPU, if any."""
    cudnn = stack.cudnn and matrix.cudnn_targets(stack.cudnn, stack.cuda, stack.build.platform.cpu)
    if cudnn and support(cudnn, gpu.capability) is Support.PTX:
        return stack.cuda
    if support(stack.build.archs, gpu.capability) is Support.PTX:
        return stack.build.cuda
    return ""


def least_driver(stack: Stack, gpus: tuple[Gpu, ...], matrix: Matrix) -> str:
    if not stack.cuda:
        return ""
    if stack.compat:
        return min(stack.compat.branches, key=numbers)
    os = stack.build.platform.os
    needs = [floor_driver(stack.cuda, os, matrix)]
    for gpu in gpus:
        if support(stack.build.archs, gpu.capability):
            needs += [gpu.arch.first_driver, own_driver(ptx_toolkit(stack, gpu, matrix), os, matrix)]
    return max(filter(None, needs), key=numbers) if needs[0] else ""


def judge_gpu_driver(gpu: Gpu, driver: str) -> list[Finding]:
    """Whether the driver can run the GPU at all."""
    first, last = gpu.arch.first_driver, gpu.arch.last_driver
    if not driver:
        return []
    if first and not at_least(driver, first):
        message = f"Driver {driver} predates {gpu}."
        return [Finding("driver-too-old", FAIL, message, f"Move to driver {gpu.listed or first} or later.")]
    if last and major(driver) > major(last):
        message = f"Driver {driver} no longer supports {gpu.arch.architecture} GPUs such as {gpu}."
        return [Finding("driver-too-new", FAIL, message, f"Move to a driver of the {major(last) // 10 * 10} branch.")]
    if gpu.listed and not at_least(driver, gpu.listed):
        message = f"NVIDIA first lists {gpu} in driver {gpu.listed}, so {driver} may not recognise it."
        return [Finding("driver-too-old", WARN, message, "If nvidia-smi shows the GPU, nothing needs to change.")]
    return []


def judge_stack_driver(stack: Stack, gpu: Gpu, driver: str, matrix: Matrix) -> list[Finding]:
    os = stack.build.platform.os
    floor = floor_driver(stack.cuda, os, matrix, as_seen=True)
    if not floor:
        fix = "Upgrade envbuild, or add the toolkit to cuda.toml in a folder named by ENVBUILD_MATRIX."
        return [Finding("unknown-cuda", UNKNOWN, f"The matrix has no driver for CUDA {stack.cuda}.", fix)]
    if not driver:
        return []
    loaded = stack.compat.driver if stack.compat else driver
    least = least_driver(stack, (gpu,), matrix)
    reachable = not gpu.arch.last_driver or at_least(gpu.arch.last_driver, least)
    fix = f"Move to driver {least} or later." if reachable else ""
    for too_old in judge_cuda_driver(str(stack), stack.cuda, os, driver, matrix, loaded):
        return [too_old._replace(fix=fix)]
    ptx = ptx_toolkit(stack, gpu, matrix)
    if ptx and not at_least(loaded, own_driver(ptx, os, matrix) or floor):
        message = f"{stack} reaches {gpu} only through PTX from CUDA {ptx}, which driver {driver} cannot compile."
        return [Finding("driver-too-old", FAIL, message, fix)]
    return []


def compat_packages(wanted: FrameworkSpec, matrix: Matrix) -> list[Compat]:
    """The forward-compatibility packages that NVIDIA supports on these GPUs and this driver, newest first."""
    if wanted.platform.os != "linux" or not wanted.driver or any(g.kind != "data-centre" for g in wanted.gpus):
        return []
    usable = []
    for row in matrix.compats:
        if row.cpu != wanted.platform.cpu or str(major(wanted.driver)) not in row.branches:
            continue
        findings = (finding for gpu in wanted.gpus for finding in judge_gpu_driver(gpu, row.driver))
        if not any(finding.severity == FAIL for finding in findings):
            usable.append(row)
    return sorted(usable, key=lambda row: numbers(row.driver), reverse=True)
