"""What a script surely runs once it is started: its `__main__` block, and the functions that this calls at once."""

import ast
from collections.abc import Iterator

MAIN = "__main__"
_TAKES_A_FUNCTION = ("run", "Fire", "cli", "spawn", "launch")  # as absl, Fire, Typer and tyro do


def starts_of(module: ast.Module) -> dict[str, list[ast.stmt]]:
    """The statements that surely run in each function, and under MAIN those of the script itself."""
    starts: dict[str, list[ast.stmt]] = {MAIN: []}
    for node in module.body:
        if isinstance(node, ast.FunctionDef):
            starts[node.name] = list(_until_it_may_return(node.body))
        elif isinstance(node, ast.If) and _is_main_guard(node.test):
            starts[MAIN] += _until_it_may_return(node.body)
        elif isinstance(node, ast.Expr | ast.Assign):
            starts[MAIN].append(node)
    return starts


def _is_main_guard(test: ast.expr) -> bool:
    return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")


def _until_it_may_return(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            continue
        yield node
        if any(isinstance(part, ast.Return | ast.Yield) for part in ast.walk(node)):
            return


def called_by(statements: list[ast.stmt]) -> Iterator[str]:
    """Dotted names, as they are written."""
    for node in statements:
        if isinstance(node, ast.With):
            yield from called_by(node.body)
        elif isinstance(node, ast.Expr | ast.Assign | ast.AnnAssign | ast.Return) and node.value:
            yield from _calls(node.value)
        elif isinstance(node, ast.Raise) and node.exc:
            yield from _calls(node.exc)


def _calls(node: ast.expr) -> Iterator[str]:
    if not isinstance(node, ast.Call):
        return
    name = ast.unparse(node.func)
    yield name
    if name.rpartition(".")[2] in _TAKES_A_FUNCTION and node.args and isinstance(node.args[0], ast.Name):
        yield node.args[0].id
    for argument in node.args:
        yield from _calls(argument)
