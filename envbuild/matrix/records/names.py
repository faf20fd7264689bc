"""Rows of names.toml, whose comments say what each key means."""

from typing import NamedTuple

from envbuild.matrix.fields import Flag, Number, Package, Pattern, Range, Words


class NamedPackage(NamedTuple):
    name: Package
    modules: Words
    oldest: Number
    unread: Pattern = ""
    skimmed: Pattern = ""
    unlisted: Pattern = ""
    omitted: Pattern = ""
    private: Pattern = ""
    trusted: Words = ()
    folder: str = ""
    sdists: Flag = False
    inner: Pattern = ""
    note: str = ""


class DocumentedName(NamedTuple):
    path: str
    versions: Range
    source: str
    moved_to: str = ""
