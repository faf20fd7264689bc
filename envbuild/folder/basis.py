"""What a lock was worked out from, so that a later run can tell offline whether any of it has changed."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from envbuild.core.decisions import Source
from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.build_settings import build_settings
from envbuild.projects.buildfiles import Declared
from envbuild.projects.project import Dependency
from envbuild.projects.read import read_project
from envbuild.stack.decided import withdraw
from envbuild.stack.request import Request
from envbuild.world.files import from_folder


class Basis(NamedTuple):
    """Digests of meanings, which an edit of a comment or of a linter's settings leaves alone."""

    files: str  # of the dependency files. Empty if only their text can be compared
    code: str  # of what the project's code calls for
    names: str  # of the packages' names that its code uses
    rules: str
    dev: str = ""  # of its development tools, if they are locked

    def as_table(self) -> dict[str, str]:
        return {key: value for key, value in self._asdict().items() if value or key not in self._field_defaults}


def digest(meaning: object) -> str:
    return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()[:32]


def digest_files(request: Request, folder: Path, matrix: Matrix) -> str:
    """A digest of what the files ask for. It is empty if reading them takes a secret, or running a setup.py."""
    computed = []

    def backend(path: str, package: Declared) -> None:
        computed.append(path)

    request = withdraw(request, request.decided("packages"))._replace(constraints=())
    try:
        project = read_project(request, folder, matrix, backend)
    except BadInput:
        return ""
    if computed:
        return ""
    constraints = [line for line in project.constraints if line.source is Source.PROJECT]
    lists = (project.requirements, constraints, project.overrides, project.locked, project.locked_links.values())
    places = (project.indexes, project.last_indexes, project.instead_of_default, project.pages)
    sources = [
        (sourced.name, redact(sourced.place), sourced.marker, sourced.unless_public) for sourced in project.sourced
    ]
    facts: dict[str, object] = {"steps": project.steps} if project.steps else {}
    facts["lines"] = [_spell(lines) for lines in lists]
    facts["places"] = [list(map(redact, urls)) for urls in places]
    facts["sourced"] = sorted(sources)
    facts["own"] = [(local, build_settings(from_folder(folder, local.path))) for local in project.locals]
    facts["system"] = [project.system, project.private, project.python, project.python_hint, project.cuda_hint]
    facts["flags"] = [project.prereleases, project.no_index]
    return digest(facts)


def _spell(lines: Iterable[Dependency]) -> list[tuple[str, bool, list[str]]]:
    return sorted((redact(str(line.requirement)), line.from_conda, sorted(line.hashes)) for line in lines)
