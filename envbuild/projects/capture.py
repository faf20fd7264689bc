"""Reading an environment that works, from its files or from a list that it exported. Nothing in it is run.

The result is the lines of `captured` in envbuild.toml, which `captured.py` reads.
"""

import json
import posixpath
import re
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from envbuild.core.decisions import package_of
from envbuild.core.errors import BadInput
from envbuild.core.secrets import has_token, redact
from envbuild.core.versions import series
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.captured import SITES
from envbuild.projects.conda_yml import CONDA_FORGE, load_conda_file
from envbuild.projects.requirements_txt import BUILT_FOR_AN_INDEX, logical_lines, named_link
from envbuild.projects.sources import git_link
from envbuild.world.files import read_text

_FIX = "Give a venv, a conda prefix, a W&B or MLflow run's folder, or the output of `pip freeze` or `conda list -e`."
_LISTS_OF_A_RUN = ("", "files/", "model/", "artifacts/", "artifacts/*/")
_PYTHON_OF_A_RUN = ("wandb-metadata.json", "python_env.yaml", "MLmodel", "conda.yaml")
_INDEX_OPTION = r"(-[if]|--(extra-)?index-url|--find-links)\b"


def capture_path(path: Path, matrix: Matrix) -> tuple[str, ...]:
    if not path.is_dir():
        text = read_text(path)
        if text is None:
            raise BadInput(f"{path} does not exist.", _FIX)
        return _deduplicate([*_read_run_python(path.parent), *_read_list(text, str(path), matrix)], str(path))
    if (path / "conda-meta").is_dir() or (path / "pyvenv.cfg").is_file():
        return _deduplicate(_read_prefix(path, matrix), str(path))
    for folder in _LISTS_OF_A_RUN:
        for file in sorted(path.glob(f"{folder}requirements.txt")):
            return capture_path(file, matrix)
    raise BadInput(f"{path} is no environment.", _FIX)


def capture_text(text: str, origin: str, matrix: Matrix) -> tuple[str, ...]:
    return _deduplicate(_read_list(text, origin, matrix), origin)


def installed_in(prefix: Path) -> dict[str, metadata.Distribution]:
    """By name. Empty for anything but a venv or a conda prefix."""
    folders = [folder for site in SITES for folder in prefix.glob(f"{site}/*.dist-info")]
    return {package_of(folder.name.partition("-")[0]): metadata.Distribution.at(folder) for folder in folders}


def as_private(lines: tuple[str, ...], names: list[str]) -> tuple[str, ...]:
    """With those packages marked as ones that no index may stand in for."""
    marked = []
    for line in lines:
        name = package_of(line)
        if name in names:
            marked.append(_from_a_file(name, name))
        else:
            marked.append(line)
    return tuple(marked)


def _deduplicate(lines: Iterable[str], origin: str) -> tuple[str, ...]:
    """The first line on each package counts, as the first on Python's path does."""
    by_name: dict[str, str] = {}
    for line in lines:
        if has_token(line):
            message = f"{origin} holds a token, in {redact(line)}, which would be copied into the folder."
            raise BadInput(message, "Save the list, take that line out, and give --from the file.")
        name = line if line.startswith("-") else package_of(re.sub(r"^[\w-]+::", "", line))
        by_name.setdefault(name, redact(line))
    if not by_name.keys() - {"python"}:
        raise BadInput(f"{origin} has no packages.", _FIX)
    return tuple(by_name[name] for name in sorted(by_name, key=lambda name: (name != "python", name)))


def _python(version: str) -> str:
    return f"python=={series(version)}.*"


def _read_prefix(prefix: Path, matrix: Matrix) -> Iterator[str]:
    settings = read_text(prefix / "pyvenv.cfg") or ""
    if found := re.search(r"(?m)^version(?:_info)? *= *(\d+\.\d+)", settings):
        yield _python(found[1])
    records = [_parse_json(read_text(file), str(file)) for file in sorted(prefix.glob("conda-meta/*.json"))]
    channels: dict[str, str] = {}  # of the metadata folders that conda installed
    without_metadata = []
    for record in records:
        matches = (re.search(r"site-packages/([^/]+\.(dist|egg)-info)", file) for file in record.get("files", ()))
        folders = {found[1] for found in matches if found}
        channels |= dict.fromkeys(folders, str(record.get("channel")))
        if not folders:
            without_metadata.append(record)
    for site in sorted({path.resolve() for pattern in SITES for path in prefix.glob(pattern)}):
        if found := re.fullmatch(r"python(3\.\d+)", site.parent.name):
            yield _python(found[1])
        for folder in sorted([*site.glob("*.dist-info"), *site.glob("*.egg-info")]):
            yield from _read_distribution(folder, channels.get(folder.name, ""), matrix)
        for link in sorted(site.glob("*.egg-link")):
            yield _from_a_file(link.stem, link.stem)
    for record in without_metadata:
        name, release, build, channel = (str(record.get(key, "")) for key in ("name", "version", "build", "channel"))
        yield from _read_conda_package(name, release, build, channel, matrix)
    if re.search(r"(?mi)^include-system-site-packages *= *true", settings):
        message = f"{prefix} also uses the system's packages, which its files do not show."
        raise BadInput(message, f"Run `{prefix}/bin/python -m pip freeze | envbuild make --from -`.")


def _parse_json(text: str | None, origin: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text or "{}"))
    except (ValueError, TypeError):
        raise BadInput(f"{origin} is damaged.", "Install that package again, or give --from a list.") from None


def _read_distribution(folder: Path, channel: str, matrix: Matrix) -> Iterator[str]:
    distribution = metadata.Distribution.at(folder)
    try:
        about = distribution.metadata
    except (OSError, ValueError):  # what an interrupted install left behind
        return
    if not about or "Name" not in about or "Version" not in about:
        return
    name, release = package_of(about["Name"]), about["Version"]
    origin = _parse_json(distribution.read_text("direct_url.json"), str(folder / "direct_url.json"))
    url, folder_within = str(origin.get("url", "")), origin.get("subdirectory")
    if CONDA_FORGE in channel and not matrix.packages.from_conda(name):
        yield f"{CONDA_FORGE}::{name}=={release}"
    elif channel or not url or re.search(BUILT_FOR_AN_INDEX, url):
        yield f"{name}=={release}"
    elif origin.get("vcs_info", {}).get("vcs") == "git":
        yield f"{name} @ {git_link(url, origin['vcs_info'].get('commit_id'), folder_within)}"
    elif url.startswith(("http:", "https:")) and "archive_info" in origin:
        fragment = f"#subdirectory={folder_within}" if folder_within else ""
        yield f"{name} @ {url}{fragment}"
    else:
        yield _from_a_file(name, url)


def _from_a_file(name: str, url: str) -> str:
    """Only the file's name is kept, since its path is of one machine."""
    return f"{name} @ file:///elsewhere/{posixpath.basename(urlsplit(url).path.rstrip('/')).replace(' ', '%20')}"


def _read_conda_package(name: str, release: str, build: str, channel: str, matrix: Matrix) -> Iterator[str]:
    """conda's C libraries share names with unrelated packages of the index. A Python package has `py` in its build."""
    row = matrix.packages.from_conda(package_of(name))
    is_a_hint = name in matrix.packages.rules.cuda_in_conda
    if name == "python":
        yield _python(release)
    elif build.startswith("pypi"):
        yield f"{name}=={release}"
    elif is_a_hint or (row and (row.to or row.system)) or ("py" in build and not row):
        prefix = CONDA_FORGE if CONDA_FORGE in channel else "conda"
        yield f"{prefix}::{name}=={release}"


def _read_list(text: str, origin: str, matrix: Matrix) -> Iterator[str]:
    lines, channel = [line for _, line in logical_lines(text)], ""
    if re.search(r"(?m)^dependencies:", text):
        document = load_conda_file(text, origin)
        lines, channel = [], str(document.get("channels"))
        for entry in document["dependencies"]:
            lines += map(str, entry.get("pip") or ()) if isinstance(entry, dict) else [str(entry)]
    for line in lines:
        if found := re.fullmatch(r"(\S+)/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#\S*)?", line):
            yield from _read_conda_package(found[2], found[3], found[4], found[1], matrix)
        elif found := re.fullmatch(r"([\w.-]+)=([^=\s]+)(?:=(\S+))?", line):
            yield from _read_conda_package(found[1], found[2], found[3] or "py", channel, matrix)
        elif line != "@EXPLICIT":
            yield from _read_freeze_line(line, origin)
    if tag := re.search(r"-cp3(\d+)-cp3", text):
        yield _python(f"3.{tag[1]}")


def _read_file_link(name: str, url: str) -> str:
    if not re.search(BUILT_FOR_AN_INDEX, url):
        return _from_a_file(name, url)
    if wheel := re.search(r"-(\d[^-/]*)-[^/]+\.whl", url):
        return f"{name}=={wheel[1]}"
    return name


def _read_freeze_line(line: str, origin: str) -> Iterator[str]:
    line = re.sub(r"^(-e|--editable)\s+|\s--hash[= ]\S+", "", line).strip()
    if re.match(_INDEX_OPTION, line):
        yield line
    elif local := re.fullmatch(r"([\w.-]+)\s*@\s*(file:\S+)", line):
        yield _read_file_link(local[1], local[2])
    elif re.match(r"(git\+\w+|https?)://", line):
        yield named_link(line, origin)
    elif re.match(r"[./]|file:|[A-Za-z]:\\", line):
        if name := re.sub(r"[^\w.-]", "", re.split(r"[/\\]", line.rstrip("/\\"))[-1]).strip("._-"):
            yield _from_a_file(name, name)
    elif re.fullmatch(r"[\w.-]+(\[[\w, .-]*\])?\s*(===?\s*[\w.+!-]+|@\s*\S+)\s*(;.*)?", line):
        yield line.replace("===", "==")
    else:
        raise BadInput(f"{origin}: {redact(line)[:100]!r} names no one release.", f"{_FIX} For ranges, use -r.")


def _read_run_python(folder: Path) -> Iterator[str]:
    for name in _PYTHON_OF_A_RUN:
        if found := re.search(r"""python(?:_version)?["']?\s*[:=][^\d\n]*(3\.\d+)""", read_text(folder / name) or ""):
            yield _python(found[1])
