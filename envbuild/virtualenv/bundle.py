"""A bundle: every file that `install` would download, in one folder."""

import json
import re
import subprocess
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput, Failed
from envbuild.folder.lock import DEV_LOCK, fingerprint
from envbuild.folder.pins import Pin, parse_pins
from envbuild.virtualenv.locks import sort_locks
from envbuild.world.downloads import file_of, sha256_of
from envbuild.world.files import read_text

MANIFEST = "envbuild-bundle.json"
FORMAT = 1
_MAKE_AGAIN = "Copy it again, or make it again with `envbuild bundle`."


class Bundle(NamedTuple):
    folder: Path
    hashes: Mapping[str, str]  # of each file, by its name
    python: tuple[str, ...]  # links to conda's packages for it

    @property
    def files(self) -> Path:
        return self.folder / "files"

    def manifest(self) -> str:
        fields = {"format": FORMAT, "python": self.python, "files": dict(sorted(self.hashes.items()))}
        return json.dumps(fields, indent=1) + "\n"

    def as_local(self, lock: str, scratch: Path) -> str:
        """The lock with this bundle in place of its indexes and links. Commits are unpacked into `scratch`."""
        pins = parse_pins(lock).values()
        lock = re.sub(r"(?m)^--.*\n", "", lock)
        for pin in pins:
            if pin.url:
                lock = lock.replace(pin.requirement, f"{pin.name} @ {self._local_url(pin, scratch)}")
        return f"--no-index\n--find-links {self.files.as_uri()}\n{lock}"

    def _local_url(self, pin: Pin, scratch: Path) -> str:
        path = self.files / name_of_link(pin)
        if pin.url.startswith("git+"):
            (scratch / pin.name).mkdir()
            subprocess.check_call(["tar", "--no-same-owner", "-xf", path, "-C", scratch / pin.name])
            path = scratch / pin.name
        within = re.search(r"subdirectory=[^&]+", pin.url)
        if within:
            return f"{path.as_uri()}#{within[0]}"
        return path.as_uri()


def name_of_link(pin: Pin) -> str:
    """A wheel's name says what it is for. Two repositories can both have a main.zip."""
    name = file_of(pin.url).name
    if name.endswith(".whl"):
        return name
    if pin.url.startswith("git+"):
        name = "checkout.tar"
    return f"link-{fingerprint(pin.url)[7:23]}-{name}"


def python_locks(files: Mapping[str, str], with_dev: bool) -> list[str]:
    locks = sort_locks(files)
    texts = [locks.wheels, *locks.plain, *locks.compiled, locks.build_tools, locks.editable_tools]
    dev_lock = files.get(DEV_LOCK, "") if with_dev else ""
    return [*texts, dev_lock]


def conda_links(files: Mapping[str, str]) -> list[str]:
    return [link for links in sort_locks(files).conda.values() for link in links]


def read_bundle(folder: Path) -> Bundle | None:
    text = read_text(folder / MANIFEST)
    if text is None:
        return None
    try:
        fields = json.loads(text)
        if fields["format"] > FORMAT:
            raise BadInput(f"{folder} is a bundle of a newer envbuild.", "Upgrade envbuild.")
        bundle = Bundle(folder.resolve(), dict(fields["files"]), tuple(map(str, fields["python"])))
        if all(Path(name).name == name and name != ".." for name in bundle.hashes):
            return bundle
    except (ValueError, KeyError, TypeError):
        pass
    raise BadInput(f"{folder / MANIFEST} is damaged.", _MAKE_AGAIN)


def open_bundle(folder: Path, files: Mapping[str, str], with_dev: bool) -> Bundle:
    """Every byte is checked, and all that the folder's `files` lock must be there."""
    bundle = read_bundle(folder)
    if bundle is None:
        raise BadInput(f"{folder} is not a bundle: it has no {MANIFEST}.", "Make one with `envbuild bundle`.")
    if damaged := _damaged(bundle, bundle.hashes):
        raise Failed("hash-mismatch", f"{bundle.files / damaged[0]} is missing, or has changed.", _MAKE_AGAIN)
    present = {f"sha256:{digest}" for digest in bundle.hashes.values()}
    conda = map(file_of, (*conda_links(files), *bundle.python))
    lacking = [file.name for file in conda if bundle.hashes.get(file.name) != file.sha256]
    for lock in python_locks(files, with_dev):
        for pin in parse_pins(lock).values():
            is_commit = pin.url.startswith("git+") and name_of_link(pin) in bundle.hashes
            if not is_commit and present.isdisjoint(pin.hashes):
                lacking.append(pin.requirement)
    if lacking:
        message = f"{folder} was made for another lock: it lacks {', '.join(lacking[:5])}."
        raise Failed("drift", message, "Run `envbuild bundle` again where there is a network.")
    return bundle


def _damaged(bundle: Bundle, names: Iterable[str]) -> list[str]:
    def is_whole(name: str) -> bool:
        return (bundle.files / name).is_file() and sha256_of(bundle.files / name) == bundle.hashes[name]

    with ThreadPoolExecutor() as pool:
        return [name for name, whole in zip(names, pool.map(is_whole, names), strict=True) if not whole]
