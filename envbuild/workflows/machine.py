"""What this machine adds to a request: `--gpu auto`, and its driver if it has the GPU named."""

from envbuild.core.errors import EnvbuildError, Unknown
from envbuild.core.versions import is_driver
from envbuild.decide.request import Request
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records import Gpu
from envbuild.world import host


def identify(card: host.Card, matrix: Matrix) -> Gpu:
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
    detected = host.detect()
    if not detected.cards:
        why = detected.problem or "nvidia-smi is not installed"
        raise Unknown(
            "no-gpu-access", f"--gpu auto found no GPU: {why}.", "Name the target, such as --gpu a100."
        )
    found = [identify(card, matrix).slug for card in detected.cards]
    driver = request.driver or (
        "" if named or not is_driver(detected.cards[0].driver) else detected.cards[0].driver
    )
    return request._replace(gpu=tuple(dict.fromkeys(named + found)), driver=driver)


def local_driver(gpus: tuple[Gpu, ...], matrix: Matrix) -> str:
    """This machine's driver, if the machine has every GPU named."""
    cards = host.detect().cards
    try:
        here = [identify(card, matrix) for card in cards]
    except EnvbuildError:
        return ""
    has_all = all(any(gpu.name in (one.name, one.capability.sm) for one in here) for gpu in gpus)
    return cards[0].driver if has_all and is_driver(cards[0].driver) else ""
