"""Turning TOML tables into records, with the file and key in every complaint.

A field says how it is read in its annotation, as in `Annotated[str, RANGE]`. fields.py names the common ones.
"""

import re
import string
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from envbuild.core.arch import Target, parse_targets
from envbuild.core.errors import BadInput
from envbuild.core.versions import PLATFORMS, Platform, specifier

Parser = Callable[[Any], Any]
R = TypeVar("R")


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, found {value!r}")
    return value


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, found {value!r}")
    return value


def checked(check: Callable[[str], object]) -> Parser:
    def parse(value: Any) -> str:
        check(text(value))
        return str(value)

    return parse


def matching(pattern: str, example: str) -> Parser:
    def parse(value: Any) -> str:
        if not re.fullmatch(pattern, text(value)):
            raise ValueError(f"expected {example}, found {value!r}")
        return str(value)

    return parse


def one_of(*choices: str) -> Parser:
    return matching("|".join(choices), "one of " + ", ".join(choices))


def list_of(parser: Parser) -> Parser:
    def parse(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list):
            raise ValueError(f"expected a list, found {value!r}")
        return tuple(map(parser, value))

    return parse


def words(parser: Parser) -> Parser:
    return lambda value: tuple(map(parser, text(value).split()))


def template(*fields: str) -> Parser:
    def check(value: str) -> None:
        for _, field, _, _ in string.Formatter().parse(value):
            if field is not None and field not in fields:
                raise ValueError(f"{{{field}}} is not one of {', '.join(fields)}")

    return checked(check)


def platform(value: Any) -> Platform:
    if text(value) not in _PLATFORMS:
        raise ValueError(f"expected one of {', '.join(_PLATFORMS)}, found {value!r}")
    return _PLATFORMS[value]


def sizes(value: Any) -> list[float]:
    if not isinstance(value, list) or not all(isinstance(size, int | float) for size in value):
        raise ValueError(f"expected sizes in GB, such as [40, 80], found {value!r}")
    return value


def memory(value: Any) -> dict[str, list[float]]:
    if not isinstance(value, dict):
        raise ValueError('expected lines such as memory."A100" = [40, 80]')
    return {model: sizes(listed) for model, listed in value.items()}


def targets(value: Any) -> tuple[Target, ...]:
    return _parse_targets(text(value))


def targets_of_each_library(value: Any) -> tuple[tuple[Target, ...], ...]:
    return tuple(map(targets, text(value).split("|")))


def range_with_groups(value: Any) -> str:
    r"""A range that may refer to a group of the row's pattern, as in ==\1.*."""
    specifier(text(value).replace("\\", ""))
    return str(value)


def variables(value: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a table of variables, found {value!r}")
    return tuple((matching(r"[A-Za-z_]\w*", "a variable name")(k), template("majors")(v)) for k, v in value.items())


def percentage(value: Any) -> int:
    if type(value) is not int or not 0 < value <= 100:
        raise ValueError(f"expected a whole number from 1 to 100, found {value!r}")
    return value


def requirement(value: Any) -> str:
    match = re.fullmatch(r"[A-Za-z0-9][\w.-]*(.*)", text(value))
    specifier(match[1] if match else value)
    return str(value)


def table_of(kind: type[Any]) -> Parser:
    return lambda table: _record(kind, table)


_PLATFORMS = {str(known): known for known in PLATFORMS}
_parse_targets = cache(parse_targets)
NUMBER = matching(r"\d+(\.\d+)*", "a number such as 12.4")
RANGE = checked(specifier)
PATTERN = checked(re.compile)
NAME = matching(r"[a-z0-9][a-z0-9+._-]*", "a package name")


def record(kind: type[R], table: Any, where: str) -> R:
    made: R = value_of(table_of(kind), table, where)
    return made


def value_of(parser: Parser, value: Any, where: str) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        raise BadInput(f"{where}: {error}.", "Correct that matrix file, or remove it.") from None


def _record(kind: Any, table: Any) -> Any:
    if not isinstance(table, Mapping):
        raise ValueError(f"expected a table, found {table!r}")
    parsers = _parsers(kind)
    values = {}
    for key, value in table.items():
        if key not in kind._fields:
            raise ValueError(f"key `{key}` is not one of {', '.join(kind._fields)}")
        try:
            values[key] = parsers[key](value)
        except (ValueError, TypeError, re.error) as error:
            raise ValueError(f"key `{key}`: {error}") from None
    try:
        return kind(**values)
    except TypeError:
        missing = next(key for key in kind._fields if key not in values)
        raise ValueError(f"key `{missing}` is missing") from None


@cache
def _parsers(kind: type[Any]) -> dict[str, Parser]:
    parsers: dict[str, Parser] = dict.fromkeys(kind._fields, text)
    for key, annotation in kind.__annotations__.items():
        if hasattr(annotation, "__metadata__"):
            parsers[key] = annotation.__metadata__[0]
    return parsers
