"""Python's syntax of any version, through tree-sitter: the Pythons that a file needs, and its tree for this one."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from envbuild.matrix.records.projects import Syntax

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

MAX_REPAIRS = 40
_STATEMENTS = "[(print_statement) (exec_statement) (type_alias_statement)] @found"
_TYPE_PARAMETERS = "[(function_definition (type_parameter) @found) (class_definition (type_parameter) @found)]"


class Used(NamedTuple):
    syntax: Syntax
    line: int


def parse(source: bytes | str) -> ast.Module | SyntaxError:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return ast.parse(source)
    except SyntaxError as error:
        return error
    except (ValueError, RecursionError, MemoryError):
        return SyntaxError()


def syntax_in(data: bytes, rows: Sequence[Syntax]) -> Iterator[Used]:
    """The first use of each row's syntax."""
    possible = [row for row in rows if re.search(row.hint.encode(), data)]
    root = _root(data) if possible else None
    for row in possible:
        assert root
        nodes = [node for node in _found(row.query, root) if re.search(row.pattern.encode(), node.text or b"")]
        if nodes:
            yield Used(row, nodes[0].start_point.row + 1)


def parse_leniently(data: bytes) -> ast.Module | None:
    """Parse another Python's code. A statement that this one cannot read becomes `pass`, and the lines stay."""
    data = data.decode(errors="replace").removeprefix("\ufeff").expandtabs().encode()
    root = _root(data)
    edits = [(node, b"pass") for node in _found(_STATEMENTS, root)]
    edits += [(node, b"") for node in _found(_TYPE_PARAMETERS, root)]
    data = _edited(data, edits)
    for _ in range(MAX_REPAIRS):
        parsed = parse(data.decode())
        if isinstance(parsed, ast.Module):
            return parsed
        repaired = _repaired(data, (parsed.lineno or 0) - 1)
        if repaired == data:
            break
        data = repaired
    return None


def _repaired(data: bytes, row: int) -> bytes:
    lines = data.split(b"\n")
    if not 0 <= row < len(lines):
        return data
    if handler := re.match(rb"(\s*except)\*?\s*(.+?)(?: as \w+)?:", lines[row]):
        lines[row] = b"%s (%s):%s" % (handler[1], handler[2], lines[row][handler.end() :])
        return b"\n".join(lines)
    column = len(lines[row]) - len(lines[row].lstrip())
    node = _root(data).descendant_for_point_range((row, column), (row, column + 1))
    while node and node.parent and node.parent.type not in ("module", "block"):
        node = node.parent
    if node is None or node.parent is None:
        return data
    # In a statement with a body, a newer Python's string is the likely fault, and the body is worth keeping.
    strings = [found for found in _found("(string) @found", node) if found.start_point.row == row]
    strings = [found for found in strings if isinstance(parse(found.text or b""), SyntaxError)]
    if strings:
        return _edited(data, [(strings[0], b"()")])
    return _edited(data, [(node, b"pass")])


def _edited(data: bytes, edits: list[tuple["Node", bytes]]) -> bytes:
    for node, text in sorted(edits, key=lambda edit: -edit[0].start_byte):
        breaks = b"\n" * (node.end_point.row - node.start_point.row)
        whole = text + breaks if text == b"pass" else text + breaks.replace(b"\n", b"\\\n")
        data = data[: node.start_byte] + whole + data[node.end_byte :]
    return data


@cache
def _python() -> "Language":
    import tree_sitter_python  # which few runs need
    from tree_sitter import Language

    return Language(tree_sitter_python.language())


def _root(data: bytes) -> "Node":
    from tree_sitter import Parser

    return Parser(_python()).parse(data).root_node


@cache
def _query(text: str) -> "Query":
    from tree_sitter import Query

    return Query(_python(), text)


def _found(query: str, root: "Node") -> list["Node"]:
    from tree_sitter import QueryCursor

    return sorted(QueryCursor(_query(query)).captures(root).get("found", []), key=lambda node: node.start_byte)
