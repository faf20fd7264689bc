"""Wheels of extensions that were built by others, on an index with a folder for each CUDA."""

import re
from email.parser import BytesHeaderParser
from typing import NamedTuple
from urllib.parse import unquote

from packaging import tags
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from envbuild.core.errors import Unknown
from envbuild.core.markers import linux_with
from envbuild.core.secrets import redact
from envbuild.core.versions import numbers, series, version, within
from envbuild.folder.pins import Pin, Pins
from envbuild.resolve.resolver import Resolver
from envbuild.stack.plan import Plan
from envbuild.world.index import Index
from envbuild.world.wheel_names import Link

# As in +cu.12.8.torch.2.10, or in the earlier +cu12.8torch2.10.0cxx11abiTRUE.
_TORCH = re.compile(r"torch\.?(\d+\.\d+)")
_ABI = re.compile(r"cxx11\.?abi\.?(true|false)")


class Unsuited(Exception):
    """No published wheel can be taken. The text says why."""


class PublishedWheel(NamedTuple):
    link: Link
    version: str
    torch: str  # the series that it was built against
    is_locked: bool = False

    @property
    def release(self) -> str:
        return version(self.version).public


class Published:
    def __init__(self, plan: Plan, glibc: str, resolver: Resolver) -> None:
        self._plan, self._extensions = plan, resolver.matrix.extensions
        root = plan.wanted.request.prebuilt_index or self._extensions.rules.published
        self._index = Index(f"{root.rstrip('/')}/{plan.stack.build.variant}", resolver.uv.settings)
        self._torch = plan.stack.build.version
        cpu = plan.wanted.platform.cpu
        systems = [f"manylinux_2_{minor}_{cpu}" for minor in range(numbers(glibc)[1], 4, -1)]
        systems += [f"manylinux2014_{cpu}", f"linux_{cpu}"]
        abi = "cp" + plan.python.replace(".", "")
        self._tags = set(tags.cpython_tags(numbers(plan.python), [abi, f"{abi}m"], systems))

    def offers(self, name: str, locked: Pin | None) -> list[PublishedWheel]:
        """The wheels that suit the stack, newest first. One that the folder has locked stays ahead of them."""
        kept = self._kept(locked)
        try:
            links = self._index.links(name)
        except Unknown as error:
            if kept:
                return kept
            raise Unsuited(error.finding.message.rstrip(".")) from None
        loadable = []
        for link in links:
            if not link.yanked and (offer := self._offer(link)):
                loadable.append(offer)
        suited = sorted(filter(self._suits, loadable), key=lambda offer: version(offer.version), reverse=True)
        if kept or suited:
            return kept + suited
        why = f"{self._index.url} has no wheel of it for torch {series(self._torch)} on Python {self._plan.python}"
        if others := {offer.torch for offer in loadable} - {series(self._torch)}:
            why += f", only for torch {', '.join(sorted(others, key=numbers))}"
        raise Unsuited(why)

    def pin(self, offer: PublishedWheel, source: Pin, pins: Pins) -> Pin:
        """A pin that replaces `source`. The other pins must be what the wheel requires."""
        link = offer.link
        if redact(link.url) != link.url or not re.fullmatch(r"https?://[\w.:\[\]/~%+-]+", link.url, re.ASCII):
            raise Unsuited("the wheel's address holds a login or a query, which the lock cannot")
        try:
            if not offer.is_locked:
                self._require_met(offer, pins)
            hashes = (f"sha256:{self._index.sha256(link)}",)
        except Unknown as error:
            raise Unsuited(error.finding.message.rstrip(".")) from None
        return Pin(source.name, url=link.url, hashes=hashes, via=source.via, source=self._index.url, wheel=link.url)

    def _kept(self, locked: Pin | None) -> list[PublishedWheel]:
        if not locked or locked.source != self._index.url or not locked.hashes:
            return []
        filename = unquote(locked.url.rpartition("/")[2])
        offer = self._offer(Link(filename, locked.url, sha256=locked.hashes[0].removeprefix("sha256:")))
        return [offer._replace(is_locked=True)] if offer and self._suits(offer) else []

    def _offer(self, link: Link) -> PublishedWheel | None:
        """The link as a wheel for the image's Python and platform that names its torch, or None."""
        try:
            _, number, _, its_tags = parse_wheel_filename(link.filename)
        except InvalidWheelFilename:
            return None
        torch = _TORCH.search(number.local or "")
        if not torch or self._tags.isdisjoint(its_tags):
            return None
        return PublishedWheel(link, str(number), torch[1])

    def _suits(self, offer: PublishedWheel) -> bool:
        """A wheel that names no ABI has that of torch's own build for its CUDA."""
        abi = _ABI.search(offer.version)
        if abi and (abi[1] == "true") != self._extensions.has_cxx11_abi(self._torch, self._plan.stack.cuda):
            return False
        return offer.torch == series(self._torch)

    def _require_met(self, offer: PublishedWheel, pins: Pins) -> None:
        with self._index.open(offer.link) as wheel:
            names = [name for name in wheel.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name)]
            content = wheel.read(names[0]) if names else b""
            metadata = BytesHeaderParser().parsebytes(content)
        if (metadata["Version"] or "").lower() not in (offer.version, offer.release):
            raise Unsuited(f"{offer.link.filename} calls itself another version, so it would not install")
        system = linux_with(self._plan.wanted.platform.cpu, self._plan.python)
        for line in metadata.get_all("Requires-Dist", []):
            try:
                needed = Requirement(line)
            except InvalidRequirement:
                raise Unsuited(f"{offer.link.filename} has a requirement that cannot be read") from None
            if needed.marker and not needed.marker.evaluate(system):
                continue
            pin = pins.get(canonicalize_name(needed.name))
            if not pin or (pin.version and not within(pin.version, str(needed.specifier))):
                raise Unsuited(f"its published wheel requires {needed}, which the lock does not have")
