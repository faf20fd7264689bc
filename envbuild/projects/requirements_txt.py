"""pip's requirements files, including `pip freeze` output."""

import posixpath
import re
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.projects.buildfiles import SOURCE_FILES, Declared, parse_toml, read_declared
from envbuild.projects.project import MAX_INCLUDE_DEPTH, MAX_LINE, Dependency, Local, Reading, beside, requirement
from envbuild.projects.sources import as_line, links_of
from envbuild.projects.variables import expand
from envbuild.world.settings import local_path
from envbuild.world.wheel_names import Link

_OPTION = re.compile(r"(--[a-z-]+|-[a-zC])[\s=]*(.*)", re.S)
_BEFORE_AN_OPTION = r"""\s(?=--[a-z]|-[a-zC])(?=(?:[^"']|"[^"]*"|'[^']*')*$)"""  # outside quotes
_URL = re.compile(r"(git\+\w+|https?)://")
_PLACES = ("-i", "--index-url", "--extra-index-url", "-f", "--find-links")
_FOLLOWED = (*_PLACES, "-r", "--requirement", "-c", "--constraint", "-e", "--editable", "--pre", "--no-index")
_HASH = re.compile(r"(?<=\s)--hash[\s=]+(sha256:\w+)")
# Where `pip freeze` finds the packages that conda or Poetry installed from an index.
BUILT_FOR_AN_INDEX = r"_\d{10,}/work|/(croot|conda-bld|feedstock_root|ci\w*|pypoetry/artifacts)/|/tmp/build/"
_WITHOUT_EFFECT = ("--require-hashes", "--prefer-binary", "--only-binary", "--use-feature", "--no-cache-dir")


def read_requirements(reading: Reading, path: str, constraint: bool = False, within: tuple[str, ...] = ()) -> None:
    if path in within or len(within) >= MAX_INCLUDE_DEPTH:
        how = "includes itself" if path in within else f"is included more than {MAX_INCLUDE_DEPTH} files deep"
        fix = f"Remove the line in {reading.shown(within[-1])} that names it."
        raise BadInput(f"{reading.shown(path)} {how}.", fix)
    if (path, constraint) not in reading.included:
        reading.started.add(path)
        named_in = reading.shown(within[-1]) if within else ""
        for number, line in logical_lines(reading.text(path, named_in)):
            read_line(reading, line, path, f"{reading.shown(path)}:{number}", constraint, (*within, path))
        reading.included.add((path, constraint))


def read_line(
    reading: Reading, line: str, path: str, origin: str, constraint: bool = False, within: tuple[str, ...] = ()
) -> None:
    """One line can hold several options, as in `--no-index --find-links URL`."""
    if len(line) > MAX_LINE:
        raise BadInput(f"{origin} is longer than {MAX_LINE} characters.", "Check that this is a requirements file.")
    for part in _followed_parts(reading, _HASH.sub("", line), origin):
        part = expand(part, reading.variables, origin)
        _read_part(reading, part, _HASH.findall(line), path, origin, constraint, within)


def _read_part(
    reading: Reading, line: str, hashes: list[str], path: str, origin: str, constraint: bool, within: tuple[str, ...]
) -> None:
    option = _OPTION.fullmatch(line)
    if not option:
        _read_requirement(reading, line.strip(), path, origin, constraint, hashes)
    elif option[1] in ("-r", "--requirement", "-c", "--constraint"):
        if _URL.match(option[2]):
            raise BadInput(
                f"{origin} includes a URL, which could change unseen.", "Save that file and include the copy."
            )
        read_requirements(
            reading,
            beside(path, option[2].strip("'\"").removeprefix("file:")),
            constraint or option[1] in ("-c", "--constraint"),
            within,
        )
    elif option[1] in ("-e", "--editable"):
        _read_requirement(reading, option[2].strip("'\""), path, origin, constraint, hashes, editable=True)
    elif option[1] in _PLACES:
        _read_index_option(reading, option[1], option[2].strip().strip("'\""), path, origin)
    elif option[1] == "--pre":
        reading.prereleases = True
    elif option[1] == "--no-index":
        reading.no_index = True


def _followed_parts(reading: Reading, line: str, origin: str) -> Iterator[str]:
    """Notes go into the lock, so they name an option and not its value, which can be a secret."""
    for part in filter(None, map(str.strip, re.split(_BEFORE_AN_OPTION, line))):
        option = _OPTION.match(part)
        if not option or option[1] in _FOLLOWED:
            yield part
        elif option[1] not in _WITHOUT_EFFECT:
            reading.leave_out(option[1], origin, "envbuild does not pass that option on")


def logical_lines(text: str) -> Iterator[tuple[int, str]]:
    parts: list[str] = []
    for number, line in enumerate([*text.splitlines(), ""], 1):
        line = re.sub(r"(^|\s)#.*", "", line.replace("\xa0", " ").replace("\t", " ")).rstrip()
        parts.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if joined := "".join(parts).strip():
                yield number - len(parts) + 1, joined
            parts = []


def _read_index_option(reading: Reading, option: str, url: str, path: str, origin: str) -> None:
    if not reading.is_served(url, path, origin, is_page=option in ("-f", "--find-links")):
        return
    if option in ("-f", "--find-links"):
        reading.pages.append(url)
        return
    reading.indexes.append(url)
    if option != "--extra-index-url":
        reading.instead_of_default.append(url)


def _read_requirement(
    reading: Reading, text: str, path: str, origin: str, constraint: bool, hashes: list[str], editable: bool = False
) -> None:
    if frozen := re.fullmatch(r"([\w.-]+)(\[.*\])?\s*@\s*(file:\S+).*", text):
        _read_file_link(reading, frozen[1], frozen[2] or "", frozen[3], path, origin, constraint)
    elif _URL.match(text):
        reading.require(named_link(text, origin), origin, constraint, hashes=hashes)
    elif editable or re.match(r"\.|/|file:|[\w-]+/|[\w.+-]+\.whl$", text):
        where, _, extras = re.sub(r"^file:(//)?", "", text).partition("[")
        read_local(reading, beside(path, where.strip()), origin, editable, re.findall(r"[\w.-]+", extras))
    elif usable := _salvage_line(reading, text, origin):
        reading.require(usable, origin, constraint, hashes=hashes)


def _salvage_line(reading: Reading, text: str, origin: str) -> str:
    """A line whose version cannot be read keeps its name. One that is prose is left out."""
    try:
        requirement(text, origin)
    except BadInput:
        if not reading.is_forgiving:
            raise
        named = re.match(r"[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?(\[[\w, .-]+\])?(?=\s*[=<>~!])", text, re.ASCII)
        if not named:
            reading.leave_out("the line", origin, "it is not a requirement")
            return ""
        reading.notes.append(f"{origin}: the version of {named[0]} cannot be read, so any release is taken.")
        return named[0]
    return text


def _read_file_link(
    reading: Reading, name: str, extras: str, url: str, path: str, origin: str, constraint: bool
) -> None:
    """`pip freeze` writes such a line for the person's own package, and for each one that conda installed."""
    where = beside(path, local_path(url))
    wheel = Link(posixpath.basename(where), url)
    if tag := re.search(r"-cp3(\d+)-cp3", wheel.filename):
        reading.python_hint = f"3.{tag[1]}"
    is_public = reading.matrix.imports.is_well_known(canonicalize_name(name))
    if re.search(BUILT_FOR_AN_INDEX, url) or (is_public and wheel.release and not reading.on_disk(where).exists()):
        reading.notes.append(f"{origin}: {name} is taken from the index: its file was on another machine.")
        reading.require(name + extras + (wheel.release and f"=={wheel.release}"), origin, constraint)
    elif reading.on_disk(where).exists() and not constraint:
        read_local(reading, where, origin, False, re.findall(r"[\w.-]+", extras))
    else:
        reading.do_without(name, origin, "it was installed from a local file or folder that is not here")


def named_link(url: str, origin: str) -> str:
    """A bare URL names its package in an #egg fragment, in its file name, or by its repository."""
    marker = ""
    if separator := re.search(r";\s+|\s;", url):
        url, marker = url[: separator.start()], url[separator.end() :]
    address, _, fragment = url.strip().partition("#")
    egg = re.search(r"egg=([\w.-]+(\[.*?\])?)", fragment)
    path = unquote(urlsplit(address).path)
    last = re.split(r"@|/archive/", path)[0].rstrip("/").rpartition("/")[2]
    name = egg[1] if egg else re.sub(r"\.git$|-\d.*|\.(zip|tar\.gz)$", "", last)
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]*(\[.*\])?", name):
        raise BadInput(f"{origin}: the URL does not show which package it holds.", "Write it as name @ URL.")
    rest = "&".join(part for part in fragment.split("&") if part and not part.startswith("egg="))
    if rest:
        address += f"#{rest}"
    if marker:
        return f"{name} @ {address} ; {marker}"
    return f"{name} @ {address}"


def read_local(reading: Reading, folder: str, origin: str, editable: bool, extras: list[str] | None) -> None:
    """A package in the project's tree, and what it requires. With no `extras`, it takes those of the request."""
    package = add_local(reading, folder, origin, editable)
    asked = reading.extras if extras is None else extras
    chosen = list(map(canonicalize_name, asked))
    computed = package.requires is None or any(package.extras.get(name) is None for name in chosen)
    if computed and reading.backend:
        package = reading.backend(folder, package) or package
    name = canonicalize_name(package.name or "project")
    if extras is None:
        reading.offered_extras.update(package.extras)
    elif unknown := [extra for extra in chosen if extra not in package.extras]:
        raise BadInput(
            f"{origin}: {name} has no extra `{unknown[0]}`.", f"It has: {', '.join(package.extras) or 'none'}."
        )
    reading.python += filter(None, [package.python])
    manifest = posixpath.normpath(f"{folder}/pyproject.toml")
    links = links_of(parse_toml(reading.optional_text(manifest) or "", reading.shown(manifest)).get("tool", {}))
    for line in package.needs(chosen):
        needed_by = f"{reading.shown(folder)} ({name})"
        needed = Dependency(requirement(line, needed_by), needed_by)
        if needed.name not in links:
            reading.require(line, needed_by)
        elif all(local.name != needed.name for local in reading.locals):
            marker = str(needed.requirement.marker or "")
            line = as_line(needed.name, needed.requirement.extras, "", marker, links[needed.name])
            read_line(reading, line, manifest, needed_by)
    _record_listing_files(reading, package, folder, origin)


def _record_listing_files(reading: Reading, package: Declared, folder: str, origin: str) -> None:
    """The files that a setup.py reads its list from are inputs of the lock, and stand in if it cannot be run."""
    paths = (posixpath.normpath(f"{folder}/{name}") for name in package.listed_in)
    files = [path for path in paths if reading.optional_text(path) is not None]
    if package.requires is not None:
        return
    instead = f"those in {reading.shown(files[0])} are used" if files else "list them in a file and give it with -r"
    reading.notes.append(f"{origin}: its build backend did not give the dependencies that it computes, so {instead}.")
    if files and files[0] not in reading.started:
        read_requirements(reading, files[0])


def add_local(reading: Reading, folder: str, origin: str, editable: bool) -> Declared:
    if folder.endswith((".whl", ".tar.gz", ".zip")):
        raise BadInput(f"{origin} names a package file, which a lock cannot hold.", "Put it on an index or at a URL.")
    texts = {name: reading.optional_text(posixpath.normpath(f"{folder}/{name}")) for name in SOURCE_FILES}
    if all(text is None for text in texts.values()):
        raise BadInput(f"{origin}: {reading.shown(folder)} has no pyproject.toml or setup.py.", "Correct the path.")
    package = read_declared(texts.get, reading.shown(folder))
    name = canonicalize_name(package.name or "project")
    if not re.fullmatch(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?", name):
        message = f"{reading.shown(folder)} calls itself {package.name[:80]!r}, which is not a package name."
        raise BadInput(message, "Use letters, digits and hyphens.")
    root = posixpath.normpath(f"{folder}/src") if reading.is_folder(f"{folder}/src") else folder
    editable = editable or any(local.editable for local in reading.locals if local.path == folder)
    reading.locals = [local for local in reading.locals if local.path != folder]
    tools = tuple(package.build_requires)
    reading.locals.append(Local(folder, name, editable, package.cuda, tools, package.legacy, root, package.native))
    return package
