"""Adding up the watcher's reports, until they decide the trial."""

from __future__ import annotations

import json
import os
from collections import Counter
from typing import Any

from ..watch.events import EVENTS, Model, Update

MAX_SKIPPED = 30  # a scaler halves 65536 down to 1 in 16
MAX_TROUBLES = 20


class Tally:
    def __init__(self, folder: str, wanted: int) -> None:
        self._path, self._read, self._wanted = os.path.join(folder, EVENTS), 0, wanted
        self._counts: Counter[str] = Counter()
        self._skipped_in_a_row: Counter[str] = Counter()
        self.taken: list[Update] = []
        self.skipped: list[Update] = []
        self.diverged: Update | None = None
        self.model: Model | None = None
        self.errors: list[dict[str, Any]] = []
        self.troubles: list[str] = []
        self.processes: list[int] = []

    @property
    def steps(self) -> int:
        """Of the optimiser that took most. Ranks, and a GAN's two optimisers, step side by side."""
        return max(self._counts.values(), default=0)

    @property
    def is_decided(self) -> bool:
        is_blind = len(self.troubles) >= MAX_TROUBLES and not self.steps
        return self.steps >= self._wanted or self.diverged is not None or is_blind

    def read(self) -> None:
        with open(self._path, "rb") as file:
            file.seek(self._read)
            for line in file:
                if self.is_decided or not line.endswith(b"\n"):
                    break
                self._read += len(line)
                self._add(*json.loads(line))

    def _add(self, kind: str, value: Any) -> None:
        if kind == "update":
            self._add_update(Update(*value))
        elif kind == "model":
            self._add_model(Model(*value))
        elif kind == "error":
            self.errors.append(value)
        elif kind == "trouble":
            self.troubles.append(value)
        elif kind == "process":
            self.processes.append(value)

    def _add_update(self, update: Update) -> None:
        if update.is_skipped:
            self.skipped.append(update)
            self._skipped_in_a_row[update.optimiser] += 1
            if self._skipped_in_a_row[update.optimiser] >= MAX_SKIPPED:
                self.diverged = update
            return
        self._skipped_in_a_row.clear()
        self._counts[update.optimiser] += 1
        self.taken.append(update)
        if update.loss_finite is False or update.weights_finite is False:
            self.diverged = update

    def _add_model(self, model: Model) -> None:
        if self.model is None:
            self.model = model
        elif model.parameters >= self.model.parameters:
            self.model = model._replace(optimiser=model.optimiser or self.model.optimiser)
