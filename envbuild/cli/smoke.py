from pathlib import Path
from typing import Any

import click

from envbuild.cli import options
from envbuild.cli.output import finish, progress
from envbuild.matrix.locate import load_matrix
from envbuild.suite import views
from envbuild.suite.config import DEFAULT_TIMEOUT
from envbuild.suite.trial.records import DEFAULT_STEPS
from envbuild.workflows.smoke import smoke_folder
from envbuild.workflows.smoke_options import SmokeOptions
from envbuild.world.files import require_replaceable

SECONDS = click.FloatRange(0.1, 1e6)


@click.command("smoke", cls=options.TakesACommand)
@click.argument("folder", type=click.Path(path_type=Path), required=False)
@click.option("--host", is_flag=True, help="Run in this Python, with no image.")
@click.option(
    "--on",
    multiple=True,
    metavar="TARGET",
    help="local, docker, podman, ssh://HOST, apptainer, slurm or kubernetes. Repeatable.",
)
@click.option(
    "--device", type=click.Choice(["gpu", "cpu"]), default="gpu", help="cpu exercises the kernels and validates no GPU."
)
@click.option("--gpus", default="all", metavar="LIST", help="all, or such as 0,1. Write cdi:all for Docker's CDI.")
@click.option("--image", default="", metavar="REF", help="An image in a registry, or a .sif or .tar file.")
@click.option("--framework", default="", metavar="NAME", help="With --host. By default, every one that is installed.")
@click.option("--only", multiple=True, metavar="PATTERN", help="Only these kernels, such as 'matmul-*'. Repeatable.")
@click.option(
    "--check",
    "checks",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A script of your own, which must exit 0. Repeatable.",
)
@click.option(
    "--steps", type=click.IntRange(1), default=DEFAULT_STEPS, show_default=True, help="Optimiser steps to wait for."
)
@click.option(
    "--timeout",
    type=SECONDS,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="Seconds for each kernel. A training step gets five times as many.",
)
@click.option(
    "--wait", type=SECONDS, default=3600, show_default=True, help="Seconds for the whole run, queueing included."
)
@click.option("--nodes", type=click.IntRange(2), metavar="N", help="Check an all-reduce across N nodes instead.")
@click.option("--junit", type=click.Path(path_type=Path), metavar="FILE", help="Also write JUnit XML.")
@options.force
@options.venv
@options.engine
@options.json
def command(
    folder: Path | None, host: bool, on: tuple[str, ...], junit: Path | None, force: bool, json: bool, **given: Any
) -> int:
    """Run kernels on the GPU, and compare their results with the CPU's.

    Then run COMMAND, or the one in envbuild.toml, until its first optimiser steps. It changes none of your files.

    \b
    Examples:
      envbuild smoke
      envbuild smoke -- python train.py --config small.yaml
      envbuild smoke --host
      envbuild smoke --device cpu --junit smoke.xml
      envbuild smoke --on ssh://gpu1 --on slurm:partition=gpu,gres=gpu:a100:1
      envbuild smoke --on kubernetes:namespace=ml --image registry.example.com/train:1
    """
    require_replaceable(junit, views.JUNIT_MARK, force)
    if host:
        on += ("host",)
    given["nodes"] = given["nodes"] or 0
    given["command"] = given.pop("words")
    chosen = SmokeOptions(on=on, junit=junit, progress=progress, **given)
    smoked = smoke_folder(folder, load_matrix(), chosen)
    conclusion = "your checks passed."
    if chosen.nodes:
        conclusion = f"{chosen.nodes} nodes summed across their GPUs. Without --nodes, this tests the kernels."
    elif smoked.gpu_validated:
        conclusion = "the kernels ran on the GPU and matched the CPU."
    if all(report.training for report in smoked.reports):
        conclusion = "the training took its first steps on the GPU."
    return finish(smoked.findings, smoked.text(), json, conclusion, **smoked.fields())
