"""Look names up in this Python's packages, for tools/check_names.py. It runs on Python 3.6 and later.

Standard input lists each dotted name with a keyword or none. The file in the argument gets an answer for each: `has`,
`lacks`, `takes any` for a function with no such keyword and with **kwargs, or `failed` if a module does not import.
"""

import importlib
import inspect
import json
import sys

MISSING = object()


def attribute(owner: object, name: str) -> object:
    try:
        return getattr(owner, name)
    except AttributeError:
        return inspect.getattr_static(owner, name, MISSING) if inspect.isclass(owner) else MISSING


def module(path: str) -> object:
    try:
        return importlib.import_module(path)
    except ModuleNotFoundError as error:
        if error.name and f"{path}.".startswith(f"{error.name}."):
            return MISSING
        raise


def find(path: str) -> object:
    """As `from owner import name` finds it, or else as an attribute of an attribute."""
    parts = path.split(".")
    for imported in range(len(parts) - 1, 0, -1):
        thing = module(".".join(parts[:imported]))
        for name in parts[imported:]:
            if thing is not MISSING:
                thing = attribute(thing, name)
        if thing is not MISSING:
            return thing
    return module(path)


def answer(path: str, keyword: str) -> str:
    thing = find(path)
    if thing is MISSING:
        return "lacks"
    if not keyword:
        return "has"
    if inspect.isclass(thing) and thing.__init__ is not object.__init__:
        thing = thing.__init__
    if not callable(thing):
        return "lacks"
    parameters = inspect.signature(thing).parameters.values()
    if any(given.name == keyword and given.kind.name.endswith(("OR_KEYWORD", "KEYWORD_ONLY")) for given in parameters):
        return "has"
    return "takes any" if any(given.kind == given.VAR_KEYWORD for given in parameters) else "lacks"


def main() -> None:
    answers = []
    for path, keyword in json.load(sys.stdin):
        try:
            answers.append(answer(path, keyword))
        except (Exception, SystemExit) as error:
            answers.append(f"failed: {error!r}")
    with open(sys.argv[1], "w") as file:
        json.dump(answers, file)


if __name__ == "__main__":
    main()
