"""Locked packages: read from uv's output, and written as a requirements file."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from envbuild.core.secrets import redact


class Pin(NamedTuple):
    name: str
    version: str = ""
    url: str = ""  # set where it comes from a link or a repository, not an index
    hashes: tuple[str, ...] = ()
    via: tuple[str, ...] = ()
    source: str = ""  # its index, if not the default; for a link, the link as it was asked for
    # Known only in the run that resolves it. requirements.lock does not hold these.
    wheel: str = ""  # one that the image can install
    sdist: str = ""  # its source archive, if it has no such wheel
    ranges: tuple[str, ...] = ()  # those of its requirements that name releases
    marker: str = ""  # only in a lock for several systems

    @property
    def requirement(self) -> str:
        return f"{self.name} @ {self.url}" if self.url else f"{self.name}=={self.version}"


Pins = dict[str, Pin]


def parse_pins(text: str) -> Pins:
    pins = {}
    for entry in re.split(r"\n(?=\S)", text):
        head = re.match(r"([a-z0-9][\w.-]*)(?:\[.*?\])?(?:==(\S+)| @ (\S+))", entry)
        if not head:
            continue
        name, version, url = head.groups(default="")
        index = re.search(r"# from (\S+)", entry)
        source = redact(index[1]) if index else ""
        if not url:
            source = source.rstrip("/")
        pins[name] = Pin(
            name,
            version=version,
            url=url,
            hashes=tuple(re.findall(r"--hash=(sha256:[0-9a-f]{64})", entry)),
            via=tuple(re.findall(r"# (?:via|  )\s*([a-z0-9][\w.-]*)$", entry, re.M)),
            source=source,
        )
    return pins


def format_pins(pins: Iterable[Pin], comment: str, sources: Iterable[str] = ()) -> str:
    lines = [f"# {comment}", *sources]
    for pin in sorted(pins):
        requirement = f"{pin.requirement} ; {pin.marker}" if pin.marker else pin.requirement
        lines.append(" \\\n".join([requirement, *(f"    --hash={digest}" for digest in sorted(pin.hashes))]))
        lines += [f"    # via {name}" for name in pin.via]
        if pin.url and pin.source:
            lines.append(f"    # from {pin.source}")
    return "\n".join(lines) + "\n"


def needed_by(pins: Pins, roots: Iterable[str]) -> set[str]:
    """The roots and everything that they require."""
    requires: dict[str, list[str]] = {}
    for pin in pins.values():
        for name in pin.via:
            requires.setdefault(name, []).append(pin.name)
    needed, unvisited = set(), [name for name in roots if name in pins]
    while unvisited:
        needed.add(name := unvisited.pop())
        unvisited += requires.pop(name, [])
    return needed


class Move(NamedTuple):
    name: str
    before: str | None
    after: str | None

    def as_json(self) -> dict[str, str | None]:
        return {"name": self.name, "from": self.before, "to": self.after}


def moves(before: Pins, after: Pins) -> list[Move]:
    def at(pins: Pins, name: str) -> str | None:
        pin = pins.get(name)
        return pin and (pin.version or pin.url)

    every = [Move(name, at(before, name), at(after, name)) for name in sorted({*before, *after})]
    return [move for move in every if move.before != move.after]
