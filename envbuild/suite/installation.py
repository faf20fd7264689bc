"""The search for damaged libraries, in a Python on this machine. Nothing in it is imported."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import Collection, Iterable

from ..core.wheels import File, Wheel, describe, read_record, record_holds
from .config import WheelPatterns
from .damage import Damage, Files, damaged_wheels, incomplete_sets, is_gpu_wheel


class InstalledPackages(Files):
    def __init__(
        self,
        sites: Iterable[str],
        others: Iterable[str],
        rules: WheelPatterns,
        loadable: Collection[str] = (),
        hash_all: bool = False,
    ) -> None:
        """`others` are libraries in use that no wheel need own. `loadable` are the names that the loader finds."""
        self._rules, self._loadable, self._hash_all = rules, loadable, hash_all
        self._files: dict[str, File | None] = {}
        self._wheels: list[Wheel] = []
        self._libraries = list(others)
        names: set[str] = set()
        for site in filter(os.path.isdir, sites):
            names |= self._read_site(Path(site).absolute(), hidden=names)

    def damage(self) -> list[Damage]:
        found = damaged_wheels(self._wheels, self, self._rules)
        return found + incomplete_sets(self._libraries, self._wheels, self, self._rules, found)

    def incomplete_sets(self) -> list[Damage]:
        return incomplete_sets(self._libraries, self._wheels, self, self._rules)

    def _read_site(self, site: Path, hidden: set[str]) -> set[str]:
        """The names of its packages. Those in `hidden` come earlier on the path."""
        names = set()
        for about in sorted(site.glob("*.dist-info")):
            wheel = read_record(about.as_posix(), _text(about / "RECORD"))
            names.add(wheel.name)
            if wheel.name in hidden or not is_gpu_wheel(wheel, self._rules):
                continue
            self._libraries += [library.path for library in wheel.libraries]
            if record_holds(_text(about / "INSTALLER"), _text(about / "direct_url.json")):
                self._wheels.append(wheel)
        if not any(name.startswith("nvidia-") for name in hidden):
            self._libraries += map(str, site.glob("nvidia/*/lib/*.so*"))  # even if their RECORDs were removed
        return names

    def file(self, path: str) -> File | None:
        if path not in self._files:
            self._files[path] = self._describe(path)
        return self._files[path]

    def _describe(self, path: str) -> File | None:
        try:
            size = os.stat(path).st_size
            if not os.path.isfile(path):
                return None
            with open(path, "rb") as file:

                def read(offset: int, length: int) -> bytes:
                    file.seek(offset)
                    return file.read(length)

                return describe(read, size, self._hash_all)
        except PermissionError:
            return File()
        except OSError:
            return None

    def beside(self, path: str) -> list[str]:
        folders = {Path(path).parent, Path(path).resolve().parent}
        return [library.name for folder in folders for library in folder.glob("*.so*") if os.path.exists(library)]

    def on_loader_path(self, name: str) -> bool:
        return name in self._loadable


def this_python(rules: WheelPatterns, hash_all: bool = False) -> InstalledPackages:
    folders = [sys.prefix]  # conda's
    if "CUDA_DIR" in os.environ:  # an image's CUDA from conda-forge
        folders.append(os.environ["CUDA_DIR"])
    others = [str(path) for folder in folders for path in Path(folder, "lib").glob("*.so*")]
    return InstalledPackages(sys.path, others, rules, hash_all=hash_all)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
