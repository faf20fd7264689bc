"""pyproject.toml: dependencies, extras and groups, as the standards and the usual tools write them."""

import posixpath
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.errors import ExceptionGroup
from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.core.markers import LINUX
from envbuild.projects.buildfiles import parse_toml
from envbuild.projects.indexes import NamedIndexes
from envbuild.projects.poetry import (
    poetry_extras,
    poetry_groups,
    poetry_lines,
    poetry_marker,
    poetry_range,
    poetry_tables,
)
from envbuild.projects.project import Reading, beside, requirement
from envbuild.projects.requirements_txt import add_local, read_line, read_local, read_requirements
from envbuild.projects.sources import as_line, as_list, by_name, links_of

_MAX_MEMBER_DEPTH = 3


def read_pyproject(reading: Reading, path: str) -> None:
    try:
        _Pyproject(reading, path, {}).read(reading.extras, reading.groups)
    except (TypeError, AttributeError, KeyError, ValueError, ExceptionGroup):
        message = f"{reading.shown(path)} does not list its dependencies as the standard says."
        raise BadInput(message, "Each is a list of strings, and no group includes itself.") from None
    except RecursionError:
        message = f"{reading.shown(path)} has groups or extras that include one another too deeply."
        raise BadInput(message, "Flatten them.") from None


def read_setup(reading: Reading, path: str) -> None:
    """setup.py and setup.cfg, with a pyproject.toml that may lie beside them."""
    read_local(reading, posixpath.dirname(path) or ".", reading.shown(path), True, None)


class _Pyproject:
    def __init__(self, reading: Reading, path: str, workspace: dict[str, "_Pyproject"]) -> None:
        self.reading, self.path, self.origin = reading, path, reading.shown(path)
        toml = parse_toml(reading.text(path), self.origin)
        self.table, self.tool = toml.get("project", {}), toml.get("tool", {})
        self.poetry, self.uv = self.tool.get("poetry", {}), self.tool.get("uv", {})
        self.name = canonicalize_name(self.table.get("name") or self.poetry.get("name", ""))
        self.extras = by_name(poetry_extras(self.poetry) | self.table.get("optional-dependencies", {}))
        self.groups = by_name(toml.get("dependency-groups", {}))
        self.other_groups = by_name(poetry_groups(self.poetry))
        if older := self.uv.get("dev-dependencies"):
            self.other_groups["dev"] = [*self.other_groups.get("dev", []), *older]
        self.sources = by_name(self.uv.get("sources", {}))
        self.workspace = workspace
        self._root: _Pyproject | None = None  # of the workspace, if this is a member that was given by itself
        self._seen: set[str] = set()  # the extras that have been read; the empty name is the main list

    def read(self, extras: tuple[str, ...], groups: tuple[str, ...]) -> None:
        self._read_settings()
        self._read_members()
        self._read_siblings()
        self._read_extra("")
        for name in extras:
            self._read_extra(name)
        for name in dict.fromkeys(map(canonicalize_name, (*groups, *self._default_groups()))):
            standard = resolve_dependency_groups(self.groups, name) if name in self.groups else ()
            self._add([*standard, *self.other_groups.get(name, [])])
        self._read_indexes()
        self._apply_links()
        self.reading.offered_extras.update(self.extras, filter(None, self._listing_files()))
        self.reading.offered_groups.update(self.groups, self.other_groups)

    def _default_groups(self) -> list[str]:
        """The groups that `uv sync` installs, but for the development tools."""
        listed = self.uv.get("default-groups", [])
        if listed == "all":
            listed = self.groups
        return [name for name in listed if canonicalize_name(name) != "dev"]

    def _read_siblings(self) -> None:
        """A member of a workspace has the members, sources, indexes and settings of a root in a folder above."""
        if "workspace" in self.uv or not self.table:
            return
        for above in range(1, _MAX_MEMBER_DEPTH + 1):
            path = beside(self.path, "../" * above + "pyproject.toml")
            if "tool.uv.workspace" not in (self.reading.read(path) or ""):
                continue
            root = _Pyproject(self.reading, path, {})
            root._read_members()
            if self.name in root.workspace:
                root._read_settings()
                self._root = root
                self.sources = root.workspace[self.name].sources
                for member in root.workspace.values():
                    member.workspace = self.workspace
                    self.workspace.setdefault(member.name, member)
            return

    def _read_settings(self) -> None:
        reading = self.reading
        for line in self.uv.get("constraint-dependencies", []):
            reading.require(line, self.origin, constraint=True)
        for line in self.uv.get("override-dependencies", []):
            reading.override(line, self.origin)
        names = self.uv.get("exclude-dependencies", [])
        reading.private += [canonicalize_name(name) for name in names if isinstance(name, str)]

    def _read_indexes(self) -> None:
        """A source can hold for only one extra or group, so this comes when those are known."""
        indexes = NamedIndexes(self.reading, self.path)
        files = [self, *(member for member in self.workspace.values() if member is not self and member._seen)]
        for file in filter(None, (*files, self._root)):
            indexes.read_uv(file.uv)
        indexes.read_poetry(self.poetry.get("source", []))
        indexes.read_pdm(self.tool.get("pdm", {}).get("source", []))
        indexes.read_pdm(self.tool.get("rye", {}).get("sources", []), "default")
        for file in files:
            for name in file.sources:
                for source in file._chosen_sources(name):
                    if "index" in source:
                        indexes.take(name, source["index"], source.get("marker", ""))
        for name, table in poetry_tables(self.poetry):
            if "source" in table:
                indexes.take(name, table["source"], poetry_marker(table))

    def _apply_links(self) -> None:
        """A source also holds for a requirement that another file lists, such as one that setup.py reads."""
        for dependency in list(self.reading.requirements):
            is_own = any(local.name == dependency.name for local in self.reading.locals)
            has_source = dependency.name in links_of(self.tool) and self._find_source(dependency.name)
            if has_source and not is_own and not dependency.requirement.url:
                self.reading.requirements.remove(dependency)
                self._read_requirement(str(dependency.requirement))

    def _read_members(self) -> None:
        """A uv workspace's packages. They take their sources from its root too."""
        for pattern in self.uv.get("workspace", {}).get("members", []):
            for path in self.reading.matching(beside(self.path, f"{pattern}/pyproject.toml")):
                member = _Pyproject(self.reading, path, self.workspace)
                shared = {name: source for name, source in self.sources.items() if "path" not in source}
                member.sources = shared | member.sources
                self.workspace[member.name] = member
        self.workspace[self.name] = self

    def _read_extra(self, name: str) -> None:
        name = canonicalize_name(name)
        if name in self._seen:
            return
        self._seen.add(name)
        if files := self._listing_files().get(name):
            if isinstance(files, str):
                files = [files]
            for file in files:
                read_requirements(self.reading, beside(self.path, file))
        elif name:
            self._add(self.extras.get(name, []))
        else:
            self._read_main_list()

    def _read_main_list(self) -> None:
        poetry = self.poetry.get("dependencies", {})
        pythons = [self.table.get("requires-python"), poetry_range(poetry.get("python", "*"))]
        self.reading.python += filter(None, pythons)
        self._add(self.table.get("dependencies") or list(poetry_lines(poetry)))
        left_to_setup = not self.table or "dependencies" in self.table.get("dynamic", [])
        if left_to_setup and not poetry and (self.table or not (self.groups or self.workspace.keys() - {self.name})):
            read_setup(self.reading, self.path)

    def _listing_files(self) -> dict[str, Any]:
        """The requirements files that setuptools or hatch reads each extra from. The empty name is the main list."""
        dynamic = self.tool.get("setuptools", {}).get("dynamic", {})
        hook = self.tool.get("hatch", {}).get("metadata", {}).get("hooks", {}).get("requirements_txt", {})
        files = {name: table.get("file") for name, table in dynamic.get("optional-dependencies", {}).items()}
        files |= hook.get("optional-dependencies", {})
        files[""] = dynamic.get("dependencies", {}).get("file") or hook.get("files") or hook.get("filename")
        return by_name(files)

    def _add(self, entries: list[str]) -> None:
        if isinstance(entries, str):
            raise TypeError
        for entry in entries:
            if entry.startswith(("./", "/", "-e ")):
                read_line(self.reading, entry, self.path, self.origin)
            else:
                self._read_requirement(entry)

    def _read_requirement(self, entry: str) -> None:
        parsed = requirement(entry, self.origin)
        name = canonicalize_name(parsed.name)
        if member := self.workspace.get(name):
            if member is not self:
                add_local(self.reading, posixpath.dirname(member.path), self.origin, editable=True)
            for extra in ("", *sorted(parsed.extras)):
                member._read_extra(extra)
            return
        if source := self._find_source(name):
            markers = [f"({marker})" for marker in (parsed.marker, source.get("marker")) if marker]
            entry = as_line(name, parsed.extras, "", " and ".join(markers), source)
        read_line(self.reading, entry, self.path, self.origin)

    def _find_source(self, name: str) -> dict[str, Any]:
        sources = self._chosen_sources(name)
        if any("workspace" in source for source in sources):
            message = f"{self.origin}: [tool.uv.sources] takes {name} from a workspace that has no such member."
            raise BadInput(message, "Give -r the pyproject.toml at the workspace's root.")
        linked = [source for source in sources if "index" not in source and self._is_for_linux(source)]
        if len(linked) > 1:
            message = f"{self.origin}: [tool.uv.sources] takes {name} from several places."
            raise BadInput(message, "Give it one git, url or path source, or give -r the output of `uv export`.")
        # Poetry 2 keeps the requirement under [project], and where it comes from in its own table.
        linked += [table for key, table in poetry_tables(self.poetry) if canonicalize_name(key) == name]
        return next((source for source in linked if source.keys() & {"git", "url", "path"}), {})

    def _chosen_sources(self, name: str) -> list[dict[str, Any]]:
        groups = list(map(canonicalize_name, self.reading.groups))
        chosen = []
        for source in as_list(self.sources.get(name, [])):
            extra, group = (canonicalize_name(source.get(key, "")) for key in ("extra", "group"))
            if extra in ("", *self._seen) and group in ("", *groups):
                chosen.append(source)
        return chosen

    def _is_for_linux(self, source: dict[str, Any]) -> bool:
        if "marker" not in source:
            return True
        marker = requirement(f"x ; {source['marker']}", self.origin).marker
        return not marker or marker.evaluate(LINUX)
