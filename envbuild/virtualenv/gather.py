"""Filling a bundle. A second run fetches only what is new, and removes what the lock has dropped."""

import re
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from envbuild.core.errors import BadInput, Unknown
from envbuild.folder.pins import Pin, parse_pins
from envbuild.resolve.sdist import check_out
from envbuild.resolve.uv import Uv
from envbuild.virtualenv.bundle import MANIFEST, Bundle, conda_links, name_of_link, python_locks, read_bundle
from envbuild.world.downloads import Downloads, LockedFile, file_of, sha256_of
from envbuild.world.files import write_text, writing
from envbuild.world.processes import Show

_AT_ONCE = 4


def gather(folder: Path, files: Mapping[str, str], python: Sequence[str], uv: Uv, progress: Show) -> Bundle:
    earlier = read_bundle(folder)
    if earlier is None:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInput(f"{folder} holds something else than a bundle.", "Give a new or empty folder.")
        earlier = Bundle(folder.resolve(), {}, ())
        write_text(folder / MANIFEST, earlier.manifest())
    wanted = {file.name: file for file in map(file_of, (*conda_links(files), *python))}
    commits = {}
    for lock in python_locks(files, with_dev=True):
        pins = parse_pins(lock)
        uv.index().listings([name for name, pin in pins.items() if not pin.url and "\n--" not in lock])
        for pin in pins.values():
            if pin.url.startswith("git+"):
                commits[name_of_link(pin)] = pin.url
            else:
                wanted |= _files_of(pin, lock, earlier, uv)
    with writing(folder), tempfile.TemporaryDirectory(dir=folder) as scratch:
        earlier.files.mkdir(exist_ok=True)
        downloads = Downloads(uv.settings, progress)

        def fetch(name: str) -> None:
            if not _holds(earlier, name, wanted[name].sha256):
                downloads.get(wanted[name], Path(tempfile.mkdtemp(dir=scratch))).replace(earlier.files / name)

        with ThreadPoolExecutor(_AT_ONCE) as pool:
            list(pool.map(fetch, wanted))
        hashes = {name: file.sha256 for name, file in wanted.items()}
        for name, url in commits.items():
            if not _holds(earlier, name, earlier.hashes.get(name, "")):
                progress(f"Fetching {url}")
                _pack_commit(url, Path(tempfile.mkdtemp(dir=scratch)), uv).replace(earlier.files / name)
            hashes[name] = sha256_of(earlier.files / name)
        bundle = Bundle(earlier.folder, hashes, tuple(python))
        write_text(folder / MANIFEST, bundle.manifest())
        for name in earlier.hashes.keys() - hashes.keys():
            (bundle.files / name).unlink(missing_ok=True)
    return bundle


def _holds(bundle: Bundle, name: str, sha256: str) -> bool:
    return (bundle.files / name).is_file() and sha256_of(bundle.files / name) == sha256


def _files_of(pin: Pin, lock: str, earlier: Bundle, uv: Uv) -> dict[str, LockedFile]:
    """By their names in the bundle. A lock has the hashes of only the files that its platform installs."""
    digests = [digest.removeprefix("sha256:") for digest in pin.hashes]
    if pin.url:
        return {name_of_link(pin): LockedFile(pin.url.partition("#")[0], digests[0])}
    held = {name: LockedFile(name, digest) for name, digest in earlier.hashes.items() if digest in digests}
    if held and all(_holds(earlier, name, file.sha256) for name, file in held.items()):  # its index may have lost it
        return held
    pages = re.findall(r"(?m)^--find-links (\S+)", lock)
    pages += [f"{url.rstrip('/')}/{pin.name}/" for url in re.findall(r"(?m)^--extra-index-url (\S+)", lock)]
    for page in (*pages, ""):
        index = uv.index_at(page)
        links = index.page(page) if page else index.links(pin.name)
        links = [link for link in links if link.sha256 or (link.package, link.release) == (pin.name, pin.version)]
        found = {link.filename: LockedFile(link.url, index.sha256(link)) for link in links}
        if found := {name: file for name, file in found.items() if file.sha256 in digests}:
            return found
    fix = f"If its index has deleted it, run `envbuild make --upgrade {pin.name}`."
    raise Unknown("index-unreachable", f"No index has the locked file of {pin.requirement}.", fix)


def _pack_commit(url: str, scratch: Path, uv: Uv) -> Path:
    check_out(url, scratch / "checkout", uv.settings)
    with tarfile.open(scratch / "checkout.tar", "w") as archive:
        archive.add(scratch / "checkout", ".")
    return scratch / "checkout.tar"
