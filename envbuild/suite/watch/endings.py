"""Reporting the error that ends a process, and where a process stands when the trial's time runs out."""

from __future__ import annotations

import atexit
import faulthandler
import os
import signal
import sys
from typing import Any, Callable

from .events import folder, harmless, report
from .hooks import wrap

STACK_SIGNAL = getattr(signal, "SIGRTMAX", signal.SIGTERM) - 1
_reported: set[int] = set()


def stack_file(trial: str, process: int) -> str:
    return os.path.join(trial, f"stack-{process}")


def watch() -> None:
    wrap(sys, "excepthook", _uncaught)
    wrap(sys, "exit", _exit)  # a launcher prints the error itself, and exits within its handler
    atexit.register(lambda: _report(getattr(sys, "last_value", None)))  # a program may set its own excepthook
    stack = os.open(stack_file(folder(), os.getpid()), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    faulthandler.register(STACK_SIGNAL, stack, all_threads=False)


def _uncaught(original: Callable[..., None], kind: type, error: BaseException, trace: Any) -> None:
    _report(error)
    original(kind, error, trace)


def _exit(original: Callable[..., None], *status: Any) -> None:
    if any(status):
        _report(sys.exc_info()[1])
    original(*status)


def _report(error: BaseException | None) -> None:
    if not isinstance(error, Exception) or id(error) in _reported:
        return
    _reported.add(id(error))
    with harmless():
        from ..raised import describe

        report("error", describe(error))
        torch_watcher = sys.modules.get(f"{__package__}.torch")
        if torch_watcher and "memory" in f"{type(error).__name__} {error}".lower():
            torch_watcher.report_all_parameters()
