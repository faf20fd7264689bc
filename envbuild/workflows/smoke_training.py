"""`smoke -- COMMAND`: the job for a trial, and what the matrix can add to its outcome."""

import io
from pathlib import Path

from envbuild.core.findings import FAIL, UNKNOWN, Finding, ranked
from envbuild.folder.shadows import caches_in_container
from envbuild.matrix.catalogue import Matrix
from envbuild.runners.job import Job
from envbuild.runners.location import Location
from envbuild.stack.request import Request
from envbuild.suite.report import Report
from envbuild.suite.trial.records import TRAINING, Trial
from envbuild.suite.trial.verdict import NO_STEP, NOT_FOR_DIAGNOSIS
from envbuild.workflows.jobs import JobFolder, workdir


def place_trial(trial: Trial, is_typed: bool, source: JobFolder, has_container: bool) -> Trial:
    """A typed command runs in the current folder, as with `run`. A saved one runs in the project's root."""
    if has_container:
        folder = workdir(source.project) if is_typed else ""
        return trial._replace(folder=folder)
    project = source.project or Path.cwd()
    folder = str(Path.cwd()) if is_typed else ""
    return trial._replace(project=str(project), folder=folder)


def make_trial_job(job: Job, source: JobFolder, location: Location, matrix: Matrix) -> Job:
    """`job` is the one that `run` would start."""
    in_image = dict(source.lock.request.env) if source.lock else {}
    return job._replace(
        trial=True,
        discard_files=True,
        project_read_only=location.kind in ("apptainer", "slurm"),  # the suite lays a layer over it
        caches=caches_in_container(in_image | dict(job.settings.variables), matrix),
        settings=job.settings._replace(ports=()),  # the person's real job may hold them
    )


def complete_report(report: Report, project: Path | None, matrix: Matrix) -> Report:
    """The report of a suite that was given a command."""
    step = next((step for step in report.steps if step.name == TRAINING), None)
    if step is None and report.verdict not in (FAIL, UNKNOWN):
        message = "The training command was not run, since this environment's suite is from an earlier envbuild."
        untried = Finding(NO_STEP, UNKNOWN, message, "Run `envbuild make`, and build or install it again.")
        return report._replace(findings=tuple(ranked([untried, *report.findings])), gpu_validated=False)
    if step is None or step.status != FAIL or step.cause in NOT_FOR_DIAGNOSIS:
        return report
    failure = next(finding for finding in report.findings[::-1] if finding.cause == step.cause)
    others = [finding for finding in report.findings if finding != failure]
    explained = _diagnose(failure, step.log, report, project, matrix)
    return report._replace(findings=tuple(ranked([*others, *explained])))


def _diagnose(failure: Finding, log: str, report: Report, project: Path | None, matrix: Matrix) -> list[Finding]:
    from envbuild.workflows.diagnose import diagnose_log
    from envbuild.workflows.fit import memory_of_model

    diagnosis, _ = diagnose_log(io.BytesIO(log.encode(errors="replace")), Request(), matrix, project)
    findings = [finding for finding in diagnosis.findings if finding.severity == FAIL]
    if findings:
        findings[0] = findings[0]._replace(message=f"{failure.message}\n{findings[0].message}")
    if findings and findings[0].cause in ("undeclared-import", "abi-mismatch"):
        findings[0] = findings[0]._replace(
            fix=f"{findings[0].fix}\n`envbuild make --mend -- COMMAND` tries to mend it."
        )
    findings = findings or [failure]
    training = report.training
    for place, finding in enumerate(findings):
        if finding.cause == "out-of-memory" and training and training.model:
            numbers = memory_of_model(training.model, training.gpu_memory, matrix)
            findings[place] = finding._replace(fix=f"{numbers}\n{finding.fix}")
    return findings
