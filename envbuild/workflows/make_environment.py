"""`make` for one environment: request, hardware, project, resolution, environment, files. Nothing is written here."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.decisions import Decision, Source, package_of
from envbuild.core.errors import BadInput
from envbuild.core.findings import OK, WARN, Finding, ranked, verdict
from envbuild.core.locked_plan import LockedPlan
from envbuild.folder.basis import Basis
from envbuild.folder.config import Config
from envbuild.folder.demands import Demands
from envbuild.folder.environment import Environment
from envbuild.folder.lock import Lock, fingerprint
from envbuild.folder.pins import Move, moves, parse_pins
from envbuild.folder.previous import PreviousLock, read_previous, select_kept_pins
from envbuild.folder.update import Contents
from envbuild.image.assemble import Parts, assemble
from envbuild.image.base import Bases, judge_base
from envbuild.machine.gpus import expand_auto, local_driver
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.captured import venvs_in
from envbuild.render.recipe import recipe_of
from envbuild.render.templates import Templates, load_templates
from envbuild.resolve.conflicts import Refused
from envbuild.settle.capture import differences
from envbuild.settle.planner import Draft, Planner
from envbuild.settle.project import OpenProject
from envbuild.settle.side_locks import WithSideLocks, add_side_locks
from envbuild.stack.alternatives import Alternative
from envbuild.stack.decided import saved_part
from envbuild.stack.request import Hardware, Request, read_hardware, require_sound
from envbuild.world.files import from_folder
from envbuild.world.processes import Show
from envbuild.world.settings import read_settings


class MakeOptions(NamedTuple):
    upgrade: bool = False
    upgrade_packages: tuple[str, ...] = ()
    force: bool = False
    locked: bool = False  # write nothing, and look for drift
    progress: Show = lambda _: None
    mend: bool = False
    with_files: tuple[str, ...] = ()  # added to those that envbuild.toml names
    measure: bool = False  # read the GPU wheels that no row covers
    dry_run: bool = False
    captured_from: str = ""  # what --from names
    command_is_typed: bool = False  # and not only found in envbuild.toml, where anyone may have put it


class Made(NamedTuple):
    findings: list[Finding]
    plan: LockedPlan | None = None
    alternatives: tuple[Alternative, ...] = ()
    image: str = ""
    base: str = ""
    moved: tuple[Move, ...] = ()
    contents: Contents | None = None  # to write; None if nothing runs
    knows_driver: bool = False

    @property
    def is_settled(self) -> bool:
        """Whether another run would write the same, whatever the network then answers."""
        if not self.contents or self.contents.lock.request.prebuilt or verdict(self.findings) not in (OK, WARN):
            return False
        return not any(finding.cause in ("base-unpinned", "index-unreachable") for finding in self.findings)

    def fields(self) -> dict[str, Any]:
        return {
            "plan": self.plan and self.plan.as_json(),
            "alternatives": [choice._asdict() for choice in self.alternatives],
            "image": self.image or None,
            "base": self.base or None,
            "moved": [move.as_json() for move in self.moved],
        }


def make_environment(asked: Config, folder: Path, matrix: Matrix, options: MakeOptions) -> Made:
    making = _Making(asked, folder, matrix, options)
    with ThreadPoolExecutor(1) as background:  # it works while uv resolves in a process of its own
        making.open_project(background)
        project = making.project
        unmeasured: list[Finding] = []
        rehearsed = None
        try:
            request, start = project.upgraded(making.kept, everything=options.upgrade)
            draft = project.settle(request, start)
            if options.captured_from and (namesakes := _find_namesakes(draft, options.captured_from, project.planner)):
                return _make_without(namesakes, asked, folder, matrix, options)
            if options.measure:
                from envbuild.workflows.measure_lock import measure_unjudged

                with_new_rows, unmeasured = measure_unjudged(draft.resolution, project.planner.resolver)
                if with_new_rows:  # they may change the choice, and what is chosen then may be unjudged in turn
                    return make_environment(asked, folder, with_new_rows, options)
            if options.mend and project.overview:
                draft, rehearsed = project.mend(request, start, making.assemble_environment, options.command_is_typed)
        except Refused as refused:
            return Made(refused.findings, alternatives=refused.alternatives)
        environment = making.assemble_environment(draft)
        side = add_side_locks(environment, asked.with_files, draft, making.kept, project.planner)
    return making.finish(draft, side, rehearsed, unmeasured)


class _Making:
    """What the steps before and after settling share."""

    def __init__(self, asked: Config, folder: Path, matrix: Matrix, options: MakeOptions) -> None:
        self._folder = folder
        self._matrix = matrix
        self._options = options
        self._knows_driver = bool(asked.request.driver)
        self._previous = read_previous(folder, options.force)
        self._config = asked._replace(request=saved_part(expand_auto(asked.request, matrix)))
        self._hardware, self._driver_notes = _find_hardware(self._config.request, matrix)

    def open_project(self, background: ThreadPoolExecutor) -> None:
        """Read the project, choose the pins to keep, and line up the work to do while uv resolves."""
        previous, options = self._previous, self._options
        kept_lock = None if options.upgrade else previous.lock
        self._bases = Bases(self._hardware.platform, kept_lock, read_settings(), background)
        self.project = OpenProject(self._config, self._folder, self._hardware, self._matrix, options.progress)
        if previous.lock:
            self.project.remember(previous.lock, is_upgrade=options.upgrade or bool(options.upgrade_packages))
        if options.upgrade:
            self.kept = PreviousLock()
        else:
            self.kept = select_kept_pins(previous, self.project.request, options.upgrade_packages)
        self._templates = cache(partial(_prepare_to_render, self.project.planner.matrix))
        self.project.planner.resolver.uv.meanwhile += [
            partial(self._bases.start, self._config.request.base_image),
            partial(background.submit, self._templates),
        ]

    def assemble_environment(self, draft: Draft) -> Environment:
        if self._config.member and (self._config.request.source or draft.project.locals):
            message = "An environment of a [matrix] cannot hold the project's own source."
            raise BadInput(message, "Give it a folder of its own.")
        parts = Parts(draft.request, draft.project, draft.dependencies, draft.resolution, self.project.overview)
        return assemble(parts, self._folder, self.kept, self._bases, self.project.planner.resolver)

    def finish(
        self, draft: Draft, side: WithSideLocks, rehearsed: list[Finding] | None, unmeasured: list[Finding]
    ) -> Made:
        """Render the files, and gather what there is to tell about them."""
        from envbuild.render.files import render

        environment, base = side.environment, side.environment.base
        basis = self.project.basis._replace(dev=side.dev_digest)
        files, image = render(environment, self._templates(), self.project.planner.matrix, self._config)
        plan = _summarise_plan(environment, draft, self._driver_notes)
        findings = [*self.project.findings(draft, rehearsed), *environment.sources.findings]
        findings += [*side.findings, *unmeasured, *base.findings, *judge_base(base.image, plan.python, self._matrix)]
        contents = Contents(
            files, self._config.saving(draft.request), _make_lock(draft, basis, plan, environment, image)
        )
        moved = _list_moves(self._previous, environment)
        if self._options.captured_from:
            moved = tuple(differences(draft, self._matrix))
        elif not self._previous.lock and not self._config.request.captured:
            self._suggest_capturing_a_venv(draft)
        notes = self._list_notes(draft, side, moved)
        shown = plan._replace(notes=(*plan.notes, *notes), inferred=_drop_shown_limits(draft.request, plan))
        return Made(
            ranked(findings),
            plan=shown,
            image=image,
            base=base.reference,
            moved=moved,
            contents=contents,
            knows_driver=self._knows_driver,
        )

    def _suggest_capturing_a_venv(self, draft: Draft) -> None:
        if venvs := venvs_in(from_folder(self._folder, draft.request.root), self._matrix):
            venv = venvs[0]
            self.project.notes.append(f"If {venv} works, keep its releases by adding --from {shlex.quote(venv)}.")

    def _list_notes(self, draft: Draft, side: WithSideLocks, moved: tuple[Move, ...]) -> list[str]:
        """The notes that are shown, and not saved in the lock."""
        return [
            *side.notes,
            *self.project.notes,
            *self.project.notes_on_files(draft),
            *side.environment.context.notes,
            *_note_unmoved(self.kept, moved),
        ]


def _find_hardware(request: Request, matrix: Matrix) -> tuple[Hardware, list[str]]:
    """The request's hardware. If it names no driver, this machine's may stand in, which a note says."""
    hardware = read_hardware(request, matrix)
    require_sound(request)
    if not hardware.driver and (driver := local_driver(hardware.gpus, matrix)):
        return hardware._replace(driver=driver), [f"Planned for this machine's driver, {driver}."]
    return hardware, []


def _summarise_plan(environment: Environment, draft: Draft, driver_notes: list[str]) -> LockedPlan:
    plan = environment.plan.summary()
    limited = [limit.requirement for limit in plan.limits]
    held = [hold for hold in draft.held if hold.requirement not in limited]
    return plan._replace(notes=(*plan.notes, *draft.notes, *driver_notes), limits=(*plan.limits, *held))


def _prepare_to_render(matrix: Matrix) -> Templates:
    """Load all that `render` will want."""
    import envbuild.render.files  # noqa: F401
    from envbuild.render.smoke_config import expected_on_host

    expected_on_host((), matrix)
    return load_templates("Dockerfile", "Makefile")


def _find_namesakes(draft: Draft, source: str, planner: Planner) -> list[str]:
    from envbuild.projects.capture import installed_in
    from envbuild.settle.namesakes import find_namesakes

    return find_namesakes(draft, installed_in(Path(source)), planner.resolver.index, planner.matrix)


def _make_without(namesakes: list[str], config: Config, folder: Path, matrix: Matrix, options: MakeOptions) -> Made:
    from envbuild.projects.capture import as_private
    from envbuild.settle.namesakes import about_namesakes

    request = config.request._replace(captured=as_private(config.request.captured, namesakes))
    made = make_environment(config._replace(request=request), folder, matrix, options)
    return made._replace(findings=ranked([about_namesakes(namesakes), *made.findings]))


def _note_unmoved(kept: PreviousLock, moved: tuple[Move, ...]) -> list[str]:
    moved_names = {move.name for move in moved}
    unmoved = [name for name in kept.upgraded if name not in moved_names]
    return [
        f"{name} did not move. If it has a newer release, `envbuild why {name}` says what holds it." for name in unmoved
    ]


def _drop_shown_limits(request: Request, plan: LockedPlan) -> tuple[Decision, ...]:
    held = {package_of(hold.requirement) for hold in plan.limits}
    holds = [
        decision
        for decision in request.decided("constraints")
        if decision.source in (Source.RULE, Source.GPU) and decision.package in held
    ]
    return tuple(decision for decision in request.decisions if decision not in holds)


def _make_lock(draft: Draft, basis: Basis, plan: LockedPlan, environment: Environment, image: str) -> Lock:
    return Lock(
        draft.request,
        files={},
        inputs={path: fingerprint(text) for path, text in sorted(draft.project.texts.items())},
        plan=plan,
        image=image,
        context=environment.context.path,
        base_image=environment.base.image,
        base_digest=environment.base.digest,
        system_date=environment.base.system_date,
        system_packages=environment.system,
        recipe=recipe_of(environment),
        basis=basis,
        demands=Demands.of(draft.project, draft.pins),
    )


def _list_moves(previous: PreviousLock, environment: Environment) -> tuple[Move, ...]:
    if not previous.lock:
        return ()
    base = environment.base
    changes = moves(previous.pins | previous.dev, environment.pins | parse_pins(environment.dev_lock))
    if previous.lock.plan.python not in ("", environment.plan.python):
        changes.insert(0, Move("python", previous.lock.plan.python, environment.plan.python))
    if previous.lock.base_digest not in ("", base.digest):
        changes.append(Move("the base image", previous.lock.base_digest, base.digest or base.image))
    return tuple(changes)
