"""Matrix folders laid over one another: the shipped one, the user's refreshed one, then a team's."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import tomli  # compiled, so several times as fast as tomllib; `check` spends most of its time here

from envbuild.core.errors import BadInput
from envbuild.core.text import decode
from envbuild.matrix.records.rules import Rule
from envbuild.matrix.schema import record

R = TypeVar("R")

# The tables that each file may hold. `*` stands for a framework.
TABLES = {
    "gpus": ("capability", "names", "uncovered", "models"),
    "instances": ("instance",),
    "cuda": ("toolkit", "major", "sonames", "feature", "wheels", "catch", "conda", "compat"),
    "cudnn": ("range",),
    "running": ("running", "variable", "launcher", "trial", "cache"),
    "bases": ("python", "base", "archived"),
    "packages": ("packages", "system", "mend", "conda", "addon", "compiled"),
    "projects": ("source", "variants", "image", "apt", "library", "python_fault"),
    "imports": ("imports", "standard", "implied", "setting", "syntax", "elsewhere", "provider"),
    "rules": ("rule",),
    "audit": ("audit",),
    "names": ("package", "documented"),
    "extensions": ("extensions", "cxx11_abi", "debian_nvcc", "wheels"),
    "gpu_wheels": ("wheels", "measured", "addon", "catch"),
    "validated": ("run",),
    "symptoms": ("harmless", "symptom"),
    "remedies": ("package", "library", "remedies"),
    "frameworks/*": (
        "framework",
        "build",
        "built_with",
        "distribution",
        "image",
        "catch",
        "unlisted",
        "unusable",
        "plain_install",
        "family",
        "guest",
    ),
    "measured/*": ("build",),
    "measured/cudnn": ("wheel",),
    "measured/imports": ("provider",),
    "measured/toolkits": ("release",),
    "measured/sweep": ("sweep",),
}


class Layers:
    """Rows come out top layer first, so the first row that fits is the one that counts."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self.folders = list(reversed(folders))
        self._documents: dict[Path, dict[str, Any]] = {}

    def names(self, folder: str) -> list[str]:
        return sorted({path.stem for root in self.folders for path in (root / folder).glob("*.toml")})

    def values(self, table: str, *files: str) -> Iterator[tuple[str, Any]]:
        """Each layer's value for a top-level key, with where it stands."""
        for root in self.folders:
            for file in files:
                path = root / f"{file}.toml"
                if table in (document := self._read(path, file)):
                    yield f"{path}: {table}", document[table]

    def tables(self, table: str, *files: str) -> Iterator[tuple[str, Any]]:
        for where, rows in self.values(table, *files):
            if not isinstance(rows, list):
                raise BadInput(f"{where} must be a list of tables.", f"Write each row under [[{table}]].")
            for number, row in enumerate(rows, 1):
                yield f"{where} row {number}", row

    def rows(self, kind: type[R], table: str, *files: str) -> list[R]:
        return [record(kind, row, where) for where, row in self.tables(table, *files)]

    @cached_property
    def rules(self) -> list[Rule]:
        """The matrix and each of its frameworks need these."""
        return self.rows(Rule, "rule", "rules")

    def one(self, kind: type[R], table: str, file: str) -> R:
        """A single table, whose keys upper layers may replace one by one."""
        merged: dict[str, Any] = {}
        made = None
        for where, value in reversed(list(self.values(table, file))):
            merged = {**merged, **value} if isinstance(value, dict) else value
            made = record(kind, merged, where)
        if made is None:
            raise BadInput(f"{file}.toml has no [{table}] table.", "Add it to that matrix file.")
        return made

    def _read(self, path: Path, file: str) -> dict[str, Any]:
        if path not in self._documents:
            tables = TABLES.get(file) or TABLES[file.split("/")[0] + "/*"]
            self._documents[path] = _parse(path, tables, shipped=path.is_relative_to(self.folders[-1]))
        return self._documents[path]


def _parse(path: Path, tables: tuple[str, ...], shipped: bool) -> dict[str, Any]:
    try:
        text = path.read_text(encoding="utf-8") if shipped else decode(path.read_bytes())
        document = tomli.loads(text)
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BadInput(f"{path} cannot be read: {error}.", "Correct that matrix file, or remove it.") from None
    for key in document:
        if key not in tables:
            raise BadInput(f"{path}: key `{key}` is not one of {', '.join(tables)}.", "Correct that matrix file.")
    return document
