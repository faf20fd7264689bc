"""A module's syntax tree without the bodies of its functions, which are most of the time that parsing takes."""

import ast
import re
import warnings
from typing import NamedTuple

_STRING_OR_COMMENT = re.compile(
    r'''#[^\n]*|"""[^"\\]*(?:(?:\\.|"(?!""))[^"\\]*)*"""|"[^"\\\n]*(?:\\.[^"\\\n]*)*"'''
    r"""|'''[^'\\]*(?:(?:\\.|'(?!''))[^'\\]*)*'''|'[^'\\\n]*(?:\\.[^'\\\n]*)*'""",
    re.DOTALL,
)
_DEF = re.compile(r"\n([ \t]*)(?:async )?def (\w+)")
_ASSIGNED = re.compile(r"\.(\w+) *(?:[,:]|=(?!=))")
_SETS_ANY = re.compile(r"setattr\(\s*(?:self|cls),(?!\s*[\"']\w+[\"'],)|self\.__dict__(?:\.update|\[\w+\] *=[^=])")
_SETS_ONE = re.compile(r"(?:setattr\(\s*\w+,|register_\w+\()\s*[\"'](\w+)[\"']")
_FILLS_MODULE = re.compile(r"globals\(\)(?:\.update|\[[^\n]*\] *=[^=])|setattr\(\s*_?sys\.modules")
_GLOBAL = re.compile(r"global ([\w, ]+)\n")
ANY = "*"


class Skeleton(NamedTuple):
    """Each body is replaced by one string: the attributes that it may set, or `*` if it may set any."""

    tree: ast.Module
    fills_itself: bool  # a function adds names to the module
    extends_all: bool  # a function adds to `__all__`
    globals: frozenset[str]


def code_of(source: bytes) -> str:
    """The source without comments and docstrings. No string in it spans lines."""
    text = source.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
    return "\n" + _STRING_OR_COMMENT.sub(_shortened, text) + "\n"


def _shortened(match: re.Match[str]) -> str:
    text = match[0]
    if text[0] == "#":
        return ""
    return '""' if "\n" in text or " " in text or "(" in text or ")" in text else text


def read_skeleton(source: bytes) -> Skeleton | None:
    """None if this Python cannot parse it."""
    code = code_of(source)
    kept, bodies = _split(code)
    tree = _parse(kept) or _parse(code)  # a line that is continued further left than its `def` ends a body early
    if tree is None:
        return None
    declared = frozenset(name for names in _GLOBAL.findall(bodies) for name in names.replace(",", " ").split())
    fills_itself = ("globals()" in bodies or ".modules" in bodies) and bool(_FILLS_MODULE.search(bodies))
    return Skeleton(tree, fills_itself, "__all__." in bodies or "__all__ +=" in bodies, declared)


def attributes_set(body: str) -> str:
    names = _ASSIGNED.findall(body)
    if "setattr(" in body or "__dict__" in body or "register_" in body:
        names += _SETS_ONE.findall(body)
        if _SETS_ANY.search(body):
            names.append(ANY)
    return " ".join(set(names))


def _parse(code: str) -> ast.Module | None:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(code)
        except (SyntaxError, ValueError, RecursionError):
            return None


def _split(code: str) -> tuple[str, str]:
    """The code with its bodies replaced, and those bodies. A module's `__getattr__` keeps its body."""
    kept, bodies, position = [], [], 0
    while match := _DEF.search(code, position):
        indent, name = match.groups()
        start = _end_of_header(code, match.end())
        following = re.compile(rf"\n[ \t]{{0,{len(indent)}}}[^\s)\]}}]").search(code, start)
        end = following.start() if following else len(code)
        is_modules_getattr = name == "__getattr__" and "self" not in code[match.end() : start]
        if is_modules_getattr or not code[match.end() : start].rstrip().endswith(":"):
            kept.append(code[position:end])
        else:
            body = code[start:end]
            bodies.append(body)
            attributes = attributes_set(body) if indent else ""
            kept.append(f'{code[position:start]}"{attributes}"')
        position = end
    kept.append(code[position:])
    return "".join(kept), "".join(bodies)


def _end_of_header(code: str, start: int) -> int:
    """The end of the first line on which every bracket is closed."""
    depth = 0
    while (end := code.find("\n", start + 1)) >= 0:
        line = code[start:end]
        depth += line.count("(") + line.count("[") - line.count(")") - line.count("]")
        if depth <= 0 and not line.endswith("\\"):
            return end
        start = end
    return len(code)
