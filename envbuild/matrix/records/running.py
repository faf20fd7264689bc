"""The rows that describe what a training job needs around it."""

from typing import Annotated, NamedTuple

from envbuild.matrix.fields import Flag, Pattern, Range, Texts
from envbuild.matrix.schema import list_of, matching, template


class JobVariable(NamedTuple):
    key: Annotated[str, matching(r"[A-Za-z_]\w*", "a variable name")]
    value: Annotated[str, template("home")]
    reason: str
    package: Pattern = ""
    versions: Range = ""
    without_gpu: Flag = False


class RunningRules(NamedTuple):
    passed: Annotated[tuple[str, ...], list_of(matching(r"[A-Za-z_]\w*\*?", "a variable name"))]
    certificates: Annotated[tuple[str, ...], list_of(matching(r"[A-Za-z_]\w*\*?", "a variable name"))]


class Launcher(NamedTuple):
    framework: Pattern
    script: str


class TrialRows(NamedTuple):
    variables: Annotated[tuple[str, ...], list_of(matching(r"[A-Za-z_]\w*=([^{}]|\{trial\})*", "NAME=VALUE"))]
    trackers: Annotated[
        tuple[str, ...],
        list_of(matching(r"[\w.]+ [\w.]+ (skip|refuse|set \w+ \S+)", "a module, a function and an action")),
    ]


class CacheRow(NamedTuple):
    places: Texts
    module: str = ""
