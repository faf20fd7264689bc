import shlex
from pathlib import Path
from typing import Any, NamedTuple

import click

from envbuild.cli import options
from envbuild.cli.output import finish, progress, result_text, say, showing_time
from envbuild.cli.repeat import remember
from envbuild.cli.views.made import made_text
from envbuild.core.errors import BadInput
from envbuild.core.findings import OK, WARN, Finding, ranked, verdict
from envbuild.folder.config import WITH_FILES
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import load_matrix
from envbuild.stack.request import DEFAULT_FOLDER, Request
from envbuild.workflows.inputs import files_read
from envbuild.workflows.make import MadeFolder, capture, make, with_paths_from
from envbuild.workflows.make_environment import MakeOptions


class _FollowUp(NamedTuple):
    """What the options ask for once the folder is written."""

    ci: str | None
    build: bool
    smoke: bool
    engine: str


@click.command("make", cls=options.TakesACommand)
@options.stack
@click.option(
    "-r",
    "--requirement",
    "requirements",
    multiple=True,
    metavar="FILE",
    help="A dependency file, such as requirements.txt, pyproject.toml, uv.lock or environment.yml. Repeatable.",
)
@click.option("--project", default="", metavar="DIR", help="Read this project whole. With only --gpu, the current one.")
@click.option(
    "--from",
    "source",
    default="",
    metavar="PATH",
    help="Keep the releases of a venv, a conda prefix or an exported list. - reads standard input.",
)
@click.option("--entry", multiple=True, metavar="FILE", help="A script whose imports must work. Repeatable.")
@click.option(
    "--mend",
    is_flag=True,
    help="Try the imports, and COMMAND's first steps, and change the request until they work. Runs the project's code.",
)
@click.option("--measure", is_flag=True, help="Read the locked GPU wheels that the matrix lacks, and judge them too.")
@click.option("--extra", multiple=True, metavar="NAME", help="An extra of the pyproject.toml. Repeatable.")
@click.option("--group", multiple=True, metavar="NAME", help="A dependency group of the pyproject.toml. Repeatable.")
@click.option(
    "--as-of", default="", metavar="DATE", help="Resolve the default index's packages as on that day, or `today`."
)
@click.option("--base-image", default="", metavar="REF", help="Another base, which must have the planned Python.")
@click.option("--framework-index", default="", metavar="URL", help="A mirror of PyTorch's own index.")
@click.option("--prebuilt", is_flag=True, help="Take published wheels of CUDA extensions in place of compiling them.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    help=f"The environment folder. By default, {DEFAULT_FOLDER} in the project.",
)
@click.option("--locked", is_flag=True, help="Write nothing, and fail if `make` would change the environment.")
@click.option("--dry-run", is_flag=True, help="Show what would move, and write nothing.")
@click.option(
    "--upgrade",
    is_flag=False,
    flag_value="",
    multiple=True,
    metavar="[NAME]",
    help="Move every pin forward, or the named one. Repeatable.",
)
@options.force
@click.option(
    "--with", "with_files", multiple=True, type=click.Choice(list(WITH_FILES)), help="Also write that lock or file."
)
@click.option("--ci", type=click.Choice(["github", "gitlab"]), help="Also write a pipeline into the repository.")
@click.option("--build", is_flag=True, help="Go on to build the image.")
@click.option("--smoke", is_flag=True, help="Go on to build the image and run the smoke suite.")
@options.engine
@options.json
def command(out: Path | None, json: bool, **given: Any) -> int:
    """Choose a stack that runs on the GPU, lock it, and write a folder.

    With only --gpu, it reads the project in the current folder: its dependency files, imports and date.
    With no option but --out, it applies that folder's envbuild.toml. Existing pins stay until --upgrade.
    COMMAND is the project's training. It is saved for --mend and for `envbuild smoke`.

    \b
    Examples:
      envbuild make --gpu a100
      envbuild make --gpu a100 --mend -- python train.py --config small.yaml
      envbuild make --gpu a100 --framework torch
      envbuild make --gpu v100 --driver 535 -r requirements.txt --smoke
      envbuild make --gpu t4 -r environment.yml --as-of 2022-12-31
    """
    has_upgrade = bool(given["upgrade"])
    chosen = _pop_make_options(given)
    then = _FollowUp(ci=given.pop("ci"), build=given.pop("build"), smoke=given.pop("smoke"), engine=given.pop("engine"))
    _refuse_conflicts(chosen, then, has_upgrade)
    out = out or Path(given["project"], DEFAULT_FOLDER)
    request = _read_request(given, out, chosen.captured_from)
    matrix = load_matrix()
    with showing_time():
        made = make(request, out, matrix, chosen)

    findings, text, fields = made.findings, made_text(made), made.fields()
    if then.ci and verdict(findings) in (OK, WARN):
        from envbuild.workflows.ci import write_pipeline

        fields["pipeline"] = write_pipeline(then.ci, out, chosen.force)
        text += f"\nPipeline   {fields['pipeline']}"
    done = _choose_last_line(chosen, out)
    if not has_upgrade and _is_repeatable(chosen, then):
        _remember(made, matrix, json, done)
    goes_on = then.build or then.smoke
    if goes_on and verdict(findings) in (OK, WARN):
        say(text + "\n", err=json)
        findings, text = _build_and_smoke(findings, out, then, fields)
        done = "done."
    return finish(findings, text, json, done, lead=bool(text) and not goes_on, **fields)


def _pop_make_options(given: dict[str, Any]) -> MakeOptions:
    upgrade = given.pop("upgrade")
    return MakeOptions(
        upgrade="" in upgrade,
        upgrade_packages=tuple(name for listed in upgrade for name in listed.split(",") if name),
        force=given.pop("force"),
        locked=given.pop("locked"),
        progress=progress,
        mend=given.pop("mend"),
        with_files=given.pop("with_files"),
        measure=given.pop("measure"),
        dry_run=given.pop("dry_run"),
        captured_from=given.pop("source"),
    )


def _refuse_conflicts(chosen: MakeOptions, then: _FollowUp, has_upgrade: bool) -> None:
    if chosen.dry_run and (chosen.locked or then.ci or then.build or then.smoke or chosen.measure):
        message = "--dry-run only shows a plan, so it cannot go with --locked, --ci, --build, --smoke or --measure."
        raise BadInput(message, "Drop one of them.")
    if chosen.locked and (has_upgrade or then.ci or chosen.mend or chosen.with_files or chosen.measure):
        message = "--locked writes nothing, so it cannot go with --upgrade, --ci, --with, --mend or --measure."
        raise BadInput(message, "Drop one of them.")


def _read_request(given: dict[str, Any], out: Path, captured_from: str) -> Request:
    if captured_from:
        given["captured"] = capture(captured_from, load_matrix())
    return with_paths_from(out, Request(command=given.pop("words"), **given))


def _choose_last_line(chosen: MakeOptions, out: Path) -> str:
    if chosen.dry_run:
        return "nothing was written."
    if chosen.locked:
        return "the folder is up to date."
    return f"next, run `envbuild build {shlex.quote(str(out))}`."


def _is_repeatable(chosen: MakeOptions, then: _FollowUp) -> bool:
    """Whether printing this answer again could stand for running the command again."""
    if then.ci or then.build or then.smoke:
        return False
    return not (
        chosen.locked or chosen.mend or chosen.measure or chosen.dry_run or chosen.captured_from or chosen.force
    )


def _remember(made: MadeFolder, matrix: Matrix, json: bool, done: str) -> None:
    environment = made.environments.get("")
    if not environment or not environment.contents or not environment.is_settled:
        return
    again = made._replace(environments={"": environment._replace(moved=())})
    text = result_text(made.findings, made_text(again), json, done, lead=True, **again.fields())
    remember(text, files_read(made.folder, environment.contents.lock, matrix), [made.folder])


def _build_and_smoke(
    findings: list[Finding], out: Path, then: _FollowUp, fields: dict[str, Any]
) -> tuple[list[Finding], str]:
    from envbuild.cli.views.build import build_text
    from envbuild.core.errors import EnvbuildError
    from envbuild.workflows.build import BuildOptions, build_fields, build_folder, findings_of
    from envbuild.workflows.smoke import smoke_folder
    from envbuild.workflows.smoke_options import SmokeOptions

    text = ""
    try:
        images = build_folder(out, load_matrix(), BuildOptions(engine=then.engine, progress=progress))
        text = build_text(images)
        fields["build"] = build_fields(out, images)
        findings = [*findings, *findings_of(images)]
        if then.smoke and verdict(findings) in (OK, WARN):
            smoked = smoke_folder(out, load_matrix(), SmokeOptions(engine=then.engine, progress=progress))
            text += f"\n\n{smoked.text()}"
            fields["smoke"] = smoked.fields()
            findings += smoked.findings
    except EnvbuildError as error:  # the folder is written, so its plan is still reported
        findings = [*findings, error.finding]
    return ranked(findings), text
