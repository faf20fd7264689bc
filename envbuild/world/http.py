"""HTTP with bounded waits and retries, and errors that carry no credentials."""

import re
from urllib.parse import urlsplit

import requests
from requests.adapters import HTTPAdapter, Retry

from envbuild import __version__
from envbuild.core.secrets import redact
from envbuild.world.settings import Settings

TIMEOUT = (10, 120)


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


def reason(error: Exception) -> str:
    """The useful part of a nested `requests` error."""
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code}"
    if isinstance(error, requests.Timeout) or "timed out" in str(error):
        return "no answer in time"
    inner = re.search(r"\[(?:Errno -?\d+|SSL[^]]*)\] ([^\"')(]+)", str(error))
    return inner[1].strip() if inner else redact(str(error))
