"""The last steps of an image's build, run in a virtual environment."""

import json
from pathlib import Path

from envbuild.core.findings import FAIL, Finding, verdict
from envbuild.suite.main import EVENT
from envbuild.virtualenv.state import launcher, suite_command
from envbuild.world.processes import Show, stream


def check_venv(venv: Path, whole_project: bool, progress: Show) -> list[Finding]:
    progress("Importing the framework, and computing on the CPU")
    findings = _check(venv, "--image-check", progress)
    if whole_project and verdict(findings) != FAIL:
        progress("Trying the imports of the project's entry scripts")
        findings += _check(venv, "--project-check", progress)
    return findings


def _check(venv: Path, option: str, progress: Show) -> list[Finding]:
    done = stream([launcher(venv), *suite_command(venv), option, "--json"], lambda _: None)
    said, marked, event = done.tail.rpartition(EVENT)
    if not marked:
        message = f"The check ended with status {done.status} and no result.\n{done.tail[-1500:]}"
        return [Finding("import-failed", FAIL, message, "Run the same import in the activated environment.")]
    findings = [Finding(*one) for one in json.loads(event.splitlines()[0])["findings"]]
    if option == "--image-check" and verdict(findings) == FAIL:  # an entry's finding names the line by itself
        for line in said.splitlines()[-30:]:
            progress(line)
    return findings
