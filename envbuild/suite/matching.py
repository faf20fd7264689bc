"""How a symptom's pattern is matched, by every command: case and white space are ignored, so wrapped lines match."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

_SPACE = " \t\r\n\u2502"  # the last is the side of a box that a traceback is drawn in
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|\{\d*,?\d*\}|\(\?[-a-z]*:|.", re.S)
_BOUNDED = {"+": "{1,200}", "*": "{0,200}"}  # with no white space to stop at, a repeat could run through a whole log


class Branch(NamedTuple):
    """One of a pattern's alternatives."""

    letters: str  # that any match must hold
    pattern: str

    def search(self, squeezed: str) -> re.Match[str] | None:
        return re.search(self.pattern, squeezed, re.I)


class _Token(NamedTuple):
    text: str
    in_group: bool


def squeeze(text: str) -> str:
    for space in _SPACE:  # many times as fast as str.translate on text that is not all ASCII
        text = text.replace(space, "")
    return text


def shows(pattern: str, text: str) -> bool:
    """Whether a text shows the symptom that has this pattern."""
    squeezed = squeeze(text)
    return any(branch.search(squeezed) for branch in branches(pattern))


@lru_cache(maxsize=None)
def branches(pattern: str) -> tuple[Branch, ...]:
    """A pattern's alternatives, rewritten for squeezed text."""
    alternatives: list[list[_Token]] = [[]]
    depth = 0
    for text in _TOKEN.findall(pattern.replace(" ?", "")):
        if text.startswith("("):
            depth += 1
        if text == "|" and depth == 0:
            alternatives.append([])
        elif text != " ":
            alternatives[-1].append(_Token(_BOUNDED.get(text, text), depth > 0))
        if text == ")":
            depth -= 1
    found = []
    for tokens in alternatives:
        rewritten = "".join(token.text for token in tokens)
        found.append(Branch(_required_letters(tokens), rewritten))
    return tuple(found)


def _required_letters(tokens: list[_Token]) -> str:
    """The letters of the longest stretch that every match holds word for word."""
    stretches = [""]
    for token, following in zip(tokens, [*tokens[1:], _Token("", False)]):
        optional = following.text.startswith(("?", "{"))
        if token.in_group or optional or not _is_literal(token.text):
            stretches.append("")
        elif token.text.isalpha() and token.text.isascii():
            stretches[-1] += token.text.lower()
    return max(stretches, key=len)


def _is_literal(text: str) -> bool:
    if len(text) == 1:
        return text not in ".?^$"
    return text in (r"\.", r"\(", r"\)", r"\[", r"\]", r"\+")
