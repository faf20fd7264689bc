"""Captured packages that only share their name with one of the default index.

An environment does not record the index of a package. A private one shows by its release, or by its files.
"""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata
from pathlib import PurePosixPath
from zlib import crc32

from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import specifier, version
from envbuild.matrix.catalogue import Matrix
from envbuild.settle.planner import Draft
from envbuild.stack.request import CONFIG
from envbuild.world.index import Index
from envbuild.world.wheel_names import Link


def find_namesakes(
    draft: Draft, installed: Mapping[str, metadata.Distribution], index: Index, matrix: Matrix
) -> list[str]:
    """`installed` is empty for a list. A package that is well known, or that a locked one requires, is public."""
    doubted = {}
    for captured in draft.project.locked:
        pin = draft.pins.get(captured.name)
        if not captured.is_captured or not pin or pin.source or pin.url or draft.pins.keys() & pin.via:
            continue
        if not matrix.imports.is_well_known(pin.name) and pin.name not in matrix.families:
            doubted[pin.name] = captured.exact

    def is_public(name: str) -> bool:
        return _has_release(index, name, doubted[name], installed.get(name))

    with ThreadPoolExecutor(8) as pool:
        return [name for name, is_there in zip(doubted, pool.map(is_public, doubted), strict=True) if not is_there]


def about_namesakes(names: list[str]) -> Finding:
    message = f"The default index's {', '.join(names)} is not what was captured, and is left out."
    fix = "Name your own index in the project or in pip's settings, and capture again."
    fix += f" If the public package is meant, put its name in place of its line under `captured` in {CONFIG}."
    return Finding("other-index", WARN, message, fix)


def _has_release(index: Index, name: str, release: str, installed: metadata.Distribution | None) -> bool:
    """A build from git or by a vendor adds to the number of a release, as in 2.0.dev0 or 2.0+ours."""
    wanted = version(release)
    if wanted.local or wanted.is_prerelease:
        return any(link.release in specifier(f"=={wanted.base_version}.*") for link in index.links(name))
    links = [link for link in index.links(name) if link.release in specifier(f"=={release}")]
    sizes = dict(_sizes_of_sources(installed)) if installed else {}
    if not links or not sizes:
        return bool(links)
    for link in _one_for_each_system(links):
        public = {(PurePosixPath(path).name, checksum) for path, checksum in index.checksums(link)}
        if 2 * sum(size for source, size in sizes.items() if source in public) >= sum(sizes.values()):
            return True  # the rest may have been patched
    return False


def _sizes_of_sources(installed: metadata.Distribution) -> Iterator[tuple[tuple[str, int], int]]:
    """By each Python file's name and checksum."""
    for file in installed.files or ():
        if file.suffix == ".py" and ".." not in file.parts:
            try:
                content = file.read_binary()
            except OSError:
                continue
            if content:
                yield (file.name, crc32(content)), len(content)


def _one_for_each_system(links: list[Link]) -> list[Link]:
    """A release's wheels for one system hold the same Python files. Its source archive comes last."""
    wheels = {link.filename.rpartition("-")[2][:3]: link for link in links if link.filename.endswith(".whl")}
    return [*wheels.values(), *(link for link in links if not link.filename.endswith(".whl"))]
