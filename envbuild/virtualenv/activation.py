"""Giving a virtual environment the image's variables and loader path, once it is activated."""

import json
import re
from collections.abc import Mapping
from pathlib import Path

from envbuild.folder.recipe import Recipe
from envbuild.render.templates import Templates
from envbuild.virtualenv.install import Venv
from envbuild.virtualenv.state import OURS
from envbuild.world.files import write_text

_SEARCHED = ("PATH", "LD_LIBRARY_PATH")  # the machine's own folders stay, after ours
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
    _put(venv.site / "_envbuild.pth", f"import sys; sys.path[:0] = [p for p in {roots!a} if p not in sys.path]\n")
    return libraries


def _relocated(value: str, ours: Path, project: Path) -> str:
    places = {"/workspace": project, "/opt/venv": ours.parent, "/opt/cuda": ours / "cuda", "/home/dev": Path.home()}
    return re.sub(rf"(?<![\w/.-])({'|'.join(places)})(?![\w.-])", lambda found: str(places[found[1]]), value)


def _put(path: Path, text: str) -> None:
    if not path.is_file() or path.read_bytes() != text.encode():
        write_text(path, text)
