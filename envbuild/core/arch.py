"""The one rule for whether GPU code runs on a GPU.

This file is copied into environment folders, so it keeps to the standard library of Python 3.7.
"""

from __future__ import annotations

import enum
import re
from typing import Iterable, NamedTuple


class Capability(NamedTuple):
    """A GPU's compute capability, such as 8.6."""

    major: int
    minor: int

    @classmethod
    def parse(cls, text: str) -> Capability:
        """Read `8.6`, `86` or `sm_86`."""
        match = re.fullmatch(r"(?:sm_?|compute_?)?([1-9]\d?)\.?(\d)", text.strip().lower())
        if not match:
            raise ValueError(f"{text!r} is not a compute capability such as 8.6 or sm_86")
        return cls(int(match.group(1)), int(match.group(2)))

    @property
    def sm(self) -> str:
        return f"sm_{self.major}{self.minor}"

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}"


class Target(NamedTuple):
    """What a piece of GPU code was compiled for: `sm_86` is machine code, `compute_86` is PTX."""

    capability: Capability
    suffix: str = ""  # "a": this capability alone; "f": its family
    ptx: bool = False

    def runs_on(self, gpu: Capability) -> bool:
        if self.suffix == "a":
            return gpu == self.capability
        if self.ptx and not self.suffix:
            return gpu >= self.capability
        return gpu.major == self.capability.major and gpu >= self.capability

    def __str__(self) -> str:
        major, minor = self.capability
        kind = "compute" if self.ptx else "sm"
        return f"{kind}_{major}{minor}{self.suffix}"


class Support(enum.IntEnum):
    """How a GPU gets its kernels; greater is better."""

    NONE = 0
    PTX = 1  # the driver compiles them on first use
    NATIVE = 2


def support(targets: Iterable[Target], gpu: Capability) -> Support:
    best = Support.NONE
    for target in targets:
        if target.runs_on(gpu):
            offered = Support.PTX if target.ptx else Support.NATIVE
            best = max(best, offered)
    return best


def mismatch_cause(targets: Iterable[Target], gpu: Capability) -> str:
    """Name the side on which a GPU falls outside code that cannot run on it."""
    if all(gpu < target.capability for target in targets):
        return "arch-too-old"
    return "arch-too-new"


def parse_targets(text: str) -> tuple[Target, ...]:
    """Read a list such as `70 86+PTX sm_90a compute_120`."""
    targets = set()
    for word in text.split():
        match = re.fullmatch(r"(sm_|compute_)?(\d{2,3})([af]?)(\+PTX)?", word)
        if not match:
            raise ValueError(f"{word!r} is not a GPU code target such as 86, 90a or 120+PTX")
        kind, number, suffix, with_ptx = match.groups()
        target = Target(Capability.parse(number), suffix, kind == "compute_")
        targets.add(target)
        if with_ptx:
            targets.add(target._replace(ptx=True))
    return tuple(sorted(targets))


def format_targets(targets: Iterable[Target]) -> str:
    """The short form that `parse_targets` reads."""
    present = set(targets)
    words = []
    for target in sorted(present):
        if not target.ptx:
            word = str(target)[len("sm_") :]
            if target._replace(ptx=True) in present:
                word += "+PTX"
            words.append(word)
        elif target._replace(ptx=False) not in present:
            words.append(str(target))
    return " ".join(words)


def spell_targets(targets: Iterable[Target]) -> str:
    """The form used in messages, as CUDA's own tools spell it."""
    return ", ".join(str(target) for target in sorted(targets, key=lambda t: (t.ptx, t))) or "no GPU"
