"""A value that envbuild chose for a request, and on whose authority."""

import re
from enum import Enum
from typing import NamedTuple


class Source(Enum):
    """Strongest first."""

    PERSON = "person"  # options, envbuild.toml, --upgrade
    GPU = "gpu"  # what the hardware can run
    RULE = "rule"  # a row of the matrix
    INDEX = "index"  # what can be had for this Python
    MEND = "mend"  # what --mend learned by running the code
    PROJECT = "project"  # its dependency files
    CODE = "code"  # its imports and the names that it uses
    HISTORY = "history"  # its date
    GUESS = "guess"  # a date that no history confirms

    @property
    def is_saved(self) -> bool:
        """Whether envbuild.toml keeps it, since it cannot be worked out again."""
        return self in (Source.MEND, Source.HISTORY, Source.GUESS)


# These kinds of decision have no key in envbuild.toml.
LATER = "later"  # a release that is taken although it is newer than the date
SUPERSEDED = "superseded"  # a pin of the project's own lock that --upgrade moved past
STALE_PAGE = "stale_page"  # a page of wheels that were built for another torch or CUDA
UPGRADED = "upgraded"  # a package that --upgrade moved past the names that the code uses


class Decision(NamedTuple):
    key: str
    value: str
    reason: str
    source: Source

    @property
    def package(self) -> str:
        return package_of(self.value)

    def as_json(self) -> dict[str, str]:
        return {"key": self.key, "value": self.value, "reason": self.reason, "source": self.source.value}


def package_of(requirement: str) -> str:
    from packaging.utils import canonicalize_name  # it is slow to import, and `check` has no use for it

    return canonicalize_name(re.split(r"[^\w.-]", requirement.strip())[0])
