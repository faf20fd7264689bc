"""`smoke --nodes`: one all-reduce across a scheduler's nodes, started as `run --nodes` starts a training job."""

import json
from typing import NamedTuple

from envbuild.core.findings import FAIL, UNKNOWN, WARN, Finding
from envbuild.matrix.catalogue import Matrix
from envbuild.runners.job import SCRIPTS
from envbuild.suite.matching import shows
from envbuild.suite.report import PASS, Report, Step

MARK = "envbuild-rank "
STEP = "all-reduce-nodes"


class _Rank(NamedTuple):
    rank: int
    processes: int
    node: int
    least: float
    most: float
    seconds: float
    lock: str | None


def all_reduce_command(framework: str) -> tuple[str, ...]:
    """The program travels with the job, so that any image can run it."""
    return "python", "-c", (SCRIPTS / "all_reduce.py").read_text(encoding="utf-8"), framework


class AllReduce:
    """Reads what the processes print, and judges it."""

    def __init__(self, framework: str, nodes: int, device: str, matrix: Matrix) -> None:
        self._framework = framework
        self._nodes = nodes
        self._device = device
        self._matrix = matrix
        self._version = ""
        self._errors: list[str] = []
        self._ranks: dict[int, _Rank] = {}

    def read(self, line: str) -> bool:
        """False for a line that is not one of theirs."""
        _, _, text = line.partition(MARK)
        try:
            facts = json.loads(text)
            if "version" in facts:
                self._version = facts["version"]
            elif "error" in facts:
                self._errors.append(facts["error"])
            else:
                self._ranks[facts["rank"]] = _Rank(**facts)
        except (ValueError, TypeError, KeyError):
            return False
        return True

    def report(self, status: int, said: str) -> Report | None:
        """The all-reduce's report, or None if no process got as far as the framework."""
        if not self._version and not self._errors:
            return None
        ranks = list(self._ranks.values())
        problem = self._problem(ranks, status, said)
        seconds = max((rank.seconds for rank in ranks), default=0.0)
        step = Step(STEP, "kernel", None, PASS, seconds, detail=f"{len(ranks)} processes on {self._nodes} nodes")
        findings = []
        if problem:
            findings.append(problem)
            step = step._replace(status=FAIL, detail=problem.message.splitlines()[0], cause=problem.cause, log=said)
        elif self._device == "cpu":
            message = "The all-reduce ran on CPUs, so no GPU and no NCCL was tested."
            findings.append(Finding("no-gpu-validated", WARN, message, "Run it without --device cpu."))
        frameworks = {self._framework: self._version} if self._version else {}
        locks = {rank.lock for rank in ranks}
        lock = locks.pop() if len(locks) == 1 else None
        return Report(tuple(findings), self._device, frameworks=frameworks, steps=(step,), lock=lock)

    def _problem(self, ranks: list[_Rank], status: int, said: str) -> Finding | None:
        for rank in ranks:
            total = rank.processes * (rank.processes + 1) / 2
            if not rank.least == rank.most == total:
                message = f"Rank {rank.rank} got sums from {rank.least:g} to {rank.most:g}, and not {total:g}."
                return Finding("wrong-result", FAIL, message, "Have the nodes' links and GPUs checked.")
        all_answered = all(rank.processes == len(ranks) for rank in ranks)
        if all_answered and len({rank.node for rank in ranks}) == self._nodes and not status:
            return None
        if self._errors:
            return self._explained(self._errors[0])
        message = f"The all-reduce did not finish on {self._nodes} nodes; the job's status was {status}.\n{said}"
        return Finding("smoke-unfinished", UNKNOWN, message)

    def _explained(self, error: str) -> Finding:
        message = f"The all-reduce failed: {error}"
        for symptom in sorted(self._matrix.symptoms, key=lambda row: -row.weight):
            if shows(symptom.pattern, error):
                severity = UNKNOWN if symptom.cause == "no-gpu-access" else FAIL
                return Finding(symptom.cause, severity, message, symptom.advice)
        return Finding("kernel-failed", FAIL, message, "Run it again with NCCL_DEBUG=INFO set, under `envbuild run`.")
