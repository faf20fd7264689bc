"""HTTP with bounded waits and retries, and errors that carry no credentials."""

import os
import re
from collections.abc import Callable
from typing import IO, TypeVar
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry
from requests.exceptions import ChunkedEncodingError, ContentDecodingError

from envbuild import __version__
from envbuild.core.secrets import redact
from envbuild.world.settings import Settings

BODY_ATTEMPTS = 3
T = TypeVar("T")


class CutShort(requests.RequestException):
    """An answer that ended properly and is not whole."""


def timeout() -> tuple[float, float]:
    """To connect, and between bytes. uv reads the same variable."""
    given = os.environ.get("UV_HTTP_TIMEOUT", "")
    between_bytes = int(given) if re.fullmatch(r"[1-9]\d{0,5}", given) else 60
    return 10, between_bytes


class _Session(requests.Session):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._logins = {host: (user, password) for host, user, password in settings.logins}
        self.verify = settings.ca_bundle or True
        self.proxies = dict.fromkeys(("http", "https"), settings.proxy) if settings.proxy else {}

    def prepare_request(self, request: requests.Request) -> requests.PreparedRequest:
        """An index's files need the login of its pages."""
        request.auth = request.auth or self.auth or self._logins.get(urlsplit(request.url).hostname or "")
        return super().prepare_request(request)


def session(settings: Settings, retries: int = 4) -> requests.Session:
    """Busy or failing servers are tried again. A host that cannot be reached is reported at once."""
    retry = Retry(
        total=retries,
        connect=0,
        read=2,
        other=0,
        backoff_factor=0.3,
        status_forcelist=(429, 500, 502, 503, 504),
        respect_retry_after_header=False,  # a registry may ask for hours
        raise_on_status=False,
    )
    made = _Session(settings)
    made.headers["User-Agent"] = f"envbuild/{__version__}"
    for scheme in ("http://", "https://"):
        made.mount(scheme, HTTPAdapter(max_retries=retry))
    return made


def whole(fetch: Callable[[], T]) -> T:
    """The session retries only until an answer starts. This fetches again if its body stalls or breaks off."""
    for _ in range(BODY_ATTEMPTS - 1):
        try:
            return fetch()
        except requests.RequestException as error:
            if not _broke_off(error):
                raise
    return fetch()


def download(session: requests.Session, url: str, file: IO[bytes]) -> None:
    def fetch() -> None:
        file.seek(0)
        file.truncate()
        with session.get(url, stream=True, timeout=timeout()) as response:
            response.raise_for_status()
            file.writelines(response.iter_content(1 << 20))

    whole(fetch)
    file.seek(0)


def _broke_off(error: Exception) -> bool:
    stalled = bool(error.args) and type(error.args[0]).__name__ == "ReadTimeoutError"
    return stalled or isinstance(error, CutShort | ChunkedEncodingError | ContentDecodingError)


def reason(error: Exception) -> str:
    """The useful part of a nested `requests` error."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "no answer in time"
    if _broke_off(error):
        return "its answer was cut short"
    inner = re.search(r"\[(?:Errno -?\d+|SSL[^]]*)\] ([^\"')(]+)", str(error))
    return inner[1].strip() if inner else redact(str(error))
