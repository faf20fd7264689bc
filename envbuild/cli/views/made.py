"""What `make` did, as text."""

import os
from pathlib import Path

from envbuild.cli.views.plan import plan_text
from envbuild.core.decisions import Decision
from envbuild.workflows.make import MadeFolder
from envbuild.workflows.make_environment import Made
from envbuild.world.files import from_folder

_PATH_KEYS = ("project", "entry", "requirements", "editable")


def made_text(made: MadeFolder) -> str:
    verb = "Unwritten" if made.is_dry_run else "Wrote"
    environments = {made.folder / name: environment for name, environment in made.environments.items()}
    return "\n\n".join(
        _describe(environments[folder], folder, verb) for folder in environments if environments[folder].plan
    )


def _describe(made: Made, folder: Path, verb: str) -> str:
    assert made.plan
    plan = made.plan._replace(inferred=tuple(_seen_from_here(decision, folder) for decision in made.plan.inferred))
    moves = [("Moved", f"{move.name} {move.before or '(new)'} -> {move.after or '(removed)'}") for move in made.moved]
    rows = [("Base", made.base)]
    if made.image:
        rows.append((verb, f"{folder}, for the image {made.image}"))
    hint = "" if made.knows_driver else "; if the target's is older, add --driver VERSION"
    return plan_text(plan, rows, hint, moves)


def _seen_from_here(decision: Decision, folder: Path) -> Decision:
    if decision.key not in _PATH_KEYS:
        return decision
    return decision._replace(value=os.path.relpath(from_folder(folder, decision.value)))
