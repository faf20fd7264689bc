from pathlib import Path

import click

from envbuild.cli import options
from envbuild.cli.output import finish, progress
from envbuild.cli.views.grid import PAGE_MARK, grid_cells, grid_page, grid_runs, grid_text, runs_text
from envbuild.matrix.locate import load_matrix, user_matrix
from envbuild.render.templates import load_templates
from envbuild.stack.request import Request
from envbuild.workflows.matrix import draw_grids, refresh_matrix
from envbuild.workflows.validated import add_reports
from envbuild.world.files import require_replaceable, write_text

into_option = click.option(
    "--into", type=click.Path(path_type=Path), metavar="DIR", help="The matrix folder to write. By default, your own."
)


@click.group("matrix", invoke_without_command=True)
@options.gpu
@options.framework
@options.driver
@click.option("--pypi-only", is_flag=True, help="Leave out PyTorch's own index.")
@click.option("--all", "every_patch", is_flag=True, help="Every release, not only the last of each minor.")
@click.option(
    "--html",
    type=click.Path(path_type=Path),
    is_flag=False,
    flag_value="matrix.html",
    metavar="[FILE]",
    help="Write one self-contained page.",
)
@options.force
@options.json
@click.pass_context
def command(
    context: click.Context,
    gpu: tuple[str, ...],
    framework: tuple[str, ...],
    driver: str,
    pypi_only: bool,
    every_patch: bool,
    html: Path | None,
    force: bool,
    json: bool,
) -> int | None:
    """Show which releases run on which GPUs.

    \b
    Examples:
      envbuild matrix --framework torch --driver 535
      envbuild matrix --gpu v100 --gpu h100 --html matrix.html
      envbuild matrix refresh
      envbuild matrix add report.json
    """
    if context.invoked_subcommand:
        return None
    require_replaceable(html, PAGE_MARK, force)
    grids, driver = draw_grids(Request(gpu, framework, driver, pypi_only=pypi_only), every_patch, load_matrix())
    if html:
        write_text(html, grid_page(grids, driver, load_templates()))
        text = f"Wrote {html}"
    else:
        text = grid_text(grids)
    return finish([], text, json, cells=grid_cells(grids), validated=grid_runs(grids))


@command.command()
@options.framework
@click.option(
    "--package",
    "packages",
    multiple=True,
    metavar="NAME",
    help="A GPU package, with a version if you like. Repeatable.",
)
@click.option("--names", multiple=True, metavar="NAME", help="A package in the table of names. Repeatable.")
@into_option
@click.option("--framework-index", default=None, metavar="URL", help="A mirror of PyTorch's own index.")
@options.json
def refresh(
    framework: tuple[str, ...],
    packages: tuple[str, ...],
    names: tuple[str, ...],
    into: Path | None,
    framework_index: str | None,
    json: bool,
) -> int:
    """Measure the releases that the matrix lacks, from their wheels.

    With no --framework, --package or --names it measures them all, and new cuDNN and CUDA wheels.
    It can be interrupted and run again.
    """
    done = refresh_matrix(
        frameworks=framework,
        packages=packages,
        names=names,
        into=into,
        framework_index=framework_index,
        matrix=load_matrix(),
        progress=progress,
    )
    text = "The matrix is up to date."
    if done.measured:
        text = f"{len(done.measured)} builds were measured into {done.folder}."
    return finish(done.findings, text, json, measured=done.measured)


@command.command()
@click.argument("reports", nargs=-1, required=True, type=click.Path(path_type=Path))
@into_option
@options.json
def add(reports: tuple[Path, ...], into: Path | None, json: bool) -> int:
    """Record the runs in `envbuild smoke --json` reports as validated.

    Only a whole run that passed on a GPU counts.
    """
    added = add_reports(reports, into or user_matrix(), load_matrix())
    text = f"{added.file} has these runs already."
    if added.runs:
        text = f"{runs_text(added.runs)}\n\nAdded to {added.file}."
    return finish([], text, json, added=[run._asdict() for run in added.runs], file=str(added.file))
