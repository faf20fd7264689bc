"""entry_worker.py ENTRY PACKAGE RESULT FOLDER...: run a script's imports and nothing else of it, with no network.

It runs by itself in the project's own Python, so it imports nothing of envbuild. What went wrong is written to the
file RESULT as JSON. The FOLDERs come first on the path.
"""

from __future__ import annotations

import ast
import importlib
import importlib.machinery
import json
import os
import socket
import sys
import traceback
from typing import Any, Iterator

_IMPORTS = (ast.Import, ast.ImportFrom)
_LOCAL_HOSTS = ("", "localhost", "127.0.0.1", "::1", "0.0.0.0", None)


def steps(body: list[ast.stmt]) -> Iterator[tuple[ast.stmt, bool]]:
    """The imports, each marked True, and the statements before them that may set the path or the environment."""
    last = max((place for place, node in enumerate(body) if _is_import(node)), default=-1)
    prepared = {"__file__"}
    for node in body[: last + 1]:
        if _is_import(node):
            yield node, True
        elif isinstance(node, (ast.Assign, ast.AugAssign, ast.Expr, ast.If)) and _prepares(node, prepared):
            prepared.update(n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
            yield node, False


def _is_import(node: ast.stmt) -> bool:
    if isinstance(node, ast.Try):
        others = [part for part in node.body if not isinstance(part, (*_IMPORTS, ast.Assign, ast.Assert))]
        return not others and any(isinstance(part, _IMPORTS) for part in node.body)
    return isinstance(node, _IMPORTS)


def _prepares(node: ast.stmt, prepared: set[str]) -> bool:
    names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
    attributes = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute)}
    if "__name__" in names or attributes & {"argv", "exit"}:
        return False
    if ("sys" in names and "path" in attributes) or attributes & {"environ", "setup_root", "addsitedir"}:
        return True
    paths_only = {"os", "osp", "pathlib", "Path", "str", "dirname", "abspath", "join", "realpath"}
    read = {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and isinstance(part.ctx, ast.Load)}
    return isinstance(node, ast.Assign) and bool(read) and read <= prepared | paths_only


def cut_the_network() -> None:
    look_up, connect = socket.getaddrinfo, socket.socket.connect

    def require_local(host: Any) -> None:
        if host not in (*_LOCAL_HOSTS, socket.gethostname()):
            raise OSError(101, "The network is off while imports are tried")

    def local_look_up(host: Any, *arguments: Any, **options: Any) -> Any:
        require_local(host)
        return look_up(host, *arguments, **options)

    def local_connect(self: socket.socket, address: Any) -> None:
        if isinstance(address, tuple):
            require_local(address[0])
        connect(self, address)

    socket.getaddrinfo = local_look_up
    socket.socket.connect = local_connect  # type: ignore[assignment,method-assign]


def parsed(entry: str, notebook: Any) -> ast.Module:
    with open(entry, "rb") as file:
        data = file.read()
    if entry.lower().endswith(notebook.SUFFIX):
        return ast.parse(str(notebook.as_script(data)), entry)
    try:
        return ast.parse(data, entry)
    except SyntaxError:  # it may have been exported from a notebook
        return ast.parse(str(notebook.without_shell_lines(data.decode("utf-8-sig", "replace"))), entry)


def run(entry: str, package: str, notebook: Any, result: dict[str, Any]) -> None:
    stem = os.path.splitext(os.path.basename(entry))[0]
    if package:
        importlib.import_module(package)
    if stem == "__init__":
        return
    module = parsed(entry, notebook)
    names = {"__name__": f"{package}.{stem}".lstrip("."), "__package__": package, "__file__": os.path.abspath(entry)}
    for node, must_work in list(steps(module.body)):
        result["line"], module.body = node.lineno, [node]
        try:
            exec(compile(module, os.path.abspath(entry), "exec", dont_inherit=True), names)
        except Exception:
            if must_work:
                raise


def main() -> None:
    entry, package, path, *folders = sys.argv[1:]
    notebook, raised = map(importlib.import_module, ("notebook", "raised"))  # which lie beside this script
    del sys.modules["notebook"], sys.modules["raised"]
    sys.path[:1] = map(os.path.abspath, folders)
    sys.argv = [entry]
    cut_the_network()
    result: dict[str, Any] = {}
    with open(path, "w", encoding="utf-8") as file:
        try:
            run(entry, package, notebook, result)
        except BaseException as error:
            traceback.print_exc()
            result.update(raised.describe(error))
        json.dump(result, file)
    sys.stderr.flush()
    os._exit(0)  # an imported module may have left threads running


if __name__ == "__main__":
    main()
