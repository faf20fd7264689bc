"""What the Dockerfile does beyond installing the locks, kept in envbuild.lock so that `install` can do the same."""

from collections.abc import Mapping
from typing import Any, NamedTuple

Variables = tuple[tuple[str, str], ...]
XLA_VARIABLES = {"CUDA_DIR": "/opt/cuda", "XLA_FLAGS": "--xla_gpu_cuda_data_dir=/opt/cuda"}


class OwnPackage(NamedTuple):
    """A package in the project's tree."""

    name: str
    path: str  # from the project's root
    editable: bool = False
    native: bool = False  # it has extensions to compile
    cuda: bool = False


class Recipe(NamedTuple):
    """Values name the image's folders, such as /workspace and /opt/cuda."""

    variables: Variables = ()  # of the finished environment
    cuda_variables: Variables = ()  # while CUDA code is compiled
    editable_variables: Variables = ()  # while the editable packages are installed
    packages: tuple[OwnPackage, ...] = ()
    headers: tuple[str, ...] = ()  # Debian packages that only the source builds need
    nvcc_stays: bool = False
    lenient: bool = False  # the source builds run with image/lenient.py

    def as_table(self) -> dict[str, Any]:
        table = {
            "variables": dict(self.variables),
            "cuda_variables": dict(self.cuda_variables),
            "editable_variables": dict(self.editable_variables),
            "packages": [package._asdict() for package in self.packages],
            "headers": self.headers,
            "lenient": self.lenient,
        }
        return {"nvcc_stays": self.nvcc_stays} | {key: value for key, value in table.items() if value}

    @classmethod
    def from_table(cls, table: Mapping[str, Any]) -> "Recipe":
        def variables(key: str) -> Variables:
            return tuple((name, str(value)) for name, value in table.get(key, {}).items())

        return cls(
            variables=variables("variables"),
            cuda_variables=variables("cuda_variables"),
            editable_variables=variables("editable_variables"),
            packages=tuple(OwnPackage(**package) for package in table.get("packages", ())),
            headers=tuple(map(str, table.get("headers", ()))),
            nvcc_stays=bool(table.get("nvcc_stays")),
            lenient=bool(table.get("lenient")),
        )
