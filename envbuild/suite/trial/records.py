"""What a trial is asked to run, the rules that it runs by, and what it saw."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple, Sequence

from ..watch.events import Model, Tracker

DEFAULT_STEPS = 3
TRAINING = "first-steps"  # its name among the steps of the smoke suite
# A container that keeps nothing has this variable. It lists folders, and where a copy of each belongs.
COPIES = "ENVBUILD_COPIES"


class Trial(NamedTuple):
    command: Sequence[str]
    project: str = ""  # by default, that of the image or the virtual environment
    folder: str = ""  # to run in, from the project's root
    steps: int = DEFAULT_STEPS


class Cache(NamedTuple):
    """A folder that a trial writes to for real. See matrices/running.toml."""

    places: Sequence[str]
    module: str = ""


class TrialRules(NamedTuple):
    variables: Mapping[str, str] = {}
    trackers: Sequence[Tracker] = ()
    caches: Sequence[Cache] = ()

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> TrialRules:
        trackers = tuple(Tracker(*row.split()) for row in data.get("trackers", ()))
        return cls(data.get("variables", {}), trackers, tuple(Cache(**row) for row in data.get("caches", ())))

    def as_json(self) -> dict[str, object]:
        trackers = [" ".join(tracker).strip() for tracker in self.trackers]
        caches = [cache._asdict() for cache in self.caches]
        return {"variables": dict(self.variables), "trackers": trackers, "caches": caches}


class Training(NamedTuple):
    """None stands for what was not seen."""

    steps: int = 0
    device: str | None = None  # of the parameters
    loss: float | None = None  # of the last step, if it is finite
    seconds: float | None = None  # from the command's start to the end of its first step
    peak_memory: int | None = None  # in bytes: on the GPU, or else of the process
    gpu_memory: int | None = None
    loss_finite: bool | None = None
    gradients_finite: bool | None = None
    skipped: int = 0  # by a gradient scaler
    model: Model | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Training:
        known = cls(**{key: data[key] for key in cls._fields if key in data})
        return known._replace(model=Model(**data["model"]) if data.get("model") else None)

    def as_json(self) -> dict[str, object]:
        return {**self._asdict(), "model": self.model._asdict() if self.model else None}

    def text(self) -> str:
        parts = [f"{self.steps} step{'s' * (self.steps != 1)}"]
        if self.device:
            parts[0] += f" on the {self.device.upper()}"
        if self.seconds is not None:
            parts.append(f"the first after {self.seconds:.1f} s")
        if self.skipped:
            parts.append(f"{self.skipped} skipped")
        if self.loss is not None:
            parts.append(f"loss {self.loss:.4g}")
        if self.gradients_finite:
            parts.append("finite gradients")
        if self.peak_memory:
            card = f" of {self.gpu_memory / (1 << 30):.1f}" if self.gpu_memory else ""
            parts.append(f"peak memory {self.peak_memory / (1 << 30):.1f}{card} GiB")
        return ", ".join(parts)
