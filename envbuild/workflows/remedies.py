"""From a failed import to the changes of a request that may mend it, the likeliest first."""

import datetime
import re
from collections.abc import Iterator

from envbuild.core.locked_plan import Inference
from envbuild.core.versions import admits_python, version
from envbuild.projects.code import Outside
from envbuild.projects.source_file import Need
from envbuild.resolve.offers import Offers
from envbuild.suite.entries import Attempt
from envbuild.workflows.solve import Solved
from envbuild.workflows.whole_project import WholeProject

STEPS_BACK = (180, 540, 1080)  # days
STEP_AHEAD = 150  # days
GRACE = 7  # days after a release, in which its neighbours followed it
Remedy = list[Inference]


class Remedies:
    def __init__(self, whole: WholeProject, solved: Solved) -> None:
        self.whole, self.solved, self.matrix = whole, solved, whole.matrix
        self.pins, self.python = solved.resolution.pins, solved.resolution.plan.python

    def for_import(self, failure: Attempt) -> Iterator[Remedy]:
        if failure.is_missing and failure.in_project:
            return
        why = f"{failure.where} raised {failure.error[:160]}"
        pythons = self.matrix.projects.pythons_without(failure.error)
        if failure.is_missing:
            pythons = self.matrix.imports.pythons_with(failure.module)
        if pythons and not admits_python(pythons, self.python):
            yield [Inference("constraints", f"python{pythons}", why)]
        if failure.is_missing:
            yield from self._missing(failure, why)
            return
        if failure.provider and failure.importer not in ("", failure.provider):
            yield from self._neighbours(failure.provider, failure.importer, why)
        if failure.provider and not failure.importer:
            yield from self._earlier(failure.provider, why, ())
            yield from self._ahead(failure.provider, why)
        if suspect := failure.provider or failure.importer:
            yield from self._earlier(suspect, why, STEPS_BACK if failure.provider else STEPS_BACK[:1])
        if suspect or not failure.error.startswith(("SyntaxError", "NameError", "ModuleNotFoundError")):
            yield from self._earlier_dates(why)

    def for_build(self, name: str) -> Iterator[Remedy]:
        """A release that has a wheel, or else an older Python, which more old packages have wheels for."""
        why = f"{name} does not build from source on Python {self.python}"
        if name in self.pins:
            for release in self._offers(self.solved.config.request.date).with_wheels(name, self.python)[:1]:
                yield [Inference("overrides", f"{name}=={release}", why)]
        yield [Inference("constraints", f"python<{self.python}", why)]

    def for_library(self, failure: Attempt) -> tuple[str, ...]:
        """The Debian packages for a shared library that the import could not open."""
        soname = re.search(r"(lib[\w.+-]+\.so[\d.]*): cannot open shared object", failure.error)
        return self.matrix.projects.holding(soname[1]) if soname else ()

    def _missing(self, failure: Attempt, why: str) -> Iterator[Remedy]:
        imported = Outside(failure.module, (), Need.AT_START, failure.where)
        imported = imported._replace(absent=self.whole.overview.code.absent(failure.module))
        line, source = self.whole.requirement_for(imported, self.solved)
        limits = [hint.requirement for hint in self.matrix.imports.hints if failure.module in hint.uses]
        if line:
            yield [Inference("packages", line, why + source), *(Inference("constraints", one, why) for one in limits)]
        elif failure.importer:  # a later release may have come to need it without saying so
            yield from self._earlier(failure.importer, why, STEPS_BACK[:1])

    def _neighbours(self, provider: str, importer: str, why: str) -> Iterator[Remedy]:
        """The newer of two packages goes back to the other's time. If it cannot, the older comes forward."""
        (_, older), (day, newer) = sorted((self._released(name), name) for name in (provider, importer))
        if then := self._released(older):
            yield from self._held(newer, _shifted(then, GRACE), f"it is held to the time of {older}, since {why}")
        if day and older not in self.matrix.framework_names:
            release = self._offers(_shifted(day, GRACE)).newest(older, "", self.python).release
            if release and version(release) > version(self.pins[older].version):
                yield [
                    Inference("overrides", f"{older}=={release}", f"it is brought to the time of {newer}, since {why}")
                ]

    def _earlier(self, name: str, why: str, steps: tuple[int, ...]) -> Iterator[Remedy]:
        day = self._released(name)
        for days in (1, *steps) if day else ():
            yield from self._held(name, _shifted(day, -days), why)

    def _ahead(self, name: str, why: str) -> Iterator[Remedy]:
        """A project that was written against a nightly build needs the release that followed its date."""
        day = self.solved.config.request.date
        if not day or not self._released(name) or self._is_pinned(name) or name in self.matrix.families:
            return
        release = self._offers(_shifted(day, STEP_AHEAD)).newest(name, "", self.python).release
        if release and version(release) > version(self.pins[name].version):
            yield [Inference("overrides", f"{name}=={release}", f"it is newer than the project, since {why}")]

    def _is_pinned(self, name: str) -> bool:
        dependencies = self.solved.dependencies
        return any(one.name == name and one.exact for one in (*dependencies.packages, *dependencies.on(name)))

    def _held(self, name: str, day: str, why: str) -> Iterator[Remedy]:
        if self._is_pinned(name):
            return
        release = self._offers(day).newest(name, "", self.python).release
        if release and version(release) < version(self.pins[name].version):
            yield [Inference("constraints", f"{name}<={release}", why)]

    def _earlier_dates(self, why: str) -> Iterator[Remedy]:
        day = self.solved.config.request.date or datetime.date.today().isoformat()
        for days in STEPS_BACK:
            yield [Inference("as_of", _shifted(day, -days), f"on {day}, {why}")]

    def _released(self, name: str) -> str:
        pin = self.pins.get(name)
        return self._offers("").released(name, pin.version) if pin and pin.version else ""

    def _offers(self, day: str) -> Offers:
        return Offers(self.whole.solving.resolver.index, self.whole.solving.hardware.platform, day)


def _shifted(day: str, days: int) -> str:
    return (datetime.date.fromisoformat(day) + datetime.timedelta(days)).isoformat()
