"""Which releases of a package have a name, by the measured table. Only the packages that are asked about are read."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.versions import version, within
from envbuild.matrix.imports import with_parents
from envbuild.matrix.name_table import HAS, LACKS, UNTOLD, NameTable, split_key
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.names import DocumentedName, NamedPackage

FOLDER = "measured/names"


class Name(NamedTuple):
    """A name that some releases have and others lack."""

    distribution: str
    path: str
    keyword: str  # empty unless this is a keyword of `path`
    releases: tuple[str, ...]  # oldest first
    states: str  # for each release: HAS, LACKS, or UNTOLD where its source does not show
    moved_to: str = ""

    def __str__(self) -> str:
        return f"{self.path}({self.keyword}=)" if self.keyword else self.path

    def is_missing_from(self, release: str) -> bool:
        """False where the table cannot tell. A release that it does not list is taken to be like the one before."""
        return self._state(release) == LACKS

    def is_known_in(self, release: str) -> bool:
        return self._state(release) == HAS

    def _state(self, release: str) -> str:
        """A name that the oldest release lacks is taken to be new, and one that the newest lacks to stay gone."""
        if version(release) < version(self.releases[0]) and self.states[0] != LACKS:
            return UNTOLD
        if version(release) > version(self.releases[-1]) and self.states[-1] != LACKS:
            return UNTOLD
        return self.states[max(bisect_right(self.releases, version(release), key=version) - 1, 0)]

    def lacks_at(self, place: int) -> bool:
        return self.states[place] == LACKS

    def works_at(self, place: int) -> bool:
        """A keyword still works where a later release takes any keyword, or deprecates this one."""
        if self.keyword:
            return self.states[: place + 1].rstrip(UNTOLD).endswith(HAS)
        return self.states[place] == HAS

    def next_with(self, release: str) -> str:
        """The first later release that is known to have it, if there is one."""
        place = self.states.find(HAS, bisect_right(self.releases, version(release), key=version))
        return self.releases[place] if place >= 0 else ""

    @property
    def added_in(self) -> str:
        """The first release that is known to have it. Empty unless an earlier one lacks it."""
        first = self.states.index(HAS)
        return self.releases[first] if LACKS in self.states[:first] else ""

    @property
    def since(self) -> str:
        """The start of the last run of releases that have it. That is `added_in`, unless it went and came back."""
        lacking = self.states.rfind(LACKS, 0, self.states.rindex(HAS))
        return self.releases[self.states.index(HAS, lacking + 1)]

    @property
    def first_gap(self) -> str:
        """For a name that went and came back, the release after its first run."""
        return self.releases[len(self.states) - len(self.states[self.states.index(HAS) :].lstrip(HAS))]

    @property
    def removed_in(self) -> str:
        """The first release that lacks it for good. Empty if the newest may have it."""
        place = self.states.find(LACKS, self.states.rindex(HAS))
        return self.releases[place] if place >= 0 else ""

    @property
    def last_with(self) -> str:
        return self.releases[self.states.rindex(HAS)]

    @property
    def ceiling(self) -> str:
        """The release to stay below: `removed_in`, unless the table cannot tell for those just before it.

        It cannot tell of a keyword where the function takes any, or deprecates it, and there the call still works.
        """
        if not self.removed_in or self.keyword:
            return self.removed_in
        return self.releases[self.states.rindex(HAS) + 1]


class Names:
    def __init__(self, layers: Layers) -> None:
        self._folders = layers.folders
        self._tables: dict[str, NameTable | None] = {}
        self.packages = {row.name: row for row in reversed(layers.rows(NamedPackage, "package", "names"))}
        self._documented = {row.path: row for row in reversed(layers.rows(DocumentedName, "documented", "names"))}
        self._by_module = {module: row.name for row in self.packages.values() for module in row.modules}
        self._by_module |= {row.folder: row.name for row in self.packages.values() if row.folder}

    def distribution_of(self, path: str) -> str:
        """Empty if the table does not cover the package."""
        return self._by_module.get(path.partition(".")[0], "")

    def table(self, distribution: str) -> NameTable | None:
        """Of the matrix folders that have one, the one that goes furthest."""
        if distribution not in self._tables:
            paths = [folder / FOLDER / f"{distribution}.txt" for folder in self._folders]
            with _reading(distribution):
                tables = [NameTable(path.read_text(encoding="utf-8")) for path in paths if path.is_file()]
                self._tables[distribution] = max(tables, key=lambda table: version(table.releases[-1]), default=None)
        return self._tables[distribution]

    def find(self, path: str, keyword: str = "") -> Name | None:
        """The history of a name as code writes it, or else of the nearest module or class above it that has one.

        `path` is like `PIL.Image.ANTIALIAS` or `pandas.DataFrame.append`, and `keyword` is one of a call to it. `()`
        stands for the result of a call, as in `PIL.ImageFont.truetype().getsize`, which is followed by its annotation.
        None means that no release is known to lack it.
        """
        distribution = self.distribution_of(path)
        table = self.table(distribution) if distribution else None
        if table is None:
            return None
        with _reading(distribution):
            while "()" in path:
                called, _, rest = path.partition("()")
                path = table.returns.get(called, called) + rest
            for row in filter(None, map(self._documented.get, with_parents(path))):
                states = "".join(HAS if within(release, row.versions) else LACKS for release in table.releases)
                moved_to = row.moved_to or table.moves.get(row.path, "")
                return Name(distribution, row.path, "", tuple(table.releases), states, moved_to)
            owner, _, name = path.rpartition(".")
            found = _name(distribution, table, owner, f"{name}({keyword})") if keyword else None
            while path and not found:
                path, _, name = path.rpartition(".")
                found = _name(distribution, table, path, name)
            return found

    def ending_in(self, tail: str, keyword: str = "") -> list[Name]:
        """The names that end like `Trainer` or `FreeTypeFont.getsize`, in every package. Shorter paths come first.

        With no `tail`, they are all that have the keyword.
        """
        holder, _, name = tail.rpartition(".")
        key = f"{name}({keyword})" if keyword else name
        found = [self.find(path) for path in self._documented if tail and not keyword and path.endswith(f".{tail}")]
        for distribution in self.packages:
            table = self.table(distribution)
            if table and all(word in table.text for word in (holder, name, keyword)):
                with _reading(distribution):
                    owners = [owner for owner in table.owners if not holder or owner.endswith(f".{holder}")]
                    for owner in owners:
                        keys = [key]
                        if not tail:
                            keys = [known for known in table.keys(owner) if known.endswith(key)]
                        found += [_name(distribution, table, owner, known) for known in keys]
        return sorted(filter(None, found), key=lambda name: (name.path.count("."), name.path))


def _name(distribution: str, table: NameTable, owner: str, key: str) -> Name | None:
    states = table.row(owner, key)
    if not states:
        return None
    name, keyword = split_key(key)
    path = f"{owner}.{name}".lstrip(".")
    moved_to = "" if keyword else table.moves.get(path, "")
    return Name(distribution, path, keyword, tuple(table.releases), states, moved_to)


@contextmanager
def _reading(distribution: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        message = f"{FOLDER}/{distribution}.txt in a matrix folder cannot be read: {error}."
        raise BadInput(message, "Remove that file, and run `envbuild matrix refresh`.") from None
