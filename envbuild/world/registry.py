"""Asking a registry for an image's digest, as the OCI distribution specification describes."""

import hashlib
import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import requests

from envbuild.core.errors import BadInput
from envbuild.core.reference import HUB, Reference
from envbuild.core.versions import Platform
from envbuild.world import http
from envbuild.world.settings import Settings

TIMEOUT = (3, 20)
MANIFESTS = (
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
    "application/vnd.oci.image.manifest.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
)


class Unavailable(Exception):
    """The registry gave no digest. The text says why."""


class Pinned(NamedTuple):
    digest: str  # of the multi-platform index, where there is one
    created: str


class RegistryAddress(NamedTuple):
    """A repository, in its own registry or in a mirror."""

    host: str
    repository: str
    plain: bool = False  # it is served without TLS
    path: str = ""  # what comes before /v2

    @property
    def url(self) -> str:
        host = "registry-1.docker.io" if self.host == HUB else self.host
        loopback = re.fullmatch(r"(localhost|127(\.\d+){3}|\[::1\])(:\d+)?", host)
        scheme = "http" if loopback or self.plain else "https"
        return f"{scheme}://{host}{self.path}/v2/{self.repository}"


def pin(
    reference: Reference,
    platform: Platform,
    settings: Settings,
    mirrors: Callable[[Reference], list[RegistryAddress]] = lambda _: [],
) -> Pinned:
    """From the registry itself or, if that gives none, from the first mirror that does."""
    own = RegistryAddress(reference.host, reference.repository)
    try:
        return _pin_at(own, reference.tag, platform, settings)
    except Unavailable as error:
        reasons = [str(error)]
    for place in mirrors(reference):
        if place.url == own.url:
            continue
        try:
            return _pin_at(place, reference.tag, platform, settings)
        except Unavailable as error:
            reasons.append(f"its mirror {error}")
    raise Unavailable("; ".join(dict.fromkeys(reasons)))


def _pin_at(place: RegistryAddress, tag: str, platform: Platform, settings: Settings) -> Pinned:
    try:
        return _Repository(place, settings).pin(tag, platform)
    except requests.RequestException as error:
        raise Unavailable(f"{place.host}: {http.reason(error)}") from None
    except (KeyError, TypeError, ValueError, AttributeError):
        raise Unavailable(f"{place.host} did not answer as a registry does") from None


class _Repository:
    def __init__(self, place: RegistryAddress, settings: Settings) -> None:
        self.place, self.settings = place, Settings(ca_bundle=settings.ca_bundle)
        self.session = http.session(self.settings, retries=3)
        self.session.headers["Accept"] = ", ".join(MANIFESTS)

    def pin(self, tag: str, platform: Platform) -> Pinned:
        body = self._get(f"manifests/{tag or 'latest'}")
        manifest = json.loads(body)
        if "manifests" in manifest:
            offered = {_platform(entry.get("platform", {})): entry["digest"] for entry in manifest["manifests"]}
            self._require(platform, list(offered))
            manifest = json.loads(self._get(f"manifests/{offered[platform.oci]}"))
        config = json.loads(self._get(f"blobs/{manifest['config']['digest']}"))
        self._require(platform, [_platform(config)])
        return Pinned("sha256:" + hashlib.sha256(body).hexdigest(), config.get("created", ""))

    def _require(self, platform: Platform, offered: list[str]) -> None:
        if platform.oci not in offered:
            message = f"The base image has no {platform.oci} build, only {', '.join(offered)}."
            raise BadInput(message, "Give another --base-image.")

    def _get(self, path: str) -> bytes:
        fetch = partial(self.session.get, f"{self.place.url}/{path}", timeout=TIMEOUT)
        response = http.whole(fetch)
        if response.status_code == 401:
            self._log_in(response.headers.get("WWW-Authenticate", ""))
            response = http.whole(fetch)
        hints = {401: "`docker login` may help", 404: "it has no such image", 429: "its rate limit is used up"}
        if response.status_code in hints:
            raise Unavailable(f"{self.place.host}: HTTP {response.status_code}; {hints[response.status_code]}")
        response.raise_for_status()
        return response.content

    def _log_in(self, challenge: str) -> None:
        login = _docker_login(self.place.host)
        basic = (login["username"], login.get("password", "")) if login.get("username") else None
        if not challenge.lower().startswith("bearer"):
            self.session.auth = basic
            return
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        query = {"service": fields.get("service"), "scope": f"repository:{self.place.repository}:pull"}
        with http.session(self.settings, retries=3) as session:
            if login.get("identitytoken"):
                form = {
                    **query,
                    "grant_type": "refresh_token",
                    "client_id": "envbuild",
                    "refresh_token": login["identitytoken"],
                }
                response = session.post(fields["realm"], data=form, timeout=TIMEOUT)
            else:
                response = session.get(fields["realm"], params=query, auth=basic, timeout=TIMEOUT)
        response.raise_for_status()
        token = response.json().get("token") or response.json()["access_token"]

        def bearer(request: requests.PreparedRequest) -> requests.PreparedRequest:
            request.headers["Authorization"] = f"Bearer {token}"
            return request

        self.session.auth = bearer


def _platform(fields: dict[str, Any]) -> str:
    return f"{fields.get('os', 'unknown')}/{fields.get('architecture', 'unknown')}"


def _docker_login(host: str) -> dict[str, str]:
    """What `docker login` stored, credential helpers included."""
    from docker import auth, errors

    try:
        stored = auth.load_config().resolve_authconfig(host) or {}
    except errors.DockerException:  # a helper that is not installed: public images need no login
        return {}
    return {key.lower(): value for key, value in stored.items() if value}
