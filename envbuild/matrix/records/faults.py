"""The rows that `audit` and `diagnose` judge by."""

from typing import NamedTuple


class LibraryRule(NamedTuple):
    """How an audit treats the files whose name matches."""

    pattern: str
    reason: str = ""


class OpensParts(NamedTuple):
    """A library that opens others by name."""

    name: str
    pattern: str
    parts: tuple[str, ...]
    effect: str  # of a missing part
    partial_in: str = ""


class AuditRules(NamedTuple):
    cuda_libraries: tuple[str, ...]
    optional: tuple[LibraryRule, ...]
    alternatives: tuple[LibraryRule, ...]
    add_ons: tuple[str, ...]
    gpu_wheels: tuple[str, ...]
    gpu_libraries: tuple[str, ...]
    spare: tuple[str, ...]
    sets: tuple[OpensParts, ...]
    pooled: tuple[str, ...] = ()
    wrong_records: tuple[str, ...] = ()


class Symptom(NamedTuple):
    cause: str
    weight: int
    pattern: str
    meaning: str
    advice: str
    asks: str = ""
    in_smoke: bool = False
    only_with_error: bool = False
    only_with_gpu: bool = False
    beside: str = ""
    unless: str = ""
    models: str = ""
    module: str = ""
    remedy: str = ""
    reads: str = ""
    command: str = ""
