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
from envbuild.settle.side_locks import add_side_locks
from envbuild.stack.alternatives import Alternative
from envbuild.stack.decided import saved_part
from envbuild.stack.request import Request, read_hardware, require_sound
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


def make_environment(config: Config, folder: Path, matrix: Matrix, options: MakeOptions) -> Made:
    previous, asked = read_previous(folder, options.force), config
    config = config._replace(request=saved_part(expand_auto(config.request, matrix)))
    hardware = read_hardware(config.request, matrix)
    require_sound(config.request)
    notes = []
    if not hardware.driver and (driver := local_driver(hardware.gpus, matrix)):
        hardware = hardware._replace(driver=driver)
        notes.append(f"Planned for this machine's driver, {driver}.")

    with ThreadPoolExecutor(1) as background:  # it works while uv resolves in a process of its own
        bases = Bases(hardware.platform, None if options.upgrade else previous.lock, read_settings(), background)
        project = OpenProject(config, folder, hardware, matrix, options.progress)
        if previous.lock:
            project.remember(previous.lock, is_upgrade=options.upgrade or bool(options.upgrade_packages))
        kept = (
            PreviousLock() if options.upgrade else select_kept_pins(previous, project.request, options.upgrade_packages)
        )
        templates = cache(partial(_prepare_to_render, project.planner.matrix))
        project.planner.resolver.uv.meanwhile += [
            partial(bases.start, config.request.base_image),
            partial(background.submit, templates),
        ]

        def environment_of(draft: Draft) -> Environment:
            if config.member and (config.request.source or draft.project.locals):
                message = "An environment of a [matrix] cannot hold the project's own source."
                raise BadInput(message, "Give it a folder of its own.")
            parts = Parts(draft.request, draft.project, draft.dependencies, draft.resolution, project.overview)
            return assemble(parts, folder, kept, bases, project.planner.resolver)

        unmeasured: list[Finding] = []
        rehearsed = None
        try:
            request, start = project.upgraded(kept, everything=options.upgrade)
            draft = project.settle(request, start)
            if options.captured_from and (namesakes := _find_namesakes(draft, options.captured_from, project.planner)):
                return _make_without(namesakes, asked, folder, matrix, options)
            if options.measure:
                from envbuild.workflows.measure_lock import measure_unjudged

                with_new_rows, unmeasured = measure_unjudged(draft.resolution, project.planner.resolver)
                if with_new_rows:  # they may change the choice, and what is chosen then may be unjudged in turn
                    return make_environment(asked, folder, with_new_rows, options)
            if options.mend and project.overview:
                draft, rehearsed = project.mend(request, start, environment_of, options.command_is_typed)
        except Refused as refused:
            return Made(refused.findings, alternatives=refused.alternatives)
        side = add_side_locks(environment_of(draft), config.with_files, draft, kept, project.planner)
    environment, basis = side.environment, project.basis._replace(dev=side.dev_digest)
    from envbuild.render.files import render

    files, image = render(environment, templates(), project.planner.matrix, config)

    plan, base = environment.plan.summary(), environment.base
    held = [hold for hold in draft.held if all(hold.requirement != limit.requirement for limit in plan.limits)]
    plan = plan._replace(notes=(*plan.notes, *draft.notes, *notes), limits=(*plan.limits, *held))
    findings = [*project.findings(draft, rehearsed), *environment.sources.findings]
    findings += [*side.findings, *unmeasured, *base.findings, *judge_base(base.image, plan.python, matrix)]
    contents = Contents(files, config.saving(draft.request), _make_lock(draft, basis, plan, environment, image))
    moved = _list_moves(previous, environment)
    if options.captured_from:
        moved = tuple(differences(draft, matrix))
    elif not previous.lock and not config.request.captured:
        for venv in venvs_in(from_folder(folder, draft.request.root), matrix)[:1]:
            project.notes.append(f"If {venv} works, keep its releases by adding --from {shlex.quote(venv)}.")
    notes = [
        *side.notes,
        *project.notes,
        *project.notes_on_files(draft),
        *environment.context.notes,
        *_note_unmoved(kept, moved),
    ]
    shown = plan._replace(notes=(*plan.notes, *notes), inferred=_drop_shown_limits(draft.request, plan))
    return Made(ranked(findings), shown, (), image, base.reference, moved, contents, bool(asked.request.driver))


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
    unmoved = [name for name in kept.upgraded if all(move.name != name for move in moved)]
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
    changes, base = (
        moves(previous.pins | previous.dev, environment.pins | parse_pins(environment.dev_lock)),
        environment.base,
    )
    if previous.lock.plan.python not in ("", environment.plan.python):
        changes.insert(0, Move("python", previous.lock.plan.python, environment.plan.python))
    if previous.lock.base_digest not in ("", base.digest):
        changes.append(Move("the base image", previous.lock.base_digest, base.digest or base.image))
    return tuple(changes)
