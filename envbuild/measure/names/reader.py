"""Reading a package's releases: the ends of each minor series, and between them only where something changed."""

import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby

from envbuild.core.versions import series
from envbuild.matrix.records.names import NamedPackage
from envbuild.measure.names.history import History
from envbuild.measure.names.outline import Outline, read_outline, skim_outline
from envbuild.measure.names.release import ReleaseCode
from envbuild.measure.names.skeleton import code_of
from envbuild.measure.names.sources import ReleasedFile

_WORD = re.compile(r"\w+")
_QUOTED_WORD = re.compile(r"""["'](\w+)["']""")


class HeldFiles:
    """The files of a package's releases. One that several releases share is fetched and parsed once."""

    def __init__(self, package: NamedPackage) -> None:
        self._package = package
        self._packed: dict[ReleasedFile, bytes] = {}
        self._outlines: dict[ReleasedFile, Outline | None] = {}
        self._words: dict[tuple[ReleasedFile, bool], frozenset[str]] = {}

    def __contains__(self, file: ReleasedFile) -> bool:
        return file in self._packed

    def add(self, files: Iterable[tuple[ReleasedFile, bytes]]) -> None:
        for file, source in files:
            if file not in self._packed:
                self._packed[file] = zlib.compress(source, 1)

    def source(self, file: ReleasedFile) -> bytes:
        return zlib.decompress(self._packed[file])

    def outline(self, file: ReleasedFile) -> Outline | None:
        if file not in self._outlines and file in self:
            stem = file.path.rpartition(".")[0]
            module = stem.removesuffix("/__init__").replace("/", ".")
            if re.fullmatch(self._package.skimmed, file.path):
                self._outlines[file] = skim_outline(self.source(file), module)
            else:
                self._outlines[file] = read_outline(self.source(file), module, is_package=stem.endswith("/__init__"))
        return self._outlines.get(file)

    def words(self, file: ReleasedFile, quoted: bool) -> frozenset[str]:
        if (file, quoted) not in self._words:
            pattern = _QUOTED_WORD if quoted else _WORD
            code = code_of(self.source(file)) if file in self else ""
            self._words[file, quoted] = frozenset(pattern.findall(code))
        return self._words[file, quoted]


def read_releases(
    package: NamedPackage, numbers: Sequence[str], read: Callable[[str], ReleaseCode]
) -> dict[str, ReleaseCode]:
    """Oldest first. A release that is left out lies between two that have the same names."""
    releases: dict[str, ReleaseCode] = {}

    def between(run: Sequence[str]) -> Iterator[str]:
        for number in (run[0], run[-1]):
            if number not in releases:
                releases[number] = read(number)
        if len(run) > 2 and History(package, [releases[run[0]], releases[run[-1]]]).differ:
            middle = len(run) // 2
            yield from between(run[: middle + 1])
            yield from between(run[middle:])
        yield from (run[0], run[-1])

    chosen = {number for _, run in groupby(numbers, series) for number in between(list(run))}
    return {number: releases[number] for number in numbers if number in chosen}
