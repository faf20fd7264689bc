"""`matrix`: which releases run on which GPUs, and measuring the releases that the matrix lacks."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.core.findings import Finding
from envbuild.machine.gpus import expand_auto
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import user_matrix
from envbuild.stack.grid import Grid, grid, typical_gpus
from envbuild.stack.request import Request, read_framework, read_request
from envbuild.world.processes import Show


class Grids(NamedTuple):
    grids: list[Grid]
    driver: str


class Refreshed(NamedTuple):
    findings: list[Finding]
    measured: list[str]
    folder: Path


def draw_grids(request: Request, every_patch: bool, matrix: Matrix) -> Grids:
    """One grid for each framework. By default these are all frameworks, on the typical GPUs."""
    request = expand_auto(request, matrix)
    gpus = request.gpu or [typical.slug for typical in typical_gpus(matrix)]
    grids = []
    for framework in request.framework or matrix.framework_names[::-1]:
        columns = [read_request(request._replace(gpu=(gpu,), framework=(framework,)), matrix) for gpu in gpus]
        grids.append(grid(columns, every_patch, matrix))
    return Grids(grids, request.driver)


def refresh_matrix(
    frameworks: Sequence[str],
    packages: Sequence[str],
    into: Path | None,
    framework_index: str | None,
    matrix: Matrix,
    progress: Show,
    names: Sequence[str] = (),
) -> Refreshed:
    # Showing the matrix needs none of these, and they take longer to import than it takes to run.
    from envbuild.measure.refresh import Refresh
    from envbuild.resolve.uv import Uv
    from envbuild.stack.check_packages import read_package
    from envbuild.world.index import Index
    from envbuild.world.settings import read_settings

    if into:  # the user's own rows must not hide what that folder lacks
        matrix = Matrix([matrix.folders[0], into])
    named = [read_package(text) for text in packages]
    tables = [_table_called(text, matrix) for text in names]
    settings = read_settings()
    job = Refresh(matrix, Index(Uv(settings).default_index(), settings), into or user_matrix(), progress)
    everything = not frameworks and not packages and not names
    chosen_frameworks = matrix.framework_names if everything else frameworks
    for text in chosen_frameworks:
        framework, versions, _ = read_framework(text, matrix)
        job.framework(framework, versions, framework_index)
    for name, versions in named:
        job.named_package(name, versions)
    if everything:
        job.libraries()
        job.modules()
        for name in matrix.gpu_wheels.measured:
            job.package(name)
    chosen_tables = matrix.names.packages if everything else tables
    for name in chosen_tables:
        job.names(name)
    return Refreshed(job.findings, job.measured, job.folder)


def _table_called(text: str, matrix: Matrix) -> str:
    name = canonicalize_name(text)
    if name not in matrix.names.packages:
        fix = "Add a row for it to names.toml, in a folder that ENVBUILD_MATRIX names or that --into gives."
        raise BadInput(f"The table of names does not cover {text}.", fix)
    return name
