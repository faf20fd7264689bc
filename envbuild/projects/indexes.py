"""The indexes that uv, Poetry, PDM, Rye and Pipenv projects name, and which packages each may supply."""

from typing import Any

from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact, with_login
from envbuild.projects.buildfiles import parse_toml
from envbuild.projects.project import Reading, Sourced, beside, requirement, sha256s
from envbuild.projects.variables import expand

_PUBLIC = "pypi"  # the default index, which this machine may reach through a mirror


def read_uv_toml(reading: Reading, dependency_file: str) -> None:
    """uv takes a project's indexes from the uv.toml beside its files too."""
    path = beside(dependency_file, "uv.toml")
    if path in reading.texts or (text := reading.optional_text(path)) is None:
        return
    settings, indexes = parse_toml(text, reading.shown(path)), NamedIndexes(reading, path)
    try:
        indexes.read_uv(settings)
        indexes.read_uv(settings.get("pip", {}))
    except (TypeError, AttributeError, KeyError):
        message = f"{reading.shown(path)} does not list its indexes as uv reads them."
        raise BadInput(message, "Write each under [[index]].") from None


class NamedIndexes:
    def __init__(self, reading: Reading, path: str) -> None:
        self._reading, self._path, self._origin = reading, path, reading.shown(path)
        self._urls = {_PUBLIC: ""}
        self._pages: set[str] = set()

    def read_uv(self, settings: dict[str, Any]) -> None:
        """Its default index comes after the others, wherever it is listed."""
        rows = [*settings.get("index", []), *({"url": url} for url in settings.get("extra-index-url", []))]
        rows += [{"url": url, "format": "flat"} for url in settings.get("find-links", [])]
        if "index-url" in settings:
            rows.append({"url": settings["index-url"], "default": True})
        for row in sorted(rows, key=lambda row: bool(row.get("default"))):
            url = self._named(row, is_page=row.get("format") == "flat")
            if not row.get("explicit"):
                self._search(url, instead_of_default=bool(row.get("default")))

    def read_poetry(self, rows: list[dict[str, Any]]) -> None:
        """A primary source replaces the default index, unless that is listed too."""
        keeps_default = any("url" not in row for row in rows)
        for row in rows:
            if "url" not in row:
                continue
            url = self._named(row, is_page=row["url"].endswith(".html"))
            implied = "secondary" if row.get("secondary") else "primary"
            priority = row.get("priority", implied)
            if priority in ("primary", "default") or (priority != "explicit" and url in self._pages):
                self._search(url, instead_of_default=not keeps_default)
            elif priority != "explicit" and self._is_served(url):
                self._reading.last_indexes.append(url)

    def read_pdm(self, rows: list[dict[str, Any]], default: str = _PUBLIC) -> None:
        """Rye's are of the same form. The one that is called `default` replaces the default index."""
        for row in sorted(rows, key=lambda row: row.get("name") == default):
            url = self._named(row, is_page=row.get("type", "").startswith("find"))
            self._search(url, instead_of_default=row.get("name") == default)

    def read_pipenv(self, rows: list[dict[str, Any]]) -> None:
        """Only the first is searched for a package that names none. Its address counts, whatever it is called."""
        urls = [self._named(row) for row in rows]
        for url in urls[:1]:
            self._search(url, instead_of_default=True)

    def take(self, package: str, index: str, marker: str = "") -> None:
        """The package comes from that index and no other. `index` is a name or an address."""
        url = self._urls.get(index.lower())
        if url is None and "://" not in index:
            message = f"{self._origin} takes {package} from an index called {index!r}, which it does not list."
            raise BadInput(message, "Correct the name, or list that index in the same file.")
        if url is None:
            url = self._named({"url": index})
        if marker:
            requirement(f"{package} ; {marker}", self._origin)
        self._reading.sourced.append(Sourced(canonicalize_name(package), url, self._origin, url in self._pages, marker))

    def take_as_locked(self, package: str, url: str, hashes: list[str]) -> None:
        """A lock names whichever mirror its author used. One that the project names too is meant as it stands."""
        reading, url = self._reading, self._named({"url": url})
        named = [redact(place).rstrip("/") for place in (*reading.indexes, *reading.last_indexes, *reading.pages)]
        is_page = url.endswith(".html") or url.rstrip("/") in (redact(page).rstrip("/") for page in reading.pages)
        mirrored = () if url.rstrip("/") in named else sha256s(hashes)
        reading.sourced.append(Sourced(package, url, self._origin, is_page, unless_public=mirrored))

    def _named(self, row: dict[str, Any], is_page: bool = False) -> str:
        name, variables = row.get("name", ""), self._reading.variables
        url = with_login(name, expand(row["url"], variables, self._origin), variables)
        self._urls[name.lower()] = url
        if is_page:
            self._pages.add(url)
        return url

    def _is_served(self, url: str) -> bool:
        return self._reading.is_served(url, self._path, self._origin, url in self._pages)

    def _search(self, url: str, instead_of_default: bool) -> None:
        if not self._is_served(url):
            return
        if url in self._pages:
            self._reading.pages.append(url)
            return
        self._reading.indexes.append(url)
        if instead_of_default:
            self._reading.instead_of_default.append(url)
