"""The rows by which `diagnose` names a package or a wheel, and its command."""

from typing import NamedTuple

# What a symptom's `remedy` can be, and the fields of a package's commands. The matrix's files explain them.
REMEDIES = ("stack", "package", "library", "compiler", "toolkit", "build", "published", "date", "none")
COMMAND_FIELDS = ("name", "requirement", "torch", "index", "indexes", "major", "arch", "sm")


class GpuPackage(NamedTuple):
    modules: str
    name: str = ""
    commands: tuple[str, ...] = ()
    note: str = ""


class LibraryWheel(NamedTuple):
    pattern: str
    wheel: str
    suffixed: str = ""
    number: str = ""


class RemedyRules(NamedTuple):
    passing: str
    framework_modules: str
    first_cuda: str
    first_cudnn: str
    usual_cuda: str
    common_names: str
    common_keywords: str
