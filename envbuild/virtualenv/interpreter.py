"""Finding the Python that a folder was locked for: one that this machine has, or else conda-forge's."""

import platform
import shutil
import sys
import tempfile
from pathlib import Path

from platformdirs.unix import Unix

from envbuild.core.errors import EnvbuildError, Unknown
from envbuild.core.secrets import redact
from envbuild.resolve.conda import channel_url
from envbuild.resolve.uv import Uv
from envbuild.world.processes import Show


def find_python(python: str, uv: Uv, progress: Show) -> str:
    if "{}.{}".format(*sys.version_info) == python:
        return sys.executable
    try:
        with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
            return uv.run(["python", "find", "--system", "--no-project", python], scratch, quiet=False).strip()
    except EnvbuildError:
        return _from_conda(python, progress)


def _from_conda(python: str, progress: Show) -> str:
    import asyncio

    import rattler

    pythons = Unix("envbuild").user_data_path / "pythons"  # not a cache, since environments link to it
    prefix = pythons / f"{python}-{platform.machine()}"
    if (prefix / ".whole").exists():
        return str(prefix / "bin/python")

    async def install(staging: Path) -> None:
        system = rattler.VirtualPackage.detect()
        records = await rattler.solve([channel_url()], [f"python {python}.* *cp*"], virtual_packages=system)
        await rattler.install(records, staging, show_progress=False, alternative_target_prefix=prefix)

    progress(f"Fetching Python {python} from conda-forge")
    pythons.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=pythons) as scratch:  # so that another run never sees half of it
        try:
            asyncio.run(install(Path(scratch, "python")))
        except Exception as error:  # rattler's exceptions share no base class
            message = f"This machine has no Python {python}, and conda-forge gave none: {redact(str(error))[:200]}"
            raise Unknown("index-unreachable", message, f"Install it, as with `uv python install {python}`.") from None
        Path(scratch, "python/.whole").touch()
        if not (prefix / ".whole").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            Path(scratch, "python").rename(prefix)
    return str(prefix / "bin/python")
