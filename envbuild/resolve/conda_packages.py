"""Python packages that only conda-forge has, locked beside those from the index."""

import datetime
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

from envbuild.core.decisions import package_of
from envbuild.core.errors import BadInput, Failed
from envbuild.core.versions import series
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.resolve import conda
from envbuild.resolve.pin_stack import Resolution
from envbuild.stack.request import CONFIG

if TYPE_CHECKING:
    from rattler import RepoDataRecord

_SOLVED_FOR = "# solved for "


class _Question(NamedTuple):
    specs: tuple[str, ...]
    limits: tuple[str, ...]
    system: conda.CondaPlatform
    date: str


def lock_packages(specs: Sequence[str], resolution: Resolution, kept: Sequence[str], matrix: Matrix) -> list[str]:
    """The lines of a conda lock. Python, and whatever the index's lock has, are not taken a second time."""
    _require_specs(specs)
    question, pins = _make_question(specs, resolution), resolution.pins
    fixed = [*question.specs, *question.limits]
    if _still_holds(kept, fixed, pins, matrix):
        return list(kept)
    shared: list[str] = []
    while True:
        records = _solve(question._replace(limits=(*question.limits, *shared)))
        in_both = _find_shared_packages(records, specs, pins, matrix)
        more = [line for line in in_both.values() if line not in shared]
        if not more:
            break
        shared += more
    needed = _select_needed(records, specs, {"python", "python_abi", "pip", *in_both})
    return [*(_SOLVED_FOR + spec for spec in (*fixed, *shared)), *conda.links_to(needed)]


def list_fitting_releases(specs: Sequence[str], resolution: Resolution, matrix: Matrix) -> list[str]:
    """The series that conda would choose of the packages that the index's lock has too, as requirements."""
    records = _solve(_make_question(specs, resolution))
    shared = _find_shared_packages(records, specs, resolution.pins, matrix)
    chosen = [record for record in records if record.name.normalized in shared]
    return [f"{_index_name(record.name.normalized, matrix)}=={series(str(record.version))}.*" for record in chosen]


def _make_question(specs: Sequence[str], resolution: Resolution) -> _Question:
    plan, request = resolution.plan, resolution.plan.wanted.request
    date = "" if request.date_is_inferred else request.date
    return _Question(
        specs=(*specs, f"python {plan.python}.* *cp*"),
        limits=(f"cuda-version {plan.stack.cuda}.*",),
        system=conda.CondaPlatform(plan.wanted.platform.cpu, resolution.question.glibc, plan.stack.cuda),
        date=date,
    )


def _require_specs(specs: Sequence[str]) -> None:
    from rattler import MatchSpec, exceptions

    for spec in specs:
        try:
            is_plain = spec.isprintable() and ":" not in spec and bool(MatchSpec(spec).name)
        except exceptions.InvalidMatchSpecError:
            is_plain = False
        if not is_plain:
            message = f"`conda` in {CONFIG} holds {spec!r}, which is not a package of conda-forge."
            raise BadInput(message, 'Write a name and no channel, as in "openmm>=8".')


@cache
def _solve(question: _Question) -> list["RepoDataRecord"]:
    specs, limits, system, date = question
    until = datetime.datetime.fromisoformat(f"{date}T23:59:59+00:00") if date else None
    try:
        return conda.solve(specs, system, limits, until)
    except conda.Unsolvable as error:
        message = f"conda-forge has no {' and '.join(specs[:-1])} for this environment.\n{str(error)[:800]}"
        raise Failed("unresolvable", message, f"Change `conda` in {CONFIG}, or give another --python.") from None


def _index_name(name: str, matrix: Matrix) -> str:
    row = matrix.packages.from_conda(canonicalize_name(name))
    return row.to if row else canonicalize_name(name)


def _find_shared_packages(
    records: list["RepoDataRecord"], specs: Sequence[str], pins: Pins, matrix: Matrix
) -> dict[str, str]:
    """The Python packages that the index's lock has too, each with the line that holds conda to that series."""
    asked, lines = set(map(package_of, specs)), {}
    for record in records:
        name = record.name.normalized
        pin = pins.get(_index_name(name, matrix))
        if not pin or not pin.version or name in asked or "python" not in map(package_of, record.depends):
            continue
        if pin.name in matrix.framework_names:
            message = f"conda-forge's {' and '.join(specs)} needs conda's own {name}, and the lock has the index's."
            raise Failed("unresolvable", message, f"Take it out of `conda` in {CONFIG}, and require its source.")
        lines[name] = f"{name} {series(pin.version)}.*"
    return lines


def _select_needed(records: list["RepoDataRecord"], specs: Sequence[str], provided: set[str]) -> list["RepoDataRecord"]:
    by_name = {package_of(record.name.normalized): record for record in records}
    needed, unvisited = [], list(map(package_of, specs))
    while unvisited:
        record = by_name.pop(unvisited.pop(), None)
        if record and record.name.normalized not in provided:
            needed.append(record)
            unvisited += map(package_of, record.depends)
    return needed


def _still_holds(lines: Sequence[str], specs: list[str], pins: Pins, matrix: Matrix) -> bool:
    before = [line.removeprefix(_SOLVED_FOR) for line in lines if line.startswith(_SOLVED_FOR)]
    if before[: len(specs)] != specs:
        return False
    for line in before[len(specs) :]:
        name, _, versions = line.partition(" ")
        pin = pins.get(_index_name(name, matrix))
        if not pin or not pin.version or versions != f"{series(pin.version)}.*":
            return False
    files = [line.rpartition("/")[2].rsplit("-", 2) for line in lines if not line.startswith("#")]
    asked = set(map(package_of, specs))
    return not any(
        "py" in build and name not in asked and _index_name(name, matrix) in pins for name, _, build in files
    )
