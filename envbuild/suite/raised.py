"""An exception as the fields of an `Attempt`: what was missing, and whose code missed it.

It runs in the project's own Python, so it imports nothing of envbuild.
"""

from __future__ import annotations

import glob
import importlib.machinery
import os
import re
import sys
import traceback
from typing import Any

_OURS = os.path.dirname(os.path.abspath(__file__)) + os.sep


def describe(error: BaseException) -> dict[str, Any]:
    """The first error of a chain is the cause: libraries wrap a failed import in messages of their own."""
    said = _line(error)
    lines = [frame.lineno for frame in _frames(error) if "-packages/" not in frame.filename]
    while error.__cause__ or (isinstance(error.__context__, ImportError) and not error.__suppress_context__):
        error = error.__cause__ or error.__context__ or error
    frames = _frames(error)
    while len(frames) > 1 and frames[-1].name in ("__getattr__", "_get_module", "__getattribute__"):
        frames.pop()
    first = _line(error)
    wanted = re.search(
        r"No module named '([\w.]+)'|cannot import name .* from '([\w.]+)'|module '([\w.]+)' has no", first
    )
    module = next(filter(None, wanted.groups())) if wanted else ""
    message = first if wanted or first == said else f"{said} (from {first})"
    file = frames[-1].filename if frames else ""
    where = ""
    if file:
        short_path = re.sub(r".*-packages/", "", os.path.relpath(file))
        where = f"{short_path}:{frames[-1].lineno}"
    return {
        "error": message,
        "module": module,
        "provider": _distribution(_file_of(module)),
        "in_project": _is_in_project(module),
        "importer": _distribution(file),
        "where": where,
        "lines": lines,
    }


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """Those of the project and of packages."""
    frames = []
    for frame in traceback.extract_tb(error.__traceback__):
        is_standard = frame.filename.startswith(os.path.dirname(os.__file__)) and "-packages" not in frame.filename
        if os.path.isfile(frame.filename) and not is_standard and not frame.filename.startswith(_OURS):
            frames.append(frame)
    return frames


def _line(error: BaseException) -> str:
    """It may go into envbuild.toml, so it does not say where this machine keeps its packages."""
    line = f"{type(error).__name__}: {error}"
    if "Traceback (most recent call last)" in line:  # a worker's error, passed on as text
        errors = re.findall(r"(?m)^[\w.]+(?:Error|Exception): .*", line)
        if errors:
            line = errors[-1]
    return re.sub(r"(?<![^\s('\"])/\S*-packages/", "", " ".join(line.split()))[:420]


def _is_in_project(module: str) -> bool:
    """Whether it would be part of one of the project's own packages."""
    top, dot, _ = module.partition(".")
    spec = importlib.machinery.PathFinder.find_spec(top) if dot else None
    if not spec or not spec.origin:
        return False
    return spec.origin.startswith(os.getcwd() + os.sep) and "-packages/" not in spec.origin


def _file_of(module: str) -> str:
    """That of the module, or else of the nearest package above it that was imported."""
    while module and not getattr(sys.modules.get(module), "__file__", None):
        module = module.rpartition(".")[0]
    return str(sys.modules[module].__file__) if module else ""


def _distribution(file: str) -> str:
    site, marker, inside = file.rpartition("-packages/")
    if not marker:
        return ""
    for record in glob.glob(f"{glob.escape(site)}-packages/*.dist-info/RECORD"):
        with open(record, encoding="utf-8") as listing:
            if any(line.startswith(f"{inside},") for line in listing):
                return re.sub(r"[_.]+", "-", os.path.basename(os.path.dirname(record)).partition("-")[0]).lower()
    return ""
