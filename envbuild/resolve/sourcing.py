"""Holding uv to the one place that a package may come from.

uv takes a package from the first index that has a page for it, even an empty one. So each such package gets a page in
a folder that is searched first, with the links that its own place has. No other index is ever asked for it.
"""

import html
import tempfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.markers import Marker

from envbuild.core.errors import BadInput, EnvbuildError
from envbuild.core.markers import linux_with
from envbuild.projects.project import Sourced
from envbuild.world.wheel_names import Link

if TYPE_CHECKING:
    from envbuild.resolve.uv import Uv


def select_applicable(sourced: Iterable[Sourced], python: str, cpu: str) -> dict[str, Sourced]:
    system = linux_with(cpu, python)
    held: dict[str, Sourced] = {}
    for source in sourced:
        if not source.marker or Marker(source.marker).evaluate(system):
            held.setdefault(source.name, source)
    return held


def list_files(source: Sourced, uv: "Uv") -> list[Link]:
    if not source.place.startswith(("http://", "https://")) and source.place:
        message = f"{source.origin} takes {source.name} from {source.place}, which an image build cannot reach."
        raise BadInput(message, "Serve it over http or https.")
    if source.files:
        return list(source.files)
    if source.is_page:
        return [link for link in uv.index_at(source.url).page(source.url) if link.package == source.name]
    return uv.index_at(source.url).links(source.name)


class BoundPages:
    def __init__(self, uv: "Uv") -> None:
        self._uv, self._scratch = uv, tempfile.TemporaryDirectory(prefix="envbuild-")
        self._folders: dict[tuple[Sourced, ...], Path] = {}
        self._files: dict[Sourced, list[Link]] = {}

    def indexes(self, sources: Iterable[Sourced]) -> list[dict[str, object]]:
        """The sources as entries of uv's configuration. Only the default index is dated."""
        listed = tuple(sources)
        if listed not in self._folders:
            self._folders[listed] = self._write(listed)
        folder = self._folders[listed]
        return [{"url": str(folder / "default")}, {"url": str(folder / "other"), "exclude-newer": False}]

    def _write(self, sources: tuple[Sourced, ...]) -> Path:
        folder = Path(self._scratch.name, str(len(self._folders)))
        for kind in ("default", "other"):
            (folder / kind).mkdir(parents=True)
        unread = [source for source in sources if source not in self._files]
        with ThreadPoolExecutor(8) as pool:
            self._files.update(zip(unread, pool.map(self._files_or_none, unread), strict=True))
        for source in sources:
            kind = "other" if source.place else "default"
            page = folder / kind / source.name / "index.html"
            page.parent.mkdir()
            page.write_text("\n".join(["<html>", *map(_anchor, self._files[source])]), encoding="utf-8")
        return folder

    def _files_or_none(self, source: Sourced) -> list[Link]:
        """The project may not need this package. If uv asks for it, its place is asked again and the error raised."""
        try:
            return list_files(source, self._uv)
        except EnvbuildError:
            return []


def _anchor(link: Link) -> str:
    fragment = f"#sha256={link.sha256}" if link.sha256 else ""
    attributes = {
        "href": link.url + fragment,
        "data-requires-python": link.requires_python,
        "data-upload-time": link.uploaded,
    }
    if link.yanked:
        attributes["data-yanked"] = "true"
    written = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items() if value)
    return f"<a {written}>{html.escape(link.filename)}</a>"
