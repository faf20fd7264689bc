"""The rows by which a project's code and files are read."""

from typing import NamedTuple

from envbuild.matrix.fields import Flag, Package, PackageList, PackageWords, Pattern, Range, RequirementWords, Words


class ImportRules(NamedTuple):
    well_known: PackageWords
    generic: Words
    heavy: PackageWords


class Provider(NamedTuple):
    distribution: Package
    modules: Words
    source: str = ""  # the wheel that was read; empty for a documented row


class Standard(NamedTuple):
    modules: Words
    pythons: Range


class Implied(NamedTuple):
    modules: Words
    imports: Words


class Setting(NamedTuple):
    keys: Words
    modules: Words


class Elsewhere(NamedTuple):
    modules: Words
    requirement: str


class SourceBuild(NamedTuple):
    """What a package needs where it has no wheel."""

    name: Pattern
    headers: PackageWords = ()  # Debian packages, to build it
    libraries: PackageWords = ()  # and to run it
    tools: RequirementWords = ()  # Python packages that its setup.py imports and does not declare
    cuda_on_request: Flag = False  # its setup.py names CUDA code, and builds none unless told to


class Variants(NamedTuple):
    """Distributions that write the same files, so that a mixture of their releases does not import."""

    name: Pattern


class ImageName(NamedTuple):
    """What a Dockerfile's base image brings. `requirement` may refer to the groups of `pattern`."""

    pattern: Pattern
    requirement: str


class SystemLibrary(NamedTuple):
    pattern: Pattern  # of its soname
    packages: PackageList


class PythonFault(NamedTuple):
    """An error that old code raises on a newer Python."""

    pattern: Pattern
    pythons: Range  # on which it does not


class Syntax(NamedTuple):
    """Syntax that only some Pythons have. See matrices/imports.toml."""

    what: str
    pythons: Range
    hint: Pattern
    query: str
    pattern: Pattern = ""
