"""conda-forge, through the rattler library."""

import datetime
import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.secrets import redact
from envbuild.matrix.records.cuda import CondaFile

if TYPE_CHECKING:
    from rattler import RepoDataRecord

# Some packages have no build for a CPU without AVX2.
_MICROARCHITECTURES = {"x86_64": "x86_64_v3", "aarch64": "aarch64"}


class CondaPlatform(NamedTuple):
    cpu: str
    glibc: str
    cuda: str = ""


class Unsolvable(Exception):
    pass


def channel_url() -> str:
    from rattler import Channel

    return redact(os.environ.get("ENVBUILD_CONDA_CHANNEL") or Channel("conda-forge").base_url).rstrip("/")


def links(files: Iterable[CondaFile]) -> list[str]:
    return [f"{channel_url()}/{package.file}#{package.sha256}" for package in files]


def links_to(records: Iterable["RepoDataRecord"]) -> list[str]:
    return sorted(links(CondaFile(f"{r.subdir}/{r.file_name}", r.sha256.hex()) for r in records if r.sha256))


def solve(
    specs: Sequence[str], system: CondaPlatform, limits: Sequence[str] = (), until: datetime.datetime | None = None
) -> list["RepoDataRecord"]:
    import asyncio

    import rattler
    from rattler.exceptions import SolverError

    platform = "linux-64" if system.cpu == "x86_64" else "linux-aarch64"
    subdir = rattler.Subdir(platform)
    versions = {"__glibc": system.glibc, "__unix": "0", "__linux": "5", "__cuda": system.cuda}
    builds = {name: (number, "0") for name, number in versions.items() if number}
    builds["__archspec"] = ("1", _MICROARCHITECTURES[system.cpu])
    virtual = [
        rattler.GenericVirtualPackage(rattler.PackageName(name), rattler.Version(number), rattler.BuildString(build))
        for name, (number, build) in builds.items()
    ]
    solving = rattler.solve(
        [channel_url()],
        specs,
        platforms=[subdir, "noarch"],
        virtual_packages=virtual,
        constraints=limits,
        exclude_newer=until,
    )
    try:
        return asyncio.run(solving)
    except SolverError as error:
        raise Unsolvable(redact(str(error))) from None
    except Exception as error:  # rattler's exceptions share no base class
        message = f"conda-forge is out of reach: {redact(str(error)).splitlines()[0]}"
        raise Unknown("index-unreachable", message, "Name a mirror in ENVBUILD_CONDA_CHANNEL.") from None


def solve_nvcc(packages: list[str], cuda: str, cpu: str, glibc: str) -> list[str]:
    """Links to nvcc and the runtime's headers. The host compiler and C library are the image's own."""
    try:
        records = solve([f"{package} {cuda}.*" for package in (*packages, "cuda-version")], CondaPlatform(cpu, glibc))
    except (Unsolvable, Unknown) as error:
        raise Unknown(
            "index-unreachable",
            f"conda-forge gave no nvcc for CUDA {cuda}: {str(error).splitlines()[0]}",
            "Name a mirror in ENVBUILD_CONDA_CHANNEL, choose another --cuda, or give a --base-image that has nvcc.",
        ) from None
    return links_to(record for record in records if record.name.normalized.startswith("cuda-"))
