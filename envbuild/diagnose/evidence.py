"""Weighing each piece of evidence in a log: its symptoms, and what the matrix says of its facts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.arch import Capability, mismatch_cause, parse_targets, spell_targets, support
from envbuild.core.errors import EnvbuildError
from envbuild.core.findings import FAIL, Finding, verdict
from envbuild.diagnose.culprit import Culprit, find_culprit
from envbuild.diagnose.situation import ReportedFramework, Situation
from envbuild.diagnose.symptoms import Seen
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.faults import Symptom
from envbuild.stack.check import check
from envbuild.stack.drivers import judge_cuda_driver
from envbuild.stack.request import FrameworkSpec, read_request
from envbuild.stack.rules import applies, caught
from envbuild.stack.search import first_running, matching_releases

# The weights of evidence that is not a symptom, and what a fact adds to a symptom or takes from it.
STATED, PROVEN, LIKELY, POSSIBLE = 98, 94, 84, 65
SUPPORTED, USUAL, RULED_OUT = 10, 20, 25
# Another build of the framework mends these, unless a symptom's row names another remedy.
_OF_THE_BUILD = ("arch-too-new", "arch-too-old", "driver-too-old", "cpu-build", "cuda-mismatch", "cudnn-mismatch")
_EXACT_BUILDS = "the exact builds installed: the output of `pip list` or `envbuild doctor`"


class Clue(NamedTuple):
    cause: str
    weight: int
    meaning: str
    advice: str = ""
    quotes: tuple[str, ...] = ()
    asks: str = ""
    installed: ReportedFramework | None = None
    remedy: str = "stack"
    culprit: Culprit | None = None
    line: str = ""  # the error itself


class Judgement(NamedTuple):
    """What the matrix says of one installed framework."""

    clues: list[Clue]
    fits: bool = False  # the build that the log states runs here
    usual_fits: bool = False  # so does a plain install of that release


def from_arch_list(situation: Situation) -> Iterator[Clue]:
    targets = parse_targets(situation.archs)
    # torch lists PTX that only some of its kernels have, so a GPU that it warns about is judged by machine code.
    machine_code = [target for target in targets if not target.ptx]
    for gpu in situation.gpus:
        if targets and not support(machine_code, gpu.capability):
            meaning = f"This torch has no kernels for {gpu}: it is built for {spell_targets(targets)}."
            yield Clue(mismatch_cause(targets, gpu.capability), STATED, meaning, quotes=situation.quotes)
        elif situation.lowest and gpu.capability < Capability.parse(situation.lowest):
            meaning = f"This torch has no kernels for {gpu}: it needs compute capability {situation.lowest}."
            yield Clue("arch-too-old", STATED, meaning, quotes=situation.quotes)


def from_matrix(installed: ReportedFramework, situation: Situation, has_symptoms: bool, matrix: Matrix) -> Judgement:
    def clue(finding: Finding, weight: int, asks: str = "") -> Clue:
        return Clue(finding.cause, weight, finding.message, "", situation.quotes, asks, installed)

    if installed.cuda == "cpu":
        if not (has_symptoms or situation.gpu_is_meant or situation.mentions_cuda):
            return Judgement([])
        message = (
            f"This {installed.framework} is a CPU build. The CUDA toolkit on the machine makes no difference to it."
        )
        return Judgement([clue(Finding("cpu-build", FAIL, message), STATED)])
    try:
        wanted = read_request(situation.request(installed), matrix, situation.os)
        outcome = check(wanted, matrix) if installed.version else None
    except EnvbuildError:
        outcome = None
    if not outcome or not outcome.plan:
        return Judgement([clue(finding, LIKELY) for finding in _from_cuda_alone(installed, situation, matrix)])
    built_in = wanted.framework.traits.cuda_is_built_in
    settled = _is_settled(installed, built_in)
    if not outcome.findings:
        return Judgement([], fits=settled, usual_fits=True)
    failures = _failures(wanted, outcome.findings, situation, has_symptoms, matrix)
    if not settled and _could_run(installed, wanted, matrix):
        if not has_symptoms:
            return Judgement([])
        return Judgement([clue(finding, POSSIBLE, _EXACT_BUILDS) for finding in failures])
    if built_in and not installed.cuda:
        assumed = "That is the default index's wheel, taken because the log names no other."
        failures = [finding._replace(message=f"{finding.message} {assumed}") for finding in failures]
    weight = PROVEN if installed.sure else LIKELY
    return Judgement([clue(finding, weight) for finding in failures])


def _is_settled(installed: ReportedFramework, cuda_is_built_in: bool) -> bool:
    """Whether the log states the whole build, so that nothing about it was assumed."""
    if cuda_is_built_in:
        return installed.sure or bool(installed.cuda)
    return installed.sure and bool(installed.cuda and installed.cudnn)


def _could_run(installed: ReportedFramework, wanted: FrameworkSpec, matrix: Matrix) -> bool:
    """Whether another choice of what the log leaves out would avoid the failure."""
    if not installed.sure:
        wanted = wanted._replace(cuda="")
    return bool(first_running(wanted, matching_releases(wanted)[:1], matrix))


def _failures(
    wanted: FrameworkSpec, findings: list[Finding], situation: Situation, has_symptoms: bool, matrix: Matrix
) -> list[Finding]:
    """Less those that the log speaks against. With no error, a GPU that fails may only drive the display."""
    if not has_symptoms and len(wanted.gpus) > 1:
        for gpu in wanted.gpus:
            alone = wanted._replace(hardware=wanted.hardware._replace(gpus=(gpu,)))
            if verdict(check(alone, matrix).findings) != FAIL:
                return []
    failures = [finding for finding in findings if finding.severity == FAIL]
    if situation.cuda_works and wanted.framework.traits.cuda_is_built_in:
        return [finding for finding in failures if finding.cause != "cpu-build"]
    return failures


def _from_cuda_alone(installed: ReportedFramework, situation: Situation, matrix: Matrix) -> Iterator[Finding]:
    """For a release or a GPU that is not known, the CUDA can still rule it out."""
    if not installed.cuda:
        return
    yield from judge_cuda_driver(f"CUDA {installed.cuda}", installed.cuda, situation.os, situation.driver, matrix)
    for catch in matrix.catches:
        for gpu in situation.gpus:
            if catch.severity == FAIL and applies(catch, installed.cuda, "", gpu):
                yield caught(catch, installed.framework, installed.cuda, gpu)


def is_relevant(row: Symptom, situation: Situation) -> bool:
    if row.models and not any(re.fullmatch(row.models, gpu.name) for gpu in situation.gpus):
        return False
    return situation.gpu_is_meant or not row.only_with_gpu


def weighed(seen: Seen, situation: Situation, fits: bool, matrix: Matrix) -> Clue:
    """`fits` says that the framework's own build is known to run here."""
    row = seen.symptom
    culprit = find_culprit(seen, matrix)
    clue = Clue(row.cause, row.weight, row.meaning, _advice(row, seen.quote), (seen.quote,), row.asks)
    clue = clue._replace(remedy=_remedy(row, culprit), culprit=culprit, line=seen.quote)
    if dropped := _dropped_by_the_compiler(clue, matrix):
        return dropped
    if not row.asks:
        return clue
    if row.cause.startswith("arch-"):
        clue = _missing_kernels(clue, situation, fits)
    if row.cause == "cpu-build" and situation.os == "windows":  # there the default wheel is one
        clue = clue._replace(weight=clue.weight + USUAL)
    if fits and row.cause in ("arch-too-new", "arch-too-old", "cpu-build"):
        meaning = f"{clue.meaning} The framework itself fits this GPU."
        clue = clue._replace(weight=clue.weight - RULED_OUT, meaning=meaning)
    return clue


def _advice(row: Symptom, line: str) -> str:
    """With the row's command, if the line holds the values for it."""
    match = re.search(row.reads, line) if row.reads else None
    if not match:
        return row.advice
    command = row.command
    for field, value in match.groupdict("").items():
        command = command.replace(f"{{{field}}}", value.replace(" ", ""))
    return f"{row.advice}\n  {command}"


def _remedy(row: Symptom, culprit: Culprit | None) -> str:
    if row.remedy:
        return row.remedy
    if row.cause not in _OF_THE_BUILD:
        return "none"
    if culprit and culprit.row:
        return "package"
    return "stack"


def _dropped_by_the_compiler(clue: Clue, matrix: Matrix) -> Clue | None:
    """nvcc refuses an architecture that it has dropped in the same words as one that it does not know yet."""
    refused = re.search(r"(?:architecture|Value) '?(?:compute|sm)_(\d{2,3})", clue.line)
    if clue.cause != "arch-too-new" or not refused:
        return None
    arch = matrix.gpus.architectures.get(Capability(*divmod(int(refused[1]), 10)))
    if not arch or not arch.last_cuda:
        return None
    meaning = f"The CUDA compiler has dropped {arch.capability.sm}; the last to have it is {arch.last_cuda}."
    advice = "Compile for your own GPU alone, by setting TORCH_CUDA_ARCH_LIST, or with that CUDA."
    return clue._replace(cause="arch-too-old", meaning=meaning, advice=advice, remedy="none")


def _missing_kernels(clue: Clue, situation: Situation, fits: bool) -> Clue:
    """The line reads the same for a GPU that is too new or too old, and for any package."""
    if fits:
        clue = clue._replace(remedy="package")
    if not situation.gpus:
        return clue
    clue = clue._replace(asks="which package lacks the kernels: `envbuild audit` on the environment names it")
    gpus_are_old = all(gpu.arch.last_cuda for gpu in situation.gpus)
    if gpus_are_old == (clue.cause == "arch-too-old"):
        return clue._replace(weight=clue.weight + SUPPORTED)
    return clue._replace(weight=clue.weight - RULED_OUT, remedy="none")
