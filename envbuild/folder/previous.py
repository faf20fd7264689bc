"""What an earlier run of `make` locked, and which part of it stays."""

from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.decisions import package_of
from envbuild.core.errors import BadInput
from envbuild.core.locked_plan import LockedPlan
from envbuild.folder.lock import CPU_LOCK, DEV_LOCK, Lock, fingerprint
from envbuild.folder.pins import Pins, parse_pins
from envbuild.folder.store import read_lock_unless_damaged
from envbuild.stack.decided import persons_part
from envbuild.stack.request import Request
from envbuild.world.files import read_text

# A change to any of these is a new question, so the stack is chosen afresh.
_STACK_KEYS = (
    *("gpu", "framework", "driver", "cuda", "cudnn", "python", "platform"),
    *("pypi_only", "forward_compat", "base_python", "cpu", "overrides"),
)


class PreviousLock(NamedTuple):
    lock: Lock | None = None
    pins: Pins = {}  # noqa: RUF012
    tools: Pins = {}  # noqa: RUF012  (for building source packages)
    nvcc: tuple[str, ...] = ()
    stack: LockedPlan | None = None  # to try before any other
    editable_tools: Pins = {}  # noqa: RUF012
    installer: str = ""  # a newer uv would rebuild every layer, so it stays like any other pin
    beneath: Pins = {}  # noqa: RUF012  (what the framework required when extensions were compiled against it)
    conda: tuple[str, ...] = ()  # the lines that lock conda-forge's Python packages
    cpu: Pins = {}  # noqa: RUF012
    dev: Pins = {}  # noqa: RUF012
    upgraded: tuple[str, ...] = ()  # the packages that are to get their newest release, even if other pins must move


def read_previous(folder: Path, force: bool = False) -> PreviousLock:
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder} is a file.", "Give --out a folder.")
    lock = read_lock_unless_damaged(folder, force)
    if lock is None:
        return PreviousLock()

    def text(*names: str) -> str:
        return "\n".join(read_text(folder / name) or "" for name in names if name in lock.files)

    pins = parse_pins(text("requirements.lock", "locks/git.lock", "locks/compiled.lock", "locks/compiled-git.lock"))
    nvcc = tuple(line for line in text("locks/nvcc.conda.lock").splitlines() if "://" in line)
    stack = None if lock.environments else lock.plan
    return PreviousLock(
        lock,
        pins,
        tools=parse_pins(text("locks/build.lock")),
        nvcc=nvcc,
        stack=stack,
        editable_tools=parse_pins(text("locks/editable.lock")),
        installer=_read_installer(folder, lock),
        beneath=parse_pins(text("locks/beneath.lock")),
        conda=tuple(text("locks/packages.conda.lock").partition("@EXPLICIT\n")[2].splitlines()),
        cpu=parse_pins(text(CPU_LOCK)),
        dev=parse_pins(text(DEV_LOCK)),
    )


def _read_installer(folder: Path, lock: Lock) -> str:
    text = read_text(folder / "locks/installer.lock") or ""
    return text if fingerprint(text) == lock.files.get("locks/installer.lock") else ""


def select_kept_pins(previous: PreviousLock, request: Request, upgraded: tuple[str, ...]) -> PreviousLock:
    """The earlier lock without the packages in `upgraded`, and without what a changed request has outdated."""
    if not previous.lock:
        return previous
    before, framework = previous.lock.request, previous.lock.plan.framework
    names: tuple[str, ...] = tuple(map(canonicalize_name, upgraded))
    asked, asked_before = persons_part(request), persons_part(before)
    before_dev = previous.dev
    previous = previous._replace(dev={name: pin for name, pin in previous.dev.items() if name not in names})
    previous = previous._replace(upgraded=tuple(name for name in names if name not in before_dev))
    if set(names).intersection(map(package_of, before.conda)):
        previous = previous._replace(conda=())
    has_new_date = not request.date_is_inferred or request.project != before.project
    if (has_new_date and request.date != before.date) or (request.captured != before.captured and not before.captured):
        return previous._replace(pins={}, stack=None)
    pins = {name: pin for name, pin in previous.pins.items() if name not in names}
    same_question = all(getattr(asked, key) == getattr(asked_before, key) for key in _STACK_KEYS)
    if not same_question or framework in names:
        return previous._replace(pins=pins, stack=None)
    return previous._replace(pins=pins)
