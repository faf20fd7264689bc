"""What has changed since a folder was locked. It reads the folder, the dependency files and the source in the image."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.folder.basis import digest_files
from envbuild.folder.lock import Lock, fingerprint
from envbuild.folder.migrate import unrecorded_source
from envbuild.folder.source import read_manifest, source_changes
from envbuild.folder.update import read_config
from envbuild.matrix.locate import load_matrix
from envbuild.projects.build_context import list_names
from envbuild.stack.decided import changed_keys
from envbuild.stack.request import CONFIG, Request
from envbuild.world.files import from_folder, read_text

RUN_MAKE = "Run `envbuild make` on this folder and commit the result."


class ChangedFile(NamedTuple):
    file: str
    missing: bool

    def __str__(self) -> str:
        if self.missing:
            return f"{self.file} is missing."
        return f"{self.file} has changed since the lock was written."


def _find_changed_files(folder: Path, recorded: Mapping[str, str]) -> list[ChangedFile]:
    changes = []
    for name, digest in recorded.items():
        text = read_text(from_folder(folder, name))
        if name != CONFIG and fingerprint(text or "") != digest:
            changes.append(ChangedFile(name, text is None))
    return changes


def find_edited_inputs(folder: Path, lock: Lock) -> list[ChangedFile]:
    """The dependency files whose text differs, whether or not their meaning does."""
    return _find_changed_files(folder, lock.inputs)


def files_differ(folder: Path, lock: Lock, digest: str) -> bool:
    """Whether the dependency files, which now have this digest, ask for anything else than they did."""
    if digest and lock.basis and lock.basis.files:
        return digest != lock.basis.files
    return bool(find_edited_inputs(folder, lock))


def warn_of_unlocked_edits(folder: Path, lock: Lock) -> list[Finding]:
    """A warning for whoever builds or runs. An absent file is no edit, since the folder builds without the project."""
    edited = [change.file for change in find_edited_inputs(folder, lock) if not change.missing]
    if edited and not files_differ(folder, lock, digest_files(lock.request, folder, load_matrix())):
        edited = []
    try:
        config = read_config(folder)
        if config and changed_keys(config.request, lock.request):
            edited.append(CONFIG)
    except BadInput:
        edited.append(CONFIG)
    if not edited:
        return []
    message = f"The image lacks what has changed in {', '.join(edited)} since the lock was written."
    return [Finding("drift", WARN, message, f"Run `envbuild make --out {shlex.quote(str(folder))}` first.")]


def find_drift(request: Request, folder: Path, lock: Lock) -> list[Finding]:
    """The differences that `make` would surely act on."""
    problems = []
    if keys := changed_keys(request, lock.request):
        problems.append(f"The request differs from the lock in {', '.join(keys)}.")
    for change in _find_changed_files(folder, lock.files):
        problems.append(str(change))
    if not problems and (manifest := read_manifest(folder, lock)):
        edited, added = source_changes(manifest, folder)
        if edited or added:
            problems.append(f"The source that the image keeps has changed in {list_names([*edited, *added])}.")
    findings = [Finding("drift", FAIL, problem, RUN_MAKE) for problem in problems] + unrecorded_source(folder, lock)
    if lock.base_image and not lock.base_digest:
        fix = "Run `envbuild make` where its registry can be reached, or give --base-image with a digest."
        findings.append(Finding("base-unpinned", FAIL, f"The base image {lock.base_image} has no digest.", fix))
    return findings
