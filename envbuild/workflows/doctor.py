"""`doctor`: this machine's GPUs, driver, engine, disk and installed frameworks, and whether they fit together."""

import glob
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from envbuild.core.errors import EnvbuildError, Unknown
from envbuild.core.findings import FAIL, UNKNOWN, WARN, Finding, ranked
from envbuild.core.versions import is_driver
from envbuild.machine import nvidia_smi
from envbuild.machine.frameworks import FoundFramework, find_frameworks, judge_installed, shadowed_libraries
from envbuild.machine.gpus import identify
from envbuild.machine.site_packages import Site, read_site
from envbuild.machine.wheels import damaged_libraries
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.drivers import judge_gpu_driver
from envbuild.suite.matching import shows
from envbuild.world.engine import Engine, find_engine

ROOM = 20 << 30  # an image, and the layers and downloads that it is built from
_SET_UP = {
    "Podman": "`nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`",
    "Docker": "`nvidia-ctk runtime configure --runtime=docker` and restart Docker",
}
CDI_SPECS = ("/etc/cdi/*nvidia*", "/var/run/cdi/*nvidia*")


class FoundEngine(NamedTuple):
    name: str
    version: str | None
    gpu_routes: list[str]
    storage: str


class Machine(NamedTuple):
    cards: list[nvidia_smi.Card]
    driver: str
    wsl: bool
    engine: FoundEngine | None
    free_bytes: int
    site: Site
    frameworks: list[FoundFramework]


def examine(python: str, engine_choice: str, matrix: Matrix) -> tuple[list[Finding], Machine]:
    with ThreadPoolExecutor(2) as pool:
        asked_site = pool.submit(read_site, python)
        asked_engine = pool.submit(_engine, engine_choice)
        detected = nvidia_smi.detect()
        gpus, findings = _gpus(detected, matrix)
    site = asked_site.result()
    engine, engine_findings = asked_engine.result()
    driver = next((card.driver for card in detected.cards if is_driver(card.driver)), "")
    for gpu in gpus:
        findings += [finding for finding in judge_gpu_driver(gpu, driver) if finding.severity == FAIL]
    frameworks = list(find_frameworks(site, matrix))
    if gpus:
        for found in frameworks:
            findings += judge_installed(found, site, gpus, driver, matrix)
    free = _free_bytes(engine)
    if free < ROOM:
        message = f"{free >> 30} GB is free, and an image can take {ROOM >> 30} to build."
        findings.append(Finding("low-disk", WARN, message, "Free some."))
    findings += [*damaged_libraries(site, matrix), *shadowed_libraries(site), *engine_findings]
    cards = [card._replace(capability=card.capability or _capability(card, matrix)) for card in detected.cards]
    return ranked(findings), Machine(
        cards=cards, driver=driver, wsl=detected.wsl, engine=engine, free_bytes=free, site=site, frameworks=frameworks
    )


def _free_bytes(engine: FoundEngine | None) -> int:
    if engine and os.path.isdir(engine.storage):
        return shutil.disk_usage(engine.storage).free
    return shutil.disk_usage(".").free


def _capability(card: nvidia_smi.Card, matrix: Matrix) -> str:
    try:
        return str(identify(card, matrix).capability)
    except EnvbuildError:
        return ""


def _gpus(detected: nvidia_smi.Detected, matrix: Matrix) -> tuple[tuple[Gpu, ...], list[Finding]]:
    gpus, findings = [], []
    for card in detected.cards:
        try:
            gpus.append(identify(card, matrix))
        except EnvbuildError as error:
            findings.append(error.finding._replace(cause="unknown-gpu"))
    if any(card.mig for card in detected.cards):
        fix = "`nvidia-smi -L` lists the instances; name one in CUDA_VISIBLE_DEVICES."
        findings.append(
            Finding("mig", WARN, "MIG is on: a process sees one instance, with part of the GPU's memory.", fix)
        )
    if detected.cards and os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        findings.append(Finding("no-gpu-access", FAIL, "CUDA_VISIBLE_DEVICES hides every GPU.", "Unset it."))
    if detected.problem:
        findings.append(_explain(detected.problem, matrix))
    elif not detected.cards:
        fix = "Install NVIDIA's driver (under WSL2, on Windows only), or start this container with --gpus all."
        findings.append(Finding("no-gpu-access", UNKNOWN, "No GPU was found: nvidia-smi is not installed.", fix))
    return tuple(dict.fromkeys(gpus)), findings


def _explain(problem: str, matrix: Matrix) -> Finding:
    message = f"nvidia-smi says: {problem.splitlines()[0]}"
    for symptom in matrix.symptoms:
        if shows(symptom.pattern, problem):
            return Finding(symptom.cause, FAIL, message, symptom.advice)
    return Finding("driver-broken", FAIL, message, "Reinstall the driver.")


def _engine(choice: str) -> tuple[FoundEngine | None, list[Finding]]:
    try:
        engine = find_engine(choice)
    except Unknown as error:
        return None, [error.finding._replace(severity=WARN)]
    found = FoundEngine(
        name=engine.name,
        version=engine.info.get("ServerVersion") or engine.info.get("version", {}).get("Version"),
        gpu_routes=_gpu_routes(engine),
        storage=engine.info.get("DockerRootDir") or engine.info.get("store", {}).get("graphRoot", ""),
    )
    if found.gpu_routes:
        return found, []
    message = f"{engine.name} has no way to hand a GPU to a container."
    fix = f"Install the NVIDIA Container Toolkit, then run {_SET_UP[engine.name]}."
    return found, [Finding("no-gpu-access", WARN, message, fix)]


def _gpu_routes(engine: Engine) -> list[str]:
    routes = ["CDI"] if any(map(glob.glob, CDI_SPECS)) else []
    built_in = "nvidia" in engine.info.get("Runtimes", {}) or "Desktop" in engine.info.get("OperatingSystem", "")
    if not engine.podman and (built_in or shutil.which("nvidia-container-runtime-hook")):
        routes.append("--gpus")
    return routes
