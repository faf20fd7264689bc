"""The tools with which a project is developed, which its training does not need."""

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.project import Dependency, Project
from envbuild.projects.read import read_project
from envbuild.stack.request import Request
from envbuild.world.files import from_folder

_GROUPS = ("dev", "develop", "test", "tests", "lint")
_FILES = r"(?i)requirements[-_./](dev|tests?)\.txt|(dev|tests?)[-_]requirements\.txt"


class DevTools(NamedTuple):
    tools: list[Dependency]
    project: Project  # as it is read with them

    @property
    def lines(self) -> list[str]:
        return sorted({redact(str(tool.requirement)) for tool in self.tools})


def read_dev_tools(request: Request, folder: Path, matrix: Matrix) -> DevTools:
    """The tools under `dev` in envbuild.toml. With none, the project's own; and failing those, the usual ones."""
    plain = read_project(request, folder, matrix)
    if not request.dev:
        root = from_folder(folder, request.root)
        near = (*root.glob("*.txt"), *root.glob("requirements/*.txt"))
        paths = sorted(path.relative_to(root).as_posix() for path in near)
        files = [posixpath.join(request.root, path) for path in paths if re.fullmatch(_FILES, path)]
        groups = [name for name in _GROUPS if name in plain.offered_groups]
        extras = [name for name in _GROUPS if name in plain.offered_extras and not groups]
        with_tools = request._replace(
            requirements=(*request.requirements, *files),
            group=(*request.group, *groups),
            extra=(*request.extra, *extras),
        )
        declared = _added(plain, read_project(with_tools, folder, matrix))
        if declared.tools:
            return declared
    named = request._replace(packages=(*request.packages, *(request.dev or matrix.packages.rules.dev_tools)))
    return _added(plain, read_project(named, folder, matrix))


def _added(plain: Project, with_tools: Project) -> DevTools:
    training = {str(line.requirement) for line in plain.requirements}
    return DevTools([line for line in with_tools.requirements if str(line.requirement) not in training], with_tools)
