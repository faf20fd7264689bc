"""Resolving a project with no regard to the GPU. That shows its framework, how new it may be, and a Python."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from envbuild.core.versions import Platform, version
from envbuild.decide.pins import Pins
from envbuild.decide.pythons import newest_for
from envbuild.projects.mending import name_of
from envbuild.projects.project import Wish
from envbuild.workflows.asking import Asker
from envbuild.world.resolver import NoSolution, Question


class Survey(NamedTuple):
    python: str
    pins: Pins


def survey(question: Question, direct: list[Wish], pythons: list[str], platform: Platform, asker: Asker) -> Survey:
    """The first Python on which no direct requirement is held back and nothing needs compiling, or the closest."""
    if len(pythons) == 1:
        return Survey(pythons[0], asker.resolve(question._replace(python=pythons[0])))
    ranges = {name_of(wish): str(wish.requirement.specifier) for wish in direct if not wish.requirement.url}
    index = asker.index
    with ThreadPoolExecutor(8) as pool:
        wheels = dict(zip(ranges, pool.map(index.wheels, ranges), strict=True))
    newest = {
        python: {name: newest_for(wheels[name], ranges[name], python, platform, question.as_of) for name in ranges}
        for python in pythons
    }
    lacking = {python: sum(compiled for _, compiled in newest[python].values()) for python in pythons}
    best: tuple[int, Survey] | None = None
    errors = []
    for python in sorted(pythons, key=lacking.__getitem__):
        if best and best[0] <= lacking[python]:
            break
        asked = question._replace(python=python)
        try:
            pins = asker.resolve(asked)
        except NoSolution as error:
            errors.append(error)
            continue
        versions = {name: pin.version for name, pin in pins.items() if pin.version}
        held = [
            n
            for n, (release, _) in newest[python].items()
            if release and n in versions and version(versions[n]) < version(release)
        ]
        sources = [name for name in asker.source_archives(asked, pins) if not asker.matrix.packages.compiled(name)]
        # A source package counts only if another Python would get a wheel of it.
        compiled = [name for name in sources if any(wheel.version == versions[name] for wheel in index.wheels(name))]
        score = len({*held, *compiled}) * (not question.keep)
        if not best or score < best[0]:
            best = score, Survey(python, pins)
    if best is None:
        raise min(errors, key=lambda error: "Python" in error.explanation or bool(error.unbuildable))
    return best[1]
