"""The run: the driver, then the framework's kernels on each kind of GPU, then the user's own checks and training."""

from __future__ import annotations

import re
import sys
import time
from pathlib import Path
from typing import Callable

from ..core.arch import Capability
from ..core.findings import OK, UNKNOWN, WARN, Finding, ranked, verdict
from .answer import Answer
from .config import Choices, Expected, is_chosen
from .confinement import WITHOUT_GPU
from .entries import WORKSPACE, Entry, is_contained, try_entry
from .explain import Failure, compare_gpus, conclude, explain, may_be_damage
from .installation import this_python
from .process import Process, module_command
from .report import FAIL, SKIP, FoundDriver, FoundGpu, Report, Step
from .trial.records import TRAINING, Training, Trial
from .trial.run import run_trial
from .trial.shelter import TrialSetting, fill_container
from .trial.verdict import FAILED, complaint, judge

SLOW = 3  # how many times the time-out a step gets if it imports, compiles or starts processes
SLOWEST = 5  # and for each step of a training


class Run:
    def __init__(self, expected: Expected, choices: Choices, scratch: Path, show: Callable[[Step], None]) -> None:
        self.expected, self.choices, self.scratch, self.show = expected, choices, scratch, show
        self.seconds = choices.timeout
        self.on_gpu = choices.device == "gpu"
        self.steps: list[Step] = []
        self.findings: list[Finding] = []
        self.failures: list[Failure] = []
        self.driver: FoundDriver | None = None
        self.gpus: tuple[FoundGpu, ...] = ()
        self.versions: dict[str, str] = {}
        self.cudas: dict[str, str] = {}
        self.training: Training | None = None
        self._framework = ""
        self._process: Process | None = None

    def report(self) -> Report:
        try:
            self._run()
        finally:
            self._stop()
        self.findings += conclude(self.failures, self._damage())
        ran = {step.layer for step in self.steps if step.status != SKIP} & {"kernel", "project", "check", "training"}
        if not ran and verdict(self.findings) in (OK, WARN):
            fix = "Install torch, TensorFlow or JAX here, and see that --only matches a kernel."
            self.findings.append(Finding("nothing-ran", UNKNOWN, "No framework kernel was run.", fix))
        if ran and not self.on_gpu:
            message = "The run was on the CPU only. No GPU was validated."
            self.findings.append(Finding("no-gpu-validated", WARN, message, "Run without --device cpu on the GPU."))
        return Report(
            findings=tuple(ranked(self.findings)),
            device=self.choices.device,
            gpu_validated=self.on_gpu and "kernel" in ran and not self.findings,
            driver=self.driver,
            gpus=self.gpus,
            frameworks=self.versions,
            steps=tuple(self.steps),
            built_with=self.cudas,
            lock=self.expected.lock,
            training=self.training,
        )

    def _damage(self) -> list[Finding]:
        found = []
        if any(map(may_be_damage, self.failures)):
            found = this_python(self.expected.wheels, hash_all=True).damage()
        elif self.on_gpu and self.versions:  # an incomplete cuDNN can be right on these shapes and wrong on others
            found = this_python(self.expected.wheels).incomplete_sets()
        return [damage.finding for damage in found]

    def _run(self) -> None:
        fill_container(self.expected.trial)
        places: list[FoundGpu | None] = [None]
        if self.on_gpu:
            places = list(self._working_gpus())
        if not places:
            return
        for gpu in places:
            for framework in self.expected.frameworks:
                self._kernels(framework.name, gpu)
        for entry in self.expected.entries:
            self._entry(entry)
        for name, source in self.choices.checks.items():
            self._check(name, source)
        if self.choices.training:
            self._train(self.choices.training)

    def _working_gpus(self) -> list[FoundGpu]:
        """One GPU of each kind on which the driver works."""
        answer = self._step("driver", "driver", None, lambda: self._worker().ask(self.seconds, do="driver"))
        if not answer.passed:
            return []
        self.driver, self.gpus = answer.driver, answer.gpus
        self.findings += compare_gpus(answer.gpus, self.expected)
        kinds: dict[str, FoundGpu] = {}
        for gpu in answer.gpus:
            if self._launch(gpu):
                kinds.setdefault(gpu.name, gpu)
        self._stop()  # a process that has started the driver cannot fork data loaders safely
        return list(kinds.values())

    def _launch(self, gpu: FoundGpu) -> bool:
        def launch() -> Answer:
            answer = self._worker().ask(self.seconds, do="launch", gpu=gpu.index)
            return answer._replace(detail=answer.detail or gpu.name)

        return self._step("driver", "driver-kernel", gpu, launch).passed

    def _kernels(self, framework: str, gpu: FoundGpu | None) -> None:
        self._framework = framework
        self._stop()
        started = self._step("framework", "device", gpu, lambda: self._start(gpu))
        if not started.passed:
            return
        self.versions[framework] = started.version
        if started.cuda:
            self.cudas[framework] = started.cuda
        for name, slow in started.kernels.items():
            if is_chosen(name, self.choices.only):
                seconds = self.seconds * SLOW if slow else self.seconds
                self._kernel(name, seconds, gpu)

    def _start(self, gpu: FoundGpu | None) -> Answer:
        index, lacks = None, {}
        if gpu:
            index, capability = gpu.index, Capability.parse(gpu.capability)
            lacks = {
                name: least for name, least in self.expected.floors.items() if capability < Capability.parse(least)
            }
        return self._worker().ask(self.seconds * SLOW, do="start", framework=self._framework, gpu=index, lacks=lacks)

    def _kernel(self, name: str, seconds: float, gpu: FoundGpu | None) -> None:
        def run() -> Answer:
            if name == "all-reduce" and any(" MIG " in model.name for model in self.gpus):
                return Answer(SKIP, "NCCL is not tried between MIG instances")
            if self._process is None:
                restarted = self._start(gpu)
                if not restarted.passed:
                    return restarted
            answer = self._worker().ask(seconds, do="run", name=name)
            if name == "all-reduce" and gpu and answer.passed:
                return answer._replace(detail=self._transport())
            return answer

        self._step("kernel", name, gpu, run)

    def _transport(self) -> str:
        logs = "".join(path.read_text(errors="replace") for path in self.scratch.glob("nccl.*"))
        used = sorted(set(re.findall(r" via (P2P(?:/\w+)?|SHM|NET/\w+|NVLS|COLLNET)", logs)))
        if not used:
            return "NCCL was not used"
        return "NCCL over " + ", ".join(used)

    def _entry(self, entry: Entry) -> None:
        def run() -> Answer:
            if not (WORKSPACE / entry.path).exists():
                return Answer(SKIP, f"the project is not mounted at {WORKSPACE}")
            attempt = try_entry(entry, WORKSPACE, seconds=self.seconds * SLOW, contained=is_contained())
            if attempt.needs_the_machine:
                return Answer(SKIP, attempt.error)
            if attempt.error:
                return Answer(FAIL, attempt.error, finding=attempt.finding(), log=attempt.log)
            return Answer()

        name = f"import:{entry.path}"
        if is_chosen(name, self.choices.only):
            self._stop()
            self._step("project", name, None, run)

    def _check(self, name: str, source: str) -> None:
        self._stop()
        script = self.scratch / "checks" / Path(name).name
        script.parent.mkdir(exist_ok=True)
        script.write_text(source, encoding="utf-8")
        environment = {"ENVBUILD_DEVICE": self.choices.device}
        self._process = process = Process([sys.executable, str(script)], self.scratch, environment)
        self._step("check", f"check:{script.name}", None, lambda: process.finish(self.seconds * SLOW))

    def _train(self, trial: Trial) -> None:
        def run() -> Answer:
            hidden = {} if self.on_gpu else WITHOUT_GPU
            setting = TrialSetting(Path(trial.project or WORKSPACE), sys.executable, self.seconds * SLOWEST, hidden)
            tried = run_trial(trial, self.expected.trial, setting)
            self.training = tried.training
            if self.gpus and (tried.used_gpu or not tried.training.steps):
                self.training = tried.training._replace(gpu_memory=min(gpu.memory_mib for gpu in self.gpus) << 20)
            finding = judge(tried, self.on_gpu)
            if finding is None:
                return Answer(detail=self.training.text())
            if finding.severity == WARN:
                self.findings.append(finding)
                return Answer(SKIP, complaint(tried))
            if finding.cause == FAILED:
                known = explain(TRAINING, Answer(FAIL, complaint(tried), FAILED), self.expected, None)
                if known.cause != FAILED:
                    finding = finding._replace(cause=known.cause, fix=known.fix)
            return Answer(FAIL, complaint(tried) or finding.message, finding=finding, log=tried.log)

        self._stop()
        self._step("training", TRAINING, None, run)

    def _step(self, layer: str, name: str, gpu: FoundGpu | None, act: Callable[[], Answer]) -> Answer:
        began = time.monotonic()
        answer = act()
        seconds = round(time.monotonic() - began, 3)
        if len(self.expected.frameworks) > 1 and layer in ("framework", "kernel"):
            name = f"{self._framework}:{name}"
        gpu_index = gpu.index if gpu else None
        step = Step(name, layer, gpu_index, answer.status, seconds, answer.error, answer.detail)
        if answer.status == FAIL:
            self._stop()  # a CUDA error can poison the context for every later kernel
            if answer.finding:
                self.findings.append(answer.finding)
                cause = answer.finding.cause
            else:
                self.failures.append(explain(name, answer, self.expected, gpu))
                cause = self.failures[-1].cause
            step = step._replace(cause=cause, log=answer.log)
        self.steps.append(step)
        self.show(step)
        return answer

    def _worker(self) -> Process:
        if self._process is None:
            environment = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_FILE": str(self.scratch / "nccl.%p")}
            if not self.on_gpu:
                environment["CUDA_VISIBLE_DEVICES"] = "-1"
            self._process = Process(module_command("worker"), self.scratch, environment)
        return self._process

    def _stop(self) -> None:
        if self._process:
            self._process.stop()
        self._process = None
