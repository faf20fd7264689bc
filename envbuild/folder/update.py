"""Writing a folder without losing anything that a person put there."""

import os
import posixpath
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.config import (
    Config,
    edit_in_place,
    format_config,
    has_only_settings,
    parse_config,
    parse_config_unless_damaged,
)
from envbuild.folder.lock import LOCK, README, Lock, fingerprint, format_lock
from envbuild.folder.store import create, finish_pending, held, read_lock_unless_damaged, replace_files
from envbuild.stack.decided import changed_keys
from envbuild.stack.request import CONFIG
from envbuild.world.files import read_text


class Contents(NamedTuple):
    files: Mapping[str, str]
    config: Config
    lock: Lock


class _Change(NamedTuple):
    files: dict[str, str]
    stale: list[str]
    lost: list[str]  # what a person wrote, among the two above


def read_config(folder: Path) -> Config | None:
    finish_pending(folder)
    text = read_text(folder / CONFIG)
    return None if text is None else parse_config(text, str(folder / CONFIG))


def write_folder(folder: Path, contents: Mapping[str, Contents], force: bool) -> None:
    """Write all or nothing. A key is the subfolder of one environment of several, or empty for the folder itself."""
    if not os.path.lexists(folder) and create(folder, _plan_change(folder, contents, force).files):
        return
    with held(folder) as descriptors:
        change = _plan_change(folder, contents, force)  # only now, since another run may have finished meanwhile
        if change.lost and not force:
            verb = "was" if len(change.lost) == 1 else "were"
            raise BadInput(
                f"{', '.join(change.lost)} in {folder} {verb} written or edited by someone else. Nothing was changed.",
                f"Put your change into {CONFIG} and run `envbuild make --out` with no other option, choose "
                "another --out, or overwrite with --force.",
            )
        replace_files(folder, change.files, change.stale, descriptors)


def _plan_change(folder: Path, contents: Mapping[str, Contents], force: bool) -> _Change:
    before = read_lock_unless_damaged(folder, force)
    whole = _Change({}, [], [])
    earlier_parts = before.environments if before else ()
    for part in dict.fromkeys([*contents, *earlier_parts]):
        files, stale, lost = _plan_environment_change(folder / part, contents.get(part), force)
        whole.files.update({posixpath.join(part, name): text for name, text in files.items()})
        whole.stale.extend(posixpath.join(part, name) for name in stale)
        whole.lost.extend(posixpath.join(part, name) for name in lost)
    return whole


def _plan_environment_change(folder: Path, contents: Contents | None, force: bool) -> _Change:
    """With no contents, the environment is removed."""
    before = read_lock_unless_damaged(folder, force)
    recorded = before.files if before else {}
    files = contents.files if contents else {}
    stale = [name for name in recorded if name not in files]
    if _would_be_lost(read_text(folder / README), files.get(README), recorded.get(README)):  # a team's own stays
        files = {name: text for name, text in files.items() if name != README}
    lost = []
    for name in (*files, *stale):
        if _would_be_lost(read_text(folder / name), files.get(name), recorded.get(name)):
            lost.append(name)
    written = read_text(folder / CONFIG)
    found = parse_config_unless_damaged(written)
    # Options may change a file that has nothing but its settings. A member's is ours alone.
    is_edited_member = found and found.member and before and changed_keys(found.request, before.request)
    replaceable = found and has_only_settings(written or "") and not is_edited_member
    edited = None
    if written is not None and not replaceable and not (contents and found == contents.config):
        if contents and found:
            edited = edit_in_place(written, found, contents.config)
        if edited is None:
            lost.append(CONFIG)
    if contents is None:
        return _Change({}, [*stale, CONFIG, LOCK], lost)
    lock = contents.lock._replace(files={name: fingerprint(text) for name, text in sorted(files.items())})
    to_write = dict(files)
    if found != contents.config:
        to_write[CONFIG] = edited or format_config(contents.config)
    to_write[LOCK] = format_lock(lock)
    return _Change(to_write, stale, lost)


def _would_be_lost(present: str | None, new: str | None, recorded: str | None) -> bool:
    return present is not None and present != new and fingerprint(present) != recorded
