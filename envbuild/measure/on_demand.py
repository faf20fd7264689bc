"""Measuring a pinned release that the matrix lacks, into the user's own matrix folder."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from envbuild.core.versions import within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import user_matrix
from envbuild.stack.request import FrameworkSpec
from envbuild.world.processes import Show

if TYPE_CHECKING:
    from envbuild.world.index import Index


def with_releases_measured(
    specs: list[FrameworkSpec], index: Callable[[], "Index"], matrix: Matrix, progress: Show
) -> Matrix:
    lacking = [spec for spec in specs if not _has_release(spec)]
    if not lacking:
        return matrix
    from envbuild.measure.refresh import Refresh  # it brings in every reader of wheels

    refresh = Refresh(matrix, index(), user_matrix(), progress)
    for spec in lacking:
        own_index = "" if spec.request.pypi_only else spec.request.framework_index or None
        refresh.framework(spec.framework, spec.versions, own_index)
    shipped, *others = matrix.folders
    return Matrix(list(dict.fromkeys([shipped, user_matrix(), *others])))


def _has_release(spec: FrameworkSpec) -> bool:
    return any(within(release, spec.versions) for release in spec.framework.rows)
