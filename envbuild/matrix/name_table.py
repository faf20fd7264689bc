"""One package's file in measured/names/: the names that some of its releases have and others lack.

    releases 9.0.1 9.1.0 9.5.0 10.0.0
    PIL.Image
     +9.1.0 Resampling
     -10.0.0 ANTIALIAS open(colours,depth)
    PIL.ImageFile.ImageFile like PIL.Image.Image
     = close

Under each module or class, a line gives changes and the names that share them. From the release after it, `+` says that
the name is there, `-` that it is not, and `?` that the source does not tell. `open(depth)` is a keyword. `like` takes
the other's lines too, except for the names after `=`. The heading can also say `moved` or `returns`, and a path.
"""

import re
from collections.abc import Iterator
from functools import cached_property

HAS, LACKS, UNTOLD = "+", "-", "?"
UNCHANGED = "="
LIKE, MOVED, RETURNS = "like", "moved", "returns"
_CHANGE = re.compile(r"([-+?])([^-+?]+)")
_BLOCK = re.compile(r"\n(?=\S)")


def masked(states: str, owner_states: str) -> str:
    """A name is not there while its owner is not."""
    if LACKS not in owner_states:
        return states
    return "".join(LACKS if above == LACKS else state for state, above in zip(states, owner_states, strict=True))


def is_change(states: str, owner_states: str) -> bool:
    """Whether the name both is and is not there, apart from what its owner does."""
    return HAS in states and states.count(LACKS) > owner_states.count(LACKS)


def decode(changes: str, releases: list[str]) -> str:
    """One character for each release."""
    states = ""
    state = LACKS if changes.startswith(HAS) else HAS
    for following, release in _CHANGE.findall(changes):
        states = states.ljust(releases.index(release), state)
        state = following
    return states.ljust(len(releases), state)


def split_key(key: str) -> tuple[str, str]:
    """`open(depth)` is the name `open` and the keyword `depth`."""
    name, _, keyword = key.rstrip(")").partition("(")
    return name, keyword


class NameTable:
    """A module's or class's lines are parsed when they are first asked for. Malformed text raises ValueError."""

    def __init__(self, text: str) -> None:
        self.text = text
        listed = re.search(r"^releases (.+)", text, re.M)
        if not listed:
            raise ValueError("it has no line of releases")
        self.releases = listed[1].split()
        self._body = text[listed.end() :].strip()
        self._own: dict[str, dict[str, str]] = {}

    @cached_property
    def _headings(self) -> dict[str, dict[str, str]]:
        headings: dict[str, dict[str, str]] = {"": {}, LIKE: {}, MOVED: {}, RETURNS: {}}
        if not self._body:
            return headings
        for block in _BLOCK.split(self._body):
            heading, _, lines = block.partition("\n")
            path, *link = heading.split()
            if link and (len(link) != 2 or link[0] not in headings):
                raise ValueError(f"`{heading}` is not a heading")
            if link:
                headings[link[0]][path] = link[1]
            if not link or link[0] == LIKE:
                headings[""][path.rstrip(".")] = lines  # a lone dot heads the top-level modules
        return headings

    @property
    def owners(self) -> list[str]:
        return list(self._headings[""])

    @property
    def moves(self) -> dict[str, str]:
        return self._headings[MOVED]

    @property
    def returns(self) -> dict[str, str]:
        return self._headings[RETURNS]

    def _lines(self, owner: str) -> Iterator[dict[str, str]]:
        """The changes by key: the owner's own, and then those of each that it is like."""
        seen = set()
        while owner in self._headings[""] and owner not in seen:
            seen.add(owner)
            if owner not in self._own:
                self._own[owner] = dict(_parse(self._headings[""][owner]))
            yield self._own[owner]
            owner = self._headings[LIKE].get(owner, owner)

    def keys(self, owner: str) -> list[str]:
        """Those that `row` may have states for."""
        return sorted({key for lines in self._lines(owner) for key in lines})

    def row(self, owner: str, key: str) -> str:
        """The name's state in each release. Empty if it did not change, or only with its owner."""
        changes = next((lines[key] for lines in self._lines(owner) if key in lines), UNCHANGED)
        if changes == UNCHANGED:
            return ""
        name, keyword = split_key(key)
        parent = f"{owner}.{name}" if keyword else owner
        above = self.states(parent)
        states = masked(decode(changes, self.releases), above)
        return states if is_change(states, above) else ""

    def states(self, path: str) -> str:
        """Those of the name, or else of the nearest owner that has a row."""
        while path:
            path, _, name = path.rpartition(".")
            if states := self.row(path, name):
                return states
        return HAS * len(self.releases)

    def rows(self) -> Iterator[tuple[str, str, str]]:
        """Each owner, key and states."""
        for owner in self.owners:
            for key in self.keys(owner):
                if states := self.row(owner, key):
                    yield owner, key, states


def _parse(lines: str) -> Iterator[tuple[str, str]]:
    for line in lines.splitlines():
        changes, *items = line.split()
        for item in items:
            name, keywords = split_key(item)
            if keywords:
                yield from ((f"{name}({keyword})", changes) for keyword in keywords.split(","))
            else:
                yield name, changes
