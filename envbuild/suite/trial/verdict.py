"""What a trial's outcome means, as far as can be told with no matrix at hand."""

from __future__ import annotations

import re

from ...core.findings import FAIL, UNKNOWN, WARN, Finding
from ..watch.trackers import REFUSED
from .run import Tried
from .supervisor import NOT_FOUND

FAILED, NO_STEP, UNPROVEN = "training-failed", "no-training-step", "training-unproven"
NOT_FOR_DIAGNOSIS = (NO_STEP, "cpu-fallback", "hang", "missing-data", "not-finite")
_TAIL_LINES = 12
_NEEDS_A_GPU = re.compile(
    r"libcuda\.so|libnvidia-ml|NVIDIA (driver|GPU)|[Nn]o (CUDA|GPUs?|supported gpu)|active drivers"
    r"|(?i:(CUDA|GPU)s?\w*`? (is |are |can )?(not |un)(available|run))|only available for GPU"
    r"|(?i:(needs|requires?) (an? |at least one )?(GPU|CUDA))"
    r"|not compiled with CUDA|no GPUs found|NCCL|requested gpu|torch\.cuda\.is_available\(\)|doesn't support bf16"
    r"|assigned to /device:GPU|(Unknown|initialize) backend:? '?(cuda|gpu)|_cuda_\w+|not implemented for 'Half'"
    r"|only supports NHWC|No OpKernel .*(?i:cudnn|nccl)|only be used (on|with) (a )?(CUDA|GPU)"
)
_WRITE_REFUSED = re.compile(
    r"Read-only file system|No space left on device|Value too large for defined|Invalid cross-device link"
    rf"|Permission denied|Device or resource busy|{REFUSED}"
)
_UNREACHABLE = re.compile(
    r"URLError|(Connection|Proxy|SSL|HTTP)Error|ConnectError|Network is unreachable|name resolution|URL fetch failure"
    r"|Name or service not known|couldn't connect|gated repo|Error downloading|(?i:api[ _]key)"
)
_NO_DATA = re.compile(
    r"^(FileNotFoundError|NotADirectoryError|DatasetNotFoundError)|Dataset not found|num_samples=0|No such file or dir"
    r"|^OSError: \S+ not found\."
)
_NOT_DATA = re.compile(r"\.so\b|\.(py|h)['\":]|'(nvcc|ninja|gcc|g\+\+|cc|c\+\+|git|ffmpeg|ffprobe|ptxas)'|/bin/")


def complaint(tried: Tried) -> str:
    """Why the command ended with an error, in a line. Empty if it did not."""
    if tried.error:
        return tried.error.error
    if not tried.ending.status:
        return ""
    last = tried.log.strip().rpartition("\n")[2][:300]
    return f"status {tried.ending.status}: {last}".rstrip(": ")


def lacks_data(tried: Tried) -> bool:
    error = tried.error
    return bool(error and not error.module and _NO_DATA.search(error.error) and not _NOT_DATA.search(error.error))


def judge(tried: Tried, has_gpu: bool) -> Finding | None:
    """None if it trained."""
    steps = tried.training.steps
    if tried.not_run:
        fix = "docs/first-steps.md says what a trial needs. `envbuild run` runs the command unwatched."
        return Finding(NO_STEP, UNKNOWN, f"The training command was not run, since {tried.not_run}.", fix)
    if tried.diverged:
        return _diverged(tried)
    if tried.ending.status:
        return _failure(tried, has_gpu)
    if steps and has_gpu and not tried.used_gpu:
        message = f"The training ran on the {str(tried.training.device).upper()}, although there is a GPU."
        fix = "If the kernels above passed, the framework can use it: see the script's device, and any --cpu option."
        return Finding("cpu-fallback", FAIL, message, fix)
    if tried.trouble and not steps:
        message = "envbuild could not watch this release of the framework, so no step was seen."
        return Finding(NO_STEP, UNKNOWN, message, f"Please report this:\n{tried.trouble}")
    if tried.ending.timed_out:
        waited = f"no step after its step {steps}" if steps else "no optimiser step"
        stack = "\n".join(f"> {line.strip()}" for line in tried.stack.splitlines()[:7])
        fix = "If it was downloading, compiling or preparing data, raise --timeout."
        return Finding("hang", UNKNOWN, f"The training took {waited} in time.", _joined(fix, stack, _tail(tried)))
    if not steps:
        return _no_step(tried)
    return None


def _no_step(tried: Tried) -> Finding:
    fix = "Steps are seen in torch's, Keras's and TensorFlow's optimisers, and in optax's apply_updates."
    if tried.training.skipped:
        fix = f"Its gradients overflowed, so {tried.training.skipped} were skipped. Let it run for longer."
    if not tried.was_watched:
        fix = "It started no Python that could be watched. `python -I`, `-E` and `-S` shut the watcher out."
    return Finding(
        NO_STEP, UNKNOWN, "The command ended before any optimiser step was seen.", _joined(fix, _tail(tried))
    )


def _diverged(tried: Tried) -> Finding:
    update = tried.diverged
    assert update
    when = "in every step that was tried" if update.is_skipped else f"at step {tried.training.steps}"
    what = f"loss is not finite ({update.loss})" if update.loss_finite is False else "gradients are not finite"
    fix = "Look at the data, the learning rate and the precision. If the kernels passed, the GPU computes correctly."
    return Finding("not-finite", FAIL, f"The training's {what} {when}.", fix)


def _failure(tried: Tried, has_gpu: bool) -> Finding:
    error, said = tried.error, complaint(tried)
    what = f"{error.where or 'it'} raised {said}" if error else f"it ended with {said}"
    is_about_a_name = bool(error and error.module and "_cuda_" not in said)
    if not has_gpu and not is_about_a_name and _asks_for_a_gpu(tried):
        message = f"The training needs a GPU, so its steps are unproven: {what}"
        return Finding(UNPROVEN, WARN, message, "Run `envbuild smoke` on the GPU.")
    if not is_about_a_name and _WRITE_REFUSED.search(said):
        fix = "A trial changes nothing of yours. Give it a new output folder, by a path from the project's root."
        return Finding(NO_STEP, UNKNOWN, f"The training was stopped by a write that it could not make: {what}", fix)
    if not is_about_a_name and _UNREACHABLE.search(said):
        fix = "Check the network and your tokens, or fetch what it needs beforehand."
        return Finding(NO_STEP, UNKNOWN, f"The training could not download what it needs: {what}", fix)
    if lacks_data(tried):
        fix = "This is not a fault of the environment. Fetch the data, correct its path, or mount it under [run]."
        fix += "\nIf the script is meant to run in its own folder, give the command as: sh -c 'cd FOLDER && ...'"
        return Finding("missing-data", FAIL, f"The training's data is missing: {what}", fix)
    if tried.ending.status == NOT_FOUND and not error:
        return Finding(FAILED, FAIL, f"The training command was not found: {what}", "Start it with `python`.")
    steps = tried.training.steps
    when = f"after step {steps}" if steps else "before its first step"
    return Finding(FAILED, FAIL, f"The training failed {when}: {what}", _tail(tried))


def _asks_for_a_gpu(tried: Tried) -> bool:
    """A bare `assert torch.cuda.is_available()` says so only in its source line."""
    said = complaint(tried)
    if said.startswith("AssertionError"):
        said += " ".join(tried.log.strip().splitlines()[-3:])
    return bool(_NEEDS_A_GPU.search(said))


def _tail(tried: Tried) -> str:
    lines = [line.rpartition("\r")[2].rstrip() for line in tried.log.strip().split("\n")]
    return "\n".join(f"> {line[:200]}" for line in lines[-_TAIL_LINES:] if line)


def _joined(*parts: str) -> str:
    return "\n".join(filter(None, parts))
