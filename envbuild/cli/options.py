"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from envbuild.core.errors import BadInput
from envbuild.matrix.locate import load_matrix

F = TypeVar("F", bound=Callable[..., Any])


def _gpu_names(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    gpus = load_matrix().gpus
    names = ["auto", *(gpu.slug for gpu in gpus.models), *(capability.sm for capability in gpus.architectures)]
    return [name for name in names if name.startswith(start.lower())]


def _framework_names(context: click.Context, parameter: click.Parameter, start: str) -> list[str]:
    return [name for name in load_matrix().framework_names if name.startswith(start)]


gpu = click.option(
    "--gpu",
    multiple=True,
    metavar="NAME",
    shell_complete=_gpu_names,
    help="Such as a100, rtx3090, sm_86 or auto. Repeatable.",
)
framework = click.option(
    "--framework",
    multiple=True,
    metavar="NAME",
    shell_complete=_framework_names,
    help='torch, tensorflow or jax, with a version if you like: torch==2.5.1, "jax<0.7".',
)
driver = click.option("--driver", default="", metavar="VERSION", help="The target's driver, such as 535.104.05 or 535.")
engine = click.option(
    "--engine", default="", metavar="PROGRAM", help="docker or podman. By default, the first that answers."
)
venv = click.option(
    "--venv", type=click.Path(path_type=Path), help="In this one from `envbuild install`, with no container."
)
force = click.option("--force", is_flag=True, help="Overwrite a file that envbuild did not write, or that was edited.")
json = click.option("--json", is_flag=True, help="Print one JSON object and nothing else.")


def stack(command: F) -> F:
    """What describes a combination, to `check` and `make`."""
    options = [
        gpu,
        framework,
        driver,
        click.option(
            "--cuda", default="", metavar="VERSION", help="torch's variant, or the CUDA beside TensorFlow or JAX."
        ),
        click.option("--cudnn", default="", metavar="VERSION", help="The cuDNN beside TensorFlow or JAX."),
        click.option("--python", default="", metavar="X.Y", help="The target's Python."),
        click.option(
            "--platform", default="", metavar="NAME", help="linux/amd64 or linux/arm64. By default, the GPU's."
        ),
        click.option("--pypi-only", is_flag=True, help="Never choose a build from PyTorch's own index."),
        click.option(
            "--forward-compat", is_flag=True, help="Use NVIDIA's compatibility package on an old data-centre driver."
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


TWO_DASHES = "A command goes after two dashes: envbuild {} -- python train.py"


class TakesACommand(click.Command):
    """What follows the two dashes is the person's command, and is never read as options."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        try:
            rest = super().parse_args(ctx, args[:end])
        except click.UsageError as error:
            is_a_command = self.name == "run" or "extra argument" in error.format_message()
            if "--" in args or not is_a_command:
                raise
            raise BadInput(error.format_message(), TWO_DASHES.format(self.name)) from None
        ctx.params["words"] = tuple(args[end + 1 :])
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND]"]
