"""Ranking the causes that a log's clues point to, each with its fix."""

from typing import NamedTuple

from envbuild.core.findings import FAIL, UNKNOWN, Finding
from envbuild.diagnose.evidence import LIKELY, Clue, Judgement, from_arch_list, from_matrix, is_relevant, weighed
from envbuild.diagnose.remedies import Remedy, remedy_for
from envbuild.diagnose.situation import Situation
from envbuild.diagnose.symptoms import Seen
from envbuild.matrix.catalogue import Matrix
from envbuild.stack.alternatives import Alternative

AGREES = 3  # what a second clue adds to a cause
WORTH_NAMING = 70  # beside a likely cause
MAX_QUOTES = 5
NOT_THE_ENVIRONMENT = ("out-of-memory", "program-bug")
# Logs seldom say that they are from WSL, and there a Linux driver breaks the GPU.
_UNDER_WSL = "Under WSL, the driver is the one on Windows: install or update it there, and never inside Linux."


class Diagnosis(NamedTuple):
    findings: list[Finding]
    evidence: dict[str, list[str]]
    commands: tuple[Alternative, ...] = ()
    conclusion: str = ""  # if there are no findings


class Suspect(NamedTuple):
    """One cause and its clues, the strongest first."""

    clues: list[Clue]

    @property
    def best(self) -> Clue:
        return self.clues[0]

    @property
    def weight(self) -> int:
        if len(self.clues) > 1:
            return self.best.weight + AGREES
        return self.best.weight

    @property
    def quotes(self) -> list[str]:
        return list(dict.fromkeys(quote for clue in self.clues for quote in clue.quotes))[:MAX_QUOTES]


def diagnose(seen: list[Seen], named: list[Clue], situation: Situation, matrix: Matrix) -> Diagnosis:
    """`named` are the clues from the table of names."""
    seen = [sign for sign in seen if is_relevant(sign.symptom, situation)]
    judgements = [from_matrix(reported, situation, bool(seen or named), matrix) for reported in situation.installed]
    clues = [*from_arch_list(situation), *named]
    for judgement in judgements:
        clues += judgement.clues
    clues += [weighed(sign, situation, judgements[0].fits, matrix) for sign in seen]
    if not clues:
        return _no_fault(situation, judgements[0])
    findings, evidence, stacks = [], {}, []
    for suspect in _worth_naming(_suspects(clues)):
        remedy = remedy_for(suspect.best, situation, matrix)
        findings.append(_finding(suspect, remedy, situation))
        evidence[suspect.best.cause] = suspect.quotes
        if remedy.stack and remedy.stack not in stacks:
            stacks.append(remedy.stack)
    return Diagnosis(findings, evidence, tuple(stacks))


def _suspects(clues: list[Clue]) -> list[Suspect]:
    by_cause: dict[str, list[Clue]] = {}
    for clue in sorted(clues, key=lambda clue: -clue.weight):
        by_cause.setdefault(clue.cause, []).append(clue)
    if "not-covered" in by_cause:  # another maker's libraries borrow CUDA's words
        return [Suspect(by_cause["not-covered"])]
    return sorted(map(Suspect, by_cause.values()), key=lambda suspect: -suspect.weight)


def _worth_naming(suspects: list[Suspect]) -> list[Suspect]:
    """Beside a sure cause, a guess is noise. Memory and the program stay together: one line often means either."""
    first, *others = suspects
    if first.best.weight < LIKELY:
        return suspects
    named = [first]
    for other in others:
        go_together = first.best.cause in NOT_THE_ENVIRONMENT and other.best.cause in NOT_THE_ENVIRONMENT
        if other.best.weight >= WORTH_NAMING or go_together:
            named.append(other)
    return named


def _finding(suspect: Suspect, remedy: Remedy, situation: Situation) -> Finding:
    best = suspect.best
    lines = [f"> {quote}" for quote in suspect.quotes]
    advice = next((clue.advice for clue in suspect.clues if clue.advice), "")
    lines.append(advice)
    changes_the_driver = best.cause == "driver-too-old" or (best.cause == "driver-broken" and "driver" in advice)
    if changes_the_driver and situation.os != "windows":
        lines.append(_UNDER_WSL)
    if best.cause in NOT_THE_ENVIRONMENT:
        lines.append("This is not a fault of the environment, and a rebuild will not help.")
    lines += remedy.lines
    if best.asks:
        lines.append(f"The log cannot decide this. One fact would: {best.asks}.")
    severity = UNKNOWN if best.cause == "not-covered" else FAIL
    return Finding(best.cause, severity, best.meaning, "\n".join(filter(None, lines)))


def _no_fault(situation: Situation, judgement: Judgement) -> Diagnosis:
    """`ok` only for a report that states every version, shows the framework seeing its GPU, and holds no error."""
    message = "No known fault shows in this log."
    installed = situation.installed[0]
    if installed.cuda == "cpu":
        message += f" This {installed.framework} is a CPU build, which matters only if a GPU is meant."
    if not judgement.usual_fits or not situation.driver:
        fix = (
            "Give the whole error with the output of nvidia-smi and `pip list`, or add --gpu, --framework and --driver."
        )
        return Diagnosis([Finding("unrecognised", UNKNOWN, message, fix)], {})
    gpus = " and ".join(map(str, situation.gpus))
    fit = f"{installed.framework} {installed.version}, {gpus} and driver {situation.driver} fit together"
    if situation.cuda_works and situation.is_calm:
        return Diagnosis(
            [], {}, conclusion=f"{fit}, and the log shows no error. `envbuild smoke --host` tests the GPU."
        )
    fix = "Give the whole error. `envbuild doctor` examines the machine itself."
    return Diagnosis([Finding("unrecognised", UNKNOWN, f"{message} By the matrix, {fit}.", fix)], {})
