"""One framework's part of the matrix."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from envbuild.core.errors import BadInput
from envbuild.core.versions import version, within
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.cuda import Catch, Unlisted
from envbuild.matrix.records.frameworks import (
    Build,
    BuiltWith,
    Distribution,
    Guest,
    ImageNeed,
    Relative,
    Traits,
    Unusable,
)
from envbuild.matrix.records.rules import STACK
from envbuild.matrix.schema import platform, record, text, value_of, words


class Framework:
    def __init__(self, name: str, layers: Layers) -> None:
        self.name = name
        self._layers = layers
        file = f"frameworks/{name}"
        self.traits = layers.one(Traits, "framework", file)
        self.limits = [rule for rule in layers.rules if rule.when == STACK and rule.name == name]
        self.image_needs = layers.rows(ImageNeed, "image", file)
        self.catches = layers.rows(Catch, "catch", file)
        self.unlisted = layers.rows(Unlisted, "unlisted", file)
        self.unusable = layers.rows(Unusable, "unusable", file)
        self.plain_installs = layers.rows(Unusable, "plain_install", file)
        self.distributions = layers.rows(Distribution, "distribution", file) or [Distribution(name)]
        self.family = layers.rows(Relative, "family", file)
        self.guests = layers.rows(Guest, "guest", file)
        self._built_with = layers.rows(BuiltWith, "built_with", file)

    def distribution(self, release: str) -> str:
        return next((row.name for row in self.distributions if within(release, row.versions)), self.name)

    @cached_property
    def releases(self) -> list[str]:
        """Newest first."""
        return sorted(self.rows, key=version, reverse=True)

    def builds(self, release: str) -> list[Build]:
        """A release's builds, with what their rows leave out filled in."""
        rows = self.rows[release]
        pythons = {row.platform: row.pythons for row in rows if row.pythons and not row.index}
        triton = next((row.triton for row in rows if row.triton), "")
        first_pythons = next(iter(pythons.values()), ())
        builds = []
        for row in rows:
            usual_triton = triton if row.cuda and row.platform.os == "linux" else ""
            build = row._replace(
                triton=row.triton or usual_triton,
                cudnn=row.cudnn or self._documented_cudnn(row),
                pythons=row.pythons or pythons.get(row.platform) or first_pythons,
            )
            builds.append(build)
        return builds

    @cached_property
    def rows(self) -> dict[str, list[Build]]:
        """The builds as written, by release. Within a layer, a measured row beats a documented one."""
        unique: dict[object, Build] = {}
        for where, table in self._layers.tables("build", f"measured/{self.name}", f"frameworks/{self.name}"):
            for build in _expand(where, table):
                unique.setdefault(build.key, build)
        rows: dict[str, list[Build]] = {}
        for build in unique.values():
            rows.setdefault(build.version, []).append(build)
        return rows

    def _documented_cudnn(self, build: Build) -> str:
        rows = self._built_with if build.cuda else []
        return next((r.cudnn for r in rows if within(build.version, r.versions) and within(build.cuda, r.cuda)), "")


def _expand(where: str, table: Any) -> Iterator[Build]:
    """A row may list several versions and platforms."""
    if not isinstance(table, dict) or "version" not in table or "platform" not in table:
        raise BadInput(f"{where}: keys `version` and `platform` are required.", "Correct that matrix file.")
    releases = value_of(words(text), table["version"], f"{where}: key `version`")
    platforms = value_of(words(platform), table["platform"], f"{where}: key `platform`")
    for release in releases:
        for target in platforms:
            build = record(Build, {**table, "version": release, "platform": str(target)}, where)
            if bool(build.cuda) != bool(build.archs):
                raise BadInput(f"{where}: keys `cuda` and `archs` go together.", "Correct that matrix file.")
            yield build
