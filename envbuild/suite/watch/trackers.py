"""Keeping a trial out of the person's experiment tracker, and off their account at a model hub."""

from __future__ import annotations

import functools
import re
from typing import Any, Callable, Sequence

from .events import Tracker, folder
from .hooks import after_import, wrap

REFUSED = "is not called in a trial"


def hold_back(trackers: Sequence[Tracker]) -> None:
    for tracker in trackers:
        package, dot, rest = tracker.module.partition(".")
        after_import(package, re.escape(dot + rest), functools.partial(_patch, tracker))


def _patch(tracker: Tracker, module: Any) -> None:
    *path, name = tracker.function.split(".")
    owner = module
    for part in path:
        owner = getattr(owner, part, None)
    if hasattr(owner, name):  # another release of the package may lack it
        wrap(owner, name, functools.partial(_call, tracker))


def _call(tracker: Tracker, original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    import inspect
    from unittest.mock import MagicMock

    if tracker.action == "refuse":
        raise RuntimeError(f"{tracker.module}.{tracker.function} {REFUSED}, since it would be recorded")
    if tracker.action == "skip":
        return MagicMock()
    value = {"true": True, "false": False, "none": None}.get(tracker.value, tracker.value.format(trial=folder()))
    names = list(inspect.signature(original).parameters)[: len(arguments)]
    if tracker.argument in names:
        place = names.index(tracker.argument)
        return original(*arguments[:place], value, *arguments[place + 1 :], **keywords)
    return original(*arguments, **{**keywords, tracker.argument: value})
