"""`diagnose`: read a log once, for its symptoms and its facts, beside the project that it is run in."""

import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO

from envbuild.core.errors import EnvbuildError
from envbuild.diagnose.facts import FactFinder
from envbuild.diagnose.name_errors import NameFinder
from envbuild.diagnose.names import name_clues
from envbuild.diagnose.pages import pages
from envbuild.diagnose.pieces import read_pieces
from envbuild.diagnose.rank import Diagnosis, diagnose
from envbuild.diagnose.situation import Situation, in_workspace, read_situation
from envbuild.diagnose.symptoms import SymptomFinder
from envbuild.diagnose.workspace import FolderLimit, NearbyFolder
from envbuild.folder.pins import parse_pins
from envbuild.folder.store import read_lock
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.read import read_project
from envbuild.projects.tree import read_tree
from envbuild.stack.request import DEFAULT_FOLDER, Request
from envbuild.world.files import read_text

DEPENDENCY_FILES = ("requirements.txt", "pyproject.toml", "environment.yml", "environment.yaml", "setup.py")


def diagnose_log(
    file: IO[bytes], given: Request, matrix: Matrix, project: Path | None = None
) -> tuple[Diagnosis, Situation]:
    """The options in `given`, and then the project in that folder, stand in for facts that the log lacks."""
    symptoms, facts = SymptomFinder(matrix.symptoms, matrix.harmless), FactFinder(matrix)
    names = NameFinder()
    read_situation(facts, given, matrix)  # so that a bad option is refused before a long read
    for page in pages(read_pieces(file)):
        symptoms.read(page)
        facts.read(page)
        names.read(page)
    situation = read_situation(facts, given, matrix)._replace(has_error=symptoms.error)
    named = name_clues(names, situation, partial(_defines, project), matrix)
    if project:
        situation = in_workspace(situation, read_workspace(project, matrix), bool(symptoms.seen or named), matrix)
    return diagnose(symptoms.seen, named, situation, matrix), situation


def _defines(project: Path | None, name: str) -> bool:
    """Whether the project has a class, or a function outside any class, of this name."""
    if not project:
        return False
    if not any(any(project.glob(file)) for file in (*DEPENDENCY_FILES, ".git", DEFAULT_FOLDER, "*.py")):
        return False  # such as a home folder, which holds much that is not the program's
    definition = re.compile(rf"^(?:[ \t]*class|def) {re.escape(name)}\b".encode(), re.M)
    for path in read_tree(project, project / DEFAULT_FOLDER).code:
        with suppress(OSError):
            if definition.search((project / path).read_bytes()):
                return True
    return False


def read_workspace(project: Path, matrix: Matrix) -> NearbyFolder:
    """A lock or a file that cannot be read is left out: `make` reports that, and the log is still worth reading."""
    files = tuple(name for name in DEPENDENCY_FILES if (project / name).is_file())
    for read in (_from_lock, _from_files):
        try:
            if workspace := read(project, files, matrix):
                return workspace
        except EnvbuildError:
            continue
    return NearbyFolder(files)


def _from_lock(project: Path, files: tuple[str, ...], matrix: Matrix) -> NearbyFolder | None:
    for folder in (DEFAULT_FOLDER, "."):
        lock = read_lock(project / folder)
        if not lock or lock.environments:
            continue
        source = Path(folder, "requirements.lock")
        pins = parse_pins(read_text(project / source) or "")
        name = lock.plan.framework
        required_by: tuple[str, ...] = ()
        if name in pins:
            required_by = pins[name].via
        held = FolderLimit(name, lock.plan.version, source.as_posix(), required_by)
        return NearbyFolder(files, (held,), tuple(gpu.name for gpu in lock.plan.gpus))
    return None


def _from_files(project: Path, files: tuple[str, ...], matrix: Matrix) -> NearbyFolder | None:
    """A framework that a file pins or caps is taken at the newest release that it allows."""
    for file in files:
        held = []
        request = Request(requirements=(f"../{file}",))
        for dependency in read_project(request, project / DEFAULT_FOLDER, matrix).requirements:
            framework = matrix.framework_called(dependency.name)
            if not framework:
                continue
            allowed = list(dependency.requirement.specifier.filter(framework.releases))
            if dependency.exact:
                held.append(FolderLimit(framework.name, dependency.exact.partition("+")[0], file))
            elif allowed and allowed[0] != framework.releases[0]:
                held.append(FolderLimit(framework.name, allowed[0], file))
        if held:
            return NearbyFolder(files, tuple(held))
    return None
