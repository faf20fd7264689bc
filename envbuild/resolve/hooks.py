"""Calling the build backend of one of the project's own packages, which runs its setup.py."""

import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from envbuild.projects.buildfiles import parse_toml
from envbuild.projects.source_files import source_files
from envbuild.suite.confinement import Policy, clean_environment, run_confined, run_logged, why_unavailable
from envbuild.suite.visibility import is_secret
from envbuild.world.files import read_text

if TYPE_CHECKING:
    from pyproject_hooks import BuildBackendHookCaller

_LEGACY_BACKEND = "setuptools.build_meta:__legacy__"


class ConfinedBuild:
    """What the backend writes into the project lands in `copy`, a copy of the source with no secrets.

    In the confinement that copy lies over the project, at the project's path. With none, the backend runs in the copy.
    """

    def __init__(
        self,
        root: Path,
        package: Path,
        python: str,
        scratch: Path,
        variables: Mapping[str, str],
        include: Sequence[str] = (),
    ) -> None:
        self._root, self._python, self._layer = root.resolve(), python, scratch / "layer"
        self._package = package.resolve().relative_to(self._root)
        self.copy, self.output, self._temporary = self._layer.resolve() / "upper", scratch / "output", scratch / "tmp"
        self.output.mkdir()
        self._temporary.mkdir()
        self._variables = {**variables, "TMPDIR": str(self._temporary)}  # on disk: a compiler's files can be large
        pyproject = parse_toml(read_text(package / "pyproject.toml") or "", str(package))
        self.build_system: dict[str, Any] = pyproject.get("build-system", {})
        _copy_source(self._root, self._package.as_posix(), include, self.copy)

    def hooks(self, seconds: float | None = None) -> "BuildBackendHookCaller":
        """A hook that fails raises CalledProcessError, with its log as the output."""
        from pyproject_hooks import BuildBackendHookCaller

        confined = not why_unavailable()
        root = self._root if confined else self.copy
        folder = root / self._package

        def run(cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None) -> None:
            variables = {**self._variables, **(extra_environ or {})}
            if confined:
                script, messages = Path(cmd[1]), Path(cmd[-1])
                writable = (messages, self.output, self._temporary)
                policy = Policy(self._root, self._layer, self._python, (script,), writable, variables)
                ended = run_confined(cmd, folder, policy, seconds)
            else:
                ended = run_logged(cmd, folder, clean_environment({**variables, "HOME": str(self._temporary)}), seconds)
            if ended.status:
                raise subprocess.CalledProcessError(ended.status, cmd, ended.log)

        backend = self.build_system.get("build-backend", _LEGACY_BACKEND)
        return BuildBackendHookCaller(str(folder), backend, self.build_system.get("backend-path"), run, self._python)


def _copy_source(root: Path, package: str, include: Sequence[str], copy: Path) -> None:
    (copy / package).mkdir(parents=True)
    for name in source_files(root, parts=sorted({".", package}), include=include).files:
        if is_secret(str(root / name)):
            continue
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(root / name, copy / name, follow_symlinks=False)
