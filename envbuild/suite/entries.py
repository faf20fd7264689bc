"""Trying the imports of a project's entry scripts, and saying what a failure means."""

from __future__ import annotations

import contextlib
import glob
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from ..core.findings import FAIL, WARN, Finding
from .confinement import GPU_DEVICES, WITHOUT_GPU, Ended, NotConfined, Policy, run_confined, run_logged
from .trial.records import COPIES

SECONDS = 600
WORKSPACE = Path(os.environ.get("ENVBUILD_PROJECT", "/workspace"))  # which a virtual environment sets
_OFFLINE = {"HF_HUB_OFFLINE": "1", "WANDB_MODE": "offline", "MPLBACKEND": "agg"}
# What an import can want of the machine that it runs on, and cannot have while it is only being tried.
_OF_THE_MACHINE = re.compile(
    r"libcuda\.so|libnvidia-ml|NVIDIA (driver|GPU)|[Nn]o CUDA|(CUDA|GPU)s? (is |are )?(not |un)available|active drivers"
    r"|(Unknown|initialize) backend"
    r"|accelerator|needs? a GPU|network is off|Connection(Refused)?Error|offline|DISPLAY|Read-only file system"
    r"|Network is unreachable|name resolution|environment variable|(?i:api[ _]key)|validation errors? for \w*Settings"
    r"|No space left|Device or resource busy|Value too large for defined|Invalid cross-device link"
    r"|^(SystemExit|FileNotFoundError|PermissionError|KeyError: '[A-Z_]+'|TimeoutExpired|NotConfined)"
)


class Entry(NamedTuple):
    """Paths are from the project's root."""

    path: str
    package: str = ""  # the one that it runs in, as with `python -m`
    folders: tuple[str, ...] = ()  # that come first on the path

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Entry:
        return cls(data["path"], data["package"], tuple(data["folders"]))


class Attempt(NamedTuple):
    entry: str
    error: str = ""  # empty if every import ran
    line: int = 0  # of the entry's last import that was started
    module: str = ""  # that was not found, or that lacked a name
    provider: str = ""  # the package that holds that module, or the one above it
    importer: str = ""  # the package whose code failed; empty for the project's own
    where: str = ""
    log: str = ""
    in_project: bool = False  # that module would be part of one of the project's own packages
    lines: Sequence[int] = ()  # of the project's own frames, the outermost first

    @property
    def is_missing(self) -> bool:
        """Nothing that is installed has the module."""
        return self.error.startswith("ModuleNotFoundError") and bool(self.module) and not self.provider

    @property
    def needs_the_machine(self) -> bool:
        return not self.module and bool(_OF_THE_MACHINE.search(self.error))

    def finding(self, remedy: str = "`envbuild make --mend` tries that by itself.") -> Finding:
        if self.error.startswith("NotConfined"):
            reason = self.error.partition(": ")[2]
            message = f"The imports of {self.entry} were not tried, since this machine cannot confine them: {reason}."
            fix = "`envbuild build` tries them in the image. Or run the script yourself."
            return Finding("imports-unproven", WARN, message, fix)
        if self.needs_the_machine:
            message = f"The imports of {self.entry} could not all be tried here: {self.where} raised {self.error}"
            return Finding("imports-unproven", WARN, message, "Run the script where it has its GPU, network and data.")
        at_fault = f"{self.importer} ({self.where})" if self.importer else self.where or self.entry
        message = f"{self.entry} does not import. {at_fault} raised {self.error}"
        if self.is_missing and self.in_project:
            fix = f"{self.module} belongs to the project. See its README for a step that builds or fetches it."
            return Finding("import-failed", FAIL, message, fix)
        if self.is_missing:
            fix = f"Add the package that holds {self.module} to `packages` in envbuild.toml."
        elif self.provider and self.importer not in ("", self.provider):
            fix = (
                f"{self.importer} and {self.provider} do not fit together. Hold the newer one back with `constraints`."
            )
        elif self.provider or self.importer:
            fix = f"Hold {self.provider or self.importer} to the project's time with `constraints` in envbuild.toml."
        else:
            fix = "If the project was written for older packages, give envbuild.toml an earlier `as_of`."
        return Finding("import-failed", FAIL, message, f"{fix} {remedy}".strip())


def try_entry(
    entry: Entry, root: Path, python: str = sys.executable, seconds: float = SECONDS, contained: bool = False
) -> Attempt:
    """The imports run in the confinement, or not at all. `contained` says that a container does its job already."""
    with tempfile.TemporaryDirectory(prefix="imports-") as scratch:
        result, worker = Path(scratch, "result.json"), Path(__file__).with_name("entry_worker.py")
        command = [python, str(worker), entry.path, entry.package, str(result), *(f or "." for f in entry.folders)]
        variables = {**_OFFLINE, "PATH": os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")])}
        if not any(glob.glob(pattern) for pattern in GPU_DEVICES):
            variables.update(WITHOUT_GPU)
        try:
            if contained:
                variables = {**os.environ, **variables, "HOME": scratch, "TMPDIR": scratch}
                ended = run_logged(command, root, variables, seconds)
            else:
                policy = Policy(
                    root, python=python, readable=(worker.parent,), writable=(Path(scratch),), variables=variables
                )
                ended = run_confined([*_activation(python), *command], root, policy, seconds)
        except subprocess.TimeoutExpired:
            return Attempt(entry.path, f"TimeoutExpired: nothing came back in {seconds:g} s", where=entry.path)
        except NotConfined as error:
            return Attempt(entry.path, f"NotConfined: {error}")
        return _attempt(entry, result, ended)


def is_contained() -> bool:
    """Whether this is an image, which has the project read-only or only a copy of it."""
    if COPIES in os.environ:
        return True
    return "ENVBUILD_PROJECT" not in os.environ and bool(os.statvfs(WORKSPACE).f_flag & os.ST_RDONLY)


def _activation(python: str) -> list[str]:
    """The script that sets the variables of a virtual environment that `install` made."""
    script = Path(python).parent.parent / "envbuild/run"
    return [str(script)] if script.is_file() else []


def _attempt(entry: Entry, result: Path, ended: Ended) -> Attempt:
    if result.is_file() and not result.is_symlink():
        with contextlib.suppress(ValueError, TypeError):
            return Attempt(entry.path, log=ended.log, **json.loads(result.read_text(encoding="utf-8")))
    return Attempt(entry.path, f"a crash, with status {ended.status}", log=ended.log)
