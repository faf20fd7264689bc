"""A tree of files, reduced to what an audit needs: libraries, links, and the few text files that place them."""

import os
import posixpath
import re
from dataclasses import dataclass, field

from envbuild.binaries.elf import ByteRanges, Corrupt
from envbuild.binaries.imports import head_size, import_statements
from envbuild.binaries.library import Library, read_library
from envbuild.core.errors import BadInput
from envbuild.core.wheels import LIBRARY, File, Wheel, describe, read_record, record_holds

MAX_ENTRIES = 2_000_000
MAX_LIBRARY = 16 << 30
MAX_TEXT = 8 << 20
MAX_LINK_HOPS = 40
DANGLING = "it is a link that leads nowhere"

_UNREAD = {".dll": "Windows libraries", ".pyd": "Windows libraries", ".whl": "wheels in a folder"}
_TEXT = re.compile(
    r"(\.dist-info/(RECORD|INSTALLER|direct_url\.json)|^/etc/ld\.so\.conf(\.d/[^/]+\.conf)?|^/etc/ld\.so\.cache)$"
)
_TOP_LEVEL = re.compile(r'^"?(\w+)(?:/__init__)?\.py"?,', re.M)


@dataclass
class BinaryTree:
    """Paths are absolute within the tree."""

    libraries: dict[str, Library] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    corrupt: dict[str, str] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)  # library to "package version"
    packages: dict[str, str] = field(default_factory=dict)  # name to version
    loader_folders: list[str] = field(default_factory=list)
    unread: dict[str, str] = field(default_factory=dict)  # each kind of file that could hold GPU code, with one of them
    entries: int = 0
    files: dict[str, File] = field(default_factory=dict)  # all that are named like a library, even if they are none
    top_levels: dict[str, dict[str, set[str]]] = field(default_factory=dict)  # owner to site to its import names
    imports: dict[str, bytes] = field(default_factory=dict)  # the import statements of each Python file in a stream
    on_disk: bool = False  # its paths are this machine's, so Python files are read when they are asked for
    _wheels: dict[str, Wheel] = field(default_factory=dict)  # by dist-info folder
    _about: dict[str, str] = field(default_factory=dict)

    def package_of(self, path: str) -> str:
        return self.owners.get(path, "").partition(" ")[0]

    def count(self, path: str) -> None:
        if (kind := _UNREAD.get(path[-4:])) and not re.search(r"/(pip|setuptools|wheel)-[^/]*$", path):
            self.unread.setdefault(kind, path)
        self.entries += 1
        if self.entries > MAX_ENTRIES:
            raise BadInput(f"The target holds more than {MAX_ENTRIES} files.", "Audit a part of it.")

    def add_library(self, path: str, source: ByteRanges) -> None:
        self.files[path] = describe(source.read, source.size)
        try:
            library = read_library(source)
            if library:
                self.libraries[path] = library
            elif source.size == 0 and ".so." in path:
                raise Corrupt("the file is empty")
        except Corrupt as error:
            self.corrupt[path] = str(error)

    def add_text(self, path: str, text: str) -> None:
        if path.endswith("/RECORD"):
            self._add_record(posixpath.dirname(path), text)
        elif ".dist-info/" in path:
            self._about[path] = text
        elif path.endswith(".cache"):  # it can hold folders that ldconfig was given directly
            self.loader_folders += dict.fromkeys(re.findall(r"(/[^\0]+)/[^/\0]+\.so[^/\0]*\0", text))
        else:
            self.loader_folders += re.findall(r"^\s*(/[^\s#]*)", text, re.M)

    def _add_record(self, dist_info: str, record: str) -> None:
        self._wheels[dist_info] = wheel = read_record(dist_info, record)
        self.packages[wheel.name] = wheel.version
        for library in wheel.libraries:
            self.owners[library.path] = str(wheel)
        if wheel.libraries:
            self.top_levels.setdefault(str(wheel), {})[wheel.site] = set(_TOP_LEVEL.findall(record))

    def intact_records(self) -> list[Wheel]:
        """The wheels whose RECORD describes the files as they were installed."""
        intact = []
        for folder, wheel in sorted(self._wheels.items()):
            installer = self._about.get(f"{folder}/INSTALLER", "")
            direct_url = self._about.get(f"{folder}/direct_url.json", "")
            if record_holds(installer, direct_url):
                intact.append(wheel)
        return intact

    def imports_of(self, path: str) -> bytes:
        if not self.on_disk or not os.path.isfile(path):
            return self.imports.get(path, b"")
        try:
            with open(path, "rb") as file:
                return import_statements(file.read(head_size(path)))
        except OSError:
            return b""

    def resolve(self, path: str) -> str:
        """Follow links within the tree. A loop leads nowhere."""
        done: list[str] = []
        parts, hops = path.split("/")[::-1], 0
        while parts:
            part = parts.pop()
            if part == "..":
                done = done[:-1]
            elif part not in ("", "."):
                target = self.links.get("/".join(["", *done, part]))
                if target is None:
                    done.append(part)
                elif (hops := hops + 1) > MAX_LINK_HOPS:
                    return ""
                else:
                    done = [] if target.startswith("/") else done
                    parts += target.split("/")[::-1]
        return "/" + "/".join(done)


def is_library(path: str) -> bool:
    return ".so" in path and bool(LIBRARY.search(path.rpartition("/")[2]))


def is_text(path: str) -> bool:
    return path.endswith(("RECORD", "INSTALLER", "direct_url.json", ".conf", ".cache")) and bool(_TEXT.search(path))
