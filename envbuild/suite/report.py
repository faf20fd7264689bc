"""What a run of the suite found. `from_json` also reads what the images of earlier releases print."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

from ..core import findings as core
from ..core.findings import Finding
from .trial.records import Training

PASS, FAIL, SKIP = "pass", "fail", "skip"


class FoundDriver(NamedTuple):
    version: str | None
    cuda: str


class FoundGpu(NamedTuple):
    index: int  # type: ignore[assignment]
    name: str
    capability: str
    memory_mib: int


class Step(NamedTuple):
    name: str
    layer: str  # driver, framework, kernel, project, check or training
    gpu: int | None
    status: str
    seconds: float
    error: float | None = None  # relative to the CPU's result
    detail: str = ""
    cause: str = ""
    log: str = ""

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Step:
        return cls(**_known(data, cls._fields))

    def as_json(self) -> dict[str, object]:
        data = dict(self._asdict())
        if self.status != FAIL:
            del data["cause"], data["log"]
        return data


class Report(NamedTuple):
    findings: tuple[Finding, ...]
    device: str
    gpu_validated: bool = False
    driver: FoundDriver | None = None
    gpus: tuple[FoundGpu, ...] = ()
    frameworks: Mapping[str, str] = {}  # name to version
    steps: tuple[Step, ...] = ()
    lock: str | None = None
    target: str = ""  # where it ran, and in which image. envbuild adds these two
    image: str | None = None
    built_with: Mapping[str, str] = {}  # each framework's CUDA, where it says
    training: Training | None = None

    @property
    def verdict(self) -> str:
        return core.verdict(self.findings)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Report:
        driver = data["driver"]
        return cls(
            findings=tuple(Finding(**_known(finding, Finding._fields)) for finding in data["findings"]),
            device=data["device"],
            gpu_validated=data["gpu_validated"],
            driver=FoundDriver(driver["version"], driver["cuda"]) if driver else None,
            gpus=tuple(FoundGpu(**_known(gpu, FoundGpu._fields)) for gpu in data["gpus"]),
            frameworks=dict(data["frameworks"]),
            steps=tuple(Step.from_json(step) for step in data["steps"]),
            lock=data.get("lock"),
            target=data.get("target", ""),
            image=data.get("image"),
            built_with=dict(data.get("built_with", {})),
            training=Training.from_json(data["training"]) if data.get("training") else None,
        )

    def as_json(self) -> dict[str, object]:
        driver = self.driver._asdict() if self.driver else None
        data = core.as_json(
            self.findings,
            device=self.device,
            gpu_validated=self.gpu_validated,
            driver=driver,
            gpus=[gpu._asdict() for gpu in self.gpus],
            frameworks=dict(self.frameworks),
            built_with=dict(self.built_with),
            steps=[step.as_json() for step in self.steps],
            lock=self.lock,
        )
        if self.training:
            data["training"] = self.training.as_json()
        if self.target:
            data.update(target=self.target, image=self.image)
        return data


def _known(data: Mapping[str, Any], fields: tuple[str, ...]) -> Mapping[str, Any]:
    """An image from a later release may report more."""
    return {key: data[key] for key in fields if key in data}
