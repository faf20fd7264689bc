"""What one Python file imports and uses, read without running it."""

import ast
import enum
import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.projects.syntax import parse, parse_leniently
from envbuild.suite.notebook import without_shell_lines


class Need(enum.IntEnum):
    """How surely an import runs. Greater is surer."""

    OPTIONAL = 0  # its failure is caught, or only a type checker reads it
    LATER = 1  # in a function or under a condition
    AT_START = 2


class Import(NamedTuple):
    module: str  # with its leading dots, if it is relative
    names: tuple[str, ...]  # those taken from it, which may be modules too
    line: int
    need: Need


class SourceFile(NamedTuple):
    imports: tuple[Import, ...] = ()
    uses: frozenset[str] = frozenset()  # dotted names, as in `tensorflow.contrib.slim`, with aliases undone
    module: ast.Module | None = None  # None if it cannot be parsed
    text: bytes = b""


_LONGEST_REPAIRED_LINE = 5000  # tree-sitter takes minutes to recover from errors in a much longer one
_CATCHES_A_FAILED_IMPORT = re.compile(r"\b(ImportError|ModuleNotFoundError|Exception|BaseException)\b")
_IMPORT_LINE = re.compile(r"^(?:from[ \t]+[\w.]+[ \t]+import[ \t]+(?:\([^)]*\)|.*)|import[ \t]+[\w., \t]+)", re.M)


def read_source(data: bytes) -> SourceFile:
    module = _parse(data)
    if module is None:
        data = without_shell_lines(data.decode(errors="replace").removeprefix("\ufeff")).encode()
        module = _parse(data)
    if module is None and max(map(len, data.splitlines()), default=0) <= _LONGEST_REPAIRED_LINE:
        module = parse_leniently(data)
    if module is None:
        return SourceFile(tuple(_from_lines(data.decode(errors="replace"))), text=data)
    imports = tuple(_imports(module.body, Need.AT_START))
    return SourceFile(imports, _uses(module, imports), module, data)


def imports_among(statements: list[ast.stmt]) -> list[Import]:
    """The imports that run whenever the statements do."""
    return [imported for imported in _imports(statements, Need.AT_START) if imported.need is Need.AT_START]


def _parse(source: bytes | str) -> ast.Module | None:
    parsed = parse(source)
    return parsed if isinstance(parsed, ast.Module) else None


def _from_lines(text: str) -> Iterator[Import]:
    """The imports that start a line, for a file that cannot be parsed."""
    for match in _IMPORT_LINE.finditer(text):
        if statement := _parse(match[0].strip()):
            line = text.count("\n", 0, match.start()) + 1
            yield from (imported._replace(line=line) for imported in _imports(statement.body, Need.AT_START))


def _imports(body: list[ast.stmt], need: Need) -> Iterator[Import]:
    for node in body:
        if isinstance(node, ast.Import):
            yield from (Import(alias.name, (), node.lineno, need) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            names = tuple(alias.name for alias in node.names)
            yield Import("." * node.level + (node.module or ""), names, node.lineno, need)
        else:
            for block, at_most in _blocks(node):
                yield from _imports(block, min(need, at_most))


def _blocks(node: ast.stmt) -> Iterator[tuple[list[ast.stmt], Need]]:
    if isinstance(node, ast.Try):
        is_guarded = any(map(_goes_on_after_a_failed_import, node.handlers))
        need = Need.OPTIONAL if is_guarded else Need.AT_START
        yield [*node.body, *node.orelse], need
        yield [statement for handler in node.handlers for statement in handler.body], Need.OPTIONAL
        yield node.finalbody, Need.AT_START
    elif isinstance(node, ast.If):
        checked = re.search(r"TYPE_CHECKING|available|has_|find_spec|version", ast.unparse(node.test), re.I)
        need = Need.OPTIONAL if checked else Need.LATER
        yield [*node.body, *node.orelse], need
    elif isinstance(node, ast.With):
        need = Need.OPTIONAL if "suppress" in ast.unparse(node.items[0]) else Need.AT_START
        yield node.body, need
    elif isinstance(node, ast.ClassDef):
        yield node.body, Need.AT_START
    elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.For | ast.While):
        yield node.body, Need.LATER


def _goes_on_after_a_failed_import(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or _CATCHES_A_FAILED_IMPORT.search(ast.unparse(handler.type))
    return bool(catches) and not isinstance(handler.body[-1], ast.Raise)


def _uses(module: ast.Module, imports: tuple[Import, ...]) -> frozenset[str]:
    aliases: dict[str, set[str]] = {}
    chains, assigned = set(), set()
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            for alias in node.names:
                if alias.asname:
                    aliases.setdefault(alias.asname, set()).add(alias.name)
                else:
                    top = alias.name.partition(".")[0]
                    aliases.setdefault(top, set()).add(top)
        elif isinstance(node, ast.Attribute) and (chain := _chain(node)):
            chains.add(chain)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            assigned.add(node.id)
    uses = set()
    for first, rest in chains:
        if len(aliases.get(first, ())) == 1 and first not in assigned:  # else it could stand for either
            uses.add(f"{min(aliases[first])}.{rest}")
    for imported in imports:
        if imported.need > Need.OPTIONAL:
            uses.update([imported.module, *(f"{imported.module}.{name}" for name in imported.names)])
    return frozenset(uses)


def _chain(node: ast.expr) -> tuple[str, str] | None:
    """`a.b.c` as `a` and `b.c`."""
    names: list[str] = []
    while isinstance(node, ast.Attribute):
        names.insert(0, node.attr)
        node = node.value
    return (node.id, ".".join(names)) if isinstance(node, ast.Name) else None
