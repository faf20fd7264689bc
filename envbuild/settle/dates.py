"""An inferred date is no ceiling. Where nothing of its time fits, the fewest and earliest later releases are taken."""

import datetime
import re
from collections.abc import Iterator
from contextlib import suppress

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.decisions import LATER, Decision, Source, package_of
from envbuild.core.errors import EnvbuildError
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import within
from envbuild.folder.pins import Pins, needed_by
from envbuild.resolve.python_choice import is_about_python, list_permitted_pythons, would_recur
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.uv_errors import NoSolution
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft, Planner
from envbuild.stack.request import Request

STEPS_AHEAD = (0, 30, 180, 540)  # days
MAX_ROUNDS = 4  # of stating preferences, since an earlier release can require other packages


class Dates(Adviser):
    def repair(self, request: Request, error: EnvbuildError) -> Iterator[Change]:
        if not isinstance(error, NoSolution) or not error.question or not error.question.as_of:
            return
        if is_between_pins(error):
            return
        try:
            question, newest = resolve_undated(error.question, request, self.planner)
        except NoSolution:
            return
        pins = self._earliest(question, newest)
        later = self._later_ones(question, pins)
        if not request.date_is_inferred:  # the person's date gives way only to what a moved framework requires
            moved = [name for name in map(package_of, request.overrides) if name in self.matrix.framework_names]
            if not set(later) <= needed_by(pins, moved):
                return
        reason = f"no release that fits is as old as {question.as_of}"
        yield Change(tuple(Decision(LATER, pins[name].requirement, reason, Source.INDEX) for name in later))

    def report(self, draft: Draft) -> Draft:
        guesses = [date for date in draft.request.decided("as_of") if date.source is Source.GUESS]
        if not guesses or draft.project.locked:
            return draft
        message = f"The project's date is not known, and envbuild took {guesses[0].value}: {guesses[0].reason}."
        fix = "Give the day on which its code last worked, as in --as-of 2022-12-31, or --as-of today for new code."
        return draft.reporting([Finding("date-unknown", WARN, message, fix)])

    def _earliest(self, question: ResolveInput, newest: Pins) -> Pins:
        """Empty if no day's releases resolve, as with a source package that does not build."""
        ranges, offers = _ranges(question), self.planner.offers()
        floors = [name for name in ranges if name in _dated(newest)]
        offers.fetch(floors)
        firsts = [min(offers.days(name, ranges[name]).values(), default="") for name in floors]
        start = max([question.as_of, *firsts, *(day for _, day in question.redated)])
        today = datetime.date.today().isoformat()
        for day in dict.fromkeys([*(min(shifted(start, days), today) for days in STEPS_AHEAD), max(start, today)]):
            with suppress(NoSolution):
                return self._preferring_the_date(question, day)
        return {}

    def _preferring_the_date(self, question: ResolveInput, day: str) -> Pins:
        """Resolved as of `day`, with each package as near to the question's own date as it can be."""
        ranges = _ranges(question)
        keep = [line for line in question.keep if within(line.partition("==")[2], ranges.get(package_of(line), ""))]
        preferred = set(map(package_of, keep))
        for _ in range(MAX_ROUNDS):
            pins = self.planner.resolver.resolve(question._replace(as_of=day, redated=(), keep=tuple(keep)))
            names = [name for name in _dated(pins) if name not in preferred]
            self.planner.offers().fetch(names)
            preferred.update(names)
            releases = {name: self._nearest_release(name, ranges.get(name, ""), question) for name in names}
            keep += [f"{name}=={release}" for name, release in releases.items() if release]
            if all(release in ("", pins[name].version) for name, release in releases.items()):
                break
        return pins

    def _nearest_release(self, name: str, versions: str, question: ResolveInput) -> str:
        if release := self.planner.offers(question.as_of).newest(name, versions, question.python).release:
            return release
        days = self.planner.offers().days(name, versions)
        by_then = [release for release, day in days.items() if day <= question.as_of]
        if by_then:
            return by_then[0]
        if name not in _ranges(question):  # only a later release requires it, and its first one can be a placeholder
            return ""
        return min(days, key=days.__getitem__, default="")

    def _later_ones(self, question: ResolveInput, pins: Pins) -> list[str]:
        offers, names = self.planner.offers(), _dated(pins)
        offers.fetch(names)
        names = [name for name in names if pins[name].requirement not in question.exempt]
        return [name for name in sorted(names) if offers.released(name, pins[name].version) > question.as_of]


def is_between_pins(error: NoSolution) -> bool:
    """Whether one pinned release excludes another pin, which no later release can change."""
    said = " ".join(error.explanation.split())
    found = re.match(r"Because ([\w-]+==[\w.]+) depends on \S+ and you require [\w-]+==[\w.*]+, we can conclude", said)
    return bool(found and error.question and found[1] in error.question.overrides)


def resolve_undated(question: ResolveInput, request: Request, planner: Planner) -> tuple[ResolveInput, Pins]:
    """Also gives the question, with a Python on which that works. Raises `NoSolution` if the date is not the fault."""
    errors: dict[str, NoSolution] = {}
    permitted = list_permitted_pythons(request, planner.read(request)[1], planner.matrix)
    for python in dict.fromkeys([question.python, *permitted]):
        if any(would_recur(error, failed_on, python) for failed_on, error in errors.items()):
            continue
        try:
            pins = planner.resolver.resolve(question._replace(python=python, as_of=""))
        except NoSolution as error:
            errors[python] = error
            if error.unbuildable or not is_about_python(error):
                break
            continue
        return question._replace(python=python), pins
    raise errors[question.python]


def shifted(day: str, days: int) -> str:
    return (datetime.date.fromisoformat(day) + datetime.timedelta(days)).isoformat()


def _dated(pins: Pins) -> list[str]:
    """The date applies only to the default index."""
    return [name for name, pin in pins.items() if pin.version and not pin.source]


def _ranges(question: ResolveInput) -> dict[str, str]:
    ranges: dict[str, list[str]] = {}
    for requirement in map(Requirement, (*question.requirements, *question.constraints, *question.overrides)):
        if not requirement.marker:
            ranges.setdefault(canonicalize_name(requirement.name), []).extend(map(str, requirement.specifier))
    return {name: ",".join(clauses) for name, clauses in ranges.items()}
