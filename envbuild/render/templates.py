"""Jinja, with a filter for each language that people's text is written into."""

import json
import re
import shlex
from collections.abc import Mapping
from typing import Any

from envbuild.core.errors import BadInput
from envbuild.matrix.locate import PACKAGE, shipped


def one_line(text: object) -> str:
    if re.search("[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff]", str(text)):
        raise BadInput(
            f"{str(text)[:80]!r} holds a line break or control character.", "Rename it, or remove that character."
        )
    return str(text)


def docker_word(text: object) -> str:
    """A value in ENV or LABEL, where nothing is expanded."""
    return '"' + re.sub(r'([\\"$])', r"\\\1", one_line(text)) + '"'


def docker_paths(*paths: str) -> str:
    """The arguments of COPY. It has no way to quote these characters that every builder reads alike."""
    for path in paths:
        if re.search(r"""[$"'\\*?\[\]`]""", one_line(path)) or path.startswith("-"):
            raise BadInput(f"The path {path!r} holds a character that a Dockerfile cannot copy.", "Rename it.")
    plain = all(re.fullmatch(r"[\w./-]+", path, re.ASCII) for path in paths)
    return " ".join(paths) if plain else json.dumps(paths, ensure_ascii=False)


def shell_word(text: object) -> str:
    return shlex.quote(one_line(text))


def make_word(text: object) -> str:
    """A shell word inside a recipe."""
    return shell_word(text).replace("$", "$$")


def make_value(text: object) -> str:
    """The value of a variable that is only ever read with $(value ...), so that `$` is not expanded."""
    return one_line(text).replace("#", "\\#")


class Templates:
    def __init__(self, templates: Mapping[str, str], copied: Mapping[str, str]) -> None:
        import jinja2  # here, so that `make` can load it while uv resolves

        self.copied = copied
        self._jinja = jinja2.Environment(
            loader=jinja2.DictLoader(templates),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            keep_trailing_newline=True,
            autoescape=lambda name: bool(name and name.endswith(".html.j2")),
        )
        self._jinja.filters |= {
            "line": one_line,
            "docker": docker_word,
            "shell": shell_word,
            "make": make_word,
            "make_value": make_value,
            "json": json.dumps,
        }
        self._jinja.globals["paths"] = docker_paths

    def prepare(self, name: str) -> None:
        self._jinja.get_template(f"{name}.j2")

    def render(self, template: str, /, **values: Any) -> str:
        return self._jinja.get_template(f"{template}.j2").render(values)


def load_templates(*to_prepare: str) -> Templates:
    folder = shipped("templates")
    shared = [PACKAGE / "core" / name for name in ("arch.py", "findings.py", "wheels.py")]
    copied = {"image/arch.py": shared[0], "smoke/__main__.py": folder / "smoke_main.py"}
    copied["image/lenient.py"] = PACKAGE / "projects/lenient.py"
    copied["image/conda_prefixes.py"] = PACKAGE / "world/conda_prefixes.py"
    copied["locks/installer.lock"] = folder / "installer.lock"
    for path in [*shared, *(PACKAGE / "suite").rglob("*.py")]:
        copied[f"smoke/{path.relative_to(PACKAGE).as_posix()}"] = path
    for path in (PACKAGE / "image/scripts").glob("[a-z]*.*"):
        copied[f"image/{path.name}"] = path
    templates = Templates(
        {path.relative_to(folder).as_posix(): path.read_text(encoding="utf-8") for path in folder.rglob("*.j2")},
        {name: path.read_text(encoding="utf-8") for name, path in copied.items()},
    )
    for name in to_prepare:
        templates.prepare(name)
    return templates
