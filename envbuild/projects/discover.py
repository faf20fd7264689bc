"""Which of a project's dependency files to read, and which to pass over."""

import posixpath
import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from envbuild.matrix.catalogue import Matrix
from envbuild.projects.buildfiles import parse_toml
from envbuild.projects.formats import LOCKS, Role, format_of, names_with
from envbuild.projects.instructions import SHELL_LINE, commands_in
from envbuild.projects.tree import Tree
from envbuild.world.files import read_text

# In order of preference. Of each kind, one file is read.
_REQUIREMENTS = (
    r"requirements?\.txt",
    r"requirements?[-_./](gpu|cuda\w*|linux)\.txt",
    r"requirements?[-_./](train(ing)?|runtime|base|main|common|core|prod|requirements)\.(txt|in)",
    r"requirements\.in|(pip[-_])?req(s|uirements?)\.(txt|pip)",
)
_CONDA = (r"environment\.ya?ml", r"(conda[-_]?)?env(ironment)?([-_.][\w-]+)?\.ya?ml|conda\.ya?ml|[\w-]+[-_]env\.ya?ml")
_DOCKERFILES = (r"Dockerfile|Containerfile", r"(?i:(docker/)?[\w.-]*dockerfile[-._](gpu|cuda).*)", r"docker/Dockerfile")
_NOT_FOR_THE_GPU = r"(?<![a-z])(cpu|mac|macos|osx|win|windows|rocm|amd(?!64)|tpu|npu|xpu)(only)?(?![a-z])"
_INSTRUCTIONS = r"(?i)(docs/)?install(ation)?\.(md|rst)|readme(\.(md|rst))?|(scripts/)?(install|setup)([-_]\w+)?\.sh"
_ANY = r"(?i)(docker/|requirements/)?(.*require.*\.(txt|in)|(env|conda)[\w.-]*\.ya?ml|.*dockerfile.*|pipfile|\w+\.lock)"


class Found(NamedTuple):
    used: list[str]
    passed_over: list[str]
    package: bool  # the root can be installed


def find_files(tree: Tree, entries: Sequence[str], matrix: Matrix) -> Found:
    manifest, package = _find_manifest(tree)
    lock = _find_first(tree, [re.escape(name) for name in LOCKS])
    reads_pyproject = format_of(lock).role is Role.LOCK_OF_PYPROJECT
    if reads_pyproject and "pyproject.toml" not in tree.files:
        lock = ""
    used = [lock] if lock else _choose_unlocked_files(tree, entries, manifest, matrix)
    if lock and manifest and not reads_pyproject:
        used.append(manifest)
    members = filter(None, (workspace_member(tree, entry) for entry in entries))
    used += [f"{member}/pyproject.toml" for member in dict.fromkeys(members)]
    if not used or (used == [manifest] and not _declares(tree, manifest)):
        used += [path for path in instruction_files(tree, entries) if _installs(tree, path)]
    others = [path for path in tree.files if re.fullmatch(_ANY, path) or re.fullmatch(r"requirements/\w+\.txt", path)]
    return Found(used, [path for path in others if path not in used and path.count("/") < 2], package)


def workspace_member(tree: Tree, path: str) -> str:
    """The folder of the uv workspace's member that holds this file. Empty if there is none."""
    if "workspace" not in _read(tree, "pyproject.toml"):
        return ""
    workspace = parse_toml(_read(tree, "pyproject.toml"), "pyproject.toml").get("tool", {}).get("uv", {})
    patterns = [posixpath.normpath(pattern) for pattern in workspace.get("workspace", {}).get("members", [])]
    folder = path
    while folder := posixpath.dirname(folder):
        if f"{folder}/pyproject.toml" in tree.files and any(fnmatchcase(folder, pattern) for pattern in patterns):
            return folder
    return ""


def _choose_unlocked_files(tree: Tree, entries: Sequence[str], manifest: str, matrix: Matrix) -> list[str]:
    """As in `pip install -r requirements.txt -e .`, the package's own list goes with one file for the environment."""
    listing = _find_first(tree, _REQUIREMENTS[:1]) or _find_beside_entry(tree, entries)
    conda = next(
        (path for path in _find_all(tree, _CONDA) if re.search(r"(?m)^dependencies *:", _read(tree, path))), ""
    )
    conda = conda or _find_first(tree, _patterns_with(Role.ENVIRONMENT))
    if not listing and not conda and not _declares(tree, manifest):
        listing = _find_first(
            tree, (*_REQUIREMENTS, *_patterns_with(Role.FALLBACK), r"[\w.-]+/requirements\.txt", *_DOCKERFILES)
        )
    if conda and listing and (_has_a_framework(tree, listing, matrix) or not _has_a_framework(tree, conda, matrix)):
        conda = ""
    return [path for path in (conda, listing, manifest) if path]


def instruction_files(tree: Tree, entries: Sequence[str]) -> list[str]:
    """The files in which people say how to install a project."""
    notebooks = [entry for entry in entries if entry in tree.notebooks or _is_an_export(tree, entry)]
    return [*notebooks, *(path for path in tree.files if re.fullmatch(_INSTRUCTIONS, path))]


def _installs(tree: Tree, path: str) -> bool:
    return any(commands_in(path, read_text(tree.root / path) or ""))


def _is_an_export(tree: Tree, script: str) -> bool:
    return bool(re.search(SHELL_LINE, read_text(tree.root / script) or ""))


def _patterns_with(role: Role) -> list[str]:
    return [re.escape(name) for name in names_with(role)]


def _declares(tree: Tree, manifest: str) -> bool:
    return bool(re.search(r"(?m)install_requires|^dependencies *=|dependencies\]", _read(tree, manifest)))


def _has_a_framework(tree: Tree, path: str, matrix: Matrix) -> bool:
    first_words = re.findall(r"(?m)^[\s-]*(?:[\w-]+::)?([\w-]+)", _read(tree, path).lower())
    return any(map(matrix.framework_called, first_words))


def _find_manifest(tree: Tree) -> tuple[str, bool]:
    """The file that describes the project as a package, and whether it is meant to be installed."""
    toml = parse_toml(_read(tree, "pyproject.toml"), "pyproject.toml")
    tool = toml.get("tool", {})
    script = bool(re.search(r"\bsetup\s*\(", _read(tree, "setup.py")))
    if "project" in toml or "poetry" in tool or "workspace" in tool.get("uv", {}):
        refused = False in (tool.get("uv", {}).get("package"), tool.get("poetry", {}).get("package-mode"))
        meant = script or "build-system" in toml or "scripts" in toml.get("project", {}) or "poetry" in tool
        return "pyproject.toml", meant and not refused
    if script:
        return "setup.py", True
    if re.search(r"(?m)^\[options", _read(tree, "setup.cfg")):
        return "setup.cfg", "build-system" in toml
    return "", False


def _find_beside_entry(tree: Tree, entries: Sequence[str]) -> str:
    for entry in entries:
        folder = entry
        while folder := posixpath.dirname(folder):
            if f"{folder}/requirements.txt" in tree.files:
                return f"{folder}/requirements.txt"
    return ""


def _find_all(tree: Tree, patterns: Sequence[str]) -> list[str]:
    near = [path for path in tree.files if path.count("/") < 2 and not re.match(r"(docs?|tests?|examples?)/", path)]
    near = [path for path in near if not re.search(_NOT_FOR_THE_GPU, posixpath.basename(path).lower())]
    return [path for pattern in patterns for path in near if re.fullmatch(pattern, path, re.IGNORECASE)]


def _find_first(tree: Tree, patterns: Sequence[str]) -> str:
    found = _find_all(tree, patterns)
    return found[0] if found else ""


def _read(tree: Tree, path: str) -> str:
    return (read_text(tree.root / path) or "") if path in tree.files else ""
