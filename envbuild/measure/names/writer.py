"""A package's changes as the text that matrix/name_table.py reads."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cache

from envbuild.matrix.name_table import HAS, LACKS, LIKE, MOVED, RETURNS, UNCHANGED, decode, is_change, masked, split_key

_CANDIDATES, _HOLDERS = 6, 12  # how many others an owner is compared with, and how many are remembered for each key


@dataclass
class NameChanges:
    releases: list[str]
    rows: dict[str, dict[str, str]] = field(default_factory=dict)  # states, by owner and then by key
    moves: dict[str, str] = field(default_factory=dict)
    returns: dict[str, str] = field(default_factory=dict)

    def above(self, owner: str, key: str) -> str:
        """The states of what holds a name or a keyword."""
        name, keyword = split_key(key)
        path = f"{owner}.{name}" if keyword else owner
        while path:
            path, _, name = path.rpartition(".")
            if states := self.rows.get(path, {}).get(name):
                return states
        return HAS * len(self.releases)


def table_text(changes: NameChanges) -> str:
    blocks = _Writer(changes).blocks()
    blocks += [f"{path} {MOVED} {place}\n" for path, place in changes.moves.items()]
    blocks += [f"{path} {RETURNS} {result}\n" for path, result in changes.returns.items()]
    heading = "# Written by `envbuild matrix refresh`. envbuild/matrix/name_table.py says how to read it.\n"
    return f"{heading}releases {' '.join(changes.releases)}\n{''.join(sorted(blocks))}"


class _Writer:
    """A subclass, or another path to one class, repeats an owner's rows. It is written as `like` that owner."""

    def __init__(self, changes: NameChanges) -> None:
        self._changes = changes
        self._written: dict[str, dict[str, str]] = {}  # each owner's changes, with those that it takes from others
        self._holders: dict[str, list[str]] = defaultdict(list)
        self._decoded = cache(self._decode)
        self._encoded = cache(self._encode)

    def blocks(self) -> list[str]:
        rows = self._changes.rows
        return [self._block(owner) for owner in sorted(rows, key=self._precedence) if rows[owner]]

    def _precedence(self, owner: str) -> tuple[int, int, int, str]:
        """A base class is there for longer than its subclasses, and has fewer rows."""
        return self._changes.above(owner, "").count(LACKS), len(self._changes.rows[owner]), len(owner), owner

    def _block(self, owner: str) -> str:
        rows = self._changes.rows[owner]
        votes = Counter(holder for key in rows for holder in self._holders[key])
        above = cache(lambda key: self._changes.above(owner, key))
        own = {key: self._encoded(states, above(key)) for key, states in rows.items()}
        text, written = f"{owner or '.'}\n{_lines(own)}", own
        for other, _ in votes.most_common(_CANDIDATES):
            theirs = self._written[other]
            differing = {key: changes for key, changes in own.items() if key not in theirs}
            for key, changes in theirs.items():
                if self._decoded(changes, above(key)) != rows.get(key, ""):
                    differing[key] = own.get(key, UNCHANGED)
            shorter = f"{owner} {LIKE} {other}\n{_lines(differing)}"
            if owner and len(shorter) < len(text):
                text, written = shorter, theirs | differing
        self._written[owner] = {key: changes for key, changes in written.items() if changes != UNCHANGED}
        if owner:
            self._remember_holder(owner)
        return text

    def _remember_holder(self, owner: str) -> None:
        for key in self._changes.rows[owner]:
            holders = self._holders[key]
            holders.append(owner)
            if len(holders) > _HOLDERS:
                del holders[_HOLDERS // 2]  # the earliest and the latest are the likeliest

    def _decode(self, changes: str, above: str) -> str:
        states = masked(decode(changes, self._changes.releases), above)
        return states if is_change(states, above) else ""

    def _encode(self, states: str, above: str) -> str:
        steps: list[tuple[str, str]] = []
        for state, owners, release in zip(states, above, self._changes.releases, strict=True):
            if owners != LACKS and (not steps or steps[-1][0] != state):
                steps.append((state, release))
        implied = LACKS if steps[1][0] == HAS else HAS
        if steps[0][0] == implied:
            del steps[0]
        return "".join(state + release for state, release in steps)


def _lines(changes_by_key: dict[str, str]) -> str:
    groups: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, changes in sorted(changes_by_key.items()):
        name, keyword = split_key(key)
        if keyword:
            name += "("
        groups[changes][name].append(keyword)
    lines = []
    for changes, names in sorted(groups.items()):
        items = []
        for name, keywords in names.items():
            if name.endswith("("):
                items.append(f"{name}{','.join(keywords)})")
            else:
                items.append(name)
        lines.append(f" {changes} {' '.join(items)}\n")
    return "".join(lines)
