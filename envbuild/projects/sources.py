"""Requirements that uv, Poetry and Pipenv write as tables, as lines that pip would read."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from typing import Any

from packaging.utils import canonicalize_name


def by_name(table: Mapping[str, Any]) -> dict[str, Any]:
    return {canonicalize_name(name): value for name, value in table.items()}


def as_list(value: Any) -> list[Any]:
    """For a key that takes one value or a list of them."""
    return value if isinstance(value, list) else [value]


def links_of(tool: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """The packages that Poetry's or uv's table under [tool] takes from a repository, a link or a folder."""
    tables = {**tool.get("poetry", {}).get("dependencies", {}), **tool.get("uv", {}).get("sources", {})}
    links: dict[str, Mapping[str, Any]] = {}
    for name, value in by_name(tables).items():
        for table in as_list(value):
            if isinstance(table, dict) and table.keys() & {"git", "url", "path"}:
                links.setdefault(name, table)
    return links


def as_line(name: str, extras: Iterable[str], versions: str, marker: str, source: Mapping[str, Any]) -> str:
    """`source` says where it comes from: a repository, a link, a folder, or else an index."""
    listed = f"[{','.join(sorted(extras))}]" if extras else ""
    if "path" in source:
        editable = "-e " if source.get("editable") or source.get("develop") else ""
        return f"{editable}{posixpath.join('.', source['path'])}{listed}"
    line = name + listed
    if "git" in source:
        revision = source.get("rev") or source.get("ref") or source.get("tag") or source.get("branch")
        line += f" @ {git_link(source['git'], revision, source.get('subdirectory'))}"
    elif url := source.get("url") or source.get("file"):
        line += f" @ {archive_link(url, source.get('subdirectory'))}"
    else:
        line += versions
    return f"{line} ; {marker}" if marker else line


def git_link(repository: str, revision: str | None, subdirectory: str | None) -> str:
    link = "git+" + re.sub(r"^([\w.-]+@[\w.-]+):/?", r"ssh://\1/", repository.removeprefix("git+"))  # as scp writes it
    if revision:
        link += f"@{revision}"
    return archive_link(link, subdirectory)


def archive_link(url: str, subdirectory: str | None) -> str:
    return f"{url}#subdirectory={subdirectory}" if subdirectory else url
