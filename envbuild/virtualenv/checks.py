"""The last steps of an image's build, run in a virtual environment."""

import json
import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.findings import FAIL, Finding, verdict
from envbuild.core.secrets import redact
from envbuild.folder.lock import Lock, fingerprint
from envbuild.suite.config import Expected
from envbuild.suite.confinement import Ended, NotConfined, Policy, clean_environment, run_confined, run_logged
from envbuild.suite.entries import try_entry
from envbuild.suite.main import EVENT
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.state import OURS, State, launcher, read_state, suite_command, write_state
from envbuild.world.processes import Show
from envbuild.world.stamps import stamp

_CODE = (".py", ".ipynb", ".so", ".yaml", ".yml", ".toml", ".cfg", ".json")
_RUNS_UNASKED = r"\.pth$|(site|user)customize\.py$|\.so($|\.)|\.(cubin|fatbin|ptx)$"
_IMPORT = "import importlib, sys; list(map(importlib.import_module, sys.argv[1:]))"


class Checks:
    """They run side by side. After they have passed, added packages of plain Python are only imported."""

    def __init__(
        self, venv: Venv, lock: Lock, root: Path, audit: Callable[[], list[Finding]] | None, progress: Show
    ) -> None:
        self._venv, self._lock, self._root, self._audit, self._progress = venv, lock, root, audit, progress
        self._project = root if lock.request.project else None
        self._expected = Expected.from_json(json.loads((venv.path / OURS / "smoke/expected.json").read_bytes()))

    def run(self) -> list[Finding]:
        state = read_state(self._venv.path) or State()
        installed = sorted(self._venv.installed())
        added: set[str] = set()
        if state.passed:
            added = self._files_of(set(installed).difference(state.checked_packages))
        subject = self._subject(set())
        is_plain = not any(re.search(_RUNS_UNASKED, file) for file in added)
        if subject and state.passed == subject:
            return []
        findings = []
        if not (added and is_plain and self._subject(added) == state.passed and self._imports(added)):
            findings = self._run_all()
        passed = "" if findings else subject
        write_state(self._venv.path, state._replace(passed=passed, checked_packages=installed))
        return findings

    def _subject(self, left_out: set[str]) -> str:
        """Empty if there are too many files to tell."""
        venv, plan = self._venv, self._lock.plan
        expected = str(venv.path / OURS / "smoke/expected.json")  # it has a hash of the whole lock
        stamps = [
            stamp([str(venv.site), str(venv.path / OURS)], 30, lambda file: file not in left_out and file != expected)
        ]
        if self._lock.recipe and dict(self._lock.recipe.variables).get("PYTHONPATH"):
            stamps.append(stamp([str(self._root)], 1, _is_code))
        if not all(taken.digest for taken in stamps):
            return ""
        machine = [stamp(["/etc/ld.so.cache"]).digest, platform.node(), clean_environment({})]
        asked = [self._expected._replace(lock=""), plan.gpus, self._lock.request.driver, bool(self._audit)]
        return fingerprint(repr([[taken.digest for taken in stamps], machine, asked]))

    def _files_of(self, packages: set[str]) -> set[str]:
        if not packages:
            return set()
        files = set()
        for distribution in metadata.distributions(path=[str(self._venv.site)]):
            if canonicalize_name(distribution.name) in packages:
                files |= {os.path.normpath(self._venv.site / file) for file in distribution.files or ()}
        return files

    def _imports(self, files: set[str]) -> bool:
        names = set()
        for file in files:
            if found := re.fullmatch(r"([a-zA-Z]\w*)(/__init__)?\.py", os.path.relpath(file, self._venv.site)):
                names.add(found[1])
        modules = sorted(names)
        self._progress(f"Importing {', '.join(modules) or 'what was added'}")
        return not _run([self._venv.python, "-c", _IMPORT, *modules], self._venv.path, self._project).status

    def _run_all(self) -> list[Finding]:
        venv, project = self._venv, self._project
        with ThreadPoolExecutor() as pool:
            if self._audit:
                self._progress("Auditing its GPU code")
            audited = pool.submit(self._audit or list)
            self._progress("Importing the framework, and computing on the CPU")
            entries = self._expected.entries if project else ()
            if entries:
                self._progress("Trying the imports of the project's entry scripts")
            attempts = pool.submit(lambda: [try_entry(entry, self._root, venv.python) for entry in entries])
            findings = _check_framework(venv.path, project, self._progress)
            if verdict(findings) != FAIL:  # or the rest would only follow from that
                findings += [attempt.finding() for attempt in attempts.result() if attempt.error]
            if verdict(findings) != FAIL:
                findings += audited.result()
        return list(dict.fromkeys(findings))


def _is_code(file: str) -> bool:
    """A folder's own files change with every lock."""
    return file.endswith(_CODE) and not re.search(
        r"/(smoke/expected|context/manifest)\.json$|/(envbuild|pyproject)\.toml$", file
    )


def _run(command: list[str], venv: Path, project: Path | None) -> Ended:
    """The project is on the path, so one of its modules may be imported in place of a library's."""
    command = [launcher(venv), *command]
    try:
        return run_confined(command, venv, Policy(project, python=str(venv / "bin/python")))
    except NotConfined:
        return run_logged(command, venv, clean_environment({"PYTHONDONTWRITEBYTECODE": "1"}), None)


def _check_framework(venv: Path, project: Path | None, progress: Show) -> list[Finding]:
    ended = _run([*suite_command(venv), "--image-check", "--json"], venv, project)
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
