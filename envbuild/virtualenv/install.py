"""A virtual environment, and the ways in which uv installs into it."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.utils import canonicalize_name
from platformdirs.unix import Unix

from envbuild.folder.lock import fingerprint
from envbuild.resolve.uv import Uv

_PATIENT = {"UV_HTTP_TIMEOUT": "300", "UV_LOCK_TIMEOUT": "3600"}  # another run may be fetching the same large wheel
_FROM_SOURCE = ("install", "--no-deps", "--no-build-isolation", "--reinstall")
_OF_THE_MACHINE = ("PATH", "LIBRARY_PATH", "CUDA_HOME", "MAX_JOBS")  # these do not change what is built
_ITS_OWN = ("bin", "lib", "lib64", "pyvenv.cfg")


class Venv:
    def __init__(self, path: Path, uv: Uv) -> None:
        self.path, self._uv = path, uv
        self.python = str(path / "bin/python")

    @property
    def site(self) -> Path:
        return next(self.path.glob("lib/python*/site-packages"))

    def installed(self) -> dict[str, str]:
        """Each package's version, from the name of its metadata folder."""
        stems = (path.stem.partition("-") for path in self.site.glob("*.dist-info"))
        return {canonicalize_name(name): version for name, _, version in stems}

    def create(self, interpreter: str) -> None:
        """Any packages that it had go. Other files in its folder stay."""
        for name in _ITS_OWN:
            if (self.path / name).is_dir() and not (self.path / name).is_symlink():
                shutil.rmtree(self.path / name)
            (self.path / name).unlink(missing_ok=True)
        self._run(["venv", "--allow-existing", "--python", interpreter, str(self.path)])

    def sync_wheels(self, lock: str) -> None:
        """Whatever else is installed goes."""
        self._pip(["sync", "--require-hashes", "--only-binary", ":all:", "lock.txt"], lock)

    def install_wheels(self, lock: str) -> None:
        self._pip(["install", "--no-deps", "--require-hashes", "--only-binary", ":all:", "-r", "lock.txt"], lock)

    def uninstall(self, names: Iterable[str]) -> None:
        self._pip(["uninstall", *names], "")

    def build_lock(self, lock: str, variables: Mapping[str, str]) -> None:
        hashes = ["--require-hashes"] if "--hash=" in lock else []  # a commit has none
        self._pip([*_FROM_SOURCE, *hashes, "-r", "lock.txt"], lock, variables)

    def build_folder(self, folder: Path, editable: bool, variables: Mapping[str, str]) -> None:
        self._pip([*_FROM_SOURCE, *(["--editable"] if editable else []), str(folder)], "", variables)

    @contextmanager
    def building(self, tools: str, against: str, variables: Mapping[str, str] = {}) -> Iterator[dict[str, str]]:
        """The variables under which a build sees the locked `tools` before the environment's own packages.

        uv would reuse a wheel that it built against another torch. So the builds get a cache for each `against`.
        """
        folder = self.path / "build-tools"
        shutil.rmtree(folder, ignore_errors=True)
        self._pip(["install", "--no-deps", "--require-hashes", "--target", str(folder), "-r", "lock.txt"], tools)
        programs = [folder / "bin", self.path / "bin", variables.get("PATH", os.environ.get("PATH", ""))]
        settings = sorted(item for item in variables.items() if item[0] not in _OF_THE_MACHINE)
        cache = Unix("envbuild").user_cache_path / "builds" / fingerprint(repr((against, settings)))[7:23]
        ours = {"PYTHONPATH": str(folder), "PATH": os.pathsep.join(map(str, programs)), "UV_CACHE_DIR": str(cache)}
        try:
            yield {**variables, **ours}
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _pip(self, arguments: Sequence[str], lock: str, variables: Mapping[str, str] = {}) -> None:
        self._run(["pip", *arguments, "--python", self.python], lock, variables)

    def _run(self, arguments: list[str], lock: str = "", variables: Mapping[str, str] = {}) -> None:
        with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
            Path(scratch, "lock.txt").write_text(lock, encoding="utf-8")
            self._uv.run(arguments, scratch, {**_PATIENT, **variables})
