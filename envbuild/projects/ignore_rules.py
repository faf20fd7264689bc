"""The patterns of .gitignore and .dockerignore files. A folder holds a copy, so this needs only Python 3.7."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

_TOKENS = re.compile(r"(?<![^/])\*{2,}(?:/|$)|\*+|\[[!^]?\]?(?:\[:\w+:\]|\\.|[^\]])*\]|\\.|.")
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": r"\s",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class IgnoreRule(NamedTuple):
    pattern: re.Pattern[str]  # for the whole of a path
    negated: bool = False
    folders_only: bool = False


def read_lines(file: Path) -> list[str]:
    """A file that is there and cannot be read is an error, since what it ignores would be taken for source."""
    if not os.path.isfile(file):
        return []
    text = file.read_bytes().decode("utf-8-sig", "surrogateescape")
    return re.split(r"\r?\n", text + "\n")


def git_rules(lines: Sequence[str], prefix: str = "", ignore_case: bool = False) -> list[IgnoreRule]:
    """`prefix` is the folder that the lines are for, with a slash at its end."""
    flags = re.DOTALL | re.IGNORECASE if ignore_case else re.DOTALL
    rules = []
    for written in lines:
        line = re.sub(r"(?<!\\) +$", "", written)
        negated, folders_only = line.startswith("!"), line.endswith("/")
        glob = line[negated : len(line) - folders_only]
        if not glob or line.startswith("#"):
            continue
        anchored = glob if "/" in glob else f"**/{glob}"
        expression = re.escape(prefix) + _expression(re.sub("^/", "", anchored))
        rules.append(IgnoreRule(re.compile(expression, flags), negated, folders_only))
    return rules


def docker_rules(lines: Sequence[str]) -> list[IgnoreRule]:
    """Docker's patterns all start at the root, and cover what is below a folder that they match."""
    rules = []
    for line in lines:
        if not line.strip() or line.startswith("#"):
            continue
        negated = line.strip().startswith("!")
        glob = posixpath.normpath(line.strip()[negated:].strip()).lstrip("/")
        glob = re.sub(r"(?<![^/])\*\*(?=[^/*])", "**/*", glob)
        rules.append(IgnoreRule(re.compile(_expression(glob) + "(/.*)?", re.DOTALL), negated))
    return rules


def is_matched(rules: Sequence[IgnoreRule], path: str, is_folder: bool = False) -> bool:
    """The last rule that fits decides."""
    for rule in reversed(rules):
        if (is_folder or not rule.folders_only) and rule.pattern.fullmatch(path):
            return not rule.negated
    return False


def _expression(glob: str) -> str:
    parts = []
    for match in _TOKENS.finditer(glob):
        token = match.group()
        starts_name = glob[: match.start()][-1:] in ("", "/")
        if token.startswith("**") and token.endswith("/"):
            parts.append("(?:.*/)?")
        elif token.startswith("**") and starts_name and match.end() == len(glob):
            parts.append(".+")
        elif token.startswith("*"):
            parts.append("[^/]*")
        elif token == "?":
            parts.append("[^/]")
        elif token.startswith("[") and len(token) > 1:
            parts.append(_one_of(token[1:-1]))
        else:
            parts.append(re.escape(token[-1]))
    return "".join(parts)


def _one_of(listed: str) -> str:
    """The expression for what stands between square brackets."""
    negated = listed.startswith(("!", "^"))
    members = []
    for named, first, last in re.findall(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", listed[negated:]):
        if named:
            members.append(_CLASSES.get(named, r"\W"))
        elif last > first:
            members.append(f"{re.escape(first)}-{re.escape(last)}")
        else:
            members.append(re.escape(first))
    if not members:
        return "(?!)"
    caret = "^" if negated else ""
    return f"(?!/)[{caret}{''.join(members)}]"
