"""Running a trial, and gathering what it showed."""

from __future__ import annotations

import json
import os
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from ..confinement import NotConfined
from ..entries import Attempt
from ..watch.endings import stack_file
from ..watch.events import Update
from .records import Training, Trial, TrialRules
from .shelter import Shelter, TrialSetting
from .supervisor import ENDING, Ending
from .tally import Tally

_LOG_CHARACTERS = 16_000
_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASSW|KEY$")


class Tried(NamedTuple):
    training: Training = Training()
    ending: Ending = Ending()
    not_run: str = ""  # why not
    used_gpu: bool = False
    diverged: Update | None = None
    error: Attempt | None = None  # that ended it
    stack: str = ""  # where it stood when time ran out
    was_watched: bool = False
    trouble: str = ""  # the watcher's own first error
    log: str = ""


def run_trial(trial: Trial, rules: TrialRules, setting: TrialSetting) -> Tried:
    folder = setting.project / trial.folder
    if not folder.is_dir() or not (trial.project or any(folder.iterdir())):
        return Tried(not_run=f"the project is not at {folder}")
    with tempfile.TemporaryDirectory(prefix="trial-") as name:
        scratch = Path(name).resolve()
        try:
            log = Shelter(trial, rules, setting, scratch).run()
        except NotConfined as error:
            return Tried(not_run=f"this machine has no way to keep it from changing your files: {error}")
        if not (scratch / ENDING).exists():
            return Tried(not_run=f"its supervisor was killed. {log[-500:]}")
        tally = Tally(str(scratch), trial.steps)
        tally.read()
        ending = Ending(*json.loads((scratch / ENDING).read_text(encoding="utf-8")))
        stacks = [Path(stack_file(str(scratch), process)) for process in tally.processes]
        stack = "".join(path.read_text(errors="replace") for path in stacks[::-1] if path.exists())
    log = _without_secrets(log[-_LOG_CHARACTERS:])
    diverged = tally.diverged
    if not diverged and tally.skipped and not tally.taken and tally.skipped[-1].loss_finite is False:
        diverged = tally.skipped[-1]
    return Tried(
        _training(tally, ending, diverged),
        ending,
        used_gpu=any(update.used_gpu for update in tally.taken),
        diverged=diverged,
        error=_error(tally, log) if ending.status else None,
        stack=stack,
        was_watched=bool(tally.processes),
        trouble="".join(tally.troubles[:1]),
        log=log,
    )


def _training(tally: Tally, ending: Ending, diverged: Update | None) -> Training:
    training = Training(tally.steps, skipped=len(tally.skipped), model=tally.model)
    updates = [*tally.taken, diverged] if diverged else tally.taken
    if not updates:
        return training
    on_gpu = [update for update in updates if update.used_gpu] or updates
    with_loss = next((update for update in updates[::-1] if update.loss is not None), updates[-1])
    checked = [update.gradients_finite for update in updates if update.gradients_finite is not None]
    return training._replace(
        device=on_gpu[-1].device,
        loss=with_loss.loss if with_loss.loss_finite else None,
        seconds=round(updates[0].time - ending.started, 3),
        peak_memory=max(update.peak_memory or 0 for update in on_gpu) or None,
        loss_finite=with_loss.loss_finite,
        gradients_finite=all(checked) if checked else None,
    )


def _error(tally: Tally, log: str) -> Attempt | None:
    """The first that was printed, since a launcher's own follows its worker's. A probe's may have been ignored."""
    attempts = [Attempt("The training", **fields) for fields in tally.errors]
    attempts = [attempt._replace(error=_without_secrets(attempt.error)) for attempt in attempts]
    text = " ".join(log.split())
    printed = [attempt for attempt in attempts if attempt.error.partition(": ")[2][:20] in text]
    return next(iter(printed or attempts[-1:]), None)


def _without_secrets(text: str) -> str:
    for name, value in os.environ.items():
        if _SECRET_NAME.search(name.upper()) and len(value) >= 12:
            text = text.replace(value, f"${name}")
    return re.sub(r"(?<=://)[^/\s:@]*:[^/\s@]+@", "", text)
