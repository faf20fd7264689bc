"""The files that a build gets from a project, and a record of those that stay in the image.

A folder holds a copy of this as `context/`, for builds without envbuild. It therefore needs only Python 3.7.
"""

from __future__ import annotations

import hashlib
import json
import os
import posixpath
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.projects.source_files import COMPILED, SourceFiles, source_files

MANIFEST = "context/manifest.json"
IGNORED_MODULES = ".envbuild-ignored-modules"  # for the build's trial of the imports. No image keeps it
_MOST_NAMED = 5
_EXECUTABLE = " executable"


class Manifest(NamedTuple):
    """Paths are from the project's root, unless they say otherwise."""

    root: str  # from the environment folder
    folder_in_context: str
    root_in_context: str
    copied: bool = False  # the image keeps all the source, in /workspace
    bound: bool = False  # the build reads all the source, to try its imports
    built: tuple[str, ...] = ()  # the folders of packages that the image keeps
    compiled: tuple[str, ...] = ()  # those of editable packages, of which it keeps only what is compiled
    include: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()  # dependency files with a login in them
    generated: tuple[str, ...] = ()  # the folder's own files that the build reads, from the folder
    recorded: Mapping[str, str] = {}  # a digest of each file that the image keeps
    build_settings: Mapping[str, str] = {}  # a digest for each editable package, which is here for the tag to cover

    @property
    def is_listed(self) -> bool:
        """Whether `recorded` names every file of the project that the build reads."""
        return self.copied or not self.bound

    def keeps(self, name: str) -> bool:
        return self.copied or self.is_installed(name)

    def is_installed(self, name: str) -> bool:
        """Whether it is part of a package, which mounting the project does not bring up to date."""
        return is_within(name, self.built) or (name.endswith(COMPILED) and is_within(name, self.compiled))

    def text(self) -> str:
        return json.dumps(self._asdict(), indent=1) + "\n"

    @classmethod
    def parse(cls, text: str) -> Manifest:
        fields = json.loads(text)
        for key, value in fields.items():
            if isinstance(value, list):
                fields[key] = tuple(value)
        return cls(**fields)


class Changes(NamedTuple):
    """The changes to the source that the image keeps, since it was recorded."""

    edited: tuple[str, ...] = ()  # or removed
    added: tuple[str, ...] = ()

    def among(self, counts: Callable[[str], bool]) -> Changes:
        return Changes(tuple(filter(counts, self.edited)), tuple(filter(counts, self.added)))


def is_within(name: str, folders: Iterable[str]) -> bool:
    return any(folder in (".", name) or name.startswith(f"{folder}/") for folder in folders)


def project_root(manifest: Manifest, folder: Path) -> Path:
    return Path(os.path.normpath(folder.resolve() / manifest.root))


def list_source(manifest: Manifest, folder: Path) -> SourceFiles:
    parts = [*manifest.built, *manifest.compiled]
    if manifest.copied or manifest.bound:
        parts.append(".")
    keeps_code = manifest.copied or bool(manifest.built)
    root = project_root(manifest, folder)
    source = source_files(root, folder, list(dict.fromkeys(parts)), manifest.include, dockerignore=keeps_code)
    source.secrets.update(source.files.intersection(manifest.withheld))
    source.files.difference_update(manifest.withheld)
    return source


def digests(manifest: Manifest, root: Path, source: SourceFiles) -> dict[str, str]:
    found = {}
    for name in sorted(filter(manifest.keeps, source.files)):
        found[name] = _digest(root / name)
        if name in source.executables:
            found[name] += _EXECUTABLE
    return found


def _digest(file: Path) -> str:
    """A Windows checkout of a text file has the same one."""
    if file.is_symlink():
        return f"link to {os.readlink(file)}"
    content = file.read_bytes()
    if b"\0" not in content:
        content = content.replace(b"\r\n", b"\n")
    return hashlib.sha256(content).hexdigest()


def find_changes(manifest: Manifest, folder: Path) -> Changes:
    if not (manifest.copied or manifest.built or manifest.compiled):
        return Changes()
    present = digests(manifest, project_root(manifest, folder), list_source(manifest, folder))
    return _compare(manifest.recorded, present)


def changes_for_job(manifest: Manifest, folder: Path) -> Changes:
    """A folder that was copied without its project has no newer code than its image."""
    root = project_root(manifest, folder)
    if not any(os.path.lexists(root / name) for name in manifest.recorded):
        return Changes()
    return find_changes(manifest, folder)


def _compare(recorded: Mapping[str, str], present: Mapping[str, str]) -> Changes:
    edited = tuple(name for name, digest in recorded.items() if present.get(name) != digest)
    return Changes(edited, tuple(name for name in present if name not in recorded))


def copy_context(manifest: Manifest, folder: Path, context: Path) -> Changes:
    """Fill the empty folder `context`. The changes are those of the copy, so no later edit can slip in.

    A file that the image would keep and that is not recorded is left out.
    """
    root, copy = project_root(manifest, folder), context / manifest.root_in_context
    source = list_source(manifest, folder)
    added = sorted(name for name in source.files if manifest.keeps(name) and name not in manifest.recorded)
    source.files.difference_update(added, [IGNORED_MODULES])
    copy.mkdir(parents=True, exist_ok=True)
    for name in source.files:
        _copy(root / name, copy / name, name in source.executables)
    if not manifest.is_listed and source.ignored_modules:
        (copy / IGNORED_MODULES).write_text(json.dumps(sorted(source.ignored_modules)), encoding="utf-8")
        (copy / IGNORED_MODULES).chmod(0o644)
    for name in manifest.generated:
        _copy(folder / name, context / manifest.folder_in_context / name, executable=False)
    for place, _, _ in os.walk(context):
        for inner in os.scandir(place):
            if inner.is_dir(follow_symlinks=False):
                os.chmod(inner, 0o755)
    return Changes(_compare(manifest.recorded, digests(manifest, copy, source)).edited, tuple(added))


def _copy(file: Path, copy: Path, executable: bool) -> None:
    """The copy has a new time, since BuildKit takes a file of the same size and time for the one that it has."""
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(file, copy, follow_symlinks=False)
    if not copy.is_symlink():
        copy.chmod(0o755 if executable else 0o644)


def _changes_in_context(manifest: Manifest, context: Path) -> Changes:
    """The changes among the files that an engine was sent. On Windows it makes every file executable."""
    root = context / manifest.root_in_context
    generated = {context / manifest.folder_in_context / name for name in manifest.generated}
    present = {}
    for file in root.rglob("*"):
        if file not in generated and (file.is_symlink() or file.is_file()):
            present[file.relative_to(root).as_posix()] = _digest(file)
    recorded = {name: digest.replace(_EXECUTABLE, "") for name, digest in manifest.recorded.items()}
    return _compare(recorded, present)


def list_names(paths: Iterable[str]) -> str:
    names = [name.encode(errors="backslashreplace").decode() for name in sorted(paths)]
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def lacking(paths: Iterable[str]) -> str:
    return f"The image lacks what has changed in {list_names(paths)} since the lock was written."


def refusal(paths: Iterable[str]) -> str:
    return f"The project's source has changed in {list_names(paths)}, and the image's tag is that of the earlier code."


def _copy_to_new_folder(manifest: Manifest, folder: Path) -> Changes:
    context = Path(tempfile.mkdtemp(prefix="envbuild-context-"))
    ready = False
    try:
        changes = copy_context(manifest, folder, context)
        ready = not changes.edited
    finally:
        if ready:
            print(context)
        else:
            shutil.rmtree(context)
    return changes


def main(folder: Path, command: str) -> int:
    """`copy` prints the path of a new build context. The other commands only look for changes."""
    manifest = Manifest.parse((folder / MANIFEST).read_text(encoding="utf-8"))
    if command == "copy":
        changes = _copy_to_new_folder(manifest, folder)
    elif command == "before-build":
        changes = find_changes(manifest, folder)
    elif command == "before-job":
        changes = changes_for_job(manifest, folder).among(manifest.is_installed)
    else:
        top = posixpath.relpath("/", f"/{manifest.folder_in_context}")
        edited, added = _changes_in_context(manifest, (folder / top).resolve())
        changes = Changes((*edited, *added))
    if changes.edited:
        print(f"fail [drift]: {refusal(changes.edited)} Run `make lock` first.", file=sys.stderr)
    elif changes.added:
        print(f"warn: {lacking(changes.added)} Run `make lock` first.", file=sys.stderr)
    return 1 if changes.edited else 0
