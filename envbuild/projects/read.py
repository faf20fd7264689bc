"""Reading the dependency files that a request names."""

import glob
import os
import posixpath
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.decisions import Source
from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact
from envbuild.core.versions import series
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.captured import read_captured
from envbuild.projects.formats import format_of
from envbuild.projects.indexes import read_uv_toml
from envbuild.projects.project import MAX_FILE_BYTES, Backend, Project, Reading
from envbuild.projects.requirements_txt import add_local, read_line, read_requirements
from envbuild.projects.steps import read_steps
from envbuild.stack.decided import source_of
from envbuild.stack.request import CONFIG, Request
from envbuild.world.files import from_folder, read_text
from envbuild.world.settings import local_path

CONSTRAINT_VARIABLES = ("PIP_CONSTRAINT", "UV_CONSTRAINT")


def read_project(request: Request, folder: Path, matrix: Matrix, backend: Backend | None = None) -> Project:
    """With no `backend`, nothing of the project is run."""
    reading = _start(request, folder, matrix, backend)
    for path in dict.fromkeys(map(_normal, request.requirements)):
        read_uv_toml(reading, path)
        format_of(path).read(reading, path)
    reading.is_forgiving = False  # the rest is from envbuild.toml
    for path in map(_normal, request.editable):
        add_local(reading, path, f"{CONFIG} (editable)", editable=True)
    if request.captured:
        read_captured(reading, request.captured)
    _read_machine_constraints(reading)
    for line in request.packages:
        first = len(reading.requirements)
        read_line(reading, line, CONFIG, f"{CONFIG} (packages)")
        source = source_of(request, "packages", line)
        reading.requirements[first:] = [added._replace(source=source) for added in reading.requirements[first:]]
    for line in request.constraints:
        reading.require(line, f"{CONFIG} (constraints)", constraint=True)
        reading.constraints[-1] = reading.constraints[-1]._replace(source=source_of(request, "constraints", line))
    if request.steps:
        reading.steps = read_steps(reading, _normal(request.steps))
    _require_offered(request, reading)
    if request.project and (named := reading.optional_text(posixpath.join(request.root, ".python-version"))):
        reading.python_hint = series(named.strip())
    if request.project or request.source or any(local.cuda or not local.editable for local in reading.locals):
        reading.optional_text(posixpath.join(request.root, ".dockerignore"))  # the build reads the project too
    return reading.finished()


def _read_machine_constraints(reading: Reading) -> None:
    """They are no file of the project's, so the lock does not record them as inputs."""
    for variable in CONSTRAINT_VARIABLES:
        for given in reading.variables.get(variable, "").split():
            texts, first = dict(reading.texts), len(reading.constraints)
            if reading.optional_text(path := os.path.abspath(local_path(given))) is None:
                raise BadInput(f"{variable} names {redact(given)}, which is no file here.", "Correct or unset it.")
            read_requirements(reading, path, constraint=True)
            added = reading.constraints[first:]
            reading.constraints[first:] = [line._replace(origin=variable, source=Source.PERSON) for line in added]
            reading.texts = texts


def _normal(path: str) -> str:
    return posixpath.normpath(path.replace("\\", "/"))


def _start(request: Request, folder: Path, matrix: Matrix, backend: Backend | None) -> Reading:
    root = from_folder(folder, request.root)

    def matching(pattern: str) -> list[str]:
        fixed, _, _ = pattern.partition("*")
        start = posixpath.dirname(fixed)
        found = glob.glob(posixpath.relpath(pattern, start), root_dir=from_folder(folder, start))
        return sorted(_normal(f"{start}/{path}") for path in found)

    def shown(path: str) -> str:
        """The path from the project's root, since notes that quote it go into the lock."""
        if path == CONFIG or not (request.project or path.startswith("..")):
            return path
        return Path(os.path.relpath(from_folder(folder, path), root)).as_posix()

    return Reading(
        read=lambda path: read_text(from_folder(folder, path), MAX_FILE_BYTES),
        on_disk=lambda path: from_folder(folder, path),
        matching=matching,
        shown=shown,
        backend=backend,
        variables=os.environ,
        matrix=matrix,
        extras=request.extra,
        groups=request.group,
        takes_overrides=bool(request.project),
        is_forgiving=bool(request.decided("requirements")),
    )


def _require_offered(request: Request, reading: Reading) -> None:
    offered = reading.offered_extras | reading.offered_groups
    for name in (*request.extra, *request.group):
        if canonicalize_name(name) not in offered:
            fix = f"The files have: {', '.join(sorted(offered))}." if offered else "Give a pyproject.toml with -r."
            raise BadInput(f"No dependency file has an extra or group called `{name}`.", fix)
