"""Whether this machine can hold an environment: what an image would bring along, and the driver."""

import platform
import shutil
import sys
from collections.abc import Iterable

from envbuild.core.arch import Support, mismatch_cause, parse_targets, support
from envbuild.core.errors import EnvbuildError, Failed
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.core.locked_plan import LockedPlan
from envbuild.core.versions import OCI_CPUS, at_least, is_driver
from envbuild.machine import nvidia_smi
from envbuild.machine.gpus import identify
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.drivers import judge_cuda_driver
from envbuild.world.processes import quietly


def glibc() -> str:
    """Empty on a machine with another C library."""
    name, version = platform.libc_ver()
    return version if name == "glibc" else ""


def require_platform(plan: LockedPlan) -> None:
    if plan.platform != f"{sys.platform}/{OCI_CPUS.get(platform.machine())}":
        message = f"The lock is for {plan.platform}, and this machine is {sys.platform} on {platform.machine()}."
        raise Failed(
            "no-wheel", message, "Install it on such a machine, or run `envbuild make` with another --platform."
        )
    if not glibc():
        message = "This machine has no glibc, which every CUDA wheel needs."
        raise Failed("no-wheel", message, "Use a distribution such as Debian, or an image from `envbuild build`.")


def judge_gpus(plan: LockedPlan, cards: Iterable[nvidia_smi.Card], matrix: Matrix) -> list[Finding]:
    """A machine with no GPU raises nothing, since a cluster's login node has none."""
    findings = []
    for card in cards:
        findings += _judge_driver(plan, card.driver, matrix) + _judge_model(plan, card, matrix)
    return list(dict.fromkeys(findings))


def _judge_driver(plan: LockedPlan, driver: str, matrix: Matrix) -> list[Finding]:
    if not is_driver(driver) or not plan.min_driver or at_least(driver, plan.min_driver):
        return []
    fix = f"`envbuild make --driver {driver}` plans for this one."
    if not plan.forward_compat and not judge_cuda_driver("", plan.cuda, "linux", driver, matrix):
        message = f"The plan asks for driver {plan.min_driver}. Its CUDA starts on {driver}, and some kernels may not."
        return [Finding("driver-too-old", WARN, message, fix)]
    message = f"{plan.requirement} needs driver {plan.min_driver} or later, and this machine's is {driver}."
    return [Finding("driver-too-old", FAIL, message, fix)]


def _judge_model(plan: LockedPlan, card: nvidia_smi.Card, matrix: Matrix) -> list[Finding]:
    try:
        gpu = identify(card, matrix)
    except EnvbuildError:
        return []
    targets = parse_targets(plan.archs)
    planned = {model.capability for model in plan.gpus}
    if str(gpu.capability) in planned or not targets or support(targets, gpu.capability) is not Support.NONE:
        return []
    message = f"{plan.requirement} has no code for this machine's {gpu}."
    return [Finding(mismatch_cause(targets, gpu.capability), WARN, message, "`envbuild make --gpu auto` plans for it.")]


def lacking(packages: Iterable[str]) -> list[str] | None:
    """Of these Debian packages. None if this machine cannot be asked by Debian's names."""
    unversioned = [package.partition("=")[0] for package in packages]
    names = [name for name in unversioned if not shutil.which(name)]
    if not names:
        return []
    if not shutil.which("dpkg-query"):
        return None
    listing = quietly(["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package}, ${Provides}\n"]).stdout
    present: set[str] = set()
    for line in listing.splitlines():
        status, _, provided = line.partition(" ")
        if status == "installed":
            present.update(word.split()[0] for word in provided.split(",") if word.strip())
    return [name for name in names if name not in present]
