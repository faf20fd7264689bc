"""Answering a repeated `make` or `install` at once, while nothing that it read or wrote has changed.

It runs before the command's own modules are imported, since those take most of such a run.
"""

import hashlib
import json
import os
import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from envbuild.world.stamps import stamp

STARTED = time.time_ns()
_OF_THE_SHELL = ("_", "OLDPWD", "SHLVL")
_SECONDS_FOR_A_PROJECT = 0.3


class SavedAnswer(NamedTuple):
    text: str
    read: list[str]
    written: list[str]
    digests: list[str]


def earlier_answer() -> str | None:
    try:
        answer = SavedAnswer(**json.loads(_file().read_bytes()))
        digests = [_machine(), stamp(answer.read).digest, stamp(answer.written).digest]
    except (OSError, ValueError, TypeError):
        return None
    return answer.text if digests == answer.digests else None


def remember(text: str, read: Iterable[Path], written: Iterable[Path]) -> None:
    """`text` is what the same command would print now. The files under `read` must be older than this run."""
    inputs = sorted({os.path.abspath(path) for path in read})
    outputs = sorted({os.path.abspath(path) for path in written})
    below = tuple(os.path.join(folder, "") for folder in outputs)
    before = stamp(inputs, _SECONDS_FOR_A_PROJECT, lambda file: not file.startswith(below))
    if not before.digest or before.newest >= STARTED:
        return
    made = stamp(outputs)
    if made.digest and made.newest % 1_000_000_000:  # with times in whole seconds, an edit could go unseen
        answer = SavedAnswer(text, inputs, outputs, [_machine(), stamp(inputs).digest, made.digest])
        with suppress(OSError):
            _file().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            _file().write_text(json.dumps(answer._asdict()), encoding="utf-8")


def _file() -> Path:
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(cache, "envbuild/answers", _digest([os.getcwd(), sys.argv[1:]]))


def _machine() -> str:
    variables = {name: value for name, value in os.environ.items() if name not in _OF_THE_SHELL}
    files = [sys.executable, shutil.which("nvidia-smi") or "", "/var/lib/dpkg/status"]
    settings = ["/proc/driver/nvidia/version", "/proc/sys/kernel/random/boot_id"]
    texts = [Path(name).read_text(errors="replace") for name in settings if os.path.exists(name)]
    return _digest([variables, stamp(files).digest, texts, time.strftime("%F")])


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
