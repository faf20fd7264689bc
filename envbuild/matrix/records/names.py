"""Rows of names.toml, whose comments say what each key means."""

from typing import NamedTuple


class NamedPackage(NamedTuple):
    name: str
    modules: tuple[str, ...]
    oldest: str
    unread: str = ""
    skimmed: str = ""
    unlisted: str = ""
    omitted: str = ""
    private: str = ""
    trusted: tuple[str, ...] = ()
    folder: str = ""
    sdists: bool = False
    inner: str = ""
    note: str = ""


class DocumentedName(NamedTuple):
    path: str
    versions: str
    source: str
    moved_to: str = ""
