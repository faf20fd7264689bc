"""Finds the modules that an editable package's build wrote, which are kept in the venv and not in the project.

This file is copied into the package's wheel, so it keeps to the standard library of Python 3.7. The folder of the same
name beside it mirrors the project, whose path is in its file `.project`.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Sequence


class BuiltModules:
    def __init__(self, kept: str) -> None:
        self._kept = kept
        with open(os.path.join(kept, ".project"), "rb") as file:
            self._project, self._package = map(os.fsdecode, file.read().split(b"\0"))

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        for folder in path or [*sys.path, self._package]:
            real = os.path.join(os.path.realpath(folder), "")
            if not real.startswith(os.path.join(self._project, "")):
                continue
            spec = PathFinder.find_spec(name, [os.path.join(self._kept, os.path.relpath(real, self._project))])
            if spec is None:
                continue
            in_project = os.path.join(real, name.rpartition(".")[2])
            if not spec.has_location and os.path.isdir(in_project):  # only the folder that a built module lies in
                continue
            if spec.has_location and spec.submodule_search_locations:
                spec.submodule_search_locations.append(in_project)
            return spec
        return None


if __name__.startswith("_envbuild_built_"):
    # Before the usual finder, so that an older build that lies in the project does not win.
    sys.meta_path.insert(sys.meta_path.index(PathFinder), BuiltModules(os.path.splitext(__file__)[0]))
