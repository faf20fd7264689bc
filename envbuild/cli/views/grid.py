"""The grid as text and as a page."""

from envbuild.cli.views.table import table
from envbuild.matrix.records.validated import Validation
from envbuild.render.templates import Templates
from envbuild.stack.grid import Grid

PAGE_MARK = '<meta name="generator" content="envbuild">'
LEGEND = (
    "A number is the CUDA of the default index's build; cu126 is a build on PyTorch's own index. ! has a catch. "
    "- does not run. * has passed the smoke suite on that GPU; the other cells are read from wheels and documents."
)


def grid_text(grids: list[Grid]) -> str:
    tables = []
    for grid in grids:
        names = [gpu.name.removeprefix("RTX ").removeprefix("GTX ") for gpu in grid.gpus]
        capabilities = [str(gpu.capability) for gpu in grid.gpus]
        rows = [[grid.framework, *names], ["", *capabilities]]
        for release, cells in grid.rows.items():
            rows.append([release, *(cell.label for cell in cells)])
        tables.append(table(rows))
    tables.append(LEGEND)
    if runs := _runs(grids):
        tables.append(runs_text(runs))
    return "\n\n".join(tables)


def runs_text(runs: list[Validation]) -> str:
    rows = [["Validated on", "Framework", "CUDA", "Driver", "In", "Kernels"]]
    for run in runs:
        release = f"{run.framework} {run.version}"
        rows.append([run.gpu, release, run.cuda or "?", run.driver or "?", run.where, str(len(run.kernels))])
    return table(rows)


def _runs(grids: list[Grid]) -> list[Validation]:
    return sorted({run for grid in grids for run in grid.runs})


def grid_runs(grids: list[Grid]) -> list[dict[str, object]]:
    return [run._asdict() for run in _runs(grids)]


def grid_cells(grids: list[Grid]) -> list[dict[str, object]]:
    cells = []
    for grid in grids:
        for release, row in grid.rows.items():
            for gpu, cell in zip(grid.gpus, row, strict=True):
                cells.append({"framework": grid.framework, "version": release, "gpu": gpu.name, **cell._asdict()})
    return cells


def grid_page(grids: list[Grid], driver: str, templates: Templates) -> str:
    return templates.render("matrix.html", grids=grids, driver=driver, legend=LEGEND, runs=_runs(grids))
