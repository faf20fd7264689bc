"""Poetry's tables in pyproject.toml, as lines that pip would read."""

import re
from collections.abc import Iterator
from itertools import pairwise, starmap
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from envbuild.projects.sources import as_line, as_list, by_name


def poetry_lines(dependencies: dict[str, Any], optional: bool = False) -> Iterator[str]:
    for name, value in dependencies.items():
        for item in as_list(value):
            table = {"version": item} if isinstance(item, str) else item
            if name != "python" and (optional or not table.get("optional")):
                versions = poetry_range(table.get("version", "*"))
                yield as_line(name, table.get("extras", []), versions, poetry_marker(table), table)


def poetry_extras(poetry: dict[str, Any]) -> dict[str, list[str]]:
    """An extra names dependencies, which are marked optional in the main table."""
    known, extras = by_name(poetry.get("dependencies", {})), {}
    for extra, names in poetry.get("extras", {}).items():
        chosen = {name: known.get(canonicalize_name(name), "*") for name in names}
        extras[extra] = list(poetry_lines(chosen, optional=True))
    return extras


def poetry_groups(poetry: dict[str, Any]) -> dict[str, list[str]]:
    groups = {
        name: list(poetry_lines(group.get("dependencies", {}))) for name, group in poetry.get("group", {}).items()
    }
    if older := poetry.get("dev-dependencies"):
        groups["dev"] = [*groups.get("dev", []), *poetry_lines(older)]
    return groups


def poetry_tables(poetry: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The dependencies that are written as tables. A source in any group holds for the whole project."""
    groups = [group.get("dependencies", {}) for group in poetry.get("group", {}).values()]
    for dependencies in (poetry.get("dependencies", {}), poetry.get("dev-dependencies", {}), *groups):
        for name, value in dependencies.items():
            for item in as_list(value):
                if isinstance(item, dict):
                    yield name, item


def poetry_marker(table: dict[str, Any]) -> str:
    choices = []
    for choice in table.get("python", "*").split("||"):
        clauses = re.findall(r"([<>=!~]+)([\d.*]+)", _one_range(choice))
        choices.append(" and ".join(starmap(_python_marker, clauses)))
    markers = [" or ".join(filter(None, choices)), table.get("markers")]
    if "platform" in table:
        markers.append(f'sys_platform == "{table["platform"]}"')
    return " and ".join(f"({marker})" for marker in markers if marker)


def _python_marker(operator: str, number: str) -> str:
    has_a_patch = re.fullmatch(r"\d+\.\d+\.\d+", number)
    variable = "python_full_version" if has_a_patch else "python_version"
    return f'{variable} {operator} "{number}"'


def poetry_range(text: str) -> str:
    """pip has no `||`, so alternatives become the range that spans them, less the series that lie between."""
    if "|" not in text:
        return _one_range(text)
    choices = [SpecifierSet(_one_range(choice)) for choice in re.split(r"\|\|?", text)]
    choices.sort(key=lambda choice: _bound(choice, (">=", ">", "==")) or Version("0"))
    clauses = [
        str(clause).replace("==", ">=").removesuffix(".*") for clause in choices[0] if clause.operator[0] in ">="
    ]
    for below, above in pairwise(choices):
        end, start = _bound(below, ("<",)), _bound(above, (">=", "=="))
        if end and start and end.major == start.major:
            clauses += [f"!={end.major}.{minor}.*" for minor in range(end.minor + bool(end.micro), start.minor)]
        elif end and start:
            clauses += [f"!={major}.*" for major in range(end.major + bool(end.minor), start.major)]
    clauses += [str(clause) for clause in choices[-1] if clause.operator[0] == "<"]
    return ",".join(clauses)


def _bound(versions: SpecifierSet, operators: tuple[str, ...]) -> Version | None:
    return next(
        (Version(clause.version.removesuffix(".*")) for clause in versions if clause.operator in operators), None
    )


def _one_range(text: str) -> str:
    text = re.sub(r"(?<=[\d*])\s+(?=[<>!=])", ",", text.strip()).replace(" ", "")
    text = re.sub(r"(\^|~(?!=))(\d[\w.]*)(\+[\w.]+)?", _caret_or_tilde, text)
    return "" if text == "*" else re.sub(r"^=?(?=\d)", "==", text)


def _caret_or_tilde(match: re.Match[str]) -> str:
    """A caret keeps the first part that is not zero, and a tilde keeps the minor."""
    parts = [int(part) for part in re.findall(r"\d+", match[2])[:3]]
    if match[1] == "^":
        kept = next((place for place, part in enumerate(parts) if part), len(parts) - 1)
    else:
        kept = min(1, len(parts) - 1)
    upper = [*parts[:kept], parts[kept] + 1]
    return f">={match[2]},<{'.'.join(map(str, upper))}"
