"""The rows of rules.toml, whose first lines explain the keys."""

import re
from typing import NamedTuple

from envbuild.core.versions import within

STACK, COMPILING, ASSUMED = "stack", "compiling", "assumed"


class Rule(NamedTuple):
    """A requirement that some releases of a package need and do not declare."""

    requirement: str
    reason: str
    name: str = ""
    versions: str = ""
    gpus: str = ""
    when: str = ""
    install: bool = False
    optional: bool = False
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
