"""Finds the modules that the project's build wrote into its own folders, which the mounted project does not have."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

_KEPT = os.path.join(os.path.dirname(__file__), "_envbuild_built")


class BuiltInPlace:
    @staticmethod
    def find_spec(name: str, path: "list[str] | None" = None, target: object = None) -> "ModuleSpec | None":
        inside = [os.path.relpath(folder or ".", "/workspace") for folder in path or sys.path]
        return PathFinder.find_spec(name, [os.path.join(_KEPT, path) for path in inside if not path.startswith("..")])


if __name__ == "_envbuild_in_place":
    sys.meta_path.append(BuiltInPlace)  # type: ignore[arg-type]
