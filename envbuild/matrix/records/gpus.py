"""The rows of gpus.toml and instances.toml."""

from typing import Annotated, NamedTuple

from envbuild.core.arch import Capability
from envbuild.matrix.fields import CapabilityText, Cpu, Number, Pattern, Patterns, Texts
from envbuild.matrix.schema import memory, one_of, sizes


class Architecture(NamedTuple):
    capability: CapabilityText
    architecture: str
    first_cuda: Number
    last_cuda: Number = ""
    first_driver: Number = ""
    last_driver: Number = ""
    cpu: Cpu = ""


class Models(NamedTuple):
    capability: CapabilityText
    kind: Annotated[str, one_of("data-centre", "workstation", "desktop", "laptop")]
    memory: Annotated[dict[str, list[float]], memory]
    listed: Number = ""
    cpu: Cpu = ""


class Naming(NamedTuple):
    vendors: Texts
    noise: Patterns
    wrappers: Patterns
    laptop: Patterns
    lines: Texts
    loose: Texts
    strict: Texts
    typical: Texts


class Uncovered(NamedTuple):
    pattern: Pattern
    what: str
    instead: str


class Instance(NamedTuple):
    """A cloud's instance types that have one model."""

    pattern: Pattern
    gpu: str
    memory: Annotated[list[float], sizes]
    cpu: Cpu = ""


class Gpu(NamedTuple):
    name: str
    arch: Architecture
    kind: str = ""
    memory: tuple[float, ...] = ()
    listed: str = ""
    cpu: str = ""

    @property
    def capability(self) -> Capability:
        return self.arch.capability

    @property
    def slug(self) -> str:
        """A spelling for `--gpu` that needs no quotes."""
        return self.name.lower().replace(" ", "-")

    def __str__(self) -> str:
        return f"the {self.name} ({self.capability.sm})" if self.kind else self.name
