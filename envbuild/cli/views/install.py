"""An installation as text."""

from envbuild.cli.views.plan import labelled
from envbuild.workflows.install import Installed


def install_text(installed: Installed) -> str:
    if not installed.done:
        return ""
    plan = installed.lock.plan
    moves = [f"{move.name} {move.before or '(new)'} -> {move.after or '(removed)'}" for move in installed.moved]
    if len(moves) > 10:
        moves = [f"{len(moves)} packages"]
    rows = [("Framework", f"{plan.requirement}, on Python {plan.python}")]
    rows += [("Changed", line) for line in moves or ["no package"]]
    if installed.system:
        rows.append(("System", f"it counts on this machine for {', '.join(installed.system)}"))
    rows += [("Note", note) for note in installed.notes]
    rows.append(("Activate", installed.activate))
    return labelled(rows)
