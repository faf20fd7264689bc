"""A project read whole: what its files, code and history say that the request does not."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from envbuild.core.decisions import Decision, Source
from envbuild.core.errors import BadInput
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.code import Code, Reached
from envbuild.projects.discover import find_files, workspace_member
from envbuild.projects.entries import find_command_scripts, guess_entries
from envbuild.projects.history import last_change
from envbuild.projects.source_file import Need
from envbuild.projects.tree import Tree, read_tree
from envbuild.stack.request import TODAY, Request
from envbuild.world.files import from_folder


class Overview(NamedTuple):
    """Paths are from the project's root."""

    tree: Tree
    code: Code
    entries: tuple[str, ...]
    reached: Reached  # from the entries
    others: Reached  # from the other likely scripts
    guesses: tuple[Decision, ...]  # of the entries, if the request names none


def read_overview(request: Request, folder: Path, matrix: Matrix, guess: bool, tree: Tree | None = None) -> Overview:
    root = from_folder(folder, request.root)
    if not root.is_dir():
        raise BadInput(f"The project {root} is not a folder.", "Correct --project, or `project` in envbuild.toml.")
    tree = tree or read_tree(root, folder.resolve())
    code, likely = Code(tree, matrix.imports), guess_entries(tree)
    entries = [_in_root(path, folder, root) for path in request.entry]
    guesses = []
    started = find_command_scripts(request.command, tree)
    if guess and not entries:
        chosen = started.scripts or likely.chosen
        chosen = [
            script for script in chosen if workspace_member(tree, script.path) == workspace_member(tree, chosen[0].path)
        ]
        entries = [script.path for script in chosen]
        guesses = [Decision("entry", from_root(request, script.path), script.reason, Source.CODE) for script in chosen]
    candidates = [script.path for script in likely.chosen]
    candidates += likely.others
    members = {"", *(workspace_member(tree, path) for path in entries)}
    others = [path for path in candidates if path not in entries and workspace_member(tree, path) in members]
    return Overview(tree, code, tuple(entries), code.reach(entries, started.words), code.reach(others), tuple(guesses))


def _in_root(entry: str, folder: Path, root: Path) -> str:
    path = from_folder(folder, entry)
    if not path.is_file() or not path.is_relative_to(root) or path.suffix.lower() not in (".py", ".ipynb"):
        message = f"The entry {os.path.relpath(path)} is not a Python file or notebook within the project {root}."
        raise BadInput(message, "Correct --entry, or `entry` in envbuild.toml.")
    return path.relative_to(root).as_posix()


def from_root(request: Request, path: str) -> str:
    """A path of the project as envbuild.toml holds it: from the environment folder."""
    return Path(request.root, path).as_posix()


def infer_first_decisions(request: Request, overview: Overview, matrix: Matrix) -> list[Decision]:
    """A decision for each key that the request leaves empty."""
    tree, found = overview.tree, find_files(overview.tree, overview.entries, matrix)
    names_packages = request.requirements or request.packages or request.captured
    if not (tree.code or tree.notebooks) and not found.used and not names_packages:
        message = f"{tree.root} holds no Python code and no dependency file."
        raise BadInput(message, "Run this in a project, or name what to install, as in --framework torch.")
    decisions = list(overview.guesses)
    if not request.requirements:
        reason = "it says what the project needs"
        decisions += [Decision("requirements", from_root(request, path), reason, Source.PROJECT) for path in found.used]
    if found.package and not request.editable:
        decisions.append(Decision("editable", request.project, "the project is a package", Source.PROJECT))
    if not request.framework:
        decisions += _infer_framework(overview, request, matrix)
    if not request.nvcc:
        decisions += _infer_nvcc(overview, matrix)
    return decisions


def _infer_nvcc(overview: Overview, matrix: Matrix) -> list[Decision]:
    files = [file for name in matrix.extensions.rules.run_time_uses for file in overview.reached.uses.get(name, ())]
    if files and any(path.endswith(".cu") for path in overview.tree.files):
        reason = f"{files[0]} compiles when it runs, and the project has CUDA sources"
        return [Decision("nvcc", "keep", reason, Source.CODE)]
    return []


def infer_date(tree: Tree, folder: Path, matrix: Matrix) -> Decision:
    change = last_change(tree, folder)
    oldest = min(matrix.pythons, key=matrix.pythons.__getitem__)
    year, month = matrix.pythons[oldest].split("-")
    earliest = f"{int(year) + 1}-{month}-01"
    if change.date != TODAY and change.date < earliest:
        reason = f"the project dates from {change.date}, when few packages had wheels for Python {oldest}"
        return Decision("as_of", earliest, reason, change.source)
    return Decision("as_of", change.date, change.reason, change.source)


class FrameworkUse(NamedTuple):
    """How the code uses one framework."""

    framework: str
    training: int  # how many files hold training code
    files: list[str]


def frameworks_in(reached: Reached, matrix: Matrix) -> list[FrameworkUse]:
    """The one with the most training code comes first."""
    uses = []
    for name in matrix.framework_names:
        signs = matrix.framework(name).traits.trains_with
        training = sorted({file for sign in signs for file in reached.uses.get(sign, ())})
        if files := [*training, *reached.uses.get(name, ())]:
            uses.append(FrameworkUse(name, len(training), files))
    return sorted(uses, key=lambda use: (-use.training, -len(use.files)))


def _infer_framework(overview: Overview, request: Request, matrix: Matrix) -> list[Decision]:
    for use in frameworks_in(overview.reached, matrix) or frameworks_in(overview.others, matrix):
        if use.framework not in request.cpu:
            return [Decision("framework", use.framework, f"the code trains with it, as in {use.files[0]}", Source.CODE)]
    return []


def infer_cpu_frameworks(
    overview: Overview, trainers: list[str], declared: Collection[str], matrix: Matrix
) -> list[Decision]:
    """The other frameworks that will be installed, unless they hold a good part of the training code."""
    uses = {use.framework: use for use in frameworks_in(overview.reached, matrix)}
    at_start = {
        imported.module.partition(".")[0] for imported in overview.reached.imports if imported.need is Need.AT_START
    }
    most = max((uses[name].training for name in trainers if name in uses), default=0)
    found = []
    for name in matrix.framework_names:
        if not most or name in trainers or (name not in declared and name not in at_start):
            continue
        if name not in uses:
            found.append(Decision("cpu", name, "the entry scripts do not use it", Source.CODE))
        elif 3 * uses[name].training < most or not uses[name].training:
            reason = f"it only assists {trainers[0]}, as in {uses[name].files[0]}"
            found.append(Decision("cpu", name, reason, Source.CODE))
    return found
