"""What a person should know of their project, beyond whether its framework runs."""

import datetime
import os
import posixpath
import re
from pathlib import Path

from envbuild.core.decisions import Source
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.core.versions import admits_python, version, within
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.code import Outside
from envbuild.projects.discover import find_files
from envbuild.projects.formats import LOCKS
from envbuild.projects.history import last_commit
from envbuild.projects.normalise import still_locked
from envbuild.projects.overview import Overview
from envbuild.settle.imports import ImportAdviser
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.planner import Draft, Planner
from envbuild.stack.request import CONFIG, DEFAULT_FOLDER, Request
from envbuild.world.files import from_folder

IDLE_DAYS = 365
MOST_NAMED = 8


def about_the_files(draft: Draft, folder: Path, matrix: Matrix) -> list[Finding]:
    """For any request that names dependency files."""
    findings = []
    if tools := draft.resolution.missing_tools:
        message = f"The image will lack {_listed(list(map(str, tools)))}: no index or known Debian package has it."
        fix = f"If it is needed, name it under `system` (Debian) or `conda` in {CONFIG}. `without` silences this."
        if any(tool.name in draft.project.private for tool in tools):
            fix += " For a package of your own, put its folder into the project and under `editable`."
        findings.append(Finding("missing-tool", WARN, message, fix))
    if moved := _moved_pins(draft, matrix):
        fix = f"The plan gives the reasons. To accept one, add it to `overrides` or `without` in {folder / CONFIG}."
        findings.append(Finding("pin-moved", WARN, f"The project's own pins gave way: {_listed(moved)}.", fix))
    return findings


def _moved_pins(draft: Draft, matrix: Matrix) -> list[str]:
    """Those of the project's files and of its lock. An override that the person wrote or accepted is no news."""
    releases, request = matrix.by_usual_name(draft.releases), draft.request
    inferred = {decision.package for decision in request.decided("overrides")}
    accepted = {line.name for line in draft.dependencies.overrides} - inferred
    asked: dict[str, list[str]] = {}
    for item in still_locked(draft.project, request):
        asked.setdefault(item.name, []).append(f"=={version(item.exact).public}")
    for dependency in (*draft.project.requirements, *draft.project.constraints):
        name = row.to if (row := matrix.packages.mend(dependency.name)) else dependency.name
        follows = name in matrix.families and inferred.intersection(matrix.framework_names)
        if dependency.source is Source.PROJECT and (name in inferred or follows):
            asked.setdefault(name, [re.sub(r"\+[\w.]+", "", str(dependency.requirement.specifier))])
    moved = [f"{decision.value} is left out" for decision in request.decided("without")]
    for name, ranges in asked.items():
        release = releases.get(name)
        if not release or name in accepted or matrix.packages.is_pinned_by_framework(name):
            continue
        if not any(within(release, versions) for versions in ranges):
            moved.append(f"{name}{ranges[-1]} became {draft.releases.get(name, release)}")
    return moved


def about_the_imports(imports: ImportAdviser, draft: Draft, better: str = "") -> list[Finding]:
    """`better` is the command that would add the well-known ones."""
    by_top: dict[str, Outside] = {}
    for imported in imports.lacking(imports.needs.at_start, draft):
        by_top.setdefault(imported.module.partition(".")[0], imported)
    findings = []
    for top, imported in by_top.items():
        line = next(
            iter(imports.matrix.imports.well_known(imported.spellings)), ""
        ) or imports.matrix.imports.elsewhere(top)
        if imported.absent:
            fix = f"{imported.absent} is the project's own, and is empty."
            fix += " For a submodule, run `git submodule update --init`."
        elif not line and (manual := imports.needs.describe_manual_download(top)):
            fix = manual
        elif line and better and "@" not in line:
            fix = f"Declare {line}, or let envbuild read the project whole:\n  {better}"
        elif line:
            fix = f'Add "{line}" to `packages` in {CONFIG}.'
        else:
            fix = f'Add its package to `packages` in {CONFIG}. If it needs none, set without = ["{top}"].'
        message = f"{imported.where} imports {top}, which no locked package holds, so that import will fail."
        findings.append(Finding("undeclared-import", WARN, message, fix))
    return findings


def about_the_syntax(needs: CodeNeeds, draft: Draft, matrix: Matrix) -> list[Finding]:
    findings = []
    for where, syntax in needs.syntax:
        if admits_python(syntax.pythons, draft.python):
            continue
        if any(admits_python(syntax.pythons, python) for python in matrix.pythons):
            message = (
                f"{where} uses {syntax.what}, which needs Python {syntax.pythons}, and the lock is for {draft.python}."
            )
            fix = "Give another --python, or a framework release that has wheels for one."
        else:
            message = f"{where} uses {syntax.what}: this is Python 2 code, and the lock is for Python {draft.python}."
            fix = "No environment is made for Python 2. Convert the code, as `2to3 -w .` does up to Python 3.12."
        findings.append(Finding("python-mismatch", FAIL, message, fix))
    return findings


def notes_on_files(overview: Overview, draft: Draft, folder: Path, matrix: Matrix) -> list[str]:
    """Notes for the plan of a project read whole."""
    read = {from_folder(folder, path) for path in draft.project.texts}
    found = find_files(overview.tree, overview.entries, matrix)
    unread = [path for path in (*found.used, *found.passed_over) if overview.tree.root / path not in read]
    notes = [*overview.tree.notes, *overview.reached.notes]
    if unread:
        notes.append(f"Passed over: {_listed(unread)}. To read one, add it to `requirements`.")
    if overview.tree.pointers:
        notes.append(f"Only Git LFS pointers, until `git lfs pull`: {_listed(overview.tree.pointers)}.")
    if overview.code.empty_submodules:
        empty = _listed(list(overview.code.empty_submodules.values()))
        notes.append(f"Submodules that are empty, until `git submodule update --init`: {empty}.")
    if overview.tree.heavy:
        notes.append(f"Taken for data, and not read: {_listed(overview.tree.heavy)}.")
    return notes


def whole_command(planner: Planner, overview: Overview, request: Request) -> str:
    """The command that reads whole the project of some files that were given."""
    typed, root = planner.as_typed(request), os.path.relpath(overview.tree.root)
    out = typed.out
    if not out and root != ".":
        out = DEFAULT_FOLDER
    return typed._replace(requirements=(), project=root, out=out).command_line("make")


def about_plain_files(imports: ImportAdviser, draft: Draft, folder: Path) -> list[Finding]:
    """For `-r` alone, which reads only what it is given: where reading the project whole would do better."""
    request, overview = draft.request, imports.needs.overview
    typed = imports.planner.as_typed(request)
    better = whole_command(imports.planner, overview, request)
    findings = about_the_imports(imports, draft, better)
    given = {posixpath.basename(path) for path in request.requirements}
    required = (*draft.dependencies.packages, *draft.dependencies.on_frameworks())
    unpinned = [line for line in required if not line.exact and line.source is not Source.RULE]
    if given.intersection(LOCKS) or not unpinned:
        return findings
    beside = (Path(path).with_name(name) for path in typed.requirements for name in LOCKS)
    if lock := next(filter(Path.is_file, beside), None):
        message = f"{lock} lies beside the file given, and its pins were not used."
        command = typed._replace(requirements=(str(lock),)).command_line("make")
        findings.append(Finding("lock-ignored", WARN, message, f"To use them:\n  {command}"))
    change = None if request.as_of else last_commit(overview.tree, folder)
    if change and (datetime.date.today() - datetime.date.fromisoformat(change.date)).days > IDLE_DAYS:
        message = f"The project's code last changed on {change.date}, and {unpinned[0].name} and the rest are today's."
        fix = f"To lock it as of its time:\n  {better}\nTo keep today's, add --as-of today."
        findings.append(Finding("project-idle", WARN, message, fix))
    return findings


def _listed(names: list[str] | tuple[str, ...]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
