"""The matrix's part on GPU packages. A package's rows are read when it is first asked about."""

import re
from functools import cached_property

from envbuild.core.versions import version, within
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.packages import Addon
from envbuild.matrix.records.wheels import Measured, WheelBuild, WheelCatch, WheelRules

FOLDER = "measured/wheels"


class GpuWheels:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        self._rows: dict[str, list[WheelBuild]] = {}

    @cached_property
    def rules(self) -> WheelRules:
        return self._layers.one(WheelRules, "wheels", "gpu_wheels")

    @cached_property
    def measured(self) -> dict[str, Measured]:
        rows = self._layers.rows(Measured, "measured", "gpu_wheels")
        return {name: row for row in reversed(rows) for name in row.names}

    @cached_property
    def with_rows(self) -> frozenset[str]:
        return frozenset(self._layers.names(FOLDER))

    @cached_property
    def _needs(self) -> list[Addon]:
        return self._layers.rows(Addon, "addon", "gpu_wheels", "packages")

    @cached_property
    def catches(self) -> list[WheelCatch]:
        return self._layers.rows(WheelCatch, "catch", "gpu_wheels")

    def traits(self, name: str) -> Measured:
        return self.measured.get(name, Measured((name,)))

    def needs(self, name: str, release: str) -> list[Addon]:
        """What is documented, where the wheel does not show it."""
        matches = ((row, re.fullmatch(row.name, name)) for row in self._needs)
        return [row._replace(cuda=m.expand(row.cuda)) for row, m in matches if m and within(release, row.versions)]

    def rows(self, name: str) -> list[WheelBuild]:
        if name not in self.with_rows:
            return []
        if name not in self._rows:
            unique: dict[object, WheelBuild] = {}
            for row in self._layers.rows(WheelBuild, "build", f"{FOLDER}/{name}"):
                unique.setdefault(place(row), row)
            self._rows[name] = list(unique.values())
        return self._rows[name]

    def releases(self, name: str, cpu: str) -> dict[str, list[WheelBuild]]:
        """The default index's, newest first. A wheel for this CPU is installed before one for any."""
        by_release: dict[str, list[WheelBuild]] = {}
        for wheel_cpu in (cpu, ""):
            taken = set(by_release)
            for row in self.rows(name):
                if row.cpu == wheel_cpu and not row.hashes and row.version not in taken:
                    by_release.setdefault(row.version, []).append(row)
        return {release: by_release[release] for release in sorted(by_release, key=version, reverse=True)}

    def of_release(self, name: str, release: str, cpu: str) -> list[WheelBuild]:
        known = self.releases(name, cpu)
        return next((rows for number, rows in known.items() if version(number) == version(release)), [])

    def of_files(self, name: str, hashes: tuple[str, ...]) -> list[WheelBuild]:
        return [row for row in self.rows(name) if set(row.hashes).intersection(hashes)]


def place(row: WheelBuild) -> tuple[object, ...]:
    """It identifies a row and orders it."""
    return version(row.version), row.cpu, row.hashes, row.beside
