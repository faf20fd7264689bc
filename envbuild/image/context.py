"""The build context of an image whose build reads the project."""

import glob
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import Finding
from envbuild.core.secrets import has_login
from envbuild.folder.environment import Context
from envbuild.folder.lock import Lock
from envbuild.folder.source import read_manifest, reading_source, require_recorded
from envbuild.projects.build_context import Manifest, copy_context, digests, is_within, list_names, list_source
from envbuild.projects.build_settings import build_settings
from envbuild.projects.project import Local
from envbuild.projects.source_files import SourceFiles
from envbuild.render.context import read_by_the_build
from envbuild.stack.request import Request
from envbuild.world.files import from_folder, read_text


class BuildContext(NamedTuple):
    folder: Path  # the environment's, within it
    path: Path
    findings: list[Finding]


class Places(NamedTuple):
    folder: Path
    root: Path  # the project's. It is what `make run` mounts, and what an image may copy from

    @classmethod
    def of(cls, request: Request, folder: Path) -> "Places":
        return cls(from_folder(folder, "."), from_folder(folder, request.root))

    def in_project(self, path: str, name: str) -> str:
        """A path of the request, from the project's root."""
        if ":" in path:
            raise BadInput(f"The path of {name} holds a colon, which would split it in PYTHONPATH.", "Rename it.")
        found = from_folder(self.folder, path)
        if not found.is_relative_to(self.root):
            message = f"{name} is outside the project, whose root is {self.root}."
            raise BadInput(message, "Put --out in the project's root, or name that with --project.")
        return found.relative_to(self.root).as_posix()


def context_for(request: Request, places: Places, texts: Mapping[str, str], packages: list[Local]) -> Context:
    """`texts` are the dependency files, and `packages` those that the build installs from the project."""
    editable = [local for local in packages if local.editable]
    manifest = _manifest(request, places, texts)._replace(
        built=tuple(local.path for local in packages if not local.editable),
        compiled=tuple(local.path for local in editable if local.native or local.cuda),
        build_settings={local.path: build_settings(places.root / local.path) for local in editable},
    )
    top = Path(os.path.relpath(os.path.commonpath(places), places.folder)).as_posix()
    if not (manifest.copied or manifest.built or manifest.compiled):
        return Context(top, manifest)
    with reading_source():
        source = list_source(manifest, places.folder)
        recorded = digests(manifest, places.root, source)
    for path in manifest.built:
        if not any(is_within(name, [path]) for name in recorded):
            message = f"{path} holds no source: its files are ignored, or it is a link that leads out of the project."
            raise BadInput(message, "Move the package into the project, or name its files in `include`.")
    for written, pattern in zip(request.include, manifest.include, strict=True):
        if not glob.glob(pattern, root_dir=places.root, recursive=True):
            raise BadInput(f"`include` names {written}, and there is no such file.", "Write it from the folder.")
    return Context(top, manifest._replace(recorded=recorded), _left_out(manifest, source))


def _manifest(request: Request, places: Places, texts: Mapping[str, str]) -> Manifest:
    """The context has the layout of the smallest folder that holds both the environment and the project."""
    if places.folder == places.root:
        raise BadInput("The environment folder cannot be the project's root.", "Give --out a folder within it.")
    top = os.path.commonpath(places)
    with_login = [from_folder(places.folder, path) for path, text in sorted(texts.items()) if has_login(text)]
    withheld = [file.relative_to(places.root) for file in with_login if file.is_relative_to(places.root)]
    return Manifest(
        root=request.root,
        folder_in_context=places.folder.relative_to(top).as_posix(),
        root_in_context=places.root.relative_to(top).as_posix(),
        copied=request.source,
        bound=bool(request.project),
        include=tuple(places.in_project(path, f"{path}, in `include`,") for path in request.include),
        withheld=tuple(path.as_posix() for path in withheld),
    )


def _left_out(manifest: Manifest, source: SourceFiles) -> tuple[str, ...]:
    reasons = {"as data": source.data, "as secrets": source.secrets, "as out of reach": source.unreachable}
    notes = []
    for reason, paths in reasons.items():
        if missed := [path for path in paths if manifest.keeps(path)]:
            notes.append(f"Left out of the image {reason}: {list_names(missed)}.")
    return tuple(notes)


@contextmanager
def build_context(folder: Path, lock: Lock) -> Iterator[BuildContext]:
    """The engine gets a copy of the source, and never the project's own folder."""
    places = Places.of(lock.request, folder)
    if "Dockerfile.dockerignore" not in lock.files:
        yield BuildContext(places.folder, places.folder, [])
        return
    manifest = read_manifest(folder, lock) or _manifest_of_older(lock, places)
    with tempfile.TemporaryDirectory(prefix="envbuild-context-") as temporary:
        context = Path(temporary, "context")
        with reading_source():
            changes = copy_context(manifest, folder, context)
        yield BuildContext(context / manifest.folder_in_context, context, require_recorded(changes, folder))


def _manifest_of_older(lock: Lock, places: Places) -> Manifest:
    """A lock that records no source gets all that there is now, and its Dockerfile takes what it needs."""
    texts = {path: read_text(from_folder(places.folder, path)) or "" for path in lock.inputs}
    packages = lock.recipe.packages if lock.recipe else ()
    manifest = _manifest(lock.request, places, texts)._replace(
        bound=True,
        built=tuple(package.path for package in packages if not package.editable),
        generated=read_by_the_build(lock.files),
    )
    with reading_source():
        return manifest._replace(recorded=digests(manifest, places.root, list_source(manifest, places.folder)))
