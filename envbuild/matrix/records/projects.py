"""The rows by which a project's code and files are read."""

from typing import NamedTuple


class ImportRules(NamedTuple):
    well_known: tuple[str, ...]
    generic: tuple[str, ...]
    heavy: tuple[str, ...]


class Provider(NamedTuple):
    distribution: str
    modules: tuple[str, ...]
    source: str = ""  # the wheel that was read; empty for a documented row


class Standard(NamedTuple):
    modules: tuple[str, ...]
    pythons: str


class Implied(NamedTuple):
    modules: tuple[str, ...]
    imports: tuple[str, ...]


class Setting(NamedTuple):
    keys: tuple[str, ...]
    modules: tuple[str, ...]


class Elsewhere(NamedTuple):
    modules: tuple[str, ...]
    requirement: str


class SourceBuild(NamedTuple):
    """What a package needs where it has no wheel."""

    name: str
    headers: tuple[str, ...] = ()  # Debian packages, to build it
    libraries: tuple[str, ...] = ()  # and to run it
    tools: tuple[str, ...] = ()  # Python packages that its setup.py imports and does not declare
    cuda_on_request: bool = False  # its setup.py names CUDA code, and builds none unless told to


class Variants(NamedTuple):
    """Distributions that write the same files, so that a mixture of their releases does not import."""

    name: str


class ImageName(NamedTuple):
    """What a Dockerfile's base image brings. `requirement` may refer to the groups of `pattern`."""

    pattern: str
    requirement: str


class SystemLibrary(NamedTuple):
    pattern: str  # of its soname
    packages: tuple[str, ...]


class PythonFault(NamedTuple):
    """An error that old code raises on a newer Python."""

    pattern: str
    pythons: str  # on which it does not


class Syntax(NamedTuple):
    """Syntax that only some Pythons have. See matrices/imports.toml."""

    what: str
    pythons: str
    hint: str
    query: str
    pattern: str = ""
