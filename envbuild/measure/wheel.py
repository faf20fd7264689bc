"""What readers take from inside a wheel."""

import re
import shutil
import tempfile
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from email.parser import HeaderParser

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.binaries.elf import Corrupt
from envbuild.binaries.fatbin import Containers
from envbuild.binaries.kernels import general_targets
from envbuild.binaries.library import FileSource, read_library
from envbuild.core.arch import Target
from envbuild.core.versions import Platform, version


class Unreadable(Exception):
    """The wheel does not say what its reader looks for."""


def member_text(archive: zipfile.ZipFile, pattern: str) -> str:
    """The first member whose whole name matches, or nothing."""
    name = next((name for name in archive.namelist() if re.fullmatch(pattern, name)), None)
    return archive.read(name).decode(errors="replace") if name else ""


def requirements(archive: zipfile.ZipFile, platform: Platform, extra: str = "") -> dict[str, Requirement]:
    """What the wheel requires on a platform. With `extra`, only what that extra adds."""
    metadata = HeaderParser().parsestr(member_text(archive, r"[^/]+\.dist[-.]info/METADATA"))
    markers = {"platform_system": platform.os.title()}
    if platform.os == "linux":
        markers.update(sys_platform="linux", platform_machine=platform.cpu)
    else:
        markers.update(sys_platform="win32", platform_machine="AMD64")

    def applies(requirement: Requirement, chosen: str) -> bool:
        return not requirement.marker or requirement.marker.evaluate({**markers, "extra": chosen})

    listed = [Requirement(line) for line in metadata.get_all("Requires-Dist", [])]
    return {canonicalize_name(r.name): r for r in listed if applies(r, extra) and not (extra and applies(r, ""))}


def named(listed: dict[str, Requirement], stem: str) -> Requirement | None:
    """NVIDIA's wheels go by `stem` or `stem-cuNN`."""
    return next((r for name, r in listed.items() if re.fullmatch(rf"{stem}(-cu\d+)?", name)), None)


def least(requirement: Requirement | None) -> str:
    if not requirement:
        return ""
    floors = [s.version.removesuffix(".*") for s in requirement.specifier if s.operator in ("==", ">=", "~=")]
    return max(floors, key=version, default="")


def open_range(requirement: Requirement | None) -> str:
    """The requirement's range, or nothing if it pins one version."""
    pinned = not requirement or any(s.operator == "==" for s in requirement.specifier)
    return "" if pinned or not requirement else str(requirement.specifier)


@contextmanager
def fetched(archive: zipfile.ZipFile, name: str) -> Iterator[FileSource]:
    """A member, held in a scratch file."""
    with archive.open(name) as member, tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(member, copy, 1 << 22)
        copy.flush()
        yield FileSource(copy.fileno(), copy.tell())


def binary_targets(archive: zipfile.ZipFile, pattern: str) -> tuple[Target, ...]:
    """The targets of the general kernels in the matching libraries, which are downloaded for it."""
    containers: Containers = Counter()
    for name in archive.namelist():
        if re.fullmatch(pattern, name):
            with fetched(archive, name) as source:
                try:
                    library = read_library(source)
                except Corrupt as error:
                    raise Unreadable(f"{name}: {error}") from None
            containers += library.code.containers if library else Counter()
    if not containers:
        raise Unreadable("no GPU code was found where its reader looks")
    return general_targets(containers)
