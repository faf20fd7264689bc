import shlex
from pathlib import Path

import click

from envbuild.cli import options
from envbuild.cli.output import finish, progress, showing_time
from envbuild.cli.views.plan import labelled
from envbuild.matrix.locate import load_matrix
from envbuild.stack.request import DEFAULT_FOLDER
from envbuild.workflows.bundle import make_bundle


@click.command("bundle")
@click.argument("target", metavar="DIR", type=click.Path(path_type=Path))
@click.argument("folder", type=click.Path(path_type=Path), default=DEFAULT_FOLDER)
@options.json
def command(target: Path, folder: Path, json: bool) -> int:
    """Gather every file that `install` would download into DIR, for a machine with no network.

    \b
    Examples:
      envbuild bundle ../bundle
      envbuild install --venv .venv --bundle ../bundle
    """
    with showing_time():
        bundled = make_bundle(target, folder, load_matrix(), progress)
    text = labelled([("Bundle", f"{target}: {bundled.files} files, {bundled.size / 1e9:.2f} GB")])
    conclusion = (
        f"copy it with the project, and run `envbuild install --venv .venv --bundle {shlex.quote(str(target))}`."
    )
    return finish(bundled.findings, text, json, conclusion, **bundled.fields())
