"""conda's environment.yml, carried over to packages from the index."""

import re
from collections.abc import Iterable
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput, syntax_fix
from envbuild.projects.project import MAX_REQUIREMENT, MAX_REQUIREMENTS, MissingTool, Reading
from envbuild.projects.requirements_txt import read_line

CONDA_FORGE = "conda-forge"
_MAX_NESTING = 32


def read_conda(reading: Reading, path: str) -> None:
    origin = reading.shown(path)
    document = load_conda_file(reading.text(path), origin)
    has_conda_forge = CONDA_FORGE in str(document.get("channels", ""))
    for entry in document["dependencies"]:
        if isinstance(entry, dict) and isinstance(entry.get("pip") or [], list) and set(entry) == {"pip"}:
            for line in entry["pip"] or []:
                text = line if isinstance(line, str) else "{...}"
                read_line(reading, text, path, origin)
        elif isinstance(entry, str):
            read_conda_entry(reading, entry, origin, has_conda_forge)
        else:
            raise BadInput(f"{origin}: a dependency is neither a package nor a `pip:` list.", "Check its indentation.")
    variables = document.get("variables")
    if isinstance(variables, dict):
        for name in variables:
            reading.leave_out(f"the variable {name}", origin, "set it under [env] in envbuild.toml")


def load_conda_file(text: str, origin: str) -> dict[str, Any]:
    import yaml  # here, since most projects have no such file

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # it keeps every scalar as text, so that 3.10 stays 3.10
    try:
        _require_plain(yaml.parse(text, loader), origin)
        document = yaml.load(text, loader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        fix = syntax_fix(text, "Check its indentation, which cannot use tabs.")
        raise BadInput(f"{origin} is not valid YAML{where}.", fix) from None
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        fix = syntax_fix(text, "Give a file as `conda env export` writes it.")
        raise BadInput(f"{origin} has no `dependencies` list.", fix)
    return document


def _require_plain(events: Iterable[object], origin: str) -> None:
    """Refuse deep nesting before loading the file, since the compiled loader recurses until Python crashes."""
    from yaml import CollectionEndEvent, CollectionStartEvent

    depth = 0
    for count, event in enumerate(events):
        depth += isinstance(event, CollectionStartEvent) - isinstance(event, CollectionEndEvent)
        if depth > _MAX_NESTING or count > 2 * MAX_REQUIREMENTS:
            message = f"{origin} has more than {MAX_REQUIREMENTS} entries, or is nested more than {_MAX_NESTING} deep."
            raise BadInput(message, "Give a file as `conda env export` writes it.")


def read_conda_entry(reading: Reading, entry: str, origin: str, has_conda_forge: bool = False) -> None:
    if len(entry) > MAX_REQUIREMENT:
        raise BadInput(
            f"{origin} has a dependency of more than {MAX_REQUIREMENT} characters.", "Check its indentation."
        )
    name, versions = _for_pip(entry)
    if name == "python":
        reading.python.append(re.sub(r"^==(\d+\.\d+).*", r"==\1.*", versions or ""))
        return
    if name in reading.matrix.packages.rules.cuda_in_conda and (hint := re.match(r"==(\d+\.\d+)", versions or "")):
        reading.cuda_hint = hint[1]
    mend = reading.matrix.packages.from_conda(name)
    if "://" in entry and not mend:
        reading.do_without(name, origin, "it comes from a conda channel of its own")
    elif mend and mend.system:
        reading.system.append(mend.system)
        reading.notes.append(f"{origin}: {entry} becomes Debian's {mend.system}, at the base's version.")
    elif mend and not mend.to:
        reading.leave_out(entry, origin, mend.reason)
    elif versions is None:
        reading.leave_out(entry, origin, "its version cannot be written for pip")
        reading.missing_tools.append(MissingTool(name, origin))
    else:
        name_for_pip = mend.to if mend else name
        reading.require(name_for_pip + versions, origin, from_conda=True)
        channel = entry.rpartition("::")[0]
        if channel == CONDA_FORGE or (has_conda_forge and not channel):
            reading.requirements[-1] = reading.requirements[-1]._replace(on_conda_forge=name + versions)


def _for_pip(entry: str) -> tuple[str, str | None]:
    """The name, and the versions if pip can say the same."""
    from rattler import MatchSpec, exceptions

    try:
        spec = MatchSpec(entry)
    except exceptions.InvalidMatchSpecError:
        return entry, None
    name = canonicalize_name(spec.name.normalized)
    clauses = [re.sub(r"^(?=\d)", "==", clause) for clause in (spec.version or "*").split(",") if clause != "*"]
    versions = ",".join(clauses)
    if spec.build and re.fullmatch(r"==[\d.]+", versions):  # an export's 4.5.3 can be the index's 4.5.3.56
        versions += ".*"
    try:
        SpecifierSet(versions)
    except InvalidSpecifier:
        return name, None
    return name, versions
