"""What uv's resolver says of its own work, which its output leaves out."""

import re
from collections import Counter
from collections.abc import Iterable

from envbuild.core.decisions import package_of
from envbuild.folder.pins import Pins

LEVEL = "uv_resolver::resolver=debug"
_LINE = re.compile(r"^DEBUG .*\n?", re.M)
_DEPENDENCY = re.compile(r"Adding transitive dependency for ([\w.-]+)==(\S+): ([\w.-]+)(?:\[.*?\])?(?:\{.*?\})?(.*)")


def without_log(said: str) -> str:
    return _LINE.sub("", said)


def list_not_found(log: str) -> list[str]:
    """The packages that uv looked for and found no release of. It says no more when an index refuses it."""
    found = {"Python", *re.findall(r"Selecting: ([\w.-]+)", log)}  # it solves for the interpreter as for a package
    sought = re.findall(r"No compatible version found for: ([\w.-]+)", log)
    return [name for name in dict.fromkeys(sought) if name not in found]


def read_required_ranges(
    log: str, pins: Pins, constraints: Iterable[str], overrides: Iterable[str]
) -> dict[str, tuple[str, ...]]:
    """The version ranges that each locked package requires of others.

    The log has an override in place of a requirement, and after each requirement the constraints on its package.
    """
    constrained, overridden = Counter(map(package_of, constraints)), set(map(package_of, overrides))
    logged: dict[tuple[str, str], list[str]] = {}
    for parent, release, child, versions in _DEPENDENCY.findall(log):
        if parent in pins and pins[parent].version == release and child not in (parent, *overridden):
            logged.setdefault((parent, child), []).append(versions)
    found: dict[str, set[str]] = {}
    for (parent, child), ranges in logged.items():
        for bounds in filter(None, map(_bounds, ranges[:: 1 + constrained[child]])):
            found.setdefault(parent, set()).add(child + bounds)
    return {parent: tuple(sorted(lines)) for parent, lines in found.items()}


def _bounds(versions: str) -> str:
    """The outer ones, as pip writes them. uv splits a range at each excluded release, and has `<1.0+` for `<=1.0`."""
    parts = re.sub(r"<=?([^,|]+)\+(?=$|[,|])", r"<=\1", versions.replace(" ", "")).replace(".dev0", "").split("|")
    lowest, highest = re.search(r"(>=|>|==)([^,]+)", parts[0]), re.search(r"(<=|<|==)([^,]+)", parts[-1])
    if lowest and highest and lowest[2] == highest[2]:
        return f"=={lowest[2]}"
    clauses = [lowest and lowest[0].replace("==", ">="), highest and highest[0].replace("==", "<=")]
    return ",".join(filter(None, clauses))
