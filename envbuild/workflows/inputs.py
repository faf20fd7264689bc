"""All the files that `make` and `install` may read for a folder."""

import os
from pathlib import Path

from envbuild.folder.lock import Lock
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import PACKAGE, shipped
from envbuild.projects.read import CONSTRAINT_VARIABLES
from envbuild.world.files import from_folder
from envbuild.world.settings import local_path, settings_files

_ABOVE_A_PROJECT = (".gitignore", ".git/HEAD", ".git/index", ".git/info/exclude", "pyproject.toml", "uv.toml")


def files_read(folder: Path, lock: Lock, matrix: Matrix) -> list[Path]:
    paths = [PACKAGE, shipped("templates"), *matrix.folders, *settings_files()]
    paths += [Path(local_path(name)) for key in CONSTRAINT_VARIABLES for name in os.environ.get(key, "").split()]
    request = lock.request
    if request.project or request.source or lock.inputs:
        root = from_folder(folder, request.root)
        beside_inputs = {from_folder(folder, name).parent for name in lock.inputs}
        paths += [root, *(path for path in beside_inputs if not path.is_relative_to(root))]
        paths += [above / name for above in (root, *root.parents) for name in _ABOVE_A_PROJECT]
    return paths
