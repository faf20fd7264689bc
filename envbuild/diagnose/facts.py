"""The facts in a log: GPU, driver, system, framework build, CUDA and cuDNN."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from envbuild.core.errors import EnvbuildError
from envbuild.diagnose.pages import LONG, Page
from envbuild.diagnose.patterns import RULES, LogPattern
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu

MAX_NAMES, MAX_MATCHES, MAX_WORDS = 200, 2000, 8

_PRINTED_GPU = (
    r"(?:GPU ?\d{1,2}:? |\|[ ]{1,6}\d{1,2}[ ]{1,4}|name: )((?-i:[A-Z])[\w -]{2,50})"
    r"|^[ \t]{0,9}([\w -]{3,50}) with CUDA capability"
)
_TROUBLE = re.compile(
    r"error|traceback|exception|warning|\b(fail|crash|aborted|kill|hang|hung|stuck|slow|wrong|segmentation|nan\b|dumped)",
    re.I,
)


class Fact(NamedTuple):
    value: str
    sure: bool
    quote: str
    rank: int = 0


class FactFinder:
    def __init__(self, matrix: Matrix) -> None:
        self.gpus = matrix.gpus
        self.facts: dict[str, Fact] = {}
        self.printed: dict[Gpu, str] = {}
        self.mentioned: dict[Gpu, str] = {}
        self.frameworks: dict[str, int] = dict.fromkeys(matrix.framework_names, 0)
        self.is_calm = True  # short enough to be a report, and with no word of trouble
        self._tried: set[tuple[str, bool]] = set()
        bare = [
            gpu.name
            for gpu in self.gpus.models
            if gpu.kind == "data-centre" and (len(gpu.name) > 3 or gpu.name in self.gpus.typical)
        ]
        self._mention = (
            rf"((?:{'|'.join(self.gpus.family_words)})[\w -]{{2,50}})"
            rf"|(?<![a-z\d])((?-i:{'|'.join(map(re.escape, bare))}))(?![a-z\d])"
        )

    def fact(self, name: str) -> Fact:
        """Empty if the log does not state it."""
        return self.facts.get(name, Fact("", False, ""))

    def read(self, page: Page) -> None:
        self.is_calm = self.is_calm and len(page.text) < LONG and not _TROUBLE.search(page.text)
        for name in self.frameworks:
            self.frameworks[name] += page.letters.count(name)
        for rank, rule in enumerate(RULES):
            if self._would_improve(rule, rank) and page.may_hold(rule.letters) and (match := _search(rule, page)):
                self.facts[rule.fact] = Fact(rule.value or match[1], rule.sure, " ".join(match[0].split()), rank)
        if len(self._tried) < MAX_NAMES:
            self.printed |= self._find(_PRINTED_GPU, page, True)
            self.mentioned |= self._find(self._mention, page, False)

    def _would_improve(self, rule: LogPattern, rank: int) -> bool:
        known = self.facts.get(rule.fact)
        return not known or rank < known.rank or (rule.last and rank == known.rank)

    def _find(self, pattern: str, page: Page, printed: bool) -> Iterator[tuple[Gpu, str]]:
        names_a_model = "|".join((r"\d", *self.gpus.lines))
        for match in islice(re.finditer(pattern, page.distinct, re.I | re.M | re.A), MAX_MATCHES):
            phrase = match[1] or match[2]
            if (phrase, printed) in self._tried or len(self._tried) >= MAX_NAMES:
                continue
            if re.search(names_a_model, phrase, re.I):
                self._tried.add((phrase, printed))
                yield from self._longest_name(phrase)

    def _longest_name(self, phrase: str) -> list[tuple[Gpu, str]]:
        """The GPU that a phrase begins with, and the words that name it."""
        words = phrase.split("  ")[0].split()[:MAX_WORDS]
        while words:
            name = " ".join(words)
            try:
                return [(self.gpus.find(name, suggest=False), name)]
            except EnvbuildError:
                words.pop()
        return []


def _search(rule: LogPattern, page: Page) -> re.Match[str] | None:
    if rule.last:
        return next(reversed(list(re.finditer(_spaced(rule.pattern), page.text, re.I | re.M))), None)
    return re.search(_spaced(rule.pattern), page.distinct, re.I | re.M)


def _spaced(pattern: str) -> str:
    """A space outside a class stands for any white space, as where a line was wrapped."""

    def widen(match: re.Match[str]) -> str:
        return {" ": r"\s{1,40}", " ?": r"\s{0,40}"}.get(match[0], match[0])

    return re.sub(r"\(\?<![^)]*\)|\\.|\[(?:\\.|[^\]\\])*\]| \??", widen, pattern)
