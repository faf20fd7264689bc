"""What a project's tree says of a request. Nothing is run or fetched for it, so `make --locked` can repeat it."""

import posixpath
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from envbuild.core.decisions import Decision
from envbuild.folder.basis import digest
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.entries import LIKELY, guess_entries
from envbuild.projects.name_ranges import Needed, needed_names
from envbuild.projects.overview import (
    Overview,
    frameworks_in,
    from_root,
    infer_cpu_frameworks,
    infer_first_decisions,
    read_overview,
)
from envbuild.projects.reached_names import reached_names
from envbuild.projects.read import read_project
from envbuild.projects.tree import read_tree
from envbuild.settle.extras import Extras
from envbuild.settle.needs import CodeNeeds
from envbuild.stack.decided import decide
from envbuild.stack.request import Request, read_framework
from envbuild.world.files import from_folder

_NO_NAMES: Mapping[str, list[Needed]] = {}


class Survey(NamedTuple):
    request: Request  # with the files, entries and framework that were found
    overview: Overview | None = None  # also of the code beside files that were given, which is only warned about
    in_code: tuple[str, ...] = ()  # the frameworks that such code uses, the likeliest to train first
    decisions: tuple[Decision, ...] = ()  # all that the code could call for, whether or not a lock needs them
    digest: str = ""
    names: Mapping[str, list[Needed]] = _NO_NAMES  # by package, those of the entries' code that only some releases have

    @property
    def names_digest(self) -> str:
        return digest(sorted((str(item.name), item.is_sure) for items in self.names.values() for item in items))


def survey(request: Request, folder: Path, is_member: bool, matrix: Matrix) -> Survey:
    if request.project:
        return _whole(request, folder, matrix)
    if not request.requirements or is_member:
        return Survey(request)
    overview = _around(request, folder, matrix)
    in_code = tuple(use.framework for use in frameworks_in(overview.reached, matrix))
    roles = digest(in_code) if len(in_code) > 1 else ""
    return Survey(request, overview, in_code, digest=roles, names=_names(overview, matrix))


def trainers_of(request: Request, matrix: Matrix) -> list[str]:
    return [read_framework(text, matrix)[0].name for text in request.framework]


def _whole(request: Request, folder: Path, matrix: Matrix) -> Survey:
    overview = read_overview(request, folder, matrix, guess=True)
    decisions = infer_first_decisions(request, overview, matrix)
    request = decide(request, decisions)
    extras = Extras(request, partial(read_project, folder=folder, matrix=matrix))
    needs, code = CodeNeeds(overview, request, extras, matrix), overview.code
    decisions += infer_cpu_frameworks(overview, trainers_of(request, matrix), matrix.framework_names, matrix)
    decisions += [*needs.packages_for(needs.imports), *needs.pythons, *needs.releases]
    meaning = {
        "decisions": sorted({(decision.key, decision.value) for decision in decisions}),
        "entries": [(path, code.package_of(path), list(code.path_of(path))) for path in overview.entries],
        "roots": list(code.roots),
        "extra": extras.holding_a_framework(matrix),
    }
    return Survey(request, overview, decisions=tuple(decisions), digest=digest(meaning), names=_names(overview, matrix))


def _names(overview: Overview, matrix: Matrix) -> dict[str, list[Needed]]:
    if not overview.entries:
        return {}
    return needed_names(reached_names(overview.code, overview.entries), matrix.names)


def _around(request: Request, folder: Path, matrix: Matrix) -> Overview:
    """The project of the first file given, with only such entries as surely train."""
    file = request.requirements[0]
    if file.startswith("../.."):
        request = request._replace(project=posixpath.dirname(file))
    tree = read_tree(from_folder(folder, request.root), folder.resolve())
    sure = [script.path for script in guess_entries(tree).chosen if script.score >= LIKELY]
    return read_overview(
        request._replace(entry=tuple(from_root(request, path) for path in sure)), folder, matrix, False, tree
    )
