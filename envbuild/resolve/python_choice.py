"""Choosing a Python for a project, by resolving it with no regard to the GPU. That also shows its framework."""

import re
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.versions import Platform, admits_python, version, within
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.normalise import Dependencies
from envbuild.projects.project import Dependency
from envbuild.resolve.offers import Offer, Offers
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution
from envbuild.stack.request import Request, read_python

MAX_TRIALS = 4  # that resolve; each can take many seconds


class PythonChoice(NamedTuple):
    """The project as it resolves on one Python."""

    python: str
    pins: Pins
    held: frozenset[str] = frozenset()  # the direct requirements that this Python keeps from their newest release
    compiled: frozenset[str] = frozenset()  # packages that have wheels, but not for this Python

    @property
    def faults(self) -> int:
        return len(self.held | self.compiled)

    def release(self, name: str) -> str:
        return version(self.pins[name].version).public


class NoPython(BadInput):
    pass


def list_permitted_pythons(request: Request, dependencies: Dependencies, matrix: Matrix) -> list[str]:
    """The Pythons in order of preference: the base image's, then the one that the project suggests."""
    ranges = dependencies.python
    if asked := read_python(request.python):
        ranges = (f"=={asked}.*",)
    pythons = [python for python in matrix.pythons if all(admits_python(clause, python) for clause in ranges)]
    if not pythons:
        message = f"No image can be made for Python {asked or ' and '.join(ranges)}."
        raise NoPython(message, f"Give --python as one of {', '.join(matrix.pythons)}.")
    if request.date:  # few packages had a Python in its first year, and none before
        a_year_before = f"{int(request.date[:4]) - 1}{request.date[4:7]}"
        pythons.sort(key=lambda python: max(matrix.pythons[python], a_year_before))
    return sorted(pythons, key=lambda python: (python != request.base_python, python != dependencies.python_hint))


def choose_python(
    project: ResolveInput, direct: list[Dependency], pythons: list[str], platform: Platform, resolver: Resolver
) -> PythonChoice:
    """The first Python on which no direct requirement is held back and nothing needs compiling, or the closest."""
    if len(pythons) == 1:
        return PythonChoice(pythons[0], resolver.resolve(project._replace(python=pythons[0])))
    offers = Offers(resolver.index, platform, project.as_of)
    ranges = {line.name: str(line.requirement.specifier) for line in direct if not line.requirement.url}
    kept = dict(line.split("==") for line in project.keep if "==" in line)
    ranges |= {name: f"=={kept[name]}" for name in ranges if name in kept and within(kept[name], ranges[name])}
    offers.fetch(ranges)
    trials: list[PythonChoice] = []
    errors: list[NoSolution] = []
    untried = list(pythons)
    while untried and len(trials) < MAX_TRIALS:
        python, lacking = _pick_most_promising(untried, ranges, offers)
        untried.remove(python)
        best = _pick_best(trials)
        if best and best.faults <= lacking:
            break
        try:
            trial = _try(project._replace(python=python), ranges, offers, resolver)
        except NoSolution as error:
            errors.append(error)
            if not is_about_python(error):
                break
            continue
        trials.append(trial)
        if not trial.faults:
            break
        ranges = {name: f"=={trial.release(name)}" for name in trial.compiled} | ranges
    if best := _pick_best(trials):
        return best
    raise min(errors, key=is_about_python)


def _pick_most_promising(pythons: list[str], ranges: dict[str, str], offers: Offers) -> tuple[str, int]:
    """The first with the fewest direct requirements that lack a wheel, and how many those are."""
    lacking = {}
    for python in pythons:
        lacking[python] = sum(
            offers.newest(name, versions, python).needs_compiling for name, versions in ranges.items()
        )
        if not lacking[python]:
            break
    python = min(lacking, key=lacking.__getitem__)
    return python, lacking[python]


def is_about_python(error: NoSolution) -> bool:
    """Whether another Python could do better."""
    return bool(error.unbuildable or re.search(r"Python|python_(full_)?version|wheels", error.explanation))


def would_recur(error: NoSolution, failed_on: str, python: str) -> bool:
    """Whether a conflict depends on the Python through markers at most, and this one meets the same of those."""
    if error.unbuildable or re.search(r"Python|wheels", error.explanation):
        return False
    markers = set(re.findall(r"python_(?:full_)?version ([<>=!]+ )'([\d.*]+)'", error.explanation))
    ranges = [operator + number for operator, number in markers]
    return all(admits_python(versions, python) == admits_python(versions, failed_on) for versions in ranges)


def _try(project: ResolveInput, ranges: dict[str, str], offers: Offers, resolver: Resolver) -> PythonChoice:
    pins = resolver.resolve(project)
    newest = {name: offers.newest(name, versions, project.python) for name, versions in ranges.items()}
    compiled = set()
    for name, pin in resolver.with_files(project, pins).items():
        if pin.sdist and not resolver.matrix.packages.compiled(name) and offers.has_wheels(name, pin.version):
            compiled.add(name)
    return PythonChoice(project.python, pins, _find_held_back(project, pins, newest, resolver), frozenset(compiled))


def _find_held_back(project: ResolveInput, pins: Pins, newest: dict[str, Offer], resolver: Resolver) -> frozenset[str]:
    """The direct requirements that this Python holds back. One that another package requires does not count."""
    behind = {}
    for name, offer in newest.items():
        pin = pins.get(name)
        if pin and pin.version and not pin.via and offer.release and version(pin.version) < version(offer.release):
            behind[name] = f"{name}=={offer.release}"
    if behind and not project.keep:
        try:
            resolver.resolve(project.plus(requirements=behind.values()))
        except NoSolution as error:
            if is_about_python(error):
                return frozenset(behind)
    return frozenset()


def _pick_best(trials: list[PythonChoice]) -> PythonChoice | None:
    best = None
    for trial in trials:
        if best is None or _improves(trial, best):
            best = trial
    return best


def _improves(trial: PythonChoice, best: PythonChoice) -> bool:
    """On an old Python nothing may be held back only because its newest releases are older still."""
    new, old = trial.pins, best.pins
    freed = any(version(new[name].version) > version(old[name].version) for name in best.held if name in new)
    return trial.faults < best.faults and (freed or len(trial.compiled) < len(best.compiled))
