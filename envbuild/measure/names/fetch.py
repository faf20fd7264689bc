"""Extending one package's table from an index."""

import tarfile
import tempfile
import zipfile

import requests

from envbuild.matrix.name_table import NameTable
from envbuild.matrix.records.names import NamedPackage
from envbuild.measure.names.extend import extended, new_releases
from envbuild.measure.names.reader import HeldFiles
from envbuild.measure.names.release import ReleaseCode
from envbuild.measure.names.sources import (
    ReleasedFile,
    is_read,
    read_members,
    release_files,
    sdist_members,
    wheel_members,
)
from envbuild.measure.names.writer import table_text
from envbuild.measure.wheel import Unreadable
from envbuild.world import http
from envbuild.world.index import Index
from envbuild.world.wheel_names import Link


def refreshed_table(package: NamedPackage, table: NameTable | None, index: Index) -> str:
    """The table's new text. Empty if the index has no later release."""
    links = release_files(index.links(package.name), package)
    if not new_releases(list(links), table):
        return ""
    held = HeldFiles(package)

    def read(release: str) -> ReleaseCode:
        fetch = _from_wheel if links[release].filename.endswith(".whl") else _from_sdist
        return ReleaseCode(package, fetch(links[release], package, held, index), held)

    return table_text(extended(package, table, list(links), read))


def _from_wheel(link: Link, package: NamedPackage, held: HeldFiles, index: Index) -> list[ReleasedFile]:
    with index.open(link) as archive:
        members = wheel_members(archive, package)
        lacking = {file: member for file, member in members.items() if is_read(file.path, package) and file not in held}
        held.add(read_members(archive, lacking))
    return list(members)


def _from_sdist(link: Link, package: NamedPackage, held: HeldFiles, index: Index) -> list[ReleasedFile]:
    try:
        with tempfile.TemporaryFile() as archive, http.session(index.settings) as session:
            http.download(session, link.url, archive)
            members = dict(sdist_members(archive, package))
    except (requests.RequestException, tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
        raise Unreadable(f"{link.filename}: {http.reason(error)}") from None
    held.add((file, source) for file, source in members.items() if is_read(file.path, package))
    return list(members)
