"""pixi.toml and pixi.lock. Their conda packages are carried over to the index's, as environment.yml's are."""

import posixpath
import re
from typing import Any

from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.core.versions import version
from envbuild.projects.buildfiles import parse_toml
from envbuild.projects.conda_yml import CONDA_FORGE, read_conda_entry
from envbuild.projects.indexes import NamedIndexes
from envbuild.projects.project import Reading, beside
from envbuild.projects.pyproject import read_pyproject
from envbuild.projects.requirements_txt import read_line
from envbuild.projects.sources import as_line

_TARGETS = ("unix", "linux", "linux-64")
_FOR_A_GPU = re.compile(r"gpu|cuda|cu\d+")


def read_pixi(reading: Reading, path: str) -> None:
    _read_manifest(reading, path, parse_toml(reading.text(path), reading.shown(path)))


def read_pixi_lock(reading: Reading, path: str) -> None:
    """The manifest says which packages are wanted, and the lock at which releases."""
    import yaml

    origin, manifest = reading.shown(path), beside(path, "pixi.toml")
    if reading.optional_text(manifest) is None:
        manifest = beside(path, "pyproject.toml")
        document = parse_toml(reading.text(manifest, origin), reading.shown(manifest)).get("tool", {}).get("pixi", {})
        read_pyproject(reading, manifest)
    else:
        document = parse_toml(reading.text(manifest), reading.shown(manifest))
    environment = _read_manifest(reading, manifest, document)
    try:
        lock = yaml.load(reading.text(path), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        on_platforms = lock["environments"][environment]["packages"]
        from_an_index = {package.get("pypi") or package.get("url"): package for package in lock["packages"]}
        for entry in on_platforms.get("linux-64") or on_platforms.get("linux-aarch64", []):
            if "conda" in entry:
                _lock_conda(reading, entry["conda"], origin)
            elif entry["pypi"].startswith("git+"):
                link = re.sub(r"(\?[^#]*)?#", "@", entry["pypi"])
                reading.lock_link(from_an_index[entry["pypi"]]["name"], link, origin, ())
            elif "://" in entry["pypi"]:
                package = from_an_index[entry["pypi"]]
                reading.lock(package["name"], package["version"], origin, ())
    except (yaml.YAMLError, TypeError, AttributeError, KeyError, ValueError):
        raise BadInput(f"{origin} is not as its tool writes it.", "Run `pixi lock` again.") from None


def _lock_conda(reading: Reading, url: str, origin: str) -> None:
    """conda's C libraries share names with unrelated packages, so only those that are wanted or well known count."""
    name, release, _ = posixpath.basename(url).rsplit("-", 2)
    name = canonicalize_name(name)
    if name == "python":
        reading.python_hint = ".".join(release.split(".")[:2])
        return
    if mend := reading.matrix.packages.from_conda(name):
        name = mend.to
    is_wanted = any(dependency.name == name for dependency in reading.requirements)
    if name and (is_wanted or reading.matrix.imports.is_well_known(name)) and re.fullmatch(r"\d+(\.\d+)*", release):
        reading.lock(name, str(version(release)), origin, ())


def _read_manifest(reading: Reading, path: str, document: dict[str, Any]) -> str:
    """Read one environment, and return its name: the one named as a group, else the GPU's, else the default."""
    origin = reading.shown(path)
    try:
        environments = {"default": [], **document.get("environments", {})}
        reading.offered_groups.update(map(canonicalize_name, environments))
        name = _choose_environment(list(environments), reading.groups)
        chosen = environments[name]
        if not isinstance(chosen, dict):
            chosen = {"features": chosen}
        features = [] if chosen.get("no-default-feature") else [document]
        features += [document.get("feature", {}).get(feature, {}) for feature in chosen.get("features", [])]
        for feature in features:
            _read_feature(reading, path, feature, document.get("workspace") or document.get("project", {}))
    except (TypeError, AttributeError, KeyError):
        raise BadInput(f"{origin} does not list its dependencies as pixi does.", "Check it with `pixi list`.") from None
    return name


def _choose_environment(names: list[str], groups: tuple[str, ...]) -> str:
    for name in names:
        if canonicalize_name(name) in map(canonicalize_name, groups):
            return name
    return next(filter(_FOR_A_GPU.fullmatch, names), "default")


def _read_feature(reading: Reading, path: str, feature: dict[str, Any], workspace: dict[str, Any]) -> None:
    origin = reading.shown(path)
    options = {**workspace.get("pypi-options", {}), **feature.get("pypi-options", {})}
    places = [f"--extra-index-url {url}" for url in options.get("extra-index-urls", [])]
    places += [f"--find-links {page.get('url') or page['path']}" for page in options.get("find-links", [])]
    if "index-url" in options:
        places.append(f"--index-url {options['index-url']}")
    for line in places:
        read_line(reading, line, path, origin)
    conda: dict[str, Any] = {}
    from_an_index: dict[str, Any] = {}
    for table in (feature, *(feature.get("target", {}).get(target, {}) for target in _TARGETS)):
        conda |= table.get("dependencies", {})
        from_an_index |= table.get("pypi-dependencies", {})
    for name, value in conda.items():
        read_conda_entry(
            reading, f"{name} {_versions(value)}".strip(), origin, CONDA_FORGE in str(workspace.get("channels"))
        )
    for name, value in from_an_index.items():
        table = value if isinstance(value, dict) else {}
        read_line(reading, as_line(name, table.get("extras", ()), _versions(value), "", table), path, origin)
        if "index" in table:
            NamedIndexes(reading, path).take(name, table["index"])


def _versions(value: str | dict[str, str]) -> str:
    text = value if isinstance(value, str) else value.get("version", "*")
    return text.removeprefix("*")
