"""What `make` settles: a framework alone, the dependency files that were given, or a project whole."""

from collections.abc import Callable
from pathlib import Path

from envbuild.core.decisions import UPGRADED, Decision, Source
from envbuild.core.findings import FAIL, WARN, Finding, verdict
from envbuild.folder.basis import Basis, digest, digest_files
from envbuild.folder.config import Config
from envbuild.folder.demands import Demands
from envbuild.folder.environment import Environment
from envbuild.folder.lock import Lock
from envbuild.folder.previous import PreviousLock
from envbuild.machine.gpus import local_driver
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.overview import infer_cpu_frameworks, infer_date
from envbuild.resolve.resolving import NoFramework
from envbuild.settle import findings, memory
from envbuild.settle.asserted import AssertedReleases
from envbuild.settle.capture import about_the_capture
from envbuild.settle.conda import CondaPackages
from envbuild.settle.dates import Dates
from envbuild.settle.dependents import Dependents
from envbuild.settle.extensions import Prebuilt, Toolchain
from envbuild.settle.extras import Extras
from envbuild.settle.gpu_packages import GpuPackages
from envbuild.settle.imports import ImportAdviser
from envbuild.settle.loop import Adviser, Loop
from envbuild.settle.names import NameAdviser
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.pages import Pages
from envbuild.settle.planner import Draft, Planner
from envbuild.settle.relax import Relax
from envbuild.settle.rules import Rules
from envbuild.settle.survey import survey, trainers_of
from envbuild.settle.upgrade import upgrade_all, upgrade_named
from envbuild.settle.wheels import Wheels
from envbuild.stack.decided import decide, withdraw
from envbuild.stack.request import CONFIG, TODAY, Hardware, Request
from envbuild.world.processes import Show


class OpenProject:
    def __init__(self, config: Config, folder: Path, hardware: Hardware, matrix: Matrix, progress: Show) -> None:
        if config.request.project:
            progress("Reading the project")
        self._survey = found = survey(config.request, folder, config.member, matrix)
        self.planner = planner = Planner(found.request, folder, config.member, hardware, matrix, progress)
        planner.in_code = found.in_code
        self.request, self.notes = found.request, list[str]()
        self.overview = found.overview if config.request.project else None
        self._imports, self._gpus = None, hardware.gpus
        if found.overview:
            needs = CodeNeeds(found.overview, found.request, Extras(found.request, planner.read_project), matrix)
            self._imports = ImportAdviser(planner, needs)
            if self.overview:
                self.request = self._with_first_decisions(self._with_date(self.request, needs), needs)
        names = found.names_digest if self.overview else ""
        self.basis = Basis(digest_files(self.request, folder, matrix), found.digest, names, digest(matrix.rules))

    def remember(self, lock: Lock, is_upgrade: bool) -> None:
        """Bring in what the last run decided, as far as it still holds."""
        demands = Demands.of(self.planner.read_project(self.request), {})
        request = memory.with_saved_sources(self.request, lock)
        outdated = memory.outdated_lessons(request, lock, demands)
        for lesson in outdated:
            setting = f"{lesson.key} = {lesson.value}"
            self.notes.append(f"{CONFIG} no longer has {setting}, since the project has changed {lesson.package}.")
        self.request = memory.with_upgrades_kept(withdraw(request, outdated), lock, demands)
        if not is_upgrade:
            settled = memory.settled_before(self.request, lock, self.basis, demands, self._survey.decisions)
            self.request = settled or self.request

    def upgraded(self, kept: PreviousLock, everything: bool) -> tuple[Request, PreviousLock]:
        """The request and the pins to settle it from, once --upgrade has moved what it names."""
        if not (everything or kept.upgraded):
            return self.request, kept
        names = [name for name in sorted(self._survey.names) if self.overview and (everything or name in kept.upgraded)]
        reason = "--upgrade moved it past names that the code uses"
        request = decide(self.request, [Decision(UPGRADED, name, reason, Source.PERSON) for name in names])
        locked = self.planner.read_project(request).locked
        if everything:
            return upgrade_all(request, locked, self.settle)
        return upgrade_named(request, kept, locked, self.settle)

    def settle(self, request: Request, kept: PreviousLock) -> Draft:
        return self._settle(request, kept, [])

    def mend(
        self, request: Request, kept: PreviousLock, assemble: Callable[[Draft], Environment], is_trusted: bool
    ) -> tuple[Draft, list[Finding]]:
        """Also gives what the tries showed. A trusted command gets the network and the person's credentials."""
        from envbuild.settle.mend import Mend  # few runs need all that it loads
        from envbuild.virtualenv.rehearsal import TrainingAccess
        from envbuild.virtualenv.scratch import scratch_folder

        assert self._imports
        if not self._imports.needs.overview.entries and not request.command:
            message = "The project has no entry script, so no imports were tried."
            return self.settle(request, kept), [Finding("imports-unproven", WARN, message, "Name one with --entry.")]

        def assemble_as_written(draft: Draft) -> Environment:
            if request.prebuilt:
                draft = Prebuilt(self.planner).report(draft)
            return assemble(draft)

        with scratch_folder("mend-") as scratch:
            training = TrainingAccess(is_trusted, has_gpu=bool(local_driver(self._gpus, self.planner.matrix)))
            mend = Mend(self.planner, self._imports.needs, assemble_as_written, scratch, training)
            draft = self._settle(request, kept, [mend])
        self.notes += mend.notes()
        return draft, mend.findings()

    def findings(self, draft: Draft, rehearsed: list[Finding] | None) -> list[Finding]:
        """`rehearsed` is what trying the imports showed, which outweighs reading them."""
        folder = self.planner.folder
        found = [*(rehearsed or ()), *findings.about_the_files(draft, folder, self.planner.matrix)]
        found += about_the_capture(draft)
        if self._imports and not self.overview:
            found += findings.about_plain_files(self._imports, draft, folder)
        elif self._imports and (rehearsed is None or (rehearsed and verdict(rehearsed) != FAIL)):
            found += findings.about_the_imports(self._imports, draft)
        if self._imports and self.overview:
            found = [*findings.about_the_syntax(self._imports.needs, draft, self.planner.matrix), *found]
        return [*found, *draft.resolution.findings, *draft.findings]

    def notes_on_files(self, draft: Draft) -> list[str]:
        if not self.overview:
            return []
        return findings.notes_on_files(self.overview, draft, self.planner.folder, self.planner.matrix)

    def _settle(self, request: Request, kept: PreviousLock, last: list[Adviser]) -> Draft:
        planner = self.planner
        advisers: list[Adviser] = [Dates(planner)]
        if self.overview:
            advisers.append(Wheels(planner))
        advisers += [Rules(planner), GpuPackages(planner), CondaPackages(planner)]
        if self._imports and self.overview:
            advisers += [Relax(planner, request), Dependents(planner), self._imports]
            advisers.append(AssertedReleases(planner, self._imports.needs.releases))
        advisers += [Pages(planner), NameAdviser(planner, self._survey.names), Toolchain(planner)]
        if request.prebuilt:
            advisers.append(Prebuilt(planner))
        try:
            return Loop(planner, [*advisers, *last]).settle(request, kept)
        except NoFramework:
            if not self._survey.overview or not planner.in_code:
                raise
            name, command = planner.in_code[0], findings.whole_command(planner, self._survey.overview, request)
            raise NoFramework(
                f"Its code imports {name}. Add --framework {name}, or read it whole:\n  {command}"
            ) from None

    def _with_date(self, request: Request, needs: CodeNeeds) -> Request:
        if request.as_of:
            return request
        if request.captured:
            date = self._date_of_capture(request)
        else:
            date = infer_date(needs.overview.tree, self.planner.folder, self.planner.matrix)
        if not any(link.uploaded for link in self.planner.resolver.index.links("pip")):
            date = Decision("as_of", TODAY, "the index does not say when its files appeared", Source.HISTORY)
        return decide(request, [date])

    def _date_of_capture(self, request: Request) -> Decision:
        locked, offers = self.planner.read_project(request).locked, self.planner.offers()
        offers.fetch({pin.name for pin in locked})
        day = max((offers.released(pin.name, pin.exact) for pin in locked), default="")
        return Decision("as_of", day or TODAY, "the day of the newest release that was captured", Source.HISTORY)

    def _with_first_decisions(self, request: Request, needs: CodeNeeds) -> Request:
        """Those that need the dependency files to be read, and come before anything is resolved."""
        matrix = self.planner.matrix
        _, dependencies = self.planner.read(request)
        if not dependencies.frameworks and not request.extra and (extra := needs.extras.holding_a_framework(matrix)):
            reason = "the project declares its framework there"
            request = decide(request, [Decision("extra", extra, reason, Source.PROJECT)])
            _, dependencies = self.planner.read(request)
        trainers = trainers_of(request, matrix)
        return decide(request, infer_cpu_frameworks(needs.overview, trainers, dependencies.frameworks, matrix))
