from pathlib import Path
from typing import Any

import click

from envbuild.cli import options
from envbuild.cli.output import finish, progress, result_text, showing_time
from envbuild.cli.repeat import remember
from envbuild.cli.views.install import install_text
from envbuild.matrix.locate import load_matrix
from envbuild.stack.request import DEFAULT_FOLDER
from envbuild.workflows.inputs import files_read
from envbuild.workflows.install import InstallOptions, install


@click.command("install")
@click.argument("folder", type=click.Path(path_type=Path), default=DEFAULT_FOLDER)
@click.option(
    "--venv", type=click.Path(path_type=Path), required=True, help="A new or empty folder, or an earlier installation."
)
@click.option("--dev", is_flag=True, help="Add the development tools, from `make --with dev`.")
@click.option(
    "--bundle", type=click.Path(path_type=Path), metavar="DIR", help="Take every file from there, with no network."
)
@click.option("--check/--no-check", default=True, help="End with the checks of a build. On by default.")
@click.option("--audit/--no-audit", default=True, help="Among those, audit the GPU code. On by default.")
@click.option("--jobs", type=click.IntRange(1), default=None, help="Parallel compiler jobs for CUDA code.")
@click.option("--force", is_flag=True, help="Install although this machine's driver is too old.")
@options.json
def command(folder: Path, venv: Path, json: bool, **given: Any) -> int:
    """Install a folder into a virtual environment, with no container and no root.

    A second run changes only what moved, and finishes one that was cut short.

    \b
    Examples:
      envbuild install --venv .venv
      envbuild run --venv .venv -- python train.py
    """
    matrix = load_matrix()
    with showing_time():
        installed = install(folder, venv, matrix, InstallOptions(progress=progress, **given))
    conclusion = "installed, and not checked."
    if installed.checked:
        conclusion = "installed. It has not run on a GPU; `envbuild smoke --venv` does that."
    if installed.is_settled and not given["bundle"]:
        again = installed._replace(moved=())
        text = result_text(again.findings, install_text(again), json, conclusion, **again.fields())
        remember(text, [folder, *files_read(folder, again.lock, matrix)], [again.venv])
    return finish(installed.findings, install_text(installed), json, conclusion, **installed.fields())
