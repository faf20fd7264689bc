"""What a project's extras would add, although nobody asked for them."""

import re
from collections.abc import Callable
from functools import cached_property

from envbuild.core.errors import BadInput
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.formats import Role, format_of
from envbuild.projects.project import Dependency, Project, beside
from envbuild.stack.request import Request

_FOR_THE_GPU = r"(.*[-_])?(gpu|cuda\d*|cu\d+)([-_].*)?"
_FOR_ELSEWHERE = r"cpu|tpu|rocm|xpu|npu|intel|amd|mac|metal|dev|test|doc|lint"


class Extras:
    def __init__(self, request: Request, read: Callable[[Request], Project]) -> None:
        # A lock would be parsed again for each extra, and adds none of its own.
        files = tuple(map(_without_lock, request.requirements))
        self._request, self._read = request._replace(requirements=files, extra=()), read

    @cached_property
    def added(self) -> dict[str, list[Dependency]]:
        plain = self._project(())
        always = {str(line.requirement) for line in plain.requirements}
        added = {}
        for extra in sorted(plain.offered_extras):
            added[extra] = [
                line for line in self._project((extra,)).requirements if str(line.requirement) not in always
            ]
        return added

    def listed_in(self, files: list[str]) -> list[Dependency]:
        """What these files alone require."""
        try:
            return list(self._read(Request(requirements=tuple(files), project=self._request.project)).requirements)
        except BadInput:
            return []

    def holding_a_framework(self, matrix: Matrix) -> str:
        names = [text for text in self._request.framework if text in matrix.framework_names] or matrix.framework_names
        ranks = {}
        for extra, lines in self.added.items():
            if any(line.name in names for line in lines) and not re.search(_FOR_ELSEWHERE, extra):
                ranks[extra] = (
                    not re.fullmatch(_FOR_THE_GPU, extra),
                    extra not in names,
                    "train" not in extra,
                    len(lines),
                )
        return min(ranks, key=ranks.__getitem__, default="")

    def _project(self, extras: tuple[str, ...]) -> Project:
        try:
            return self._read(self._request._replace(extra=extras))
        except BadInput:  # a fault in an extra that nobody asked for
            return Project()


def _without_lock(path: str) -> str:
    if format_of(path).role is Role.LOCK_OF_PYPROJECT:
        return beside(path, "pyproject.toml")
    return path
