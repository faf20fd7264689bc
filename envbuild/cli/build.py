from pathlib import Path
from typing import Any

import click

from envbuild.cli import options
from envbuild.cli.output import finish, progress, showing_time
from envbuild.cli.views.build import build_text
from envbuild.image.sbom import SBOM_MARK
from envbuild.matrix.locate import load_matrix
from envbuild.stack.request import DEFAULT_FOLDER
from envbuild.workflows.build import BuildOptions, build_fields, build_folder, findings_of
from envbuild.world.files import require_replaceable


@click.command("build")
@click.argument("folder", type=click.Path(path_type=Path), default=DEFAULT_FOLDER)
@click.option("--tag", "tags", multiple=True, metavar="REF", help="Another name for the image. Repeatable.")
@click.option("--push", is_flag=True, help="Push each --tag if the audit passes, and print its digest.")
@click.option(
    "--output", type=click.Path(path_type=Path), metavar="FILE", help="Also write the image as a .sif or a .tar."
)
@click.option("--verify", is_flag=True, help="Build twice from cold, and name any file that differs.")
@click.option(
    "--sbom", type=click.Path(path_type=Path), metavar="FILE", help="Write the image's contents as CycloneDX JSON."
)
@click.option("--no-cache", "cold", is_flag=True, help="Use no cached layer.")
@click.option("--audit/--no-audit", default=True, help="Audit the image for the folder's GPUs. On by default.")
@click.option(
    "--check/--no-check", default=True, help="End the build by importing the framework. An emulator may be unable to."
)
@click.option(
    "--jobs", type=click.IntRange(1), default=None, help="Compiler jobs for CUDA code. By default, as many as fit."
)
@click.option("--network", default="", metavar="NAME", help="The build's network, such as host.")
@click.option(
    "--apt-mirror",
    default="",
    envvar="APT_MIRROR",
    metavar="URL",
    help="A mirror of Debian's snapshot archive, `snapshot` or `base`.",
)
@options.force
@options.engine
@options.json
def command(folder: Path, sbom: Path | None, force: bool, json: bool, **given: Any) -> int:
    """Build a folder's image with Docker or Podman, and audit it.

    \b
    Examples:
      envbuild build
      envbuild build gpu-env --tag registry.example.com/team/train:1 --push
    """
    require_replaceable(sbom, SBOM_MARK, force)
    with showing_time():
        images = build_folder(folder, load_matrix(), BuildOptions(sbom=sbom, force=force, progress=progress, **given))
    conclusion = "built. It has not run on a GPU; `envbuild smoke` does that."
    return finish(findings_of(images), build_text(images, sbom), json, conclusion, **build_fields(folder, images))
