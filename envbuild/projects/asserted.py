"""The releases that a script insists on as it starts, as in `assert timm.__version__ == "0.3.2"`."""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

_ASSERTION = re.compile(r"(\w+)\.__version__(?: == '([\d.]*\d)'|\.startswith\('([\d.]*\d)\.?'\))")


class Asserted(NamedTuple):
    module: str
    versions: str
    line: int


def asserted_releases(script: ast.Module) -> Iterator[Asserted]:
    modules: dict[str, str] = {}
    for node in script.body:
        if isinstance(node, ast.Import):
            modules |= {alias.asname or alias.name: alias.name for alias in node.names}
        elif isinstance(node, ast.Assert):
            found = _ASSERTION.fullmatch(ast.unparse(node.test))
            if found and found[1] in modules:
                versions = f"=={found[2]}" if found[2] else f"=={found[3]}.*"
                yield Asserted(modules[found[1]], versions, node.lineno)
