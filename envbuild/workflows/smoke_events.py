"""One run of `smoke`'s job, and the report that its events add up to."""

import json
from collections import deque

from envbuild.core.errors import EnvbuildError
from envbuild.core.findings import FAIL, UNKNOWN, Finding, ranked
from envbuild.runners.dispatch import run_job
from envbuild.runners.job import Watch
from envbuild.runners.location import Location
from envbuild.suite import views
from envbuild.suite.main import EVENT
from envbuild.suite.matching import shows
from envbuild.suite.report import Report, Step
from envbuild.workflows.jobs import launcher_for
from envbuild.workflows.smoke_jobs import SmokeSuite
from envbuild.workflows.smoke_nodes import AllReduce
from envbuild.workflows.smoke_training import complete_report


class SmokeRun:
    """Reads the events that the job prints at one location."""

    def __init__(self, suite: SmokeSuite, location: Location) -> None:
        self.suite = suite
        self.location = location
        self.job = suite.job(location)
        self.steps: list[Step] = []
        self.result: Report | None = None
        self.other_lines: deque[str] = deque(maxlen=60)
        self.all_reduce = None
        if self.job.nodes:
            framework = launcher_for(suite.source.lock, suite.matrix).framework
            device = "gpu" if self.job.gpus else "cpu"
            self.all_reduce = AllReduce(framework, self.job.nodes, device, suite.matrix)

    def report(self) -> Report:
        problem = None
        watch = Watch(self._read_line, self.suite.options.progress, self.suite.deadline)
        try:
            status = run_job(self.job, self.location, watch)
        except EnvbuildError as error:  # a report that has come stands, whatever became of its job
            problem = error.finding
        else:
            if self.all_reduce and (result := self.all_reduce.report(status, self._last_output())):
                self.result = result
                self._show(result.steps[0])
        if self.result:
            report = self._check_image_matches(self.result)
            if self.job.trial:
                report = complete_report(report, self.suite.source.project, self.suite.matrix)
        else:
            problem = problem or self._explain_missing_report()
            report = Report((problem,), self.suite.options.device, steps=tuple(self.steps))
        image = None if self.location.kind == "host" else self.job.image
        return report._replace(target=self.location.text, image=image or None)

    def _check_image_matches(self, result: Report) -> Report:
        """A tag can be moved, and a machine can hold an old image under it."""
        if (self.location.kind == "host" and not self.suite.venv) or self.suite.locked in ("", result.lock):
            return result
        if self.all_reduce and result.verdict in (FAIL, UNKNOWN):  # only a process that finishes names its image
            return result
        message = "The image that ran has other packages than this folder locks, so the folder's was not tested."
        fix = "Build and push the folder again. To test that image by itself, run this away from the folder."
        if self.suite.venv:
            message = message.replace("The image", "The virtual environment")
            fix = f"Run `envbuild install --venv {self.suite.venv.path}` again."
        findings = ranked([*result.findings, Finding("other-image", UNKNOWN, message, fix)])
        return result._replace(findings=tuple(findings), gpu_validated=False)

    def _read_line(self, line: str) -> None:
        _, marked, text = line.partition(EVENT)
        if not marked:
            if not (self.all_reduce and self.all_reduce.read(line)):
                self.other_lines.append(line)
            return
        try:
            event = json.loads(text)
        except ValueError:
            return
        if "report" in event:
            self.result = Report.from_json(event["report"])
        if "step" in event:
            self.steps.append(Step.from_json(event["step"]))
            self._show(self.steps[-1])

    def _show(self, step: Step) -> None:
        row = views.row(step)
        if len(self.suite.options.on) > 1:
            row += f"  [{self.location.text}]"
        self.suite.options.progress(row)

    def _last_output(self) -> str:
        return "\n".join(self.other_lines).strip()[-600:]

    def _explain_missing_report(self) -> Finding:
        said = self._last_output()
        for symptom in self.suite.matrix.symptoms:
            if symptom.cause.startswith(("no-gpu", "driver")) and shows(symptom.pattern, said):
                return Finding(symptom.cause, UNKNOWN, f"No GPU was tested. {symptom.meaning}\n{said}", symptom.advice)
        return Finding("smoke-unfinished", UNKNOWN, f"The suite gave no report, so no GPU was tested.\n{said}")
