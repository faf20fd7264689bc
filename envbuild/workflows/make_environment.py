"""`make` for one environment: request, hardware, project, resolution, environment, files. Nothing is written here."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import Finding, ranked
from envbuild.core.locked_plan import LockedPlan
from envbuild.folder.config import Config
from envbuild.folder.environment import Environment
from envbuild.folder.lock import Lock, fingerprint
from envbuild.folder.pins import Move, moves
from envbuild.folder.previous import PreviousLock, read_previous, still_inferred, what_stays
from envbuild.folder.update import Contents
from envbuild.image.assemble import Parts, assemble
from envbuild.image.base import Bases, judge_base
from envbuild.machine.gpus import expand_auto, local_driver
from envbuild.matrix.catalogue import Matrix
from envbuild.render.files import render
from envbuild.render.recipe import recipe_of
from envbuild.render.smoke_config import expected_on_host
from envbuild.render.templates import load_templates
from envbuild.resolve.conflicts import Refused
from envbuild.stack.alternatives import Alternative
from envbuild.stack.request import read_hardware, require_sound
from envbuild.workflows.project import open_project
from envbuild.workflows.solve import Solved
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


class Made(NamedTuple):
    findings: list[Finding]
    plan: LockedPlan | None = None
    alternatives: tuple[Alternative, ...] = ()
    image: str = ""
    base: str = ""
    moved: tuple[Move, ...] = ()
    contents: Contents | None = None  # to write; None if nothing runs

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
    config = still_inferred(config._replace(request=expand_auto(config.request, matrix)), previous)
    hardware = read_hardware(config.request, matrix)
    require_sound(config.request)
    notes = []
    if not hardware.driver and (driver := local_driver(hardware.gpus, matrix)):
        hardware = hardware._replace(driver=driver)
        notes.append(f"Planned for this machine's driver, {driver}.")

    with ThreadPoolExecutor(1) as background:  # it works while uv resolves in a process of its own
        bases = Bases(hardware.platform, None if options.upgrade else previous.lock, read_settings(), background)
        project = open_project(config, folder, hardware, matrix, options.progress)
        kept = PreviousLock()
        if not options.upgrade:
            kept = what_stays(previous, project.config.request, options.upgrade_packages)
        bases.start(config.request.base_image)
        templates = background.submit(load_templates, "Dockerfile", "Makefile")
        background.submit(expected_on_host, (), project.solving.matrix)  # it reads rows that `render` will want

        def environment_of(solved: Solved) -> Environment:
            if config.member and (config.request.source or solved.project.locals):
                message = "An environment of a [matrix] cannot hold the project's own source."
                raise BadInput(message, "Give it a folder of its own.")
            overview = project.whole.overview if project.whole else None
            parts = Parts(solved.config.request, solved.project, solved.dependencies, solved.resolution, overview)
            return assemble(parts, folder, kept, bases, project.solving.resolver)

        try:
            solved = project.solve(kept)
        except Refused as refused:
            return Made(refused.findings, alternatives=refused.alternatives)
        unmeasured: list[Finding] = []
        if options.measure:
            from envbuild.workflows.measure_lock import measure_unjudged

            with_new_rows, unmeasured = measure_unjudged(solved.resolution, project.solving.resolver)
            if with_new_rows:  # they may change the choice, and what is chosen then may be unjudged in turn
                return make_environment(asked, folder, with_new_rows, options)
        rehearsed = None
        if options.mend and project.whole:
            from envbuild.workflows.mend import mend  # few runs need all that it loads

            solved, rehearsed = mend(project.whole, solved, environment_of, options.progress)
        environment = environment_of(solved)
    files, image = render(environment, templates.result(), project.solving.matrix, config)

    plan, base = environment.plan.summary(), environment.base
    plan = plan._replace(notes=(*plan.notes, *notes))
    findings = [*project.findings(solved, rehearsed), *solved.resolution.findings, *environment.sources.findings]
    findings += [*unmeasured, *base.findings, *judge_base(base.image, plan.python)]
    contents = Contents(files, solved.config, _lock(solved, plan, environment, image))
    shown_notes = (*plan.notes, *project.notes(solved), *environment.context.notes)
    shown = plan._replace(notes=shown_notes, inferred=solved.config.inferences())
    return Made(ranked(findings), shown, (), image, base.reference, _moves(previous, environment), contents)


def _lock(solved: Solved, plan: LockedPlan, environment: Environment, image: str) -> Lock:
    return Lock(
        solved.config.request,
        files={},
        inputs={path: fingerprint(text) for path, text in sorted(solved.project.texts.items())},
        plan=plan,
        image=image,
        context=environment.context.path,
        base_image=environment.base.image,
        base_digest=environment.base.digest,
        system_date=environment.base.system_date,
        system_packages=environment.system,
        recipe=recipe_of(environment),
    )


def _moves(previous: PreviousLock, environment: Environment) -> tuple[Move, ...]:
    if not previous.lock:
        return ()
    changes, base = moves(previous.pins, environment.pins), environment.base
    if previous.lock.base_digest not in ("", base.digest):
        changes.append(Move("the base image", previous.lock.base_digest, base.digest or base.image))
    return tuple(changes)
