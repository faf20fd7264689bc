"""Finding the Python that a folder was locked for: one that this machine has, or else conda-forge's."""

import platform
import sys
import tempfile
from collections.abc import Sequence

from platformdirs.unix import Unix

from envbuild.core.errors import EnvbuildError, Unknown
from envbuild.folder.store import held
from envbuild.resolve import conda
from envbuild.resolve.uv import Uv
from envbuild.world.downloads import Downloads

_OLDEST_GLIBC = "2.17"


def find_python(python: str, uv: Uv, downloads: Downloads, links: Sequence[str] = ()) -> str:
    """`links` are conda's packages for it, if those have been chosen."""
    if "{}.{}".format(*sys.version_info) == python:
        return sys.executable
    try:
        with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
            return uv.run(["python", "find", "--system", "--no-project", python], scratch, quiet=False).strip()
    except EnvbuildError:
        return _from_conda(python, downloads, links)


def python_links(python: str, cpu: str) -> list[str]:
    try:
        return conda.links_to(conda.solve([f"python {python}.* *cp*"], conda.CondaPlatform(cpu, _OLDEST_GLIBC)))
    except (conda.Unsolvable, Unknown) as error:
        message = f"conda-forge gave no Python {python}: {str(error)[:200]}"
        raise Unknown("index-unreachable", message, f"Install it, as with `uv python install {python}`.") from None


def _from_conda(python: str, downloads: Downloads, links: Sequence[str]) -> str:
    from envbuild.virtualenv.toolkits import unpack_toolkit  # rattler is slow to import

    pythons = Unix("envbuild").user_data_path / "pythons"  # not a cache, since environments link to it
    prefix = pythons / f"{python}-{platform.machine()}"
    pythons.mkdir(parents=True, exist_ok=True)
    with held(pythons):
        if not (prefix / ".whole").exists():
            unpack_toolkit(links or python_links(python, platform.machine()), prefix, downloads)
            (prefix / ".whole").touch()
    return str(prefix / "bin/python")
