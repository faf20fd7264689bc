"""The matrix's part on compiling CUDA code against torch."""

from envbuild.core.versions import within
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.extensions import DebianNvcc, ExtensionRules, TorchBuilds


class Extensions:
    def __init__(self, layers: Layers) -> None:
        self.rules = layers.one(ExtensionRules, "extensions", "extensions")
        self.debian_nvcc = layers.one(DebianNvcc, "debian_nvcc", "extensions")
        self._cxx11_abi = layers.rows(TorchBuilds, "cxx11_abi", "extensions")

    def has_cxx11_abi(self, torch: str, cuda: str) -> bool:
        return any(within(torch, row.torch) and within(cuda, row.cuda) for row in self._cxx11_abi)
