"""Giving a virtual environment the image's variables and loader path, once it is activated."""

import json
import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from envbuild.folder.recipe import Recipe
from envbuild.render.templates import Templates
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.state import OURS, launcher
from envbuild.world.files import write_text

_SEARCHED = ("PATH", "LD_LIBRARY_PATH")  # the machine's own folders stay, after ours
_OF_THE_SHELL = ("_", "PWD", "SHLVL")
_PATH_FILE, _HIDDEN_PATH_FILE = "_envbuild.pth", "_envbuild.hidden"
_HOOK = "\n# Added by envbuild.\n"
_RESTORE = "    if command -v _envbuild_restore >/dev/null 2>&1; then _envbuild_restore; fi\n"


def copy_scripts(venv: Venv, files: Mapping[str, str], templates: Templates) -> None:
    """This envbuild's scripts, with the folder's settings for them."""
    ours = venv.path / OURS
    copied = {name: text for name, text in templates.copied.items() if name.startswith(("smoke/", "image/"))}
    copied["smoke/expected.json"] = files["smoke/expected.json"]
    if "image/compat.json" in files:
        compat = json.loads(files["image/compat.json"])
        copied["image/compat.json"] = json.dumps({**compat, "folder": str(ours / "compat/cuda-compat")})
    for name, text in copied.items():
        _put(ours / name, text)


def write_activation(venv: Venv, recipe: Recipe, project: Path, compat: bool, templates: Templates) -> list[str]:
    """Gives the folders that it puts on the loader's path."""
    ours = venv.path / OURS
    variables = {name: _relocated(value, ours, project) for name, value in recipe.variables}
    given = {name: variables.pop(name, "").split(":") for name in (*_SEARCHED, "PYTHONPATH")}
    linked = venv.run_script(ours / "image/link.py", ours / "cuda")
    libraries = [*given["LD_LIBRARY_PATH"], *linked.splitlines()]
    if (ours / "packages").is_dir():
        libraries.append(venv.run_script(ours / "image/conda_site.py", ours / "packages").strip())
    else:
        (venv.site / "_envbuild_conda.pth").unlink(missing_ok=True)
    programs = [*given["PATH"], str(venv.path / "bin")]
    if recipe.nvcc_stays and (ours / "nvcc/home").is_dir():
        variables["CUDA_HOME"] = str(ours / "nvcc/home")
        programs.append(str(ours / "nvcc/home/bin"))
    programs.append(str(ours / "cuda/bin"))
    variables["ENVBUILD_PROJECT"] = str(project)

    libraries = list(filter(None, libraries))
    searched = {"PATH": ":".join(filter(None, programs)), "LD_LIBRARY_PATH": ":".join(libraries)}
    values = {"venv": venv.path, "ours": ours, "variables": variables, "compat": compat}
    values["searched"] = {name: folders for name, folders in searched.items() if folders}
    _put(ours / "variables.sh", templates.render("venv/variables.sh", **values))
    _put(ours / "run", templates.render("venv/run.sh", **values))
    (ours / "run").chmod(0o755)
    activate = venv.path / "bin/activate"
    plain = activate.read_text(encoding="utf-8").partition(_HOOK)[0]
    if _RESTORE not in plain:
        plain = plain.replace("\ndeactivate () {\n", f"\ndeactivate () {{\n{_RESTORE}", 1)
    _put(activate, plain + _HOOK + templates.render("venv/activate.sh", **values))
    # Not PYTHONPATH, so that an editor or a notebook finds the code with no activation, and other Pythons do not.
    roots = list(filter(None, given["PYTHONPATH"]))
    if (venv.site / _HIDDEN_PATH_FILE).exists():  # moved back, so that it counts as unchanged
        (venv.site / _HIDDEN_PATH_FILE).replace(venv.site / _PATH_FILE)
    _put(venv.site / _PATH_FILE, f"import sys; sys.path[:0] = [p for p in {roots!a} if p not in sys.path]\n")
    return libraries


def take_project_off_the_path(venv: Venv) -> None:
    """Installers start the venv's Python outside the sandbox, and it would run the project's sitecustomize.py."""
    if (venv.site / _PATH_FILE).exists():
        (venv.site / _PATH_FILE).replace(venv.site / _HIDDEN_PATH_FILE)


def activated_variables(venv: Venv) -> dict[str, str]:
    """Those that activation sets or changes."""
    listed = subprocess.check_output([launcher(venv.path), "env", "-0"])
    pairs = [os.fsdecode(line).partition("=") for line in listed.split(b"\0") if line]
    return {name: value for name, _, value in pairs if os.environ.get(name) != value and name not in _OF_THE_SHELL}


def _relocated(value: str, ours: Path, project: Path) -> str:
    places = {"/workspace": project, "/opt/venv": ours.parent, "/opt/cuda": ours / "cuda", "/home/dev": Path.home()}
    return re.sub(rf"(?<![\w/.-])({'|'.join(places)})(?![\w.-])", lambda found: str(places[found[1]]), value)


def _put(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        write_text(path, text)
