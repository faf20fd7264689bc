"""The rows of extensions.toml."""

from typing import NamedTuple

from envbuild.matrix.fields import Number, Package, Pattern, Percentage, Range, Requirements, Words


class ExtensionRules(NamedTuple):
    framework: Pattern
    kernel_compiler: str
    published: str
    run_time_tools: Requirements
    run_time_uses: Words
    gigabytes: Percentage


class TorchBuilds(NamedTuple):
    torch: Range
    cuda: Range = ""


class DebianNvcc(NamedTuple):
    cuda: Number
    package: Package
    compiler: Package
    headers: Requirements
    libraries: Requirements


class PublishedWheels(NamedTuple):
    """Those that a package's own makers publish outside the index, and that its setup.py fetches."""

    name: Package
    first: str  # the releases that the row is for, from this one
    last: str  # to this one
    torch: Range
    cuda: Range
    gpus: Range
