"""`build`: build a folder's image, audit it, and on request prove it reproducible and push it."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.audit.verdict import Audit
from envbuild.core.errors import BadInput
from envbuild.core.findings import OK, WARN, Finding, ranked, verdict
from envbuild.core.reference import Reference
from envbuild.core.secrets import redact
from envbuild.folder.drift import warn_of_unlocked_edits
from envbuild.folder.lock import DEV_DOCKERFILE, Lock
from envbuild.folder.members import members
from envbuild.folder.migrate import unrecorded_source
from envbuild.image.context import BuildContext, build_context
from envbuild.image.errors import build_error
from envbuild.image.verify import compare_images, list_contents
from envbuild.matrix.catalogue import Matrix
from envbuild.runners import apptainer
from envbuild.runners.image_files import require_writable, write_image
from envbuild.stack.request import read_driver
from envbuild.suite.project_check import WARNINGS
from envbuild.workflows.audit import audit_fields, audit_image
from envbuild.workflows.jobs import settings_for
from envbuild.world.engine import BuildJob, Engine, find_engine
from envbuild.world.files import write_text
from envbuild.world.processes import Deadline
from envbuild.world.settings import Settings


class BuildOptions(NamedTuple):
    tags: tuple[str, ...] = ()
    network: str = ""
    apt_mirror: str = ""
    jobs: int = 0
    cold: bool = False
    audit: bool = True
    check: bool = True
    verify: bool = False
    push: bool = False
    sbom: Path | None = None
    engine: str = ""
    progress: Callable[[str], None] = lambda _: None
    output: Path | None = None
    force: bool = False


class Built(NamedTuple):
    folder: Path
    lock: Lock
    findings: list[Finding]
    id: str
    audit: Audit | None = None
    pushed: tuple[str, ...] = ()
    output: Path | None = None


def build_folder(folder: Path, matrix: Matrix, options: BuildOptions) -> list[Built]:
    """The environment that the folder is, or each one that it holds."""
    locks = members(folder)
    if len(locks) > 1 and (options.tags or options.sbom or options.output):
        message = f"{folder} holds several environments, and --tag, --sbom and --output are for one."
        raise BadInput(message, "Name its subfolder.")
    if options.output:
        require_writable(options.output, apptainer.program(), options.force)
    engine = find_engine(options.engine, to_build=True)
    return [build(path, lock, engine, matrix, options) for path, lock in locks.items()]


def findings_of(images: list[Built]) -> list[Finding]:
    return ranked(finding for built in images for finding in built.findings)


def build_fields(folder: Path, images: list[Built]) -> dict[str, Any]:
    """The fields of the JSON result."""
    if images[0].folder == folder:
        return _fields(images[0])
    return {"environments": {built.folder.name: _fields(built) for built in images}}


def _fields(built: Built) -> dict[str, Any]:
    return {
        "plan": built.lock.plan.as_json(),
        "image": built.lock.image,
        "id": built.id,
        "pushed": list(built.pushed),
        "output": built.output and str(built.output),
        "audit": built.audit and audit_fields(built.audit),
    }


def build(folder: Path, lock: Lock, engine: Engine, matrix: Matrix, options: BuildOptions) -> Built:
    _check(options)
    settings = settings_for(folder, lock, matrix)
    with build_context(folder, lock) as context:
        job = _make_job(context, lock, options)
        _build(job, engine, settings, options)
        differences = _verify(job, engine, settings, options) if options.verify else []
        findings = context.findings + differences
    findings += warn_of_unlocked_edits(folder, lock)
    findings += unrecorded_source(folder, lock)
    findings += _report_system_source(lock, engine, options)
    if not options.check:
        message = "The build's last checks were left out, so nothing shows that the image's packages import."
        findings.append(Finding("imports-unproven", WARN, message, "Run `envbuild smoke` where the image can run."))
    if lock.request.project:
        findings += [Finding(*finding) for finding in json.loads(engine.read_file(lock.image, WARNINGS) or "[]")]
    audited = None
    if options.audit:
        gpus = tuple(matrix.gpus.find(gpu.name) for gpu in lock.plan.gpus)
        driver = lock.plan.forward_compat or read_driver(lock.request.driver)
        audited = audit_image(lock.image, gpus, driver, matrix, engine, options.progress)
        findings += audited.findings
    pushed: tuple[str, ...] = ()
    if options.push and verdict(findings) in (OK, WARN):
        pushed = tuple(engine.push(tag, options.progress) for tag in options.tags)
    output = options.output if verdict(findings) in (OK, WARN) else None
    if output:
        options.progress(f"Writing {output}")
        write_image(engine, lock.image, output, apptainer.program(), Deadline(float("inf")))
    if options.sbom:
        write_text(options.sbom, list_contents(folder, lock, engine))
    details = engine.inspect(lock.image) or {}
    return Built(folder, lock, ranked(findings), id=details.get("Id", ""), audit=audited, pushed=pushed, output=output)


def build_dev_layer(folder: Path, lock: Lock, engine: Engine, matrix: Matrix, options: BuildOptions) -> None:
    """Build the tools' layer on top of the folder's image, which the engine must have."""
    job = BuildJob(folder, folder, (lock.dev_image,), lock.plan.platform, {}, dockerfile=DEV_DOCKERFILE)
    _build(job, engine, settings_for(folder, lock, matrix), options)


def _check(options: BuildOptions) -> None:
    for tag in options.tags:
        Reference.parse(tag)
    if options.push and not options.tags:
        raise BadInput("--push needs a name to push to.", "Add --tag REGISTRY/NAME:TAG.")
    if redact(options.apt_mirror) != options.apt_mirror:
        raise BadInput(
            "--apt-mirror holds a login, which would stay in the image's history.", "Use a mirror that needs none."
        )


def _make_job(context: BuildContext, lock: Lock, options: BuildOptions) -> BuildJob:
    arguments = {"APT_MIRROR": options.apt_mirror, "MAX_JOBS": str(options.jobs or "")}
    if not options.check:
        arguments["CHECK"] = "no"
    return BuildJob(
        folder=context.folder,
        context=context.path,
        tags=(lock.image, *options.tags),
        platform=lock.plan.platform,
        arguments={name: value for name, value in arguments.items() if value},
        network=options.network,
        cold=options.cold or options.verify,
    )


def _build(job: BuildJob, engine: Engine, settings: Settings, options: BuildOptions) -> None:
    done = engine.build(job, settings, options.progress)
    if done.status:
        raise build_error(done.tail, done.errors)


def _report_system_source(lock: Lock, engine: Engine, options: BuildOptions) -> list[Finding]:
    if options.apt_mirror or not lock.system_packages:
        return []
    if engine.read_file(lock.image, "/etc/envbuild/system-packages").strip() != "base":
        return []
    message = (
        f"System packages came from the base's own sources, not Debian's snapshot of {lock.system_date[:8]}, so they "
        "can change."
    )
    fix = "Give --apt-mirror a mirror of the snapshot archive, or `base` to accept this."
    return [Finding("system-unpinned", WARN, message, fix)]


def _verify(job: BuildJob, engine: Engine, settings: Settings, options: BuildOptions) -> list[Finding]:
    second = f"{job.tags[0]}-verify-{os.getpid()}"
    options.progress("Building again from cold")
    try:
        _build(job._replace(tags=(second,)), engine, settings, options)
        return compare_images(job.tags[0], second, engine)
    finally:
        engine.ask("rmi", second, seconds=600)
