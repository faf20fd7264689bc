"""The record of what has run on a real GPU."""

from typing import Annotated, NamedTuple

from envbuild.matrix.fields import Number, PackageWords, Pattern, VersionText
from envbuild.matrix.schema import one_of


class Validation(NamedTuple):
    """One run of the smoke suite that passed."""

    gpu: str
    framework: Pattern
    version: VersionText
    where: Annotated[str, one_of("image", "host")]
    kernels: PackageWords  # those that passed
    cuda: Number = ""  # empty if the report does not tell which build it was
    driver: Number = ""
