"""What has changed since a folder was locked. It reads the folder, the dependency files and the source in the image."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import FAIL, WARN, Finding
from envbuild.folder.config import Config
from envbuild.folder.lock import LOCK, Lock, fingerprint
from envbuild.folder.members import member_requests
from envbuild.folder.source import read_manifest, source_changes, unrecorded_source
from envbuild.folder.store import read_lock
from envbuild.folder.update import read_config
from envbuild.projects.build_context import named
from envbuild.stack.request import CONFIG, KEYS, Request
from envbuild.world.files import from_folder, read_text


class Change(NamedTuple):
    file: str
    missing: bool


def _changed_files(folder: Path, recorded: Mapping[str, str]) -> list[Change]:
    changes = []
    for name, digest in recorded.items():
        text = read_text(from_folder(folder, name))
        if name != CONFIG and fingerprint(text or "") != digest:
            changes.append(Change(name, text is None))
    return changes


def _changed_keys(request: Request, lock: Lock) -> list[str]:
    return [key for key in KEYS if getattr(request, key) != getattr(lock.request, key)]


def unlocked_edits(folder: Path, lock: Lock) -> list[Finding]:
    """A warning for whoever builds or runs. An absent file is no edit, since the folder builds without the project."""
    edited = [change.file for change in _changed_files(folder, lock.inputs) if not change.missing]
    try:
        config = read_config(folder)
        if config and _changed_keys(config.request, lock):
            edited.append(CONFIG)
    except BadInput:
        edited.append(CONFIG)
    if not edited:
        return []
    message = f"The image lacks what has changed in {', '.join(edited)} since the lock was written."
    return [Finding("drift", WARN, message, f"Run `envbuild make --out {shlex.quote(str(folder))}` first.")]


def find_drift(config: Config, folder: Path) -> list[Finding]:
    """For `make --locked`, where any difference fails."""
    lock = read_lock(folder)
    if lock is None:
        return [Finding("drift", FAIL, f"{folder} has no {LOCK}.", "Run `envbuild make` and commit the result.")]
    findings = _own_drift(config.request, folder, lock)
    requests = member_requests(config) if config.matrix else {}
    if set(requests) != set(lock.environments):
        message = "[matrix] names other environments than the lock."
        return [*findings, Finding("drift", FAIL, message, "Run `envbuild make`.")]
    for name, request in requests.items():
        found = find_drift(Config(request), folder / name)
        if not found and read_config(folder / name) != config.for_member(request):
            fix = "Put the change into the one in the folder above."
            found.append(Finding("drift", FAIL, f"{CONFIG} was edited.", fix))
        findings += [finding._replace(message=f"{name}: {finding.message}") for finding in found]
    return findings


def _own_drift(request: Request, folder: Path, lock: Lock) -> list[Finding]:
    problems = []
    if keys := _changed_keys(request, lock):
        problems.append(f"The request differs from the lock in {', '.join(keys)}.")
    for change in _changed_files(folder, lock.inputs | lock.files):
        if change.missing:
            problems.append(f"{change.file} is missing.")
        else:
            problems.append(f"{change.file} has changed since the lock was written.")
    if not problems and (manifest := read_manifest(folder, lock)):
        edited, added = source_changes(manifest, folder)
        if edited or added:
            problems.append(f"The source that the image keeps has changed in {named([*edited, *added])}.")
    fix = "Run `envbuild make` on this folder and commit the result."
    findings = [Finding("drift", FAIL, problem, fix) for problem in problems] + unrecorded_source(folder, lock)
    if lock.base_image and not lock.base_digest:
        fix = "Run `envbuild make` where its registry can be reached, or give --base-image with a digest."
        findings.append(Finding("base-unpinned", FAIL, f"The base image {lock.base_image} has no digest.", fix))
    return findings
