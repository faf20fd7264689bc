"""The project's source that a folder's image keeps, against the project as it is now."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from envbuild.core.errors import BadInput, Failed
from envbuild.core.findings import WARN, Finding
from envbuild.folder.lock import Lock, fingerprint
from envbuild.projects.build_context import MANIFEST, Changes, Manifest, find_changes, lacking, refusal
from envbuild.world.files import read_text


def read_manifest(folder: Path, lock: Lock) -> Manifest | None:
    """The record of the source. None if the build reads no source, or an earlier release wrote the lock."""
    if MANIFEST not in lock.files:
        return None
    text = read_text(folder / MANIFEST)
    if text is None or fingerprint(text) != lock.files[MANIFEST]:
        fix = "Restore it from version control, or write it anew with `envbuild make --force`."
        raise BadInput(f"{folder / MANIFEST} is missing, or was edited.", fix)
    return Manifest.parse(text)


@contextmanager
def reading_source() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        message = f"The project's source cannot be listed or copied: {error.filename or ''}: {error.strerror}."
        raise BadInput(message, "Check the path, its permissions and the free space.") from None


def source_changes(manifest: Manifest, folder: Path) -> Changes:
    with reading_source():
        return find_changes(manifest, folder)


def require_recorded(changes: Changes, folder: Path) -> list[Finding]:
    """An edit is an error. A new file is a warning, since the image is still the one that its tag names."""
    fix = f"Run `envbuild make --out {shlex.quote(str(folder))}` first."
    if changes.edited:
        raise Failed("drift", refusal(changes.edited), fix)
    return [Finding("drift", WARN, lacking(changes.added), fix)] if changes.added else []
