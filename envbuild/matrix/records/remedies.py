"""The rows by which `diagnose` names a package or a wheel, and its command."""

from typing import Annotated, NamedTuple

from envbuild.matrix.fields import Number, Package, Pattern, Range
from envbuild.matrix.schema import list_of, one_of, template

# What a symptom's `remedy` can be, and the fields of a package's commands. The matrix's files explain them.
REMEDIES = ("stack", "package", "library", "compiler", "toolkit", "build", "published", "date", "none")
COMMAND_FIELDS = ("name", "requirement", "torch", "index", "indexes", "major", "arch", "sm")


class GpuPackage(NamedTuple):
    modules: Pattern
    name: Pattern = ""
    commands: Annotated[tuple[str, ...], list_of(template(*COMMAND_FIELDS))] = ()
    note: str = ""


class LibraryWheel(NamedTuple):
    pattern: Pattern
    wheel: Package
    suffixed: Range = ""
    number: Annotated[str, one_of("cuda", "wheel")] = ""


class RemedyRules(NamedTuple):
    passing: Pattern
    framework_modules: Pattern
    first_cuda: Number
    first_cudnn: Number
    usual_cuda: Number
    common_names: Pattern
    common_keywords: Pattern
