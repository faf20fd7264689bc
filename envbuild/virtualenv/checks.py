"""The last steps of an image's build, run in a virtual environment."""

import json
from pathlib import Path

from envbuild.core.findings import FAIL, Finding, verdict
from envbuild.core.secrets import redact
from envbuild.suite.config import Expected
from envbuild.suite.confinement import NotConfined, Policy, clean_environment, run_confined, run_logged
from envbuild.suite.entries import try_entry
from envbuild.suite.main import EVENT
from envbuild.virtualenv.state import OURS, launcher, suite_command
from envbuild.world.processes import Show


def check_venv(venv: Path, project: Path | None, progress: Show) -> list[Finding]:
    """`project` is given if it is read whole."""
    progress("Importing the framework, and computing on the CPU")
    findings = _check_framework(venv, project, progress)
    if not project or verdict(findings) == FAIL:
        return findings
    progress("Trying the imports of the project's entry scripts")
    expected = Expected.from_json(json.loads((venv / OURS / "smoke/expected.json").read_text(encoding="utf-8")))
    attempts = [try_entry(entry, project, str(venv / "bin/python")) for entry in expected.entries]
    return findings + [attempt.finding() for attempt in attempts if attempt.error]


def _check_framework(venv: Path, project: Path | None, progress: Show) -> list[Finding]:
    """The project is on the path, so one of its modules may be imported in place of a library's."""
    command = [launcher(venv), *suite_command(venv), "--image-check", "--json"]
    try:
        ended = run_confined(command, venv, Policy(project, python=str(venv / "bin/python")))
    except NotConfined:
        ended = run_logged(command, venv, clean_environment({"PYTHONDONTWRITEBYTECODE": "1"}), None)
    log = redact(ended.log)
    said, marked, event = log.rpartition(EVENT)
    if not marked:
        message = f"The check ended with status {ended.status} and no result.\n{log[-1500:]}"
        return [Finding("import-failed", FAIL, message, "Run the same import in the activated environment.")]
    findings = [Finding(*fields) for fields in json.loads(event.splitlines()[0])["findings"]]
    if verdict(findings) == FAIL:
        for line in said.splitlines()[-30:]:
            progress(line)
    return findings
