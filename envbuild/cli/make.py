import shlex
from pathlib import Path
from typing import Any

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
def command(
    out: Path | None, mend: bool, locked: bool, upgrade: tuple[str, ...], force: bool, json: bool, **given: Any
) -> int:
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
    ci, build, smoke, engine = (given.pop(key) for key in ("ci", "build", "smoke", "engine"))
    with_files, measure, dry_run = given.pop("with_files"), given.pop("measure"), given.pop("dry_run")
    if dry_run and (locked or ci or build or smoke or measure):
        message = "--dry-run only shows a plan, so it cannot go with --locked, --ci, --build, --smoke or --measure."
        raise BadInput(message, "Drop one of them.")
    if locked and (upgrade or ci or mend or with_files or measure):
        message = "--locked writes nothing, so it cannot go with --upgrade, --ci, --with, --mend or --measure."
        raise BadInput(message, "Drop one of them.")
    out = out or Path(given["project"], DEFAULT_FOLDER)
    if source := given.pop("source"):
        given["captured"] = capture(source, load_matrix())
    request = with_paths_from(out, Request(command=given.pop("words"), **given))
    names = tuple(name for listed in upgrade for name in listed.split(",") if name)
    matrix = load_matrix()
    chosen = MakeOptions("" in upgrade, names, force, locked, progress, mend, with_files, measure, dry_run, source)
    with showing_time():
        made = make(request, out, matrix, chosen)
    findings, text, fields = made.findings, made_text(made), made.fields()
    if ci and verdict(findings) in (OK, WARN):
        from envbuild.workflows.ci import write_pipeline

        fields["pipeline"] = write_pipeline(ci, out, force)
        text += f"\nPipeline   {fields['pipeline']}"
    done = "the folder is up to date." if locked else f"next, run `envbuild build {shlex.quote(str(out))}`."
    if dry_run:
        done = "nothing was written."
    if not (upgrade or locked or mend or measure or dry_run or source or ci or build or smoke or force):
        _remember(made, matrix, json, done)
    if (build or smoke) and verdict(findings) in (OK, WARN):
        say(text + "\n", err=json)
        (findings, text), done = _go_on(findings, out, engine, smoke, fields), "done."
    return finish(findings, text, json, done, lead=bool(text) and not (build or smoke), **fields)


def _remember(made: MadeFolder, matrix: Matrix, json: bool, done: str) -> None:
    environment = made.environments.get("")
    if not environment or not environment.contents or not environment.is_settled:
        return
    again = made._replace(environments={"": environment._replace(moved=())})
    text = result_text(made.findings, made_text(again), json, done, lead=True, **again.fields())
    remember(text, files_read(made.folder, environment.contents.lock, matrix), [made.folder])


def _go_on(
    findings: list[Finding], out: Path, engine: str, smoke: bool, fields: dict[str, Any]
) -> tuple[list[Finding], str]:
    from envbuild.cli.views.build import build_text
    from envbuild.core.errors import EnvbuildError
    from envbuild.workflows.build import BuildOptions, build_fields, build_folder, findings_of
    from envbuild.workflows.smoke import SmokeOptions, smoke_folder

    text = ""
    try:
        images = build_folder(out, load_matrix(), BuildOptions(engine=engine, progress=progress))
        text = build_text(images)
        fields["build"] = build_fields(out, images)
        findings = [*findings, *findings_of(images)]
        if smoke and verdict(findings) in (OK, WARN):
            smoked = smoke_folder(out, load_matrix(), SmokeOptions(engine=engine, progress=progress))
            text += f"\n\n{smoked.text()}"
            fields["smoke"] = smoked.fields()
            findings += smoked.findings
    except EnvbuildError as error:  # the folder is written, so its plan is still reported
        findings = [*findings, error.finding]
    return ranked(findings), text
