"""A virtual environment, and the ways in which uv installs into it."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from packaging.utils import canonicalize_name
from platformdirs.unix import Unix

from envbuild.folder.lock import fingerprint
from envbuild.resolve.uv import Uv
from envbuild.virtualenv.bundle import Bundle
from envbuild.world.files import read_text

_PATIENT = {"UV_HTTP_TIMEOUT": "300", "UV_LOCK_TIMEOUT": "3600"}  # another run may be fetching the same large wheel
_FROM_SOURCE = ("install", "--no-deps", "--no-build-isolation", "--reinstall")
_OF_THE_MACHINE = ("PATH", "LIBRARY_PATH", "CUDA_HOME", "MAX_JOBS")  # these do not change what is built
_WITHOUT_SITE = (
    "import os, runpy, sys; sys.prefix = sys.exec_prefix = sys.argv[1]; del sys.argv[:2]; "
    "sys.path.append(os.path.dirname(sys.argv[0])); runpy.run_path(sys.argv[0], run_name='__main__')"
)


class Venv:
    def __init__(self, path: Path, uv: Uv, bundle: Bundle | None = None) -> None:
        """With a bundle, every file comes from there."""
        self.path, self.uv, self.bundle = path, uv, bundle
        self.python = str(path / "bin/python")

    @property
    def version(self) -> str:
        """That of its Python, such as 3.12. Empty before it is made."""
        found = re.search(r"(?m)^version(?:_info)? = (\d+\.\d+)", read_text(self.path / "pyvenv.cfg") or "")
        return found[1] if found else ""

    @property
    def site(self) -> Path:
        return self.path / f"lib/python{self.version}/site-packages"

    def installed(self) -> dict[str, str]:
        """Each package's version, from the name of its metadata folder."""
        stems = (path.stem.partition("-") for path in self.site.glob("*.dist-info"))
        return {canonicalize_name(name): version for name, _, version in stems}

    def create(self, interpreter: str) -> None:
        """Only its links to Python and its activation scripts are replaced. Packages and other files stay."""
        for link in self.path.glob("bin/python*"):
            if re.fullmatch(r"python[\d.]*", link.name):
                link.unlink()
        self._run(["venv", "--allow-existing", "--python", interpreter, str(self.path)])

    def forget_half_installed(self, names: Collection[str]) -> None:
        """Removes the metadata that an interrupted run left of these packages, which uv could not read."""
        for folder in self.site.glob("*.dist-info"):
            whole = all((folder / name).is_file() for name in ("METADATA", "RECORD"))
            if not whole and canonicalize_name(folder.stem.partition("-")[0]) in names:
                shutil.rmtree(folder)

    def install_wheels(self, lock: str, again: Iterable[str]) -> None:
        """uv compares only versions, so the packages whose files may differ are named in `again`."""
        options = ["--no-deps", "--require-hashes", "--only-binary", ":all:"]
        self._pip(["install", *options, *(f"--reinstall-package={name}" for name in again), "-r", "lock.txt"], lock)

    def install_file(self, wheel: Path) -> None:
        self._pip(["install", "--no-deps", "--reinstall", str(wheel)], "")

    def uninstall(self, names: Iterable[str]) -> None:
        self._pip(["uninstall", *names], "")

    def build_lock(self, lock: str, variables: Mapping[str, str]) -> None:
        hashes = ["--require-hashes"] if "--hash=" in lock else []  # a commit has none
        self._pip([*_FROM_SOURCE, *hashes, "-r", "lock.txt"], lock, variables)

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

    def run_script(self, script: Path, *arguments: object) -> str:
        """Gives its output. Python starts without `site`, which would run .pth files and so the project's code."""
        command = [self.python, "-IBS", "-c", _WITHOUT_SITE, str(self.path), str(script), *map(str, arguments)]
        return subprocess.check_output(command, text=True)

    def _pip(self, arguments: Sequence[str], lock: str, variables: Mapping[str, str] = {}) -> None:
        self._run(["pip", *arguments, "--python", self.python], lock, variables)

    def _run(self, arguments: list[str], lock: str = "", variables: Mapping[str, str] = {}) -> None:
        with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
            if self.bundle:
                lock, arguments = self.bundle.as_local(lock, Path(scratch)), [*arguments, "--offline"]
            Path(scratch, "lock.txt").write_text(lock, encoding="utf-8")
            self.uv.run(arguments, scratch, {**_PATIENT, **variables})
