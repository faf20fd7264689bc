"""What the suite is told: what it should find (`Expected`), and how to run (`Choices`).

Both are read from one JSON object. An image holds the first as expected.json, and envbuild lays the second over it.
"""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Mapping, NamedTuple, Sequence

from .entries import Entry
from .trial.records import Trial, TrialRules

DEFAULT_TIMEOUT = 120


class ExpectedGpu(NamedTuple):
    name: str
    capability: str


class KnownError(NamedTuple):
    pattern: str
    cause: str
    advice: str


class LibrarySet(NamedTuple):
    """A library, and the parts that it opens by name."""

    name: str
    pattern: str
    parts: tuple[str, ...]
    effect: str
    partial_in: str


class WheelPatterns(NamedTuple):
    """Patterns from matrices/audit.toml. An empty one matches nothing."""

    gpu_wheels: str = ""
    gpu_libraries: str = ""
    spare: str = ""
    sets: tuple[LibrarySet, ...] = ()
    wrong_records: str = ""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> WheelPatterns:
        sets = [LibrarySet(**{**row, "parts": tuple(row["parts"])}) for row in data.get("sets", ())]
        return cls(**{**data, "sets": tuple(sets)})

    def as_json(self) -> dict[str, object]:
        return {**self._asdict(), "sets": [group._asdict() for group in self.sets]}


class ExpectedFramework(NamedTuple):
    name: str
    archs: str = ""
    libraries: tuple[str, ...] = ()  # the sonames that it opens by name
    libdevice: bool = False
    ptxas: bool = False

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> ExpectedFramework:
        return cls(
            name=data["framework"],
            archs=data.get("archs", ""),
            libraries=tuple(data.get("libraries", ())),
            libdevice=data.get("libdevice", False),
            ptxas=data.get("ptxas", False),
        )

    def as_json(self, gpus: tuple[ExpectedGpu, ...]) -> dict[str, object]:
        return {
            "framework": self.name,
            "gpus": [gpu._asdict() for gpu in gpus],
            "archs": self.archs,
            "libraries": list(self.libraries),
            "libdevice": self.libdevice,
            "ptxas": self.ptxas,
        }


class Expected(NamedTuple):
    frameworks: tuple[ExpectedFramework, ...] = ()
    gpus: tuple[ExpectedGpu, ...] = ()
    floors: Mapping[str, str] = {}  # the least capability for each feature
    symptoms: tuple[KnownError, ...] = ()
    entries: tuple[Entry, ...] = ()  # of a project that is mounted at /workspace
    lock: str | None = None  # a hash of the locks that the image was built from
    wheels: WheelPatterns = WheelPatterns()
    trial: TrialRules = TrialRules()

    @property
    def archs(self) -> str:
        """Those of the main framework."""
        return self.frameworks[0].archs if self.frameworks else ""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Expected:
        described = [data, *data.get("others", ())]
        return cls(
            frameworks=tuple(ExpectedFramework.from_json(fields) for fields in described if fields.get("framework")),
            gpus=tuple(ExpectedGpu(gpu["name"], gpu["capability"]) for gpu in data.get("gpus", ())),
            floors=data.get("floors", {}),
            symptoms=tuple(KnownError(**row) for row in data.get("symptoms", ())),
            entries=tuple(map(Entry.from_json, data.get("entries", ()))),
            lock=data.get("lock"),
            wheels=WheelPatterns.from_json(data.get("wheels", {})),
            trial=TrialRules.from_json(data.get("trial", {})),
        )

    def as_json(self) -> dict[str, object]:
        described = [framework.as_json(self.gpus) for framework in self.frameworks]
        main = described[0] if described else {}
        return {
            **main,
            "others": described[1:],
            "floors": dict(self.floors),
            "symptoms": [symptom._asdict() for symptom in self.symptoms],
            "entries": [entry._asdict() for entry in self.entries],
            "lock": self.lock,
            "wheels": self.wheels.as_json(),
            "trial": self.trial.as_json(),
        }


def is_chosen(step: str, only: Sequence[str]) -> bool:
    return any(fnmatchcase(step, pattern) for pattern in only or ["*"])


class Choices(NamedTuple):
    device: str = "gpu"
    timeout: float = DEFAULT_TIMEOUT
    only: tuple[str, ...] = ()
    checks: Mapping[str, str] = {}  # each script's name and text
    gpus: tuple[ExpectedGpu, ...] = ()  # if given, these replace the GPUs that the image expects
    training: Trial | None = None

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Choices:
        training = Trial(**data["training"]) if data.get("training") else None
        return cls(
            device=data.get("device", "gpu"),
            timeout=float(data.get("timeout", DEFAULT_TIMEOUT)),
            only=tuple(data.get("only") or ()),
            checks=data.get("checks", {}),
            training=training,
        )

    def as_json(self) -> dict[str, object]:
        data: dict[str, object] = {
            "device": self.device,
            "timeout": self.timeout,
            "only": list(self.only),
            "checks": dict(self.checks),
        }
        if self.gpus:
            data["gpus"] = [gpu._asdict() for gpu in self.gpus]
        if self.training:
            data["training"] = self.training._asdict()
        return data
