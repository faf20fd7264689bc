"""The rows that describe what a training job needs around it."""

from typing import NamedTuple


class JobVariable(NamedTuple):
    key: str
    value: str
    reason: str
    package: str = ""
    versions: str = ""
    without_gpu: bool = False


class RunningRules(NamedTuple):
    passed: tuple[str, ...]
    certificates: tuple[str, ...]


class Launcher(NamedTuple):
    framework: str
    script: str


class TrialRows(NamedTuple):
    variables: tuple[str, ...]
    trackers: tuple[str, ...]


class CacheRow(NamedTuple):
    places: tuple[str, ...]
    module: str = ""
