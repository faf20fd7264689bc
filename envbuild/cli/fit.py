import click

from envbuild.cli import options
from envbuild.cli.output import finish
from envbuild.cli.views.fit import fit_fields, fit_text
from envbuild.matrix.locate import load_matrix
from envbuild.workflows.fit import OPTIMISERS, PRECISIONS, SHARDING, TrainingSetup, fit_model


@click.command("fit")
@click.option("--params", required=True, metavar="COUNT", help="The model's parameters, such as 760M or 7B.")
@options.gpu
@click.option(
    "--memory", type=click.FloatRange(0.1, 1e6), metavar="GB", help="The GPU's memory, if it is not the model's usual."
)
@click.option(
    "--precision", type=click.Choice(list(PRECISIONS), case_sensitive=False), default="fp32", show_default=True
)
@click.option(
    "--optimizer",
    "--optimiser",
    type=click.Choice(list(OPTIMISERS), case_sensitive=False),
    default="adam",
    show_default=True,
)
@click.option(
    "--lora",
    is_flag=False,
    flag_value="1%",
    default="",
    metavar="[COUNT]",
    help="Train only adapters of this size, such as 20M. Alone, 1%.",
)
@click.option("--shard", type=click.Choice(list(SHARDING), case_sensitive=False), default="none", show_default=True)
@click.option("--gpus", type=click.IntRange(1), default=1, help="How many GPUs to shard over.")
@options.json
def command(
    params: str,
    gpu: tuple[str, ...],
    memory: float | None,
    lora: str,
    precision: str,
    optimizer: str,
    shard: str,
    gpus: int,
    json: bool,
) -> int:
    """Give the least GPU memory that training a model needs.

    Activations come on top, so it can rule a run out but never promise one.

    \b
    Examples:
      envbuild fit --params 760M --gpu gtx1080
      envbuild fit --params 7B --gpu 4090 --precision int4 --lora 40M
    """
    setup = TrainingSetup(params=0, precision=precision, optimizer=optimizer, shard=shard, gpus=gpus)
    answer = fit_model(params, lora, gpu, memory, setup, load_matrix())
    return finish(answer.findings, fit_text(answer), json, "", **fit_fields(answer))
