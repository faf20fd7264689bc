"""Which of a project's files are source: what git holds or would hold, less data, secrets and links that lead out.

A folder holds a copy, so that its Makefile sends the same files to a build. This therefore needs only Python 3.7.
"""

from __future__ import annotations

import glob
import os
import posixpath
import re
import stat
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from envbuild.projects.git_scope import GitScope, named_folder_scope, top_scope
from envbuild.projects.ignore_rules import docker_rules, git_rules, is_matched, read_lines

HEAVY = 20 << 20  # bytes, of a file or of a folder with no code
MAX_WITHOUT_CODE = 5000  # entries in a folder and below it, after which it is taken to be data
MAX_DEPTH = 40
MARKS_ANOTHER_THING = ("pyvenv.cfg", "conda-meta", "envbuild.lock", "envbuild.toml")
COMPILED = (
    *(".c", ".cc", ".cpp", ".cxx", ".cu", ".h", ".hh", ".hpp", ".cuh", ".inl"),
    *(".pyx", ".pxd", ".pxi", ".rs", ".f", ".f90"),
)
_CODE = (".py", *COMPILED)
_DATA = re.compile(r".*\.(ckpt|safetensors|pth\.tar|tfrecord|parquet|arrow|mp4|tfevents\..*)")
_MANY = 100  # files of one kind beside code, which are data if they are heavy together
_LARGEST_KEY = 32 << 10
_PRIVATE_KEY = re.compile(rb'(^|"private_key": *")-----BEGIN [A-Z ]*PRIVATE KEY', re.MULTILINE)
_NEVER_SOURCE = (".git", ".hg", ".svn", ".jj", "__pycache__")
_NOT_SOURCE = git_rules(
    [
        *(".venv", "site-packages", "node_modules", "*.egg-info", ".github", ".gitlab", "*.gitlab-ci.yml"),
        *(".DS_Store", ".ipynb_checkpoints", ".idea", ".vscode", ".*.sw[op]", "*~"),
    ]
)
_SECRETS = git_rules(
    [
        *(".env", ".env.*", "*.env", ".envrc", ".netrc", "_netrc", ".pgpass", ".git-credentials"),
        *(".pypirc", ".npmrc", ".condarc", "pip.conf", "pip.ini", "uv.toml", "auth.toml"),
        *(".ssh", ".gnupg", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.key", "*.p12", "*.pfx"),
        *(".aws", ".azure", ".kube", ".kaggle", ".huggingface", ".s3cfg", ".boto", "kaggle.json", "credentials.json"),
        *("**/.docker/config.json", "**/.dvc/config.local", "**/.streamlit/secrets.toml"),
    ],
    ignore_case=True,
)


@dataclass
class SourceFiles:
    """Paths are from the project's root, with forward slashes."""

    files: set[str] = field(default_factory=set)  # with the links that stay within the project
    executables: set[str] = field(default_factory=set)
    ignored_modules: set[str] = field(default_factory=set)  # what git ignores and Python could import, less suffixes
    # What is left out although git would hold it.
    data: set[str] = field(default_factory=set)
    secrets: set[str] = field(default_factory=set)
    unreachable: set[str] = field(default_factory=set)  # links that lead out, and what cannot be read


@dataclass
class _Found:
    """The source in one folder and below it."""

    files: list[str] = field(default_factory=list)
    entries: int = 0
    size: int = 0
    has_code: bool = False

    @property
    def is_data(self) -> bool:
        return not self.has_code and (self.size > HEAVY or self.entries >= MAX_WITHOUT_CODE)

    def add(self, other: _Found) -> None:
        self.files += other.files
        self.entries += other.entries
        self.size += other.size
        self.has_code |= other.has_code


def source_files(
    root: Path,
    without: Path | None = None,
    parts: Sequence[str] = (".",),
    include: Sequence[str] = (),
    dockerignore: bool = False,
) -> SourceFiles:
    """The source in `parts`, which are folders of the project, and the files that fit a pattern of `include`.

    `without` is the environment folder. With `dockerignore`, the project's own counts too. An ignore file that cannot
    be read raises OSError.
    """
    root = root.resolve()
    walk = _Walk(root, without and without.resolve())
    at_top = top_scope(root)
    for part in parts:
        if walk.stays_within(root / part):
            prefix = "" if part == "." else f"{part}/"
            found = walk.folder(root / part, prefix, named_folder_scope(root / part, at_top), depth=0)
            walk.source.files.update(found.files)
        else:
            walk.source.unreachable.add(part)
    if dockerignore:
        rules = docker_rules(read_lines(root / ".dockerignore"))
        walk.source.files = {name for name in walk.source.files if not is_matched(rules, name)}
    for pattern in include:
        for path in glob.glob(os.path.join(glob.escape(str(root)), pattern), recursive=True):
            walk.include(Path(path), by_name=Path(path) == root / pattern)
    source = walk.source
    for left_out in (source.data, source.secrets, source.unreachable):
        left_out.difference_update(source.files, include)
    source.executables &= source.files
    return source


@dataclass
class _Walk:
    root: Path
    without: Path | None
    source: SourceFiles = field(default_factory=SourceFiles)

    def stays_within(self, path: Path) -> bool:
        real = Path(os.path.realpath(path))
        return self.root in (real, *real.parents)

    def folder(self, path: Path, prefix: str, scope: GitScope, depth: int) -> _Found:
        files, folders = self._listing(path, prefix, scope)
        found = self._files(files, path, prefix, scope)
        found.entries += len(folders)
        without_code = {}
        passed = 0  # entries, in the folders with no code so far
        for name in folders:
            is_package = os.path.lexists(path / name / "__init__.py")
            in_data = depth > 0 and found.entries + passed > MAX_WITHOUT_CODE and not is_package
            if depth >= MAX_DEPTH or (in_data and not scope.tracks(name)):
                below = _Found(entries=MAX_WITHOUT_CODE)
            else:
                below = self.folder(path / name, f"{prefix}{name}/", scope.below(name), depth + 1)
            if below.has_code:
                found.add(_Found(below.files, has_code=True))
            else:
                without_code[name] = below
                if not found.has_code:
                    passed += below.entries
        for name, below in without_code.items():
            if below.is_data and (found.has_code or not depth):
                self.source.data = {inner for inner in self.source.data if not inner.startswith(f"{prefix}{name}/")}
                self.source.data.add(prefix + name)
            else:
                found.add(below)
        return found

    def _listing(self, path: Path, prefix: str, scope: GitScope) -> tuple[list[str], list[str]]:
        """The names of the files and of the folders that git would hold."""
        files: list[str] = []
        folders: list[str] = []
        try:
            with os.scandir(path) as listing:
                entries = sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in listing)
        except OSError:
            self.source.unreachable.add(prefix.rstrip("/") or ".")
            return files, folders
        for name, is_folder in entries:
            if name in _NEVER_SOURCE or is_matched(_NOT_SOURCE, name):
                continue
            if not scope.holds(name, is_folder):
                if _is_module(path / name, is_folder):
                    self.source.ignored_modules.add(prefix + name.partition(".")[0])
                continue
            if is_folder and self._is_environment(path / name):
                continue
            if is_matched(_SECRETS, prefix + name):
                self.source.secrets.add(prefix + name)
            elif is_folder and not os.access(path / name, os.R_OK | os.X_OK):
                self.source.unreachable.add(prefix + name)
            elif is_folder:
                folders.append(name)
            else:
                files.append(name)
        return files, folders

    def _is_environment(self, folder: Path) -> bool:
        return folder == self.without or any(os.path.lexists(folder / mark) for mark in MARKS_ANOTHER_THING)

    def _files(self, names: list[str], path: Path, prefix: str, scope: GitScope) -> _Found:
        by_suffix = defaultdict(list)
        for name in names:
            by_suffix[posixpath.splitext(name)[1]].append(name)
        found = _Found(entries=len(names), has_code=any(suffix in _CODE for suffix in by_suffix))
        for suffix, alike in by_suffix.items():
            if suffix not in _CODE and _are_data(path, alike):
                self.source.data.add(f"{prefix}*{suffix}")
                found.size += HEAVY + 1
                continue
            for name in alike:
                size = os.lstat(path / name).st_size
                if size > HEAVY or (suffix not in _CODE and _DATA.fullmatch(name)):
                    self.source.data.add(prefix + name)
                elif self._can_be_sent(path / name, prefix + name):
                    found.files.append(prefix + name)
                    found.size += size
                    if _is_executable(path / name, scope):
                        self.source.executables.add(prefix + name)
        return found

    def _can_be_sent(self, file: Path, name: str, by_name: bool = False) -> bool:
        if file.is_symlink():
            target = os.readlink(file)
            spelled = posixpath.normpath(posixpath.join(posixpath.dirname(name), target))
            reachable = not os.path.isabs(target) and spelled.split("/")[0] != ".." and self.stays_within(file)
        else:
            reachable = file.is_file() and os.access(file, os.R_OK)
            if reachable and not by_name and _holds_private_key(file):
                self.source.secrets.add(name)
                return False
        if not reachable:
            self.source.unreachable.add(name)
        return reachable

    def include(self, path: Path, by_name: bool = False) -> None:
        """A secret is included only by its own name, and never by a pattern or by the folder that it is in."""
        relative = path.relative_to(self.root)
        name = relative.as_posix()
        if not set(relative.parts).isdisjoint(_NEVER_SOURCE) or self.without in (path, *path.parents):
            return
        if not by_name and any(is_matched(_SECRETS, place.as_posix()) for place in (relative, *relative.parents)):
            self.source.secrets.add(name)
        elif path != self.root and Path(os.path.realpath(path.parent)) != path.parent:
            self.source.unreachable.add(name)
        elif path.is_dir() and not path.is_symlink():
            for inner in path.iterdir():
                self.include(inner)
        elif name not in self.source.files and self._can_be_sent(path, name, by_name):
            self.source.files.add(name)
            if _has_executable_bit(path):
                self.source.executables.add(name)


def _is_module(path: Path, is_folder: bool) -> bool:
    if not path.name.partition(".")[0].isidentifier():
        return False
    if not is_folder:
        return path.suffix in (".py", ".so")
    try:
        with os.scandir(path) as listing:
            return any(entry.name.endswith(".py") for entry in islice(listing, MAX_WITHOUT_CODE))
    except OSError:
        return False


def _are_data(folder: Path, alike: list[str]) -> bool:
    if len(alike) >= MAX_WITHOUT_CODE:
        return True
    return len(alike) >= _MANY and sum(os.lstat(folder / name).st_size for name in alike) > HEAVY


def _holds_private_key(file: Path) -> bool:
    if file.suffix in _CODE or file.stat().st_size > _LARGEST_KEY:
        return False
    return bool(_PRIVATE_KEY.search(file.read_bytes()))


def _is_executable(file: Path, scope: GitScope) -> bool:
    recorded = scope.repository.executables
    if recorded is None:
        return _has_executable_bit(file)
    return scope.prefix + file.name in recorded


def _has_executable_bit(file: Path) -> bool:
    return not file.is_symlink() and bool(file.stat().st_mode & stat.S_IXUSR)
