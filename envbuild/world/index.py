"""A package index's simple API, in its JSON and HTML forms, and wheels read through range requests."""

import hashlib
import re
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

import requests

from envbuild.core.errors import Unknown
from envbuild.core.secrets import redact
from envbuild.world import http
from envbuild.world.ranges import RemoteFile
from envbuild.world.settings import Settings
from envbuild.world.wheel_names import Link, WheelFile, parse_wheel

_JSON = "application/vnd.pypi.simple.v1+json"
_FILE = r"\.(whl|zip|egg|tar\.\w+|tgz)$"
_SIGN_IN = r"<(form|input|script)\b|http-equiv=.?refresh|\b(sign|log) in\b"


class Index:
    def __init__(self, url: str, settings: Settings, on_s3: bool = True) -> None:
        """An index that may be `on_s3` answers 403 for what it lacks. From any other, that is a refusal."""
        self.url, self.settings = url.rstrip("/"), settings
        self._lacking = (403, 404) if on_s3 else (404,)
        self._threads = threading.local()
        self._pages: dict[str, list[Link]] = {}

    def wheels(self, project: str) -> list[WheelFile]:
        """Empty if the index has no such project."""
        return [wheel for wheel in map(parse_wheel, self.links(project)) if wheel]

    def links(self, project: str) -> list[Link]:
        return self.page(f"{self.url}/{project}/")

    def listings(self, projects: Collection[str]) -> dict[str, list[Link]]:
        pool = ThreadPoolExecutor(min(8, 1 + len(projects) // 4))  # a connection costs as much as a few listings
        try:
            return dict(zip(projects, pool.map(self.links, projects), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # after a failure or Ctrl-C, the rest are not asked for

    def page(self, url: str) -> list[Link]:
        if url not in self._pages:
            self._pages[url] = self._links(url)
        return self._pages[url]

    def sha256(self, link: Link) -> str:
        """As the page gives it, or else by downloading the file."""
        if link.sha256:
            return link.sha256
        try:
            return http.whole(lambda: self._digest(link.url))
        except requests.RequestException as error:
            raise self._unreachable(link.filename, error) from None

    def _digest(self, url: str) -> str:
        digest = hashlib.sha256()
        with self._session.get(url, stream=True, timeout=http.timeout()) as response:
            response.raise_for_status()
            for block in response.iter_content(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    @contextmanager
    def open(self, wheel: WheelFile | Link) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(RemoteFile(self._session, wheel.url)) as archive:
                yield archive
        except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise self._unreachable(wheel.filename, error) from None

    def checksums(self, link: Link) -> list[tuple[str, int]]:
        """The path and CRC-32 of each file in a wheel or a source archive."""
        if link.filename.endswith((".whl", ".zip")):
            with self.open(link) as archive:
                return [(member.filename, member.CRC) for member in archive.infolist()]
        try:
            with tarfile.open(fileobj=RemoteFile(self._session, link.url)) as sources:
                files = ((member.name, sources.extractfile(member)) for member in sources if member.isfile())
                return [(path, zlib.crc32(file.read())) for path, file in files if file]
        except (OSError, EOFError, tarfile.TarError, zlib.error) as error:
            raise self._unreachable(link.filename, error) from None

    @property
    def _session(self) -> requests.Session:
        if not hasattr(self._threads, "session"):
            self._threads.session = http.session(self.settings)
        session: requests.Session = self._threads.session
        return session

    def _links(self, page: str) -> list[Link]:
        headers = {"Accept": f"{_JSON}, text/html;q=0.5"}
        try:
            response = http.whole(lambda: self._session.get(page, headers=headers, timeout=http.timeout()))
            if response.status_code in self._lacking:
                return []
            response.raise_for_status()
            if _JSON in response.headers.get("Content-Type", ""):
                links = [_json_link(file) for file in response.json()["files"]]
            else:
                links = _Anchors(response.text).links
        except (requests.RequestException, KeyError, TypeError) as error:
            raise self._unreachable("its listing", error) from None
        links = [_absolute(link, response.url) for link in links]
        if not any(re.search(_FILE, link.filename) for link in links) and _is_for_people(response, page):
            message = f"The index {redact(self.url)} gave a web page, such as one to sign in on, and no list of files."
            raise Unknown("index-unreachable", message, "Check its address, your login to it, and any proxy or VPN.")
        return links

    def _unreachable(self, what: str, error: Exception) -> Unknown:
        return Unknown(
            "index-unreachable",
            f"The index {redact(self.url)} did not give {what}: {http.reason(error)}.",
            "Check the network or proxy, or name a mirror in UV_DEFAULT_INDEX or PIP_INDEX_URL.",
        )


def links_on(page: str, address: str) -> list[Link]:
    return [_absolute(link, address) for link in _Anchors(page).links]


def _is_for_people(response: requests.Response, asked: str) -> bool:
    """A package with no files has an empty page, under its own name."""
    name = asked.rstrip("/").rpartition("/")[2]
    sent_elsewhere = bool(response.history) and name not in urlsplit(response.url).path
    return sent_elsewhere or bool(re.search(_SIGN_IN, response.text, re.I))


def _json_link(file: dict[str, Any]) -> Link:
    python, uploaded = (file.get(key) or "" for key in ("requires-python", "upload-time"))
    sha256 = (file.get("hashes") or {}).get("sha256", "")
    return Link("", file["url"], bool(file.get("yanked")), python, uploaded, sha256)


def _absolute(link: Link, page: str) -> Link:
    address = link.url if "://" in link.url else urljoin(page, link.url)
    url, _, fragment = address.partition("#")
    stated = re.fullmatch(r"sha256=([0-9a-f]{64})", fragment or f"sha256={link.sha256}")
    sha256 = stated[1] if stated else ""
    return link._replace(url=url, filename=unquote(url.partition("?")[0].rpartition("/")[2]), sha256=sha256)


class _Anchors(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self.links: list[Link] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        attributes = dict(attrs)
        if tag == "a" and (href := attributes.get("href")):
            python, uploaded = (attributes.get(f"data-{key}") or "" for key in ("requires-python", "upload-time"))
            self.links.append(Link("", href, "data-yanked" in attributes, python, uploaded))
