"""What the watcher is told, and what it reports. Every process appends its reports to one file, as lines of JSON."""

from __future__ import annotations

import contextlib
import functools
import json
import math
import os
import time
import traceback
from typing import Any, Iterator, NamedTuple, Sequence

FOLDER = "ENVBUILD_TRIAL"  # the variable that names the folder of these two files
ORDERS, EVENTS = "orders.json", "events.jsonl"
CPU, GPU = "cpu", "gpu"


class Tracker(NamedTuple):
    """A function that would record a run, or publish a model. See matrices/running.toml."""

    module: str
    function: str
    action: str  # set, skip or refuse
    argument: str = ""
    value: str = ""


class Orders(NamedTuple):
    steps: int
    trackers: Sequence[Tracker]
    moved: Sequence[tuple[str, str]] = ()  # folders, each with the copy that stands in for it


class Model(NamedTuple):
    parameters: int
    trained: int
    precision: str = "float32"
    optimiser: str = ""


class Update(NamedTuple):
    """One optimiser step, or one that was tried. None means that the framework did not show the value."""

    optimiser: str  # tells the optimisers of all processes apart
    time: float
    device: str  # of the parameters
    used_gpu: bool  # an offloading optimiser keeps its parameters on the CPU
    peak_memory: int | None
    loss: float | None
    gradients_finite: bool | None
    weights_finite: bool | None

    @property
    def is_skipped(self) -> bool:
        """As by a gradient scaler, which leaves the weights alone when the gradients overflow."""
        return self.gradients_finite is False and self.weights_finite is not False

    @property
    def loss_finite(self) -> bool | None:
        return None if self.loss is None else math.isfinite(self.loss)


class Placement(NamedTuple):
    device: str
    peak_memory: int | None = None  # in bytes, on a GPU


@functools.lru_cache(maxsize=None)
def folder() -> str:
    """It is read once, since a program may clear its variables."""
    return os.environ[FOLDER]


@functools.lru_cache(maxsize=None)
def orders() -> Orders:
    with open(os.path.join(folder(), ORDERS), encoding="utf-8") as file:
        steps, trackers, moved = json.load(file)
    return Orders(steps, [Tracker(*row) for row in trackers], moved)


def report(kind: str, value: Any) -> None:
    descriptor = os.open(os.path.join(folder(), EVENTS), os.O_WRONLY | os.O_APPEND)
    try:
        os.write(descriptor, json.dumps([kind, value]).encode() + b"\n")
    finally:
        os.close(descriptor)


def report_update(
    optimiser: object,
    place: Placement,
    loss: float | None,
    gradients_finite: bool | None,
    weights_finite: bool | None = None,
    computed_on: Placement | None = None,
) -> None:
    import resource

    busiest = computed_on if computed_on and place.device == CPU else place
    peak = busiest.peak_memory
    if busiest.device == CPU:
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10
    name, used_gpu = f"{os.getpid()}:{optimiser}", busiest.device == GPU
    report("update", Update(name, time.time(), place.device, used_gpu, peak, loss, gradients_finite, weights_finite))


@contextlib.contextmanager
def harmless() -> Iterator[None]:
    """A fault of the watcher must not become one of the program."""
    try:
        yield
    except Exception:
        report("trouble", traceback.format_exc())
