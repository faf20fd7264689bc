"""From a failed import or training to the changes of a request that may mend it, the likeliest first."""

import datetime
import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from envbuild.core.decisions import Decision, Source
from envbuild.core.versions import admits_python, series, version
from envbuild.matrix.names import Name
from envbuild.projects.code import Outside
from envbuild.projects.source_file import Need
from envbuild.settle.dates import shifted
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.planner import Draft, Planner
from envbuild.suite.entries import Attempt

STEPS_BACK = (180, 540, 1080)  # days
STEP_AHEAD = 150  # days
GRACE = 7  # days after a release, in which its neighbours followed it
Remedy = list[Decision]


class Remedies:
    def __init__(self, planner: Planner, needs: CodeNeeds, draft: Draft) -> None:
        self.planner, self.needs, self.draft, self.matrix = planner, needs, draft, planner.matrix
        self.pins, self.python = draft.pins, draft.python

    def for_import(self, failure: Attempt) -> Iterator[Remedy]:
        if failure.is_missing and failure.in_project:
            return
        why = f"{failure.where} raised {failure.error[:160]}"
        pythons = self.matrix.projects.pythons_without(failure.error)
        if failure.is_missing:
            pythons = self.matrix.imports.pythons_with(failure.module)
        if pythons and not admits_python(pythons, self.python):
            yield [_learned("constraints", f"python{pythons}", why)]
        if failure.is_missing:
            yield from self._missing(failure, why)
            return
        if not failure.importer and self._is_held_by_the_gpu(failure.provider):
            return  # the project's own code needs an earlier framework, and none runs
        if ranges := self._having(failure, why):
            yield ranges
        if failure.provider and failure.importer not in ("", failure.provider):
            yield from self._neighbours(failure.provider, failure.importer, why)
        if failure.provider and not failure.importer:
            yield from self._earlier(failure.provider, why, ())
            yield from self._ahead(failure.provider, why)
        if self._is_optional(failure.importer):
            yield [_learned("without", failure.importer, f"the code does not import it, and {why}")]
        if suspect := failure.provider or failure.importer:
            steps = STEPS_BACK if failure.provider else STEPS_BACK[:1]
            yield from self._earlier(suspect, why, steps)
        if suspect or not failure.error.startswith(("SyntaxError", "NameError", "ModuleNotFoundError")):
            yield from self._earlier_dates(why)

    def for_training(self, failure: Attempt) -> Iterator[Remedy]:
        """Each try installs and trains, so an error that only the program's own logic explains gets none."""
        why = f"{failure.where} raised {failure.error[:160]}"
        if not failure.module:
            for name in self._asked_for(failure):
                yield [_learned("packages", name, why)]
            yield from self._having_a_member(failure, why)
        is_about_a_name = failure.error.startswith(("AttributeError", "TypeError", "ImportError"))
        if failure.module or failure.importer or is_about_a_name:
            yield from self.for_import(failure)

    def _asked_for(self, failure: Attempt) -> list[str]:
        """The well-known packages that a library's own message says to install."""
        if not failure.importer or not re.search(r"(?i)install|require|dependency", failure.error):
            return []
        words = re.findall(r"(?:[`'\"]|\b(?:install|requires?|U|upgrade|the) )([A-Za-z][\w-]+)", failure.error)
        imports = self.matrix.imports
        known: list[str] = []
        for word in words:
            name = canonicalize_name(word)
            if name in imports.rules.well_known:
                known.append(name)
            elif providers := imports.providers(word):
                known.append(providers[0])
        return [name for name in dict.fromkeys(known) if name not in self.pins and name not in imports.rules.heavy]

    def _having_a_member(self, failure: Attempt, why: str) -> Iterator[Remedy]:
        """For a keyword or an attribute of a class, which the table of names knows by the end of its path."""
        names = self.matrix.names
        if keyword := re.search(
            r"([\w.]+?)(\.__init__)?\(\) got an unexpected keyword argument '(\w+)'", failure.error
        ):
            called = "" if keyword[1] == "__init__" else keyword[1]
            found = names.ending_in(called, keyword[3])
        elif attribute := re.search(r"'(\w+)'(?: object)? has no attribute '(\w+)'", failure.error):
            found = names.ending_in(f"{attribute[1]}.{attribute[2]}")
        else:
            return
        for name in found:
            pin = self.pins.get(name.distribution)
            if pin and pin.version and not name.is_known_in(pin.version) and (remedy := self._range_of(name, why)):
                yield remedy

    def for_build(self, name: str) -> Iterator[Remedy]:
        """A release that has a wheel, or else an older Python, which more old packages have wheels for."""
        why = f"{name} does not build from source on Python {self.python}"
        if name in self.pins:
            for release in self.planner.offers(self.draft.request.date).with_wheels(name, self.python)[:1]:
                yield [_learned("overrides", f"{name}=={release}", why)]
        yield [_learned("constraints", f"python<{self.python}", why)]

    def for_library(self, failure: Attempt) -> tuple[str, ...]:
        """The Debian packages for a shared library that the import could not open."""
        soname = re.search(r"(lib[\w.+-]+\.so[\d.]*): cannot open shared object", failure.error)
        return self.matrix.projects.holding(soname[1]) if soname else ()

    def _missing(self, failure: Attempt, why: str) -> Iterator[Remedy]:
        imported = Outside(failure.module, (), Need.AT_START, failure.where)
        imported = imported._replace(absent=self.needs.overview.code.absent(failure.module))
        packages = [_learned("packages", package.value, why) for package in self.needs.packages_for([imported])]
        if packages:
            yield [*packages, *self._having(failure, why)]
        elif failure.importer:  # a later release may have come to need it without saying so
            yield from self._earlier(failure.importer, why, STEPS_BACK[:1])

    def _having(self, failure: Attempt, why: str) -> Remedy:
        """The releases that have what could not be imported, if the table of names knows them."""
        attribute = re.search(r"cannot import name '(\w+)'|has no attribute '(\w+)'", failure.error)
        path = failure.module
        if attribute:
            path += f".{attribute[1] or attribute[2]}"
        name = self.matrix.names.find(path)
        return self._range_of(name, why) if name else []

    def _range_of(self, name: Name, why: str) -> Remedy:
        if self._is_pinned(name.distribution):
            return []
        pin = self.pins.get(name.distribution)
        if pin and pin.version and (coming := name.next_with(pin.version)):
            return [_learned("constraints", f"{name.distribution}>={coming}", why)]
        if name.ceiling:
            return [_learned("constraints", f"{name.distribution}<{name.ceiling}", why)]
        return []

    def _neighbours(self, provider: str, importer: str, why: str) -> Iterator[Remedy]:
        """The newer of two packages goes back to the other's time. If it cannot, the older comes forward."""
        (_, older), (day, newer) = sorted((self._released(name), name) for name in (provider, importer))
        if then := self._released(older):
            yield from self._held(newer, shifted(then, GRACE), f"it is held to the time of {older}, since {why}")
        if day and older not in self.matrix.framework_names:
            offered = self.planner.offers(shifted(day, GRACE)).with_wheels(older, self.python)
            later = [release for release in offered if version(release) > version(self.pins[older].version)]
            next_series = [release for release in later if series(release) != series(self.pins[older].version)]
            nearest = [release for release in next_series if series(release) == series(next_series[-1])]
            for release in dict.fromkeys([*nearest[:1], *later[:1]]):
                reason = f"it is brought forward for {newer}, since {why}"
                yield [_learned("overrides", f"{older}=={release}", reason)]

    def _earlier(self, name: str, why: str, steps: tuple[int, ...]) -> Iterator[Remedy]:
        day = self._released(name)
        if not day:
            return
        for days in (1, *steps):
            yield from self._held(name, shifted(day, -days), why)

    def _ahead(self, name: str, why: str) -> Iterator[Remedy]:
        """A project that was written against a nightly build needs the release that followed its date."""
        day = self.draft.request.date
        if not day or not self._released(name) or self._is_pinned(name) or name in self.matrix.families:
            return
        release = self.planner.offers(shifted(day, STEP_AHEAD)).newest(name, "", self.python).release
        if release and version(release) > version(self.pins[name].version):
            yield [_learned("overrides", f"{name}=={release}", f"it is newer than the project, since {why}")]

    def _is_optional(self, name: str) -> bool:
        """The project lists it and never imports it, so only a package that looks for it can have."""
        listed = [line for line in self.draft.dependencies.packages if line.name == name]
        if not listed or any(line.source is not Source.PROJECT for line in listed) or self.pins[name].via:
            return False
        for outside in self.needs.overview.reached.imports:
            packages = [
                canonicalize_name(outside.module.partition(".")[0]),
                *self.matrix.imports.well_known(outside.spellings),
            ]
            if name in packages and outside.need > Need.OPTIONAL:
                return False
        return True

    def _is_held_by_the_gpu(self, name: str) -> bool:
        moves = [move for move in self.draft.request.decided("overrides") if move.source is Source.GPU]
        return name in self.matrix.framework_names and any(move.package == name for move in moves)

    def _is_pinned(self, name: str) -> bool:
        dependencies = self.draft.dependencies
        required = (*dependencies.packages, *dependencies.on(name))
        return any(dependency.name == name and dependency.exact for dependency in required)

    def _held(self, name: str, day: str, why: str) -> Iterator[Remedy]:
        if self._is_pinned(name):
            return
        release = self.planner.offers(day).newest(name, "", self.python).release
        if release and version(release) < version(self.pins[name].version):
            yield [_learned("constraints", f"{name}<={release}", why)]

    def _earlier_dates(self, why: str) -> Iterator[Remedy]:
        day = self.draft.request.date or datetime.date.today().isoformat()
        for days in STEPS_BACK:
            yield [_learned("as_of", shifted(day, -days), f"on {day}, {why}")]

    def _released(self, name: str) -> str:
        pin = self.pins.get(name)
        if not pin or not pin.version:
            return ""
        return self.planner.offers("").released(name, pin.version)


def _learned(key: str, value: str, reason: str) -> Decision:
    return Decision(key, value, reason, Source.MEND)
