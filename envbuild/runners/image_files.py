"""An image as a file, for a machine that reaches no registry: a SIF for Apptainer, or an engine's archive."""

import json
import os
import tarfile
import tempfile
from pathlib import Path

from envbuild.core.errors import BadInput, Unknown
from envbuild.core.reference import Reference
from envbuild.runners.location import Location
from envbuild.world.engine import Engine
from envbuild.world.files import writing
from envbuild.world.processes import Deadline, quietly, stream

SIF, ARCHIVE = ".sif", ".tar"


def is_file(image: str) -> bool:
    return image.lower().endswith((SIF, ARCHIVE)) and (os.path.exists(image) or ":" not in image)


def checked_image(image: str) -> str:
    """What --image names. A file gets its full path."""
    if not is_file(image):
        Reference.parse(image)
        return image
    if not os.path.isfile(image):
        raise BadInput(f"{image} does not exist.", f"Write it with `envbuild build --output {image}`.")
    return os.path.abspath(image)


def location_for(image: str, location: Location) -> Location:
    """Only Apptainer runs a SIF."""
    if not is_file(image):
        return location
    is_sif, is_pyxis = image.lower().endswith(SIF), location.settings.get("runtime") == "pyxis"
    if is_sif and location.kind == "local":
        return Location("apptainer", "apptainer", location.settings)
    if location.kind in ("kubernetes", "host") or is_pyxis or (is_sif and location.kind in ("docker", "podman")):
        raise BadInput(
            f"{location.text} cannot run the file {image}.", "Use --on apptainer or slurm, or push the image."
        )
    return location


def require_writable(file: Path, apptainer: str, force: bool) -> None:
    """Before the build, which is long."""
    suffix = file.suffix.lower()
    if suffix not in (SIF, ARCHIVE) or file.is_dir():
        raise BadInput(f"{file} is no name for an image file.", f"Give one that ends in {SIF} or {ARCHIVE}.")
    if suffix == SIF and quietly([apptainer, "--version"]).returncode:
        fix = f"Install it, or write a {ARCHIVE}, which Apptainer on the cluster runs too."
        raise Unknown("no-engine", f"Writing a {SIF} takes Apptainer, which is not installed.", fix)
    if force or not file.exists():
        return
    about = quietly([apptainer, "inspect", "--labels", str(file)]).stdout if suffix == SIF else _name_in(str(file))
    if "envbuild" not in about:
        message = f"{file} exists, and envbuild did not write it. It was left as it is."
        raise BadInput(message, "Name another file, or overwrite it with --force.")


def write_image(engine: Engine, image: str, file: Path, apptainer: str, deadline: Deadline) -> None:
    """The file appears only once it is whole."""
    with writing(file):
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.absolute().parent) as work:
            made = os.path.join(work, f"image{ARCHIVE}")
            commands = [[*engine.command, "save", "--output", made, image]]
            if file.suffix.lower() == SIF:
                archive, made = made, os.path.join(work, f"image{SIF}")
                commands.append([apptainer, "build", made, f"docker-archive:{archive}"])
            for command in commands:
                done = stream(command, lambda _: None, {**os.environ, "APPTAINER_TMPDIR": work}, deadline)
                if done.status:
                    raise Unknown("no-image", f"{image} could not be written to {file}: {done.tail[-500:]}")
            os.replace(made, file)


def load_archive(engine: Engine, archive: str) -> str:
    """Gives the image's name. The engine passes over the layers that it has."""
    name = _name_in(archive)
    if not name:
        raise BadInput(f"{archive} holds no named image.", "Write it with `envbuild build --output`.")
    done = engine.ask("load", "--input", archive, seconds=None)
    if done.returncode:
        raise Unknown("no-image", f"{engine.name} could not load {archive}: {done.stderr.strip()[-500:]}")
    return name


def _name_in(archive: str) -> str:
    try:
        with tarfile.open(archive) as members:
            manifest = members.extractfile("manifest.json")
            return str(json.load(manifest)[0]["RepoTags"][0]) if manifest else ""
    except (OSError, tarfile.TarError, LookupError, TypeError, ValueError):
        return ""
