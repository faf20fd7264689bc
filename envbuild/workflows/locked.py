"""`make --locked`: it fails exactly when `make` would change the environment.

Where the project means what it meant when the lock was written, that needs no network. Where it does not, only
resolving it again can show whether anything moves.
"""

from pathlib import Path

from envbuild.core.errors import BadInput, Failed, Unknown
from envbuild.core.findings import FAIL, Finding
from envbuild.core.versions import within
from envbuild.folder.basis import digest, digest_files
from envbuild.folder.config import WITH_FILES, Config
from envbuild.folder.drift import RUN_MAKE, files_differ, find_drift, find_edited_inputs
from envbuild.folder.lock import CPU_LOCK, DEV_LOCK, LOCK, Lock, fingerprint
from envbuild.folder.members import member_requests
from envbuild.folder.previous import read_previous
from envbuild.folder.store import read_lock
from envbuild.folder.update import read_config
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.build_context import list_names
from envbuild.projects.dev_tools import read_dev_tools
from envbuild.projects.name_ranges import missing_by_package
from envbuild.projects.normalise import normalise
from envbuild.projects.read import read_project
from envbuild.settle.survey import survey
from envbuild.stack.decided import saved_part
from envbuild.stack.request import CONFIG, read_platform
from envbuild.workflows.make_environment import Made, MakeOptions, make_environment


def check_locked(config: Config, folder: Path, matrix: Matrix, options: MakeOptions) -> list[Finding]:
    lock = read_lock(folder)
    if lock is None:
        return [Finding("drift", FAIL, f"{folder} has no {LOCK}.", "Run `envbuild make` and commit the result.")]
    findings = find_drift(config.request, folder, lock)
    requests = member_requests(config) if config.matrix else {}
    if set(requests) != set(lock.environments):
        message = "[matrix] names other environments than the lock."
        return [*findings, Finding("drift", FAIL, message, "Run `envbuild make`.")]
    if not requests:
        for word, file in WITH_FILES.items():
            if (word in config.with_files) != (file in lock.files):
                findings.append(
                    Finding("drift", FAIL, f"`with` in {CONFIG} differs from the lock in {word}.", RUN_MAKE)
                )
        findings += _find_project_drift(config, folder, lock, matrix, options, is_drifting=bool(findings))
    for name, request in requests.items():
        member = config.for_member(request)
        found = check_locked(member, folder / name, matrix, options)
        if not found and read_config(folder / name) != member:
            fix = "Put the change into the one in the folder above."
            found.append(Finding("drift", FAIL, f"{CONFIG} was edited.", fix))
        findings += [finding._replace(message=f"{name}: {finding.message}") for finding in found]
    return findings


def _find_project_drift(
    config: Config, folder: Path, lock: Lock, matrix: Matrix, options: MakeOptions, is_drifting: bool
) -> list[Finding]:
    changes = _list_changes(config, folder, lock, matrix)
    if not changes:
        return []
    lacks_a_file = any(change.missing for change in find_edited_inputs(folder, lock))
    if not (is_drifting or lacks_a_file or _breaks_a_requirement(folder, lock, matrix)):
        try:
            made = make_environment(config, folder, matrix, options)
        except (Failed, Unknown) as error:
            changes.append(f"Resolving it again did not succeed. {error.finding.message}")
        else:
            if made.image == lock.image and _has_its_side_locks(made, lock):
                return []
            if made.moved:
                changes.append(f"`make` would move {list_names([move.name for move in made.moved])}.")
    return [Finding("drift", FAIL, " ".join(changes), RUN_MAKE)]


def _has_its_side_locks(made: Made, lock: Lock) -> bool:
    files = made.contents.files if made.contents else {}
    return all(fingerprint(files[name]) == lock.files.get(name) for name in (CPU_LOCK, DEV_LOCK) if name in files)


def _breaks_a_requirement(folder: Path, lock: Lock, matrix: Matrix) -> bool:
    """The commonest drift needs no network. Only in a project that is read whole can a requirement give way."""
    request, pins = lock.request, read_previous(folder).pins
    if request.project:
        return False
    try:
        cpu = read_platform(lock.plan.platform, "linux", ()).cpu
        dependencies = normalise(read_project(request, folder, matrix), request, cpu, matrix)
    except BadInput:
        return False
    for line in dependencies.packages:
        if line.requirement.marker or line.from_conda:
            continue
        pin = pins.get(line.name)
        if pin is None or (pin.version and not within(pin.version, str(line.requirement.specifier))):
            return True
    return False


def _list_changes(config: Config, folder: Path, lock: Lock, matrix: Matrix) -> list[str]:
    changes = []
    if files_differ(folder, lock, digest_files(lock.request, folder, matrix)):
        changes += [str(change) for change in find_edited_inputs(folder, lock)] or [
            "The project's build files have changed."
        ]
    if not lock.basis:
        return changes
    found = survey(saved_part(lock.request), folder, config.member, matrix)
    if found.digest != lock.basis.code:
        changes.append("The project has other imports, entry scripts or dependency files than when it was locked.")
    if lock.request.project and found.names_digest != lock.basis.names:
        releases = {name: pin.version for name, pin in read_previous(folder).pins.items() if pin.version}
        if lacking := missing_by_package(found.names, matrix.by_usual_name(releases)):
            changes.append(f"The code uses names that the locked {list_names(list(lacking))} lacks.")
    if lock.basis.dev and digest(read_dev_tools(lock.request, folder, matrix).lines) != lock.basis.dev:
        changes.append("The project has other development tools than when it was locked.")
    if digest(matrix.rules) != lock.basis.rules:
        changes.append("The matrix has other rules than when the lock was written.")
    return changes
