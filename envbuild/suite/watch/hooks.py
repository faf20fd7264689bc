"""Getting between a program and its libraries, without importing any of them."""

from __future__ import annotations

import functools
import importlib.util
import re
import sys
import threading
from importlib.machinery import ModuleSpec
from typing import Any, Callable

from .events import harmless

_MARK = "_envbuild_wraps"


class _Finder:
    """Lets the other finders find a module, and calls back once it has run."""

    def __init__(self) -> None:
        self.callbacks: list[tuple[str, Callable[[Any], None]]] = []
        self.packages: set[str] = set()
        self._finding: set[str] = set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] not in self.packages or name in self._finding:
            return None
        callbacks = [callback for pattern, callback in self.callbacks if _compiled(pattern).fullmatch(name)]
        if not callbacks:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        loader: Any = spec and spec.loader
        if getattr(loader, "name", None) != name:  # a loader that serves other modules too
            return spec
        run = loader.exec_module

        def run_and_call_back(module: Any) -> None:
            loader.__dict__.pop("exec_module", None)
            run(module)
            for callback in callbacks:
                with harmless():
                    callback(module)

        loader.exec_module = run_and_call_back
        return spec


_compiled = functools.lru_cache(maxsize=None)(re.compile)
_finder = _Finder()


def after_import(packages: str, module: str, callback: Callable[[Any], None]) -> None:
    """`packages` is a list of names with | between them, and `module` a pattern for what follows one."""
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
    _finder.packages.update(packages.split("|"))
    _finder.callbacks.append((f"({packages}){module}", callback))


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """From now on a call goes to `around`, with the function that it was meant for as the first argument."""
    original = getattr(owner, name)
    if getattr(original, _MARK, None) is around:
        return

    @functools.wraps(original)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        return around(original, *arguments, **keywords)

    setattr(wrapper, _MARK, around)
    setattr(owner, name, wrapper)


def own_classes(module: Any, method: str) -> list[Any]:
    """Those that the module defines, and that define the method."""
    classes = [value for value in list(vars(module).values()) if type in type(value).__mro__]
    return [cls for cls in classes if method in vars(cls) and _is_from(vars(cls)[method], module)]


def _is_from(function: Any, module: Any) -> bool:
    """A class's own `__module__` may have been changed to its public name."""
    return bool(getattr(function, "__module__", None) == module.__name__)


def argument(arguments: tuple[Any, ...], keywords: dict[str, Any], name: str) -> Any:
    """The first argument of a call, however it was passed."""
    return arguments[0] if arguments else keywords.get(name)


class Nesting(threading.local):
    """Whether this thread is within a step already. An optimiser may hand its step on to another."""

    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
