"""Asking a package's build backend what it requires, as pip does. This runs its setup.py, confined."""

import re
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.errors import EnvbuildError, Unknown
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.buildfiles import Declared
from envbuild.projects.history import last_version
from envbuild.projects.tree import read_tree
from envbuild.resolve.hooks import ConfinedBuild
from envbuild.resolve.uv import Uv, require_remote
from envbuild.world.files import from_folder
from envbuild.world.processes import Show
from envbuild.world.settings import read_settings

SECONDS = 300


class BuildBackend:
    def __init__(self, folder: Path, matrix: Matrix, progress: Show) -> None:
        self._folder, self._rules, self._progress = folder, matrix.packages.rules, progress
        self._answers: dict[str, Declared | None] = {}

    def __call__(self, path: str, package: Declared) -> Declared | None:
        """`package` is what its files say without being run."""
        if path not in self._answers:
            self._progress(f"Asking the build backend of {package.name or path} what it requires")
            with tempfile.TemporaryDirectory(prefix="envbuild-") as scratch, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the backend's own are passed on as Python warnings
                self._answers[path] = self._ask(from_folder(self._folder, path), package, Path(scratch))
        return self._answers[path]

    def _ask(self, root: Path, package: Declared, scratch: Path) -> Declared | None:
        from importlib.metadata import PathDistribution

        from pyproject_hooks import BackendUnavailable

        # Its setup.py would import the framework, which is not worth some gigabytes before anything is locked.
        if package.cuda:
            return None
        tree, python = read_tree(root, self._folder.resolve()), str(scratch / "venv/bin/python")
        uv, variables = Uv(read_settings()), dict.fromkeys(self._rules.version_variables, last_version(tree))

        def install(lines: Sequence[str]) -> None:
            require_remote(lines)
            if lines:
                uv.run(["pip", "install", "--python", python, "--", *lines], str(scratch))

        try:
            build = ConfinedBuild(root, root, python, scratch, variables)
        except OSError:
            return None
        try:
            uv.run(["venv", "--python", sys.executable, str(scratch / "venv")], str(scratch))
            install(build.build_system.get("requires") or self._rules.legacy_build)
            hooks = build.hooks(SECONDS)
            install(hooks.get_requires_for_build_wheel())
            about = PathDistribution(build.output / hooks.prepare_metadata_for_build_wheel(str(build.output)))
        except Unknown:
            raise
        except (EnvbuildError, OSError, ValueError, subprocess.SubprocessError, BackendUnavailable):
            return None
        extras = about.metadata.get_all("Provides-Extra") or []
        requires, by_extra = _by_extra(about.requires or [], extras)
        pythons = about.metadata.get_all("Requires-Python") or [package.python]
        return package._replace(name=about.name, requires=requires, extras=by_extra, python=pythons[0])


def _by_extra(lines: list[str], extras: list[str]) -> tuple[list[str], dict[str, list[str] | None]]:
    """Metadata puts an extra into each line's marker, as its last clause."""
    plain: list[str] = []
    listed: dict[str, list[str]] = {canonicalize_name(name): [] for name in extras}
    for line in lines:
        if match := re.fullmatch(r"""(.*?)(?:\s*;|\s+and)\s*extra\s*==\s*['"](.*)['"]""", line):
            listed.setdefault(canonicalize_name(match[2]), []).append(match[1])
        else:
            plain.append(line)
    return plain, dict(listed)
