"""The rows of rules.toml, whose first lines explain the keys."""

import re
from typing import Annotated, NamedTuple

from envbuild.core.versions import within
from envbuild.matrix.fields import Flag, Pattern, Range
from envbuild.matrix.schema import one_of, requirement

STACK, COMPILING, ASSUMED = "stack", "compiling", "assumed"


class Rule(NamedTuple):
    """A requirement that some releases of a package need and do not declare."""

    requirement: Annotated[str, requirement]
    reason: str
    name: Pattern = ""
    versions: Range = ""
    gpus: Range = ""
    when: Annotated[str, one_of(STACK, COMPILING, ASSUMED)] = ""
    install: Flag = False
    optional: Flag = False
    cause: str = "abi-mismatch"
    source: str = ""

    @property
    def package(self) -> str:
        """The one that the requirement limits."""
        return re.split(r"[<>=!~ ]", self.requirement)[0]

    @property
    def range(self) -> str:
        return self.requirement[len(self.package) :]

    def is_about(self, name: str, release: str) -> bool:
        return bool(re.fullmatch(self.name, name)) and within(release, self.versions)
