"""`bundle`: gather what `install` would download, for a machine with no network."""

from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.findings import Finding
from envbuild.folder.drift import warn_of_unlocked_edits
from envbuild.folder.lock import Lock
from envbuild.folder.store import require_one_lock
from envbuild.matrix.catalogue import Matrix
from envbuild.resolve.uv import Uv
from envbuild.stack.request import read_platform
from envbuild.virtualenv.gather import gather
from envbuild.virtualenv.interpreter import python_links
from envbuild.virtualenv.locks import read_files
from envbuild.workflows.jobs import settings_for
from envbuild.world.processes import Show


class Bundled(NamedTuple):
    lock: Lock
    findings: list[Finding]
    path: Path
    files: int
    size: int

    def fields(self) -> dict[str, Any]:
        """The fields of the JSON result."""
        return {"plan": self.lock.plan.as_json(), "bundle": str(self.path), "files": self.files, "bytes": self.size}


def make_bundle(target: Path, folder: Path, matrix: Matrix, progress: Show) -> Bundled:
    lock = require_one_lock(folder)
    python = python_links(lock.plan.python, read_platform(lock.plan.platform, "linux", ()).cpu)
    bundle = gather(target, read_files(folder, lock), python, Uv(settings_for(folder, lock, matrix)), progress)
    size = sum((bundle.files / name).stat().st_size for name in bundle.hashes)
    return Bundled(lock, warn_of_unlocked_edits(folder, lock), target, len(bundle.hashes), size)
