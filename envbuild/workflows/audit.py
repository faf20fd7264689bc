"""`audit`: open a library, wheel, folder or image, and judge the GPU code in it."""

import os
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

from envbuild.audit.search import Loader
from envbuild.audit.verdict import Audit, audit
from envbuild.binaries import archives
from envbuild.binaries.tree import BinaryTree
from envbuild.core.errors import BadInput, Unknown
from envbuild.core.reference import Reference
from envbuild.folder.lock import LOCK, Lock
from envbuild.folder.store import require_lock
from envbuild.machine.gpus import expand_auto
from envbuild.machine.nvidia_smi import loadable_libraries
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.request import Request, read_driver
from envbuild.world.engine import Engine, find_engine
from envbuild.world.processes import Show


def audit_target(target: str, request: Request, matrix: Matrix, engine: str, progress: Show) -> Audit:
    """Of the request, only the GPUs and the driver count."""
    request = expand_auto(request, matrix)
    gpus = tuple(dict.fromkeys(map(matrix.gpus.find, request.gpu)))
    driver = read_driver(request.driver)
    path = Path(target)
    if os.path.isfile(path / LOCK):
        lock = require_lock(path)
        if not lock.image:
            raise BadInput(f"{target} holds several environments.", f"Name one: {', '.join(lock.environments)}.")
        target, gpus = lock.image, gpus or tuple(matrix.gpus.find(gpu.name) for gpu in lock.plan.gpus)
    elif os.path.isdir(path):
        return _audit_folder(path, gpus, driver, matrix)
    elif os.path.lexists(path):
        return audit(_read_file(path), gpus, driver, None, matrix)
    elif re.search(r"^[./~]|\.(so[\d.]*|whl)$", target):
        raise BadInput(f"{target} does not exist.", "Give a library, a wheel, a folder or the name of a local image.")
    Reference.parse(target.removeprefix("sha256:"))
    return audit_image(target, gpus, driver, matrix, find_engine(engine), progress)


def audit_venv(venv: Path, lock: Lock, library_path: list[str], matrix: Matrix) -> Audit:
    """Audit a venv for the lock's GPUs and driver, as a build audits its image."""
    gpus = tuple(matrix.gpus.find(gpu.name) for gpu in lock.plan.gpus)
    driver = lock.plan.forward_compat or read_driver(lock.request.driver)
    loader = Loader((*library_path, *_library_path(os.environ)), frozenset(loadable_libraries()))
    return audit(archives.read_folder(venv), gpus, driver, loader, matrix)


def audit_fields(audit: Audit) -> dict[str, object]:
    packages = []
    for package in audit.packages:
        files = [file._asdict() for file in package.files]
        packages.append({"name": package.name, "support": package.support, "files": files})
    return {"packages": packages, "serves": [gpu._asdict() for gpu in audit.serves], "notes": audit.notes}


def _audit_folder(path: Path, gpus: tuple[Gpu, ...], driver: str, matrix: Matrix) -> Audit:
    """A folder of Python packages is an environment. Any other is a set of lone libraries."""
    tree = archives.read_folder(path)
    loader = None
    if tree.packages:
        loader = Loader(_library_path(os.environ), frozenset(loadable_libraries()))
    return audit(tree, gpus, driver, loader, matrix)


def _library_path(variables: Mapping[str, str]) -> tuple[str, ...]:
    return tuple(filter(None, variables.get("LD_LIBRARY_PATH", "").split(":")))


def audit_image(
    image: str, gpus: tuple[Gpu, ...], driver: str, matrix: Matrix, engine: Engine, progress: Show
) -> Audit:
    details = engine.inspect(image)
    if details is None:
        raise Unknown(
            "no-image", f"{image} is neither a path nor an image in {engine.name}.", "Build or pull it first."
        )
    variables = dict(line.partition("=")[::2] for line in details["Config"].get("Env") or [])
    progress(f"Auditing {image}: {details.get('Size', 0) / 1e9:.1f} GB to read")
    with engine.export(image) as stream:
        tree = archives.read_tar(stream)
    return audit(tree, gpus, driver, Loader(_library_path(variables)), matrix)


def _read_file(path: Path) -> BinaryTree:
    if not os.path.isfile(path):
        raise BadInput(f"{path} is not a regular file, or is a link that leads nowhere.", "Give the file itself.")
    if path.suffix == ".whl":
        return archives.read_wheel(path)
    tree = archives.read_file(path)
    if tree.libraries or tree.corrupt:
        return tree
    if zipfile.is_zipfile(path):
        return archives.read_wheel(path)
    raise BadInput(
        f"{path} is neither a 64-bit Linux library nor a wheel.",
        "For a saved image, `docker load` it and give its name.",
    )
