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
from envbuild.projects.discover import LOCKS, find_files
from envbuild.projects.history import last_commit
from envbuild.projects.normalise import still_locked
from envbuild.projects.overview import Overview
from envbuild.settle.imports import Imports
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.solving import Solved, Solving
from envbuild.stack.request import CONFIG, DEFAULT_FOLDER, Request
from envbuild.world.files import from_folder

IDLE_DAYS = 365
MOST_NAMED = 8


def about_the_files(solved: Solved, folder: Path, matrix: Matrix) -> list[Finding]:
    """For any request that names dependency files."""
    findings = []
    if tools := solved.resolution.missing_tools:
        message = f"The image will lack {_listed(tools)}: no index or known Debian package has it."
        fix = f"If it is needed, name it under `system` (Debian) or `conda` in {CONFIG}. `without` silences this."
        findings.append(Finding("missing-tool", WARN, message, fix))
    if moved := _moved_pins(solved, matrix):
        fix = f"The plan gives the reasons. To accept one, add it to `overrides` or `without` in {folder / CONFIG}."
        findings.append(Finding("pin-moved", WARN, f"The project's own pins gave way: {_listed(moved)}.", fix))
    return findings


def _moved_pins(solved: Solved, matrix: Matrix) -> list[str]:
    """Those of the project's files and of its lock. An override that the person wrote or accepted is no news."""
    pins, request = solved.pins, solved.request
    inferred = {decision.package for decision in request.decided("overrides")}
    accepted = {line.name for line in solved.dependencies.overrides} - inferred
    asked: dict[str, list[str]] = {}
    for one in still_locked(solved.project, request):
        asked.setdefault(one.name, []).append(f"=={version(one.exact).public}")
    for one in (*solved.project.requirements, *solved.project.constraints):
        name = row.to if (row := matrix.packages.mend(one.name)) else one.name
        follows = name in matrix.families and inferred.intersection(matrix.framework_names)
        if one.source is Source.PROJECT and (name in inferred or follows):
            asked.setdefault(name, [re.sub(r"\+[\w.]+", "", str(one.requirement.specifier))])
    moved = [f"{decision.value} is left out" for decision in request.decided("without")]
    for name, ranges in asked.items():
        pin = pins.get(name) or pins.get(f"{name}-gpu")
        if not pin or not pin.version or name in accepted or matrix.packages.is_pinned_by_framework(name):
            continue
        if not any(within(version(pin.version).public, versions) for versions in ranges):
            moved.append(f"{name}{ranges[-1]} became {pin.version}")
    return moved


def about_the_imports(imports: Imports, solved: Solved, better: str = "") -> list[Finding]:
    """`better` is the command that would add the well-known ones."""
    by_top: dict[str, Outside] = {}
    for one in imports.lacking(imports.needs.at_start, solved):
        by_top.setdefault(one.module.partition(".")[0], one)
    findings = []
    for top, one in by_top.items():
        line = next(iter(imports.matrix.imports.well_known(one.spellings)), "") or imports.matrix.imports.elsewhere(top)
        if one.absent:
            fix = (
                f"{one.absent} is the project's own, and is empty. For a submodule, run `git submodule update --init`."
            )
        elif line and better and "@" not in line:
            fix = f"Declare {line}, or let envbuild read the project whole:\n  {better}"
        elif line:
            fix = f'Add "{line}" to `packages` in {CONFIG}.'
        else:
            fix = f'Add its package to `packages` in {CONFIG}. If it needs none, set without = ["{top}"].'
        message = f"{one.where} imports {top}, which no locked package holds, so that import will fail."
        findings.append(Finding("undeclared-import", WARN, message, fix))
    return findings


def about_the_syntax(needs: CodeNeeds, solved: Solved, matrix: Matrix) -> list[Finding]:
    findings = []
    for where, syntax in needs.syntax:
        if admits_python(syntax.pythons, solved.python):
            continue
        if any(admits_python(syntax.pythons, python) for python in matrix.pythons):
            message = (
                f"{where} uses {syntax.what}, which needs Python {syntax.pythons}, and the lock is for {solved.python}."
            )
            fix = "Give another --python, or a framework release that has wheels for one."
        else:
            message = f"{where} uses {syntax.what}: this is Python 2 code, and the lock is for Python {solved.python}."
            fix = "No environment is made for Python 2. Convert the code, as `2to3 -w .` does up to Python 3.12."
        findings.append(Finding("python-mismatch", FAIL, message, fix))
    return findings


def notes_on_files(overview: Overview, solved: Solved, folder: Path, matrix: Matrix) -> list[str]:
    """Notes for the plan of a project read whole."""
    read = {from_folder(folder, path) for path in solved.project.texts}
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


def whole_command(solving: Solving, overview: Overview, request: Request) -> str:
    """The command that reads whole the project of some files that were given."""
    typed, root = solving.as_typed(request), os.path.relpath(overview.tree.root)
    out = "" if root == "." and not typed.out else typed.out or DEFAULT_FOLDER
    return typed._replace(requirements=(), project=root, out=out).command_line("make")


def about_plain_files(imports: Imports, solved: Solved, folder: Path) -> list[Finding]:
    """For `-r` alone, which reads only what it is given: where reading the project whole would do better."""
    request, overview = solved.request, imports.needs.overview
    typed = imports.solving.as_typed(request)
    better = whole_command(imports.solving, overview, request)
    findings = about_the_imports(imports, solved, better)
    given = {posixpath.basename(path) for path in request.requirements}
    unpinned = [one for one in (*solved.dependencies.packages, *solved.dependencies.on_frameworks()) if not one.exact]
    unpinned = [line for line in unpinned if line.source is not Source.RULE]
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
