"""Installing the project's own packages. Each is built into a wheel in the confinement, and uv installs the wheel."""

import base64
import csv
import hashlib
import io
import json
import os
import re
import subprocess
import tempfile
import warnings
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from envbuild.core.secrets import redact
from envbuild.resolve.hooks import ConfinedBuild
from envbuild.resolve.uv_errors import NoSolution
from envbuild.virtualenv.install import Venv
from envbuild.world.files import writing

_MODULE = re.compile(r"\.(py|so(\.\d+)*)$")


def install_own(
    venv: Venv, project: Path, path: str, editable: bool, variables: Mapping[str, str], include: Sequence[str]
) -> None:
    """Installs the package at `path` in the project, and leaves the project as it is. Raises `NoSolution`."""
    project, folder = project.resolve(), (project / path).resolve()
    if not folder.is_relative_to(project):
        project, include = folder, ()
    with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch:
        with writing(Path(scratch)):
            build = ConfinedBuild(project, folder, venv.python, Path(scratch), variables, include)
        wheel = _build_wheel(build, editable, folder)
        if editable:
            wheel = _with_built_modules(wheel, build.copy, project, folder)
        venv.install_file(wheel)
    _record_origin(venv.site, wheel, folder, editable)


def _build_wheel(build: ConfinedBuild, editable: bool, folder: Path) -> Path:
    from pyproject_hooks import BackendUnavailable, HookMissing

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the backend's own are passed on as Python warnings
            hooks = build.hooks()
            hook = hooks.build_editable if editable else hooks.build_wheel
            name = hook(str(build.output))
    except subprocess.CalledProcessError as error:
        said = "\n".join(error.output.splitlines()[-30:])
    except HookMissing:
        said = "Its build backend cannot install it editable."
    except (BackendUnavailable, OSError, ValueError) as error:
        said = str(error)
    else:
        wheel = build.output / os.path.basename(str(name))
        if not wheel.is_symlink() and zipfile.is_zipfile(wheel):
            return wheel
        said = "Its build backend gave no wheel."
    raise NoSolution(redact(f"Failed to build {folder}. The build has no network and no credentials.\n{said}"))


def _with_built_modules(wheel: Path, copy: Path, project: Path, folder: Path) -> Path:
    """The editable wheel, pointing at the project, with the modules that the build wrote beside their sources."""
    added = {}
    kept = "_envbuild_built_" + re.sub(r"\W", "_", wheel.name.partition("-")[0])
    for path in _built_modules(copy, project):
        added[f"{kept}/{path.as_posix()}"] = (copy / path).read_bytes()
    if added:
        added[f"{kept}/.project"] = os.fsencode(f"{project}\0{folder}")
        added[f"{kept}.py"] = Path(__file__).with_name("built_modules.py").read_bytes()
        added[f"{kept}.pth"] = f"import {kept}\n".encode()

    changed = copy.parent / wheel.name
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(changed, "w") as target:
        record, rows = "RECORD", []
        for member in source.infolist():
            if member.filename.endswith(".dist-info/RECORD"):
                record = member.filename
            elif not member.is_dir():
                data = _pointing_at(project, copy, member.filename, source.read(member))
                target.writestr(member, data)
                rows.append(_record_row(member.filename, data))
        for name, data in added.items():
            target.writestr(name, data)
            rows.append(_record_row(name, data))
        target.writestr(record, _record_text([*rows, [record, "", ""]]))
    return changed


def _built_modules(copy: Path, project: Path) -> list[Path]:
    """New modules, and libraries that were compiled again. Python code that the project has stays live."""
    built = []
    for folder, folders, files in os.walk(copy):
        folders[:] = [name for name in folders if name not in ("build", ".eggs")]
        for path in (Path(folder, name) for name in files if _MODULE.search(name)):
            if not path.is_file() or not path.resolve().is_relative_to(copy):
                continue
            own = project / path.relative_to(copy)
            if not own.exists() or (path.suffix != ".py" and own.stat().st_mtime_ns != path.stat().st_mtime_ns):
                built.append(path.relative_to(copy))
    return built


def _pointing_at(project: Path, copy: Path, name: str, data: bytes) -> bytes:
    """With no confinement the build ran in the copy, whose path its .pth file or its finder then holds."""
    if name.endswith(".pth"):
        return data.replace(os.fsencode(copy), os.fsencode(project))
    if name.endswith(".py"):
        literal = re.sub(r"""['"]""", r"\\\g<0>", str(project).encode("unicode_escape").decode())
        return data.replace(os.fsencode(copy), literal.encode())
    return data


def _record_origin(site: Path, wheel: Path, folder: Path, editable: bool) -> None:
    """uv names the temporary wheel as the origin, and `pip freeze` should name the folder."""
    origin = json.dumps({"url": folder.as_uri(), "dir_info": {"editable": editable}}).encode()
    for file in site.glob("*.dist-info/direct_url.json"):
        if f"/{wheel.parent.parent.name}/" not in file.read_text(encoding="utf-8"):
            continue
        name, record = file.relative_to(site).as_posix(), file.with_name("RECORD")
        rows = [row for row in csv.reader(record.read_text(encoding="utf-8").splitlines()) if row[0] != name]
        for path, data in ((file, origin), (record, _record_text([*rows, _record_row(name, origin)]).encode())):
            path.unlink()  # it may be a hard link into uv's cache
            path.write_bytes(data)


def _record_row(name: str, data: bytes) -> list[str]:
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
    return [name, f"sha256={digest}", str(len(data))]


def _record_text(rows: list[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
