"""The last step of the build of a whole project's image: its entry scripts must import."""

from __future__ import annotations

import json
import re
import sys
from pathlib import Path

from ..core.findings import WARN, Finding
from .config import Expected
from .entries import WORKSPACE, Attempt, try_entry

# A build shows no output of a cached step, so the warnings are kept in the image for `envbuild build`.
WARNINGS = "/home/dev/.envbuild-warnings.json"
# A build gets no file that git ignores, only the names of such modules. A job mounts the project, and has them.
IGNORED_MODULES = WORKSPACE / ".envbuild-ignored-modules"


def check_project(expected: Expected) -> list[Finding]:
    findings = []
    not_installed = Path(sys.prefix, "not-installed.txt")
    if not_installed.exists():
        folders = not_installed.read_text(encoding="utf-8").replace("\n", " and ")
        message = f"The package in {folders} did not install. Its code is on the path, without commands or metadata."
        fix = "`envbuild build --no-cache` shows why. If it is not meant to be installed, take it out of `editable`."
        findings.append(Finding("build-failed", WARN, message, fix))
    for entry in expected.entries:
        attempt = try_entry(entry, WORKSPACE, contained=True)
        if attempt.error:
            print(attempt.log[-2000:])
            findings.append(_finding(attempt))
    return findings


def _finding(attempt: Attempt) -> Finding:
    ignored = _ignored_module(attempt)
    if ignored:
        message = (
            f"The imports of {attempt.entry} could not all be tried: git ignores {ignored}, so the build lacks it."
        )
        fix = "`envbuild smoke` tries them with your own files. To send it to the build, name it in `include`."
        return Finding("imports-unproven", WARN, message, fix)
    finding = attempt.finding()
    if attempt.is_missing and not attempt.importer:
        return finding._replace(fix=f"{finding.fix} If it is your own file and git ignores it, name it in `include`.")
    return finding


def _ignored_module(attempt: Attempt) -> str:
    if not attempt.module or attempt.importer or not IGNORED_MODULES.exists():
        return ""
    wanted = attempt.module.replace(".", "/")
    name = re.search(r"cannot import name '(\w+)'", attempt.error)
    if name:
        wanted += f"/{name[1]}"
    paths = json.loads(IGNORED_MODULES.read_text(encoding="utf-8"))
    return next((path for path in paths if f"/{path}".endswith(f"/{wanted}")), "")
