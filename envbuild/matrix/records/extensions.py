"""The rows of extensions.toml."""

from typing import NamedTuple


class ExtensionRules(NamedTuple):
    framework: str
    kernel_compiler: str
    published: str
    run_time_tools: tuple[str, ...]
    run_time_uses: tuple[str, ...]
    gigabytes: int


class TorchBuilds(NamedTuple):
    torch: str
    cuda: str = ""


class DebianNvcc(NamedTuple):
    cuda: str
    package: str
    compiler: str
    headers: tuple[str, ...]
    libraries: tuple[str, ...]


class PublishedWheels(NamedTuple):
    """Those that a package's own makers publish outside the index, and that its setup.py fetches."""

    name: str
    first: str  # the releases that the row is for, from this one
    last: str  # to this one
    torch: str
    cuda: str
    gpus: str
