"""A folder's lock files, sorted by how they are installed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.lock import Lock, fingerprint
from envbuild.folder.pins import Pin, parse_pins
from envbuild.world.files import read_text


class Locks(NamedTuple):
    """Each is the text of a requirements file."""

    wheels: str
    stack: str  # those of the wheels that source packages are built against
    plain: tuple[str, ...]  # source packages
    compiled: tuple[str, ...]  # and those with CUDA code
    build_tools: str
    editable_tools: str
    conda: dict[str, list[str]]  # for each toolkit, links that end in #SHA256
    dev: str = ""

    @property
    def names(self) -> set[str]:
        return {name for text in (self.wheels, self.dev, *self.plain, *self.compiled) for name in parse_pins(text)}

    @property
    def built_against(self) -> str:
        """Changes whenever a package that was built from source has to be built again."""
        pins = [identity(pin) for text in (self.stack, self.build_tools) for pin in parse_pins(text).values()]
        return fingerprint(repr((pins, self.conda)))[7:23]


def identity(pin: Pin) -> tuple[str, ...]:
    """Two files can have one version, so the hashes count too."""
    return pin.requirement, *sorted(pin.hashes)


def sort_locks(files: Mapping[str, str]) -> Locks:
    head, *parts = re.split(r"^# layer: (\w+).*$", files["requirements.lock"], flags=re.M)
    layers = dict(zip(parts[::2], parts[1::2], strict=True))
    plain = [head + layers.pop("source")] if "source" in layers else []
    if "locks/git.lock" in files:
        plain.append(files["locks/git.lock"])
    conda = {}
    for name, text in files.items():
        if name.endswith(".conda.lock"):
            links = [line for line in text.splitlines() if line.strip() and not line.startswith(("#", "@"))]
            conda[Path(name).name.partition(".")[0]] = links
    return Locks(
        wheels=head + "".join(layers.values()),
        stack="".join(text for layer, text in layers.items() if layer != "project"),
        plain=tuple(plain),
        compiled=tuple(text for name, text in sorted(files.items()) if name.startswith("locks/compiled")),
        build_tools=files.get("locks/build.lock", ""),
        editable_tools=files.get("locks/editable.lock", ""),
        conda=conda,
    )


def read_files(folder: Path, lock: Lock) -> dict[str, str]:
    """The folder's locks, and the settings of its scripts."""
    files = {}
    for name in lock.files:
        if name.endswith((".lock", ".json")) and not name.startswith("."):
            text = read_text(folder / name)
            if text is None:
                raise BadInput(f"{folder / name} is missing.", "Restore it, or run `envbuild make` on the folder.")
            files[name] = text
    return files
