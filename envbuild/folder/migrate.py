"""Reading what earlier releases wrote as this one would have written it. The next `make` writes it so."""

import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from envbuild.core.decisions import Decision, Source
from envbuild.core.errors import BadInput
from envbuild.core.findings import WARN, Finding
from envbuild.folder.recipe import XLA_VARIABLES, Recipe
from envbuild.projects.build_context import MANIFEST
from envbuild.stack.decided import still_held
from envbuild.stack.request import Request
from envbuild.world.files import read_text

if TYPE_CHECKING:
    from envbuild.folder.lock import Lock

_SAVED_KEYS = ("as_of", "packages", "constraints", "overrides", "system")
_LEARNED = r" raised |does not build from source"


def migrate_decisions(decisions: list[Decision]) -> list[Decision]:
    """b497ebd kept all that it inferred in envbuild.toml, `project` among it, and told its source only in words."""
    if all(decision.key in _SAVED_KEYS for decision in decisions):
        return decisions
    migrated = []
    for decision in decisions:
        if decision.key == "as_of" or re.search(_LEARNED, decision.reason):
            migrated.append(decision)
        elif decision.key != "project":
            migrated.append(decision._replace(source=Source.CODE))
    return migrated


def migrate_lock(lock: "Lock", written: Request) -> "Lock":
    """A lock of b497ebd has no decisions. Those of its envbuild.toml, `written`, say which values were envbuild's."""
    return lock._replace(request=lock.request._replace(decisions=still_held(lock.request, written.decisions)))


def migrate_recipe(folder: Path, lock: "Lock", compiles: bool) -> Recipe:
    """A lock of 626c8e2 has no recipe. Unless packages are built or editable, the request gives it."""
    if compiles or re.search(r" /src/|PYTHONPATH", read_text(folder / "Dockerfile") or ""):
        fix = f"Run `envbuild make --out {shlex.quote(str(folder))}` once. It keeps the pins."
        raise BadInput(f"An earlier envbuild wrote {folder}, and did not record how its packages are built.", fix)
    variables = dict(lock.request.env)
    if '"libdevice": true' in (read_text(folder / "smoke/expected.json") or ""):
        variables = XLA_VARIABLES | variables
    return Recipe(tuple(variables.items()))


def unrecorded_source(folder: Path, lock: "Lock") -> list[Finding]:
    """Up to b497ebd, a lock did not record the source that the image keeps."""
    packages = lock.recipe.packages if lock.recipe else ()
    keeps_code = lock.request.source or any(not package.editable for package in packages)
    if MANIFEST in lock.files or not keeps_code:
        return []
    message = "The lock does not record the source that the image keeps, so an image of this tag may hold other code."
    return [Finding("drift", WARN, message, f"Run `envbuild make --out {shlex.quote(str(folder))}` once.")]
