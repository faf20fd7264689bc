"""The mirrors through which a container engine would pull an image."""

import re
from typing import Any
from urllib.parse import urlsplit

from envbuild.core.errors import Unknown
from envbuild.core.reference import HUB, Reference
from envbuild.world.engine import find_engine
from envbuild.world.registry import RegistryAddress


def engine_mirrors(reference: Reference) -> list[RegistryAddress]:
    try:
        return mirrors_in(find_engine().info, reference)
    except Unknown:  # `make` needs no engine
        return []


def mirrors_in(info: dict[str, Any], reference: Reference) -> list[RegistryAddress]:
    """`info` is what `docker info` or `podman info` prints."""
    if "registries" in info:
        return _of_podman(info["registries"] or {}, reference)
    if reference.host != HUB:  # Docker mirrors no other registry
        return []
    config = info.get("RegistryConfig") or {}
    mirrors = []
    for url in map(urlsplit, config.get("Mirrors") or []):
        host = url.netloc.rpartition("@")[2]
        mirrors.append(RegistryAddress(host, reference.repository, url.scheme == "http", url.path.rstrip("/")))
    return mirrors


def _of_podman(registries: dict[str, Any], reference: Reference) -> list[RegistryAddress]:
    """The table with the longest prefix counts. Its mirrors and its own location each stand for that prefix."""
    name = f"{reference.host}/{reference.repository}"
    prefixes = [prefix for prefix in registries if re.match(rf"{re.escape(prefix)}(/|$)", name)]
    if not prefixes:
        return []
    prefix = max(prefixes, key=len)
    table, places = registries[prefix], []
    for endpoint in (*(table.get("Mirrors") or []), table):
        by_digest_only = table.get("MirrorByDigestOnly") or endpoint.get("PullFromMirror") == "digest-only"
        if endpoint is not table and by_digest_only:  # its tags may be out of date
            continue
        host, _, repository = ((endpoint.get("Location") or prefix) + name.removeprefix(prefix)).partition("/")
        places.append(RegistryAddress(host, repository))
        if endpoint.get("Insecure"):
            places.append(RegistryAddress(host, repository, plain=True))
    return places
