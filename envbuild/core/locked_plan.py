"""A plan as plain values: what envbuild.lock holds, and what `--json` prints as `plan`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from envbuild.core.decisions import Decision


class PlannedGpu(NamedTuple):
    name: str
    capability: str


class Held(NamedTuple):
    requirement: str
    reason: str


class LockedPlan(NamedTuple):
    framework: str = ""
    version: str = ""
    variant: str = ""
    requirement: str = ""
    index: str = "default"  # type: ignore[assignment]
    cuda: str = ""
    cudnn: str = ""
    python: str = ""
    min_driver: str = ""
    platform: str = ""
    gpus: tuple[PlannedGpu, ...] = ()
    archs: str = ""
    evidence: str = ""
    source: str = ""
    forward_compat: str = ""
    limits: tuple[Held, ...] = ()
    notes: tuple[str, ...] = ()
    passed_over: tuple[str, ...] = ()
    inferred: tuple[Decision, ...] = ()

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "LockedPlan":
        values = {key: table[key] for key in cls._fields if key in table}
        values["gpus"] = tuple(PlannedGpu(**gpu) for gpu in table["gpus"])
        values["limits"] = tuple(Held(**limit) for limit in table.get("limits", ()))
        values["notes"] = tuple(table.get("notes", ()))
        return cls(**values)

    def as_json(self) -> dict[str, Any]:
        values = self._asdict()
        for key in ("cuda", "cudnn", "python", "min_driver", "forward_compat"):
            values[key] = values[key] or None
        values["gpus"] = [gpu._asdict() for gpu in self.gpus]
        values["limits"] = [limit._asdict() for limit in self.limits]
        values["notes"] = list(self.notes)
        values["passed_over"] = list(self.passed_over)
        values["inferred"] = [decision.as_json() for decision in self.inferred]
        return values
