"""A notebook, or a script that was exported from one, as plain Python.

It runs in the project's own Python too, so it imports nothing of envbuild.
"""

from __future__ import annotations

import ast
import json
import re

SUFFIX = ".ipynb"
_FOR_THE_SHELL = re.compile(r"(?m)^([ \t]*)(?:\w+ *= *)?[!%]%?[ \t]*[A-Za-z_.$/](?:.*\\\r?\n)*.*")
_PYTHON_CELL_MAGICS = ("%%time", "%%capture", "%%prun")
_ONLY_ON_COLAB = re.compile(r"(?m)^([ \t]*)(?:from|import) google\.colab\b.*")


def cells(data: bytes) -> list[str]:
    """The text of each code cell. Empty if it is no notebook."""
    try:
        notebook = json.loads(data)
        listed = notebook.get("cells") or notebook["worksheets"][0]["cells"]  # before format 4
        sources = [cell.get("source", cell.get("input", "")) for cell in listed if cell["cell_type"] == "code"]
        return ["".join(source) for source in sources]
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return []


def as_script(data: bytes) -> str:
    return "\n".join(_as_python(cell) for cell in cells(data))


def _as_python(cell: str) -> str:
    if cell.lstrip().startswith("%%") and not cell.lstrip().startswith(_PYTHON_CELL_MAGICS):
        return ""
    cell = _ONLY_ON_COLAB.sub(r"\1pass", cell)
    try:
        ast.parse(cell)  # a line of Python can start with % too
    except (SyntaxError, ValueError):
        return without_shell_lines(cell)
    return cell


def without_shell_lines(text: str) -> str:
    """The other lines keep their numbers."""
    text = _FOR_THE_SHELL.sub(lambda line: f"{line[1]}pass" + "\n" * line[0].count("\n"), text)
    return _ONLY_ON_COLAB.sub(r"\1pass", text)
