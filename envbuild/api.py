"""The Python API. Results are the objects that `--json` prints; bad input raises `BadInput`."""

from collections.abc import Sequence
from os import PathLike, environ
from pathlib import Path
from typing import Any

from envbuild.core.errors import BadInput, EnvbuildError
from envbuild.core.findings import FAIL, Finding, as_json
from envbuild.folder.command import read_command
from envbuild.folder.config import request_from
from envbuild.folder.run_settings import KEYS as RUN_KEYS
from envbuild.folder.run_settings import read_run_settings
from envbuild.image.sbom import SBOM_MARK
from envbuild.matrix.locate import load_matrix
from envbuild.stack.request import DEFAULT_FOLDER
from envbuild.suite.views import JUNIT_MARK
from envbuild.workflows import build as building
from envbuild.workflows import install as installing
from envbuild.workflows import run as running
from envbuild.workflows.audit import audit_fields, audit_target
from envbuild.workflows.bundle import make_bundle
from envbuild.workflows.check import check_request
from envbuild.workflows.make import capture, with_paths_from
from envbuild.workflows.make import make as make_folder
from envbuild.workflows.make_environment import MakeOptions
from envbuild.workflows.smoke import smoke_folder
from envbuild.workflows.smoke_options import SmokeOptions
from envbuild.world.files import require_replaceable

__all__ = ["BadInput", "audit", "build", "bundle", "check", "install", "make", "run", "smoke"]

_Path = str | PathLike[str]
_CHECK_OPTIONS = ("driver", "cuda", "cudnn", "python", "platform", "pypi_only", "forward_compat", "packages")
_BUILD_OPTIONS = ("push", "verify", "audit", "check", "jobs", "network", "apt_mirror", "engine", "progress")
_SMOKE_OPTIONS = (
    "device",
    "gpus",
    "image",
    "framework",
    "timeout",
    "wait",
    "nodes",
    "venv",
    "engine",
    "progress",
    "steps",
)
_INSTALL_OPTIONS = ("check", "audit", "jobs", "force", "progress", "dev", "bundle")
_RUN_OPTIONS = ("on", "image", "nodes", "detach", "dry_run", "discard_files", "dev", "venv", "engine", "progress")


def check(gpu: str | Sequence[str], framework: str, *, os: str = "linux", **options: Any) -> dict[str, Any]:
    """Judge one combination. `options` are those of `envbuild check`, such as driver="535"."""
    for key in options.keys() - _CHECK_OPTIONS:
        raise BadInput(f"check() takes no `{key}`.", f"Its options are os, {', '.join(_CHECK_OPTIONS)}.")
    if os.lower() not in ("linux", "windows"):
        raise BadInput(f"check() knows no system {os!r}.", 'Give "linux" or "windows".')
    request = request_from(_given(gpu=gpu, framework=framework, **options), "check()")
    try:
        outcome = check_request(request, os.lower(), load_matrix())
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(outcome.findings, **outcome.fields())


def make(
    gpu: str | Sequence[str] = (),
    framework: str | Sequence[str] = "",
    *,
    out: _Path | None = None,
    mend: bool = False,
    measure: bool = False,
    with_files: str | Sequence[str] = (),
    from_path: _Path | None = None,
    requirements: _Path | Sequence[_Path] = (),
    locked: bool = False,
    dry_run: bool = False,
    upgrade: bool | Sequence[str] = False,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Write an environment folder. `options` are the keys of envbuild.toml, such as pypi_only=True."""
    if locked and (upgrade or mend or measure):
        raise BadInput(
            "`locked` writes nothing, so it cannot go with `upgrade`, `mend` or `measure`.", "Drop one of them."
        )
    if dry_run and (locked or measure):
        raise BadInput("`dry_run` only shows a plan, so it cannot go with `locked` or `measure`.", "Drop one of them.")
    options["requirements"] = requirements
    for key in ("requirements", "checks", "entry", "editable"):
        options[key] = list(_several(options.get(key) or ()))
    if from_path:
        options["captured"] = capture(str(from_path), load_matrix())
    options["project"] = str(options.get("project") or "")
    folder = Path(out or Path(options["project"], DEFAULT_FOLDER))
    names = _name_upgrades(upgrade)
    request = with_paths_from(folder, request_from(_given(gpu=gpu, framework=framework, **options), "make()"))
    try:
        chosen = MakeOptions(
            upgrade=upgrade is True,
            upgrade_packages=names,
            force=force,
            locked=locked,
            mend=mend,
            with_files=_several(with_files),
            measure=measure,
            dry_run=dry_run,
            captured_from=str(from_path or ""),
        )
        made = make_folder(request, folder, load_matrix(), chosen)
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(made.findings, **made.fields())


def build(
    folder: _Path = DEFAULT_FOLDER,
    *,
    tags: str | Sequence[str] = (),
    sbom: _Path | None = None,
    output: _Path | None = None,
    no_cache: bool = False,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Build a folder's image and audit it. `options` are those of `envbuild build`, such as push=True."""
    _require_known("build", options, _BUILD_OPTIONS)
    contents = _optional_path(sbom)
    require_replaceable(contents, SBOM_MARK, force)
    options.setdefault("apt_mirror", environ.get("APT_MIRROR", ""))
    file = _optional_path(output)
    chosen = building.BuildOptions(_several(tags), cold=no_cache, sbom=contents, output=file, force=force, **options)
    try:
        images = building.build_folder(Path(folder), load_matrix(), chosen)
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(building.findings_of(images), **building.build_fields(Path(folder), images))


def install(folder: _Path = DEFAULT_FOLDER, *, venv: _Path, **options: Any) -> dict[str, Any]:
    """Install a folder into a virtual environment. `options` are those of `envbuild install`, such as audit=False."""
    _require_known("install", options, _INSTALL_OPTIONS)
    if options.get("bundle"):
        options["bundle"] = Path(options["bundle"])
    try:
        installed = installing.install(Path(folder), Path(venv), load_matrix(), installing.InstallOptions(**options))
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(installed.findings, **installed.fields())


def bundle(target: _Path, folder: _Path = DEFAULT_FOLDER) -> dict[str, Any]:
    """Gather every file that `install` would download."""
    try:
        bundled = make_bundle(Path(target), Path(folder), load_matrix(), _silent)
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(bundled.findings, **bundled.fields())


def audit(target: _Path, gpu: str | Sequence[str] = (), *, driver: str = "", engine: str = "") -> dict[str, Any]:
    """Judge the GPU code in a library, wheel, folder or image."""
    request = request_from({"gpu": gpu, "driver": driver}, "audit()")
    try:
        audited = audit_target(str(target), request, load_matrix(), engine, _silent)
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(audited.findings, target=str(target), **audit_fields(audited))


def smoke(
    folder: _Path | None = None,
    *,
    on: str | Sequence[str] = (),
    only: str | Sequence[str] = (),
    checks: _Path | Sequence[_Path] = (),
    command: str | Sequence[_Path] = (),
    junit: _Path | None = None,
    force: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """Run the smoke suite. `options` are those of `envbuild smoke`, such as device="cpu"."""
    _require_known("smoke", options, _SMOKE_OPTIONS)
    if options.get("device", "gpu") not in ("gpu", "cpu"):
        raise BadInput(f"smoke() knows no device {options['device']!r}.", 'Give "gpu" or "cpu".')
    report = _optional_path(junit)
    require_replaceable(report, JUNIT_MARK, force)
    scripts = tuple(map(Path, _several(checks)))
    chosen = SmokeOptions(_several(on), only=_several(only), checks=scripts, junit=report, **options)
    if isinstance(command, str):
        chosen = chosen._replace(command=read_command(command, "`command`"))
    else:
        chosen = chosen._replace(command=tuple(map(str, command)))
    try:
        smoked = smoke_folder(_optional_path(folder), load_matrix(), chosen)
    except EnvbuildError as error:
        return _result_of(error)
    return as_json(smoked.findings, **smoked.fields())


def run(command: Sequence[_Path], folder: _Path | None = None, **options: Any) -> dict[str, Any]:
    """Run a command in the environment, with this process's input and output.

    `options` are the keys of [run] and the other options of `envbuild run`, such as on="slurm". The result has the
    command's exit `status`, or the name of a detached `job`, or a dry run's `script`.
    """
    if isinstance(command, str):
        raise BadInput("run() takes the command as a list of words.", 'For example: ["python", "train.py"]')
    _require_known("run", options, (*_RUN_OPTIONS, *RUN_KEYS))
    table = {key: options.pop(key) for key in RUN_KEYS if key in options}
    chosen = running.RunOptions(settings=read_run_settings(table, "run()"), **options)
    try:
        ran = running.run(_optional_path(folder), _several(command), load_matrix(), chosen)
    except EnvbuildError as error:
        return {**_result_of(error), "status": None, "job": None, "script": None}
    findings = list(ran.findings)
    if ran.status:
        findings.append(Finding("command-failed", FAIL, f"The command's exit status was {ran.status}."))
    return as_json(findings, status=ran.status, job=ran.job or None, script=ran.script or None)


def _silent(line: str) -> None:
    pass


def _several(value: _Path | Sequence[_Path]) -> tuple[str, ...]:
    if isinstance(value, str | PathLike):
        return (str(value),)
    return tuple(map(str, value))


def _name_upgrades(upgrade: bool | Sequence[str]) -> tuple[str, ...]:
    if isinstance(upgrade, bool):
        return ()
    if isinstance(upgrade, str):
        return (upgrade,)
    return tuple(upgrade)


def _optional_path(path: _Path | None) -> Path | None:
    return Path(path) if path else None


def _require_known(function: str, options: dict[str, Any], known: tuple[str, ...]) -> None:
    for key in options:
        if key not in known:
            raise BadInput(f"{function}() takes no `{key}`.", f"Its further options are {', '.join(known)}.")


def _given(**options: Any) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _result_of(error: EnvbuildError) -> dict[str, Any]:
    if isinstance(error, BadInput):
        raise error
    return as_json([error.finding], plan=error.plan and error.plan.as_json())
