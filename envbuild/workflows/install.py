"""`install`: a folder's environment in a virtual environment, with no container and no root."""

import os
import shlex
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.errors import BadInput, EnvbuildError, Failed, Unknown
from envbuild.core.findings import FAIL, WARN, Finding, ranked, verdict
from envbuild.folder.drift import warn_of_unlocked_edits
from envbuild.folder.lock import DEV_LOCK, Lock
from envbuild.folder.migrate import migrate_recipe
from envbuild.folder.pins import Move
from envbuild.folder.recipe import Recipe
from envbuild.folder.store import held, require_one_lock
from envbuild.image.scripts.jobs import fitting
from envbuild.machine import nvidia_smi
from envbuild.matrix.catalogue import Matrix
from envbuild.render.templates import load_templates
from envbuild.resolve.uv import Uv
from envbuild.resolve.uv_errors import NoSolution
from envbuild.virtualenv import host
from envbuild.virtualenv.activation import write_activation
from envbuild.virtualenv.bundle import open_bundle
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.locks import Locks, read_files, sort_locks
from envbuild.virtualenv.state import own_path, require_usable
from envbuild.virtualenv.steps import Installation
from envbuild.workflows.jobs import settings_for
from envbuild.world.files import from_folder, writing
from envbuild.world.processes import Show

COMPILERS = ("gcc", "g++", "make")


class InstallOptions(NamedTuple):
    check: bool = True
    audit: bool = True
    jobs: int = 0
    force: bool = False  # install although this machine's driver is too old
    progress: Show = lambda _: None
    dev: bool = False
    bundle: Path | None = None


class Installed(NamedTuple):
    lock: Lock
    venv: Path
    findings: list[Finding]
    moved: tuple[Move, ...] = ()
    system: tuple[str, ...] = ()  # the Debian packages that the image would have
    notes: tuple[str, ...] = ()
    done: bool = False
    checked: bool = False

    @property
    def activate(self) -> str:
        return f". {shlex.quote(str(self.venv / 'bin/activate'))}"

    @property
    def is_settled(self) -> bool:
        """Whether another run would have nothing to try again."""
        return self.done and all(finding.cause in ("missing-tool", "drift") for finding in self.findings)

    def fields(self) -> dict[str, Any]:
        """The fields of the JSON result."""
        return {
            "plan": self.lock.plan.as_json(),
            "venv": str(self.venv),
            "moved": [move.as_json() for move in self.moved],
            "system": list(self.system),
            "notes": list(self.notes),
            "installed": self.done,
            "checked": self.checked,
        }


def install(folder: Path, venv: Path, matrix: Matrix, options: InstallOptions) -> Installed:
    lock, venv = require_one_lock(folder), own_path(venv)
    dev_image = lock.dev_image if options.dev else ""
    require_usable(venv)
    files = read_files(folder, lock)
    locks, project = sort_locks(files), from_folder(folder, lock.request.root)
    if options.dev:
        locks = locks._replace(dev=files[DEV_LOCK])
    recipe = lock.recipe or migrate_recipe(folder, lock, bool(locks.compiled))
    for package in recipe.packages:
        if not (project / package.path).is_dir():
            raise BadInput(
                f"{project / package.path} is missing.", "Keep the folder in its project, or run `make` again."
            )

    host.require_platform(lock.plan)
    cards = nvidia_smi.detect().cards
    findings = host.judge_gpus(lock.plan, cards, matrix)
    if verdict(findings) == FAIL and not options.force:
        elsewhere = " If the environment is for other machines, add --force."
        return Installed(lock, venv, [finding._replace(fix=finding.fix + elsewhere) for finding in ranked(findings)])
    findings = [finding._replace(severity=WARN) for finding in findings] + warn_of_unlocked_edits(folder, lock)
    system = _list_system_packages(lock, locks, recipe)
    lacking = host.lacking(system)
    for finding in _report_lacking(lacking):
        options.progress(finding.text())  # now, since a build may fail for want of them

    uv, templates = Uv(settings_for(folder, lock, matrix)), load_templates()
    jobs = options.jobs or _count_jobs(locks, matrix)
    bundle = None
    if options.bundle:
        options.progress(f"Checking the files in {options.bundle}")
        bundle = open_bundle(options.bundle, files, options.dev)
    with writing(venv):
        venv.mkdir(parents=True, exist_ok=True)
    with held(venv):
        steps = Installation(Venv(venv, uv, bundle), lock.plan, locks, recipe, options.progress)
        try:
            steps.locked_packages(files, templates, jobs)
            steps.own_packages(recipe.packages, project, lock.request.include, jobs)
        except NoSolution as error:
            raise _explain_failure(error, lacking) from None
        libraries = write_activation(steps.venv, recipe, project, "compat" in locks.conda, templates)
        moved = steps.finish(folder.resolve(), lock.image, dev_image)
        findings += steps.findings + _report_lacking(lacking)
        if options.check:
            findings += _run_checks(steps, project, lock, libraries, matrix, options)

    notes = list(steps.notes)
    if lock.request.steps:
        notes.append(f"The steps in {lock.request.steps} were skipped, since they are for an image.")
    if not cards:
        notes.append(f"No GPU was found here. The machine that trains needs driver {lock.plan.min_driver} or later.")
    if lacking is None:
        notes.append("This machine does not use Debian's package names, so the system packages were not looked for.")
    if own := steps.added_by_hand():
        notes.append(f"Kept, and not in the lock: {', '.join(own)}.")
    return Installed(
        lock,
        venv,
        ranked(findings),
        moved=tuple(moved),
        system=system,
        notes=tuple(notes),
        done=True,
        checked=options.check,
    )


def _count_jobs(locks: Locks, matrix: Matrix) -> int:
    rows = [matrix.packages.compiled(name) for name in locks.names]
    gigabytes = max([matrix.extensions.rules.gigabytes, *(row.gigabytes for row in rows if row)])
    return fitting(gigabytes, len(os.sched_getaffinity(0)), Path("/"))


def _list_system_packages(lock: Lock, locks: Locks, recipe: Recipe) -> tuple[str, ...]:
    packages = {*lock.system_packages, *recipe.headers}
    if locks.compiled or any(package.native or package.cuda for package in recipe.packages):
        packages.update(COMPILERS)
    if any("git+" in text for text in (*locks.plain, *locks.compiled)):
        packages.add("git")
    return tuple(sorted(packages))


def _report_lacking(packages: list[str] | None) -> list[Finding]:
    if not packages:
        return []
    message = (
        f"The image would have Debian's {', '.join(packages)}. This machine does not, and envbuild cannot add them."
    )
    fix = f"Ask for `apt-get install {' '.join(packages)}`, or load a module that has them."
    return [Finding("missing-tool", WARN, message, fix)]


def _explain_failure(error: NoSolution, lacking: list[str] | None) -> EnvbuildError:
    said = error.explanation
    if "matching platform tag" in said:
        message = f"A locked package has no wheel for this machine's glibc, {host.glibc()}.\n{said}"
        return Failed("no-wheel", message, f'Put glibc = "{host.glibc()}" into envbuild.toml, and run `envbuild make`.')
    if "Hash mismatch" in said:
        return Failed("hash-mismatch", said, "The index serves another file than was locked. Check it and its mirrors.")
    if "Failed to build" in said or error.unbuildable:
        fix = "`envbuild build` brings its own compiler."
        if lacking:
            fix = f"This machine lacks {', '.join(lacking)}."
        return Failed("build-failed", said, fix)
    return Unknown(
        "build-unfinished", f"uv could not install the lock.\n{said}", "Check that its indexes still serve it."
    )


def _run_checks(
    steps: Installation, project: Path, lock: Lock, libraries: list[str], matrix: Matrix, options: InstallOptions
) -> list[Finding]:
    from envbuild.virtualenv.checks import Checks

    def audit() -> list[Finding]:
        from envbuild.workflows.audit import audit_venv

        return audit_venv(steps.venv.path, lock, libraries, matrix).findings

    chosen_audit = audit if options.audit else None
    return Checks(steps.venv, lock, project, chosen_audit, options.progress).run()
