from pathlib import Path

import click

from envbuild.cli import options
from envbuild.cli.output import finish
from envbuild.cli.views.plan import labelled
from envbuild.folder.why import Why
from envbuild.stack.request import DEFAULT_FOLDER
from envbuild.workflows.why import why


@click.command("why")
@click.argument("package")
@click.argument("folder", metavar="[DIR]", type=click.Path(path_type=Path), default=DEFAULT_FOLDER)
@options.json
def command(package: str, folder: Path, json: bool) -> int:
    """Say who requires a locked package, and what keeps it from a newer release.

    It reads only the environment folder.

    \b
    Example:
      envbuild why numpy
    """
    answers = why(package, folder)
    text = "\n\n".join(_text(member, answer) for member, answer in answers.items())
    if "" in answers:
        return finish([], text, json, **answers[""].as_json())
    return finish([], text, json, environments={member: answer.as_json() for member, answer in answers.items()})


def _text(member: str, answer: Why) -> str:
    rows = [("Folder", member), ("Locked", f"{answer.package} {answer.release}")]
    rows += [("Needed by", reason.text) for reason in answer.required_by]
    rows += [("Held by", reason.text) for reason in answer.held_by]
    return labelled(rows)
