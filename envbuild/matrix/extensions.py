"""The matrix's part on compiling CUDA code against torch."""

import re

from envbuild.core.versions import version, within
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.extensions import DebianNvcc, ExtensionRules, PublishedWheels, TorchBuilds


class Extensions:
    def __init__(self, layers: Layers) -> None:
        self.rules = layers.one(ExtensionRules, "extensions", "extensions")
        self.debian_nvcc = layers.one(DebianNvcc, "debian_nvcc", "extensions")
        self._cxx11_abi = layers.rows(TorchBuilds, "cxx11_abi", "extensions")
        self._published = layers.rows(PublishedWheels, "wheels", "extensions")

    def has_cxx11_abi(self, torch: str, cuda: str) -> bool:
        return any(within(torch, row.torch) and within(cuda, row.cuda) for row in self._cxx11_abi)

    def published(self, name: str, release: str) -> list[PublishedWheels]:
        rows = [row for row in self._published if row.name == name]
        return [row for row in rows if release and within(release, f">={row.first},<={row.last}")]

    def published_releases(self, name: str) -> list[str]:
        """The last of each row, newest first."""
        return sorted({row.last for row in self._published if row.name == name}, key=version, reverse=True)

    def predates_its_rows(self, name: str, versions: str) -> bool:
        """Such a release may have other needs than the rows say."""
        firsts = [version(row.first) for row in self._published if row.name == name]
        exact = re.fullmatch(r"==([^*,]+)", versions)
        return bool(firsts and exact and version(exact[1]) < min(firsts))
