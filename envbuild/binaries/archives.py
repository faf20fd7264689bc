"""Reading a file, a folder, a wheel or a tar stream into a tree. Nothing is unpacked by its own name."""

import os
import posixpath
import shutil
import stat
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO

from envbuild.binaries.imports import head_size, import_statements
from envbuild.binaries.library import FileSource
from envbuild.binaries.pipes import BLOCK, ForwardReader
from envbuild.binaries.tree import DANGLING, MAX_LIBRARY, MAX_TEXT, BinaryTree, is_library, is_text
from envbuild.core.errors import BadInput, Unknown

MAX_EXPANSION = 200  # real libraries compress about fivefold


def read_file(path: Path) -> BinaryTree:
    tree = BinaryTree()
    _add_file(tree, f"/{path.name}", path)
    return tree


def read_folder(root: Path) -> BinaryTree:
    """Paths are this machine's own. Behind a link to a folder elsewhere, only a package's libraries are read."""
    tree, folders, linked = BinaryTree(on_disk=True), [str(root.resolve())], []
    while folders:
        try:
            entries = list(os.scandir(folder := folders.pop()))
        except OSError as error:
            tree.corrupt[folder] = error.strerror or "it cannot be listed"
            continue
        for entry in entries:
            tree.count(entry.path)
            if entry.is_dir(follow_symlinks=False):
                folders.append(entry.path)
                continue
            if entry.is_symlink() and (real := Path(os.path.realpath(entry.path))).is_relative_to(root.resolve()):
                tree.links[entry.path] = os.readlink(entry.path)
                if is_library(entry.path) and not os.path.exists(real):
                    tree.corrupt[entry.path] = DANGLING
            elif entry.is_dir():
                linked.append(entry.path)
            elif is_library(entry.path):
                _add_file(tree, entry.path, Path(entry.path))
            elif is_text(entry.path) and entry.is_file():
                with open(entry.path, "rb") as file:
                    tree.add_text(entry.path, file.read(MAX_TEXT).decode(errors="replace"))
    for link in linked:
        _add_owned(tree, link)
    return tree


def _add_owned(tree: BinaryTree, link: str) -> None:
    owned = [path for path in tree.owners if path.startswith(link + "/")]
    for path in owned:
        _add_file(tree, path, Path(path))
    if not owned:
        tree.unread.setdefault("links to folders elsewhere", link)


def _add_file(tree: BinaryTree, name: str, path: Path) -> None:
    flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)  # it may be a pipe
    try:
        descriptor = os.open(path, flags)
    except OSError as error:
        tree.corrupt[name] = error.strerror or "it cannot be opened"
        return
    try:
        if stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            tree.add_library(name, FileSource(descriptor, status.st_size))
    finally:
        os.close(descriptor)


def read_wheel(path: Path) -> BinaryTree:
    tree = BinaryTree()
    try:
        with zipfile.ZipFile(path) as archive, tempfile.TemporaryFile() as scratch:
            allowance = MAX_EXPANSION * path.stat().st_size + 64 * BLOCK
            for member in archive.infolist():
                tree.count(member.filename)
                name = posixpath.normpath("/" + member.filename.lstrip("/"))
                if not (is_library(name) or is_text(name)) or member.is_dir():
                    continue
                allowance -= member.file_size
                if allowance < 0 or member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise BadInput(f"{path} unpacks to far more than any real wheel.", "Check where it came from.")
                with archive.open(member) as file:
                    if is_text(name):
                        tree.add_text(name, file.read(MAX_TEXT).decode(errors="replace"))
                    else:
                        _spool(tree, name, member.file_size, scratch, partial(shutil.copyfileobj, file, scratch, BLOCK))
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, NotImplementedError, OSError) as error:
        raise BadInput(f"{path} is a damaged wheel: {error}.", "Download it again.") from None
    return tree


def read_tar(stream: IO[bytes]) -> BinaryTree:
    tree, pipe = BinaryTree(), ForwardReader(stream)
    try:
        with tarfile.open(fileobj=pipe, mode="r:") as archive, tempfile.TemporaryFile() as scratch:  # type: ignore[call-overload]
            while member := archive.next():
                archive.members.clear()  # or it keeps one record for every file
                tree.count(member.name)
                name = posixpath.normpath("/" + member.name.lstrip("/"))
                if member.issym() or (member.islnk() and is_library(name)):
                    tree.links[name] = member.linkname if member.issym() else "/" + member.linkname
                elif member.isreg() and is_text(name):
                    tree.add_text(name, pipe.read(min(member.size, MAX_TEXT)).decode(errors="replace"))
                elif member.isreg() and is_library(name):
                    _spool(tree, name, member.size, scratch, partial(pipe.send, member.size, scratch.fileno()))
                elif member.isreg() and name.endswith(".py") and "-packages/" in name:
                    tree.imports[name] = import_statements(pipe.read(min(member.size, head_size(name))))
    except tarfile.TarError as error:
        raise Unknown(
            "unreadable", f"The image's files could not be read to the end: {error}.", "Check the engine."
        ) from None
    return tree


def _spool(tree: BinaryTree, name: str, size: int, scratch: IO[bytes], copy: Callable[[], None]) -> None:
    """An ELF file's table of sections is at its end, so a streamed one is held in a scratch file while it is read.

    The file is written over, not emptied, which spares the kernel from finding new pages each time.
    """
    if size > MAX_LIBRARY:
        tree.corrupt[name] = f"it is larger than {MAX_LIBRARY >> 30} GB"
        return
    scratch.seek(0)
    os.lseek(scratch.fileno(), 0, os.SEEK_SET)
    try:
        copy()
        scratch.flush()
    except OSError as error:
        raise Unknown(
            "cannot-write", f"{name} could not be held for reading: {error.strerror}.", "Set TMPDIR to a larger disk."
        ) from None
    tree.add_library(name, FileSource(scratch.fileno(), size))
