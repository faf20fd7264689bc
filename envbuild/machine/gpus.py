"""What this machine adds to a request: `--gpu auto`, and its driver if it has the GPU named."""

import os

from envbuild.core.errors import EnvbuildError, Unknown
from envbuild.core.versions import is_driver
from envbuild.machine import nvidia_smi
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.request import Request


def identify(card: nvidia_smi.Card, matrix: Matrix) -> Gpu:
    """By name, unless the driver gives another capability or the name is not known."""
    try:
        gpu = matrix.gpus.find(card.name)
    except EnvbuildError:
        if not card.capability:
            raise
    else:
        if card.capability in ("", str(gpu.capability)):
            return gpu
    return matrix.gpus.find(card.capability)


def expand_auto(request: Request, matrix: Matrix) -> Request:
    """Replace `auto` with what is found, so that the folder means the same on another machine."""
    named = [name for name in request.gpu if name.lower() != "auto"]
    if len(named) == len(request.gpu):
        return request
    cards = _cards()
    found = [identify(card, matrix).slug for card in cards]
    driver = request.driver
    if not driver and not named and is_driver(cards[0].driver):  # a GPU that is named may be on another machine
        driver = cards[0].driver
    return request._replace(gpu=tuple(dict.fromkeys(named + found)), driver=driver)


def local_driver(gpus: tuple[Gpu, ...], matrix: Matrix) -> str:
    """This machine's driver, if the machine has every GPU named."""
    cards = nvidia_smi.detect().cards
    try:
        here = [identify(card, matrix) for card in cards]
    except EnvbuildError:
        return ""
    names = {model.name for model in here} | {model.capability.sm for model in here}
    has_all = all(gpu.name in names for gpu in gpus)
    return cards[0].driver if has_all and is_driver(cards[0].driver) else ""


def with_memory(names: tuple[str, ...], memory: float | None, matrix: Matrix) -> tuple[Gpu, ...]:
    """The GPUs named, with the memory given or, for `auto`, the memory found."""
    gpus = [matrix.gpus.find(name) for name in names if name.lower() != "auto"]
    if len(gpus) < len(names):
        gpus += _as_found(matrix)
    if memory:
        gpus = [gpu._replace(memory=(memory,)) for gpu in gpus]
    return tuple(dict.fromkeys(gpus))


def _as_found(matrix: Matrix) -> list[Gpu]:
    """Of a card that is split, a process gets one instance."""
    cards = _cards()
    instances = nvidia_smi.mig_instances() if any(card.mig for card in cards) else []
    named = tuple(name for name in os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",") if name.startswith("MIG-"))
    if chosen := [instance for instance in instances if instance.uuid.startswith(named) and instance.card < len(cards)]:
        return [identify(cards[instance.card], matrix)._replace(memory=(instance.gigabytes,)) for instance in chosen]
    gpus = []
    for place, card in enumerate(cards):
        if card.mig:
            sizes = sorted({instance.gigabytes for instance in instances if instance.card == place})
            gpus.append(identify(card, matrix)._replace(memory=tuple(sizes)))
        else:
            gpus.append(_with_own_memory(card, matrix))
    return gpus


def _with_own_memory(card: nvidia_smi.Card, matrix: Matrix) -> Gpu:
    gpu = identify(card, matrix)
    if card.memory_mib:
        return gpu._replace(memory=(round(card.memory_mib / 1024, 1),))
    return gpu


def _cards() -> tuple[nvidia_smi.Card, ...]:
    detected = nvidia_smi.detect()
    if not detected.cards:
        why = detected.problem or "nvidia-smi is not installed"
        raise Unknown("no-gpu-access", f"--gpu auto found no GPU: {why}.", "Name the target, such as --gpu a100.")
    return detected.cards
