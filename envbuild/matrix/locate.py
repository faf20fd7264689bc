"""Where the templates and matrices are."""

import os
from pathlib import Path

from envbuild.core.errors import BadInput
from envbuild.matrix.catalogue import Matrix

PACKAGE = Path(__file__).parent.parent


def shipped(folder: str) -> Path:
    """Inside the package when installed, beside it in a checkout."""
    return PACKAGE / folder if (PACKAGE / folder).is_dir() else PACKAGE.parent / folder


def user_matrix() -> Path:
    """In the same place on every system. Importing platformdirs would take a tenth of `check`'s time."""
    return Path(os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share"), "envbuild/matrices")


def load_matrix() -> Matrix:
    team = [Path(folder) for folder in os.environ.get("ENVBUILD_MATRIX", "").split(os.pathsep) if folder]
    for folder in team:
        if not folder.is_dir():
            raise BadInput(f"ENVBUILD_MATRIX names {folder}, which is not a folder.", "Correct it or unset it.")
    return Matrix([shipped("matrices"), user_matrix(), *team])
