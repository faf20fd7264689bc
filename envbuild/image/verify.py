"""What a built image holds: its files, to compare two builds, and its packages, for a bill of materials."""

import hashlib
import json
import re
import tarfile
from pathlib import Path
from typing import IO

from envbuild.core.findings import FAIL, Finding
from envbuild.folder.lock import Lock
from envbuild.folder.pins import parse_pins
from envbuild.folder.previous import read_previous
from envbuild.image.sbom import cyclonedx
from envbuild.world.engine import Engine
from envbuild.world.files import read_text

# Written by the engine into every container, so they are not the image's.
_NOT_THE_IMAGE = re.compile(r"(\.dockerenv|etc/(hosts|hostname|resolv\.conf|mtab)|(dev|proc|sys|run)(/.*)?)")
_BLOCK = 1 << 18
_MOST_LISTED = 50


def compare_images(first: str, second: str, engine: Engine) -> list[Finding]:
    files, other = contents(first, engine), contents(second, engine)
    differing = sorted(name for name in {*files, *other} if files.get(name) != other.get(name))
    if not differing:
        return []
    lines = [f"{len(differing)} files differ between two cold builds:"]
    lines += [f"/{name}" for name in differing[:_MOST_LISTED]]
    if len(differing) > _MOST_LISTED:
        lines.append(f"and {len(differing) - _MOST_LISTED} more")
    return [Finding("not-reproducible", FAIL, "\n".join(lines))]


def contents(image: str, engine: Engine) -> dict[str, tuple[object, ...]]:
    """Each file's content, mode, owner and link. Times are left out, since Docker cannot fix them."""
    files: dict[str, tuple[object, ...]] = {}
    with engine.export(image) as export, tarfile.open(fileobj=export, mode="r|", bufsize=_BLOCK) as archive:
        for member in archive:
            if not _NOT_THE_IMAGE.fullmatch(member.name):
                content = member.isreg() and _digest(archive.extractfile(member))
                files[member.name] = (content, member.mode, member.uid, member.gid, member.linkname)
    return files


def _digest(file: IO[bytes] | None) -> bytes:
    digest = hashlib.sha256()
    while file and (block := file.read(_BLOCK)):
        digest.update(block)
    return digest.digest()


def list_contents(folder: Path, lock: Lock, engine: Engine) -> str:
    """A CycloneDX document for the built image."""
    locks = (read_text(folder / f"locks/{name}.conda.lock") or "" for name in ("cuda", "compat"))
    conda = [line for text in locks for line in text.split() if "://" in line]
    existing = read_previous(folder)
    pins, debian = existing.pins, engine.read_file(lock.image, "/var/lib/dpkg/status")
    if "CUDA_HOME=/opt/nvcc/home" in (engine.inspect(lock.image) or {})["Config"]["Env"]:
        conda += existing.nvcc
        if unpacked := engine.read_file(lock.image, "/opt/nvcc/status"):
            debian += f"\n{unpacked}"
            pins = parse_pins(read_text(folder / "locks/nvcc.lock") or "") | pins
    document = cyclonedx(lock, pins, conda, debian)
    return json.dumps(document, indent=2) + "\n"
