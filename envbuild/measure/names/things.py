"""What a name in a release stands for: the names that it holds, and the keywords that it takes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from envbuild.matrix.name_table import HAS, LACKS, UNTOLD

DROPPED = "~"  # not in the source of something trusted: which `History` decides by the other releases


class Keywords(NamedTuple):
    names: frozenset[str]
    maybe: frozenset[str]
    takes_any: bool

    def state(self, name: str) -> str:
        if name in self.names:
            return HAS
        return UNTOLD if self.takes_any or name in self.maybe else LACKS


@dataclass
class Scope:
    """The names in a module or class. `offered` are those worth a row."""

    members: dict[str, Callable[[], "Thing"]] = field(default_factory=dict)
    offered: set[str] = field(default_factory=set)
    maybe: set[str] = field(default_factory=set)
    refused: set[str] = field(default_factory=set)
    others: str = LACKS

    def state(self, name: str) -> str:
        if name in self.members:
            return HAS
        if name in self.refused:
            return LACKS
        return UNTOLD if name in self.maybe else self.others


class Thing:
    """What a name stands for. Of a plain `Thing` nothing is known."""

    @cached_property
    def scope(self) -> Scope:
        return Scope(others=UNTOLD)

    @cached_property
    def keywords(self) -> Keywords | None:
        return None


OPAQUE = Thing()


def opaque() -> Thing:
    return OPAQUE
