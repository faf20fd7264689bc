"""The rows that `audit` and `diagnose` judge by."""

from typing import Annotated, NamedTuple

from envbuild.matrix.fields import Flag, PackageList, Pattern, Patterns, Percentage, Texts
from envbuild.matrix.records.remedies import REMEDIES
from envbuild.matrix.schema import list_of, one_of, table_of


class LibraryRule(NamedTuple):
    """How an audit treats the files whose name matches."""

    pattern: Pattern
    reason: str = ""


class OpensParts(NamedTuple):
    """A library that opens others by name."""

    name: Pattern
    pattern: Pattern
    parts: Texts
    effect: str  # of a missing part
    partial_in: Pattern = ""


class AuditRules(NamedTuple):
    cuda_libraries: Patterns
    optional: Annotated[tuple[LibraryRule, ...], list_of(table_of(LibraryRule))]
    alternatives: Annotated[tuple[LibraryRule, ...], list_of(table_of(LibraryRule))]
    add_ons: Patterns
    gpu_wheels: Patterns
    gpu_libraries: Patterns
    spare: Patterns
    sets: Annotated[tuple[OpensParts, ...], list_of(table_of(OpensParts))]
    pooled: PackageList = ()
    wrong_records: Patterns = ()


class Symptom(NamedTuple):
    cause: str
    weight: Percentage
    pattern: Pattern
    meaning: str
    advice: str
    asks: str = ""
    in_smoke: Flag = False
    only_with_error: Flag = False
    only_with_gpu: Flag = False
    beside: Pattern = ""
    unless: Pattern = ""
    models: Pattern = ""
    module: str = ""
    remedy: Annotated[str, one_of(*REMEDIES)] = ""
    reads: Pattern = ""
    command: str = ""
