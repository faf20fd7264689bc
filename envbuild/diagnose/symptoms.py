"""Finding the matrix's symptoms in a log."""

import re
from typing import NamedTuple

from envbuild.core.secrets import redact
from envbuild.diagnose.pages import Excerpt, Page
from envbuild.matrix.records.faults import Symptom
from envbuild.suite.matching import Branch, branches

_ERROR = re.compile(r"Traceback\(most|[a-z]Error:|Exception:|failed|fatal|Aborted|FAILED|CUDA_ERROR_")
_ERROR_LETTERS = re.compile("error|traceback|exception|fa[it]|abort")


class Seen(NamedTuple):
    symptom: Symptom
    excerpt: Excerpt

    @property
    def quote(self) -> str:
        return redact(self.excerpt.quote)


class SymptomFinder:
    def __init__(self, symptoms: list[Symptom], harmless: list[str]) -> None:
        self._symptoms = symptoms
        self._harmless = [branch for pattern in harmless for branch in branches(pattern)]
        patterns = [pattern for row in symptoms for pattern in (row.pattern, row.beside, row.unless) if pattern]
        self._unseen = {pattern: branches(pattern) for pattern in patterns}
        self._found: dict[str, Excerpt] = {}
        self.error = False  # whether the log holds any

    def read(self, page: Page) -> None:
        possible = []
        for pattern, alternatives in self._unseen.items():
            possible += [(pattern, branch) for branch in alternatives if page.may_hold(branch.letters)]
        may_be_first_error = not self.error and _ERROR_LETTERS.search(page.letters)
        if not possible and not may_be_first_error:
            return
        text = _blanked(page, self._harmless)
        self.error = self.error or bool(_ERROR.search(text))
        for pattern, branch in possible:
            if pattern in self._unseen and (match := branch.search(text)):
                self._found[pattern] = page.excerpt(*match.span())
                del self._unseen[pattern]

    @property
    def seen(self) -> list[Seen]:
        return [Seen(row, self._found[row.pattern]) for row in self._symptoms if self._counts(row)]

    def _counts(self, row: Symptom) -> bool:
        if row.pattern not in self._found or row.unless in self._found:
            return False
        if row.beside and row.beside not in self._found:
            return False
        return self.error or not row.only_with_error


def _blanked(page: Page, harmless: list[Branch]) -> str:
    """The squeezed text, with blanks in the place of harmless lines so that positions stay."""
    text = page.squeezed
    for branch in harmless:
        if page.may_hold(branch.letters):
            text = re.sub(branch.pattern, lambda match: " " * len(match[0]), text, flags=re.I)
    return text
