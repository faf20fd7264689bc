"""A project's own lock: uv.lock, poetry.lock, pylock.toml or Pipfile.lock, and the Pipfile beside the last."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import product
from typing import Any, NamedTuple
from urllib.parse import parse_qs, unquote, urlsplit

from packaging.markers import InvalidMarker, Marker
from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput, syntax_fix
from envbuild.core.markers import linux_with
from envbuild.core.versions import OCI_CPUS
from envbuild.projects.buildfiles import parse_toml
from envbuild.projects.indexes import NamedIndexes
from envbuild.projects.project import Reading, Sourced, beside
from envbuild.projects.pyproject import read_pyproject
from envbuild.projects.requirements_txt import read_line, read_local
from envbuild.projects.sources import archive_link, as_line, by_name, git_link
from envbuild.projects.variables import expand
from envbuild.world.wheel_names import Link


@contextmanager
def _as_its_tool_writes_it(origin: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, AttributeError, KeyError, InvalidMarker):
        raise BadInput(f"{origin} is not as its tool writes it.", "Lock it again with that tool.") from None


class _Locked(NamedTuple):
    """One package of a uv.lock or a poetry.lock. At most one of `link`, `folder` and `index` is set."""

    hashes: list[str]
    link: str = ""
    folder: str = ""
    editable: bool = False
    index: str = ""  # type: ignore[assignment]


def read_uv_lock(reading: Reading, path: str) -> None:
    _read_beside_pyproject(reading, path, _from_uv)


def read_poetry_lock(reading: Reading, path: str) -> None:
    _read_beside_pyproject(reading, path, _from_poetry)


def _read_beside_pyproject(reading: Reading, path: str, parse: Callable[[dict[str, Any]], _Locked]) -> None:
    """These lock every extra and platform, so pyproject.toml says which of their packages are wanted."""
    origin, manifest = reading.shown(path), beside(path, "pyproject.toml")
    document = parse_toml(reading.text(path), origin)
    reading.text(manifest, origin)
    read_pyproject(reading, manifest)
    indexes = NamedIndexes(reading, path)
    in_folders: dict[str, _Locked] = {}
    with _as_its_tool_writes_it(origin):
        older = by_name(document.get("metadata", {}).get("files", {}))  # before Poetry 1.3
        for package in document.get("package", []):
            name, markers = canonicalize_name(package["name"]), package.get("resolution-markers", [])
            if isinstance(package.get("markers"), str):  # Poetry's
                markers = [package["markers"]]
            if markers and not any(_could_hold_on_linux(marker, reading) for marker in markers):
                continue
            locked = parse({"files": older.get(name, []), **package})
            if locked.folder:
                in_folders[name] = locked
            elif locked.link:
                reading.lock_link(name, expand(locked.link, reading.variables, origin), origin, locked.hashes)
            else:
                reading.lock(name, package["version"], origin, locked.hashes)
            if locked.index:
                indexes.take_as_locked(name, locked.index, locked.hashes)
    # What a package in the project's tree requires by name alone can be in the tree too.
    while wanted := [dependency for dependency in reading.requirements if dependency.name in in_folders]:
        locked = in_folders.pop(wanted[0].name)
        if all(local.name != wanted[0].name for local in reading.locals):
            read_local(reading, beside(path, locked.folder), origin, locked.editable, [*wanted[0].requirement.extras])
    reading.private += in_folders


def _could_hold_on_linux(text: str, reading: Reading) -> bool:
    """The resolver settles the Python, and the request the extras."""
    if re.search(r"\bextra\b", text):
        return True
    marker = Marker(text)
    systems = product(OCI_CPUS, reading.matrix.pythons)
    return any(marker.evaluate(linux_with(cpu, python)) for cpu, python in systems)


def _from_uv(package: dict[str, Any]) -> _Locked:
    source = package.get("source", {})
    hashes = [file["hash"] for file in (package.get("sdist", {}), *package.get("wheels", [])) if "hash" in file]
    if "git" in source:
        parts = urlsplit(source["git"])
        folder = parse_qs(parts.query).get("subdirectory", [""])[0]
        return _Locked([], git_link(parts._replace(query="", fragment="").geturl(), parts.fragment, folder))
    if "url" in source:
        return _Locked(hashes, archive_link(source["url"], source.get("subdirectory")))
    folder = next((source[key] for key in ("editable", "virtual", "directory", "path") if key in source), "")
    return _Locked(hashes, folder=folder, editable="directory" not in source, index=source.get("registry", ""))


def _from_poetry(package: dict[str, Any]) -> _Locked:
    source, hashes = package.get("source", {}), [file["hash"] for file in package.get("files", [])]
    kind = source.get("type")
    if kind == "git":
        return _Locked([], git_link(source["url"], source.get("resolved_reference"), source.get("subdirectory")))
    if kind == "url":
        return _Locked(hashes, archive_link(source["url"], source.get("subdirectory")))
    if kind in ("directory", "file"):
        return _Locked(hashes, folder=source["url"], editable=bool(package.get("develop")))
    return _Locked(hashes, index=source.get("url", ""))


def read_pylock(reading: Reading, path: str) -> None:
    origin = reading.shown(path)
    document = parse_toml(reading.text(path), origin)
    with _as_its_tool_writes_it(origin):
        reading.python += filter(None, [document.get("requires-python")])
        reading.offered_extras.update(map(canonicalize_name, document.get("extras", [])))
        reading.offered_groups.update(map(canonicalize_name, document.get("dependency-groups", [])))
        groups = (*reading.groups, *document.get("default-groups", []))
        for package in document["packages"]:
            name, marker = package["name"], _with_choices_made(package.get("marker", ""), reading.extras, groups)
            files = [*package.get("wheels", []), *(package[key] for key in ("sdist", "archive") if key in package)]
            hashes = [f"sha256:{file['hashes']['sha256']}" for file in files if "sha256" in file.get("hashes", {})]
            versions = f"=={package['version']}" if "version" in package else ""
            line = as_line(name, (), versions, marker, _pylock_source(package))
            read_line(reading, _with_hashes(line, hashes), path, origin)
            if "index" in package:
                NamedIndexes(reading, path).take(name, package["index"], marker)
            elif files and "archive" not in package:
                links = tuple(_as_link(file, reading, origin) for file in files)
                sourced = Sourced(canonicalize_name(name), "", origin, marker=marker, files=links)
                reading.sourced.append(sourced._replace(unless_public=tuple(hashes)))


def _as_link(file: dict[str, Any], reading: Reading, origin: str) -> Link:
    url = expand(file.get("url") or file["path"], reading.variables, origin)
    filename = file.get("name") or unquote(url.rpartition("/")[2])
    return Link(filename, url, sha256=file.get("hashes", {}).get("sha256", ""))


def _with_hashes(line: str, hashes: list[str]) -> str:
    return " --hash=".join([line, *hashes])


def _pylock_source(package: dict[str, Any]) -> dict[str, Any]:
    if vcs := package.get("vcs"):
        return {"git": vcs["url"], "rev": vcs["commit-id"], "subdirectory": vcs.get("subdirectory")}
    return dict(package.get("directory") or package.get("archive") or {})


def _with_choices_made(marker: str, extras: tuple[str, ...], groups: tuple[str, ...]) -> str:
    """Only a lock's markers may ask which extras and groups were chosen, so those parts become plain truths."""

    def decided(match: re.Match[str]) -> str:
        name, negation, kind = match.groups()
        chosen = extras if kind == "extras" else groups
        holds = canonicalize_name(name) in map(canonicalize_name, chosen)
        if negation:
            holds = not holds
        return "os_name == 'posix'" if holds else "os_name != 'posix'"

    return re.sub(r"""['"]([\w.-]+)['"]\s+(not\s+)?in\s+(extras|dependency_groups)""", decided, marker)


def read_pipfile(reading: Reading, path: str) -> None:
    origin = reading.shown(path)
    document = parse_toml(reading.text(path), origin)
    with _as_its_tool_writes_it(origin):
        tables = {"": document.get("packages", {}), "dev": document.get("dev-packages", {})}
        _read_pipenv(reading, path, tables, document.get("source", []), document.get("requires", {}))


def read_pipfile_lock(reading: Reading, path: str) -> None:
    origin, text = reading.shown(path), reading.text(path)
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise BadInput(f"{origin} is not valid JSON.", syntax_fix(text, "Run `pipenv lock` again.")) from None
    with _as_its_tool_writes_it(origin):
        tables, about = {"": document["default"], "dev": document.get("develop", {})}, document.get("_meta", {})
        _read_pipenv(reading, path, tables, about.get("sources", []), about.get("requires", {}))


def _read_pipenv(
    reading: Reading, path: str, tables: dict[str, Any], indexes: list[dict[str, str]], requires: dict[str, str]
) -> None:
    origin = reading.shown(path)
    if python := requires.get("python_version"):
        reading.python.append(f"=={python}.*")
    named = NamedIndexes(reading, path)
    named.read_pipenv(indexes)
    reading.offered_groups.add("dev")
    for group in ("", *reading.groups):
        for name, value in tables.get(group, {}).items():
            table: dict[str, Any] = {"version": value} if isinstance(value, str) else value
            versions = re.sub(r"^(?=\d)", "==", table.get("version", "*")).removeprefix("*")
            markers = [f"{key} {table[key]}" for key in ("sys_platform", "platform_system", "os_name") if key in table]
            marker = " and ".join(f"({clause})" for clause in (table.get("markers"), *markers) if clause)
            line = as_line(name, table.get("extras", ()), versions, marker, table)
            read_line(reading, _with_hashes(line, table.get("hashes", [])), path, origin)
            if "index" in table:
                named.take(name, table["index"])
