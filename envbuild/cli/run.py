import sys
from pathlib import Path
from typing import Any

import click

from envbuild.cli import options
from envbuild.cli.output import progress
from envbuild.core.errors import BadInput
from envbuild.folder.run_settings import KEYS, read_run_settings
from envbuild.matrix.locate import load_matrix
from envbuild.workflows import run as running


@click.command("run", cls=options.TakesACommand)
@click.argument("folder", type=click.Path(path_type=Path), required=False)
@click.option(
    "--on", default="", metavar="TARGET", help="local, docker, podman, ssh://HOST, apptainer, slurm or kubernetes."
)
@click.option("--gpus", metavar="LIST", help="all, none, or such as 0,1. By default all, if the machine has any.")
@click.option("-v", "--mount", "mounts", multiple=True, metavar="PATH[:INSIDE][:ro]", help="Also mount it. Repeatable.")
@click.option("-p", "--port", "ports", multiple=True, metavar="PORT", help="Publish it to this machine. Repeatable.")
@click.option("-e", "--env", multiple=True, metavar="NAME[=VALUE]", help="Pass or set a variable. Repeatable.")
@click.option("--nodes", type=click.IntRange(1), metavar="N", help="Start the framework's launcher on each of N nodes.")
@click.option("--cpus", metavar="N", help="For each node. A scheduler is asked for 4 for each GPU by default.")
@click.option("--memory", metavar="SIZE", help="For each node. A scheduler is asked for 16g for each GPU by default.")
@click.option("--shm-size", metavar="SIZE", help="The container's shared memory. 8g by default.")
@click.option("--network", metavar="NAME", help="The container's network, such as host.")
@click.option("--image", default="", metavar="REF", help="An image in a registry, or a .sif or .tar file.")
@click.option("--dev", is_flag=True, help="With the development tools, from `make --with dev`.")
@click.option("--discard-files", is_flag=True, help="On another machine, let what the job writes go with it.")
@click.option("-d", "--detach", is_flag=True, help="Start the job, print its name and leave it running.")
@click.option("--follow", metavar="JOB", help="Show a detached job's output, and exit with its status.")
@click.option("--stop", metavar="JOB", help="End a detached job, which gets time to save its work. Its log is kept.")
@click.option("--dry-run", is_flag=True, help="Print the command line, script or manifest, and run nothing.")
@options.venv
@options.engine
def command(folder: Path | None, words: tuple[str, ...], follow: str | None, stop: str | None, **given: Any) -> int:
    """Run a command in the environment, with the project at /workspace. With none, open a shell.

    The exit status is the command's. The image is built if it is missing.

    \b
    Examples:
      envbuild run -- python train.py --epochs 3
      envbuild run --gpus 0 --mount /data:ro --env MY_TOKEN -- python train.py
      envbuild run --on slurm:partition=gpu,gres=gpu:8 --nodes 2 --detach -- python train.py
    """
    actions = [words, follow is not None, stop is not None]
    if sum(map(bool, actions)) > 1 or (any(actions[1:]) and (given["detach"] or given["dry_run"])):
        raise BadInput("--follow and --stop take a job's name and nothing else.", "Give one of them alone.")
    if follow is not None:
        return running.follow(follow, progress)
    if stop is not None:
        running.stop(stop, progress)
        return 0
    if folder and not folder.is_dir():
        fix = f"Write one with `envbuild make`. {options.TWO_DASHES.format('run')}"
        raise BadInput(f"{folder} is not an environment folder.", fix)

    table = {key: given.pop(key) or () for key in KEYS}
    given["nodes"] = given["nodes"] or 0
    chosen = running.RunOptions(settings=read_run_settings(table, "The options"), progress=progress, **given)
    ran = running.run(folder, words, load_matrix(), chosen)
    if ran.script:
        sys.stdout.buffer.write(ran.script.encode(errors="surrogateescape"))
    if ran.job:
        click.echo(ran.job)
        progress(f"Follow it with `envbuild run --follow {ran.job}`, and end it with --stop.")
    return ran.status or 0
