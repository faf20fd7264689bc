"""The formats of dependency files. A new one takes a row here, and a reader."""

import posixpath
from collections.abc import Callable
from enum import Enum, auto
from fnmatch import fnmatchcase
from typing import NamedTuple

from envbuild.projects import locks
from envbuild.projects.conda_yml import read_conda
from envbuild.projects.dockerfile import read_dockerfile
from envbuild.projects.instructions import read_instructions
from envbuild.projects.pixi import read_pixi, read_pixi_lock
from envbuild.projects.project import Reading
from envbuild.projects.pyproject import read_pyproject, read_setup
from envbuild.projects.requirements_txt import read_requirements


class Role(Enum):
    """When a file in the project's root is read without being named by -r."""

    LOCK = auto()  # before any other
    LOCK_OF_PYPROJECT = auto()  # likewise, if there is a pyproject.toml, which its reader reads too
    ENVIRONMENT = auto()  # if there is no lock and no environment.yml
    FALLBACK = auto()  # if nothing else lists the project's requirements
    OTHER = auto()  # by the rules in discover.py, if at all


class Format(NamedTuple):
    pattern: str  # of the file's name, in any letter case. With a role, it has no wildcard
    read: Callable[[Reading, str], None]
    role: Role = Role.OTHER


# The first row that fits counts.
FORMATS = (
    Format("uv.lock", locks.read_uv_lock, Role.LOCK_OF_PYPROJECT),
    Format("poetry.lock", locks.read_poetry_lock, Role.LOCK_OF_PYPROJECT),
    Format("pylock.toml", locks.read_pylock, Role.LOCK),
    Format("pylock*.toml", locks.read_pylock),
    Format("Pipfile.lock", locks.read_pipfile_lock, Role.LOCK),
    Format("Pipfile", locks.read_pipfile, Role.FALLBACK),
    Format("pixi.lock", read_pixi_lock, Role.LOCK),
    Format("pixi.toml", read_pixi, Role.ENVIRONMENT),
    Format("*.toml", read_pyproject),
    Format("*.y*ml", read_conda),
    Format("setup.py", read_setup),
    Format("setup.cfg", read_setup),
    *(Format(pattern, read_instructions) for pattern in ("README", "*.md", "*.rst", "*.sh", "*.ipynb", "*.py")),
    Format("*.txt", read_requirements),
    Format("*Dockerfile*", read_dockerfile),
    Format("Containerfile*", read_dockerfile),
    Format("*", read_requirements),
)


def format_of(path: str) -> Format:
    name = posixpath.basename(path).lower()
    return next(row for row in FORMATS if fnmatchcase(name, row.pattern.lower()))


def names_with(*roles: Role) -> list[str]:
    return [row.pattern for row in FORMATS if row.role in roles]


LOCKS = names_with(Role.LOCK_OF_PYPROJECT, Role.LOCK)
