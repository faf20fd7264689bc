"""What `make` did, as text."""

from pathlib import Path

from envbuild.cli.views.plan import plan_text
from envbuild.workflows.make import MadeFolder
from envbuild.workflows.make_environment import Made


def made_text(made: MadeFolder) -> str:
    verb = "Unwritten" if made.is_dry_run else "Wrote"
    return "\n\n".join(_one(one, made.folder / name, verb) for name, one in made.environments.items() if one.plan)


def _one(made: Made, folder: Path, verb: str) -> str:
    assert made.plan
    rows = [("Base", made.base)]
    for move in made.moved:
        rows.append(("Moved", f"{move.name} {move.before or '(new)'} -> {move.after or '(removed)'}"))
    if made.image:
        rows.append((verb, f"{folder}, for the image {made.image}"))
    return plan_text(made.plan, rows, "; if the target's is older, add --driver VERSION")
