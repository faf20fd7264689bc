"""A project's own Dockerfile: its base image, and what its RUN lines install with pip, conda and apt."""

import json
import posixpath
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress

from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact
from envbuild.projects.conda_yml import read_conda, read_conda_entry
from envbuild.projects.install_commands import Argument, Install, parse_install
from envbuild.projects.project import MissingTool, Reading, Sourced, beside
from envbuild.projects.requirements_txt import read_line, read_requirements

_PLACES = ("--index-url", "--extra-index-url", "--find-links")
_INSTALLERS = ("pip", "setuptools", "wheel", "uv")


def read_dockerfile(reading: Reading, path: str) -> None:
    variables: dict[str, str] = {}
    brought: list[str] = []
    for number, instruction, text in _split_instructions(reading.text(path)):
        origin = f"{reading.shown(path)}:{number}"
        text = _expand_variables(text, variables)
        if instruction in ("ARG", "ENV"):
            pairs = re.findall(r"""(\w+)=("[^"]*"|'[^']*'|\S*)""", text) or re.findall(r"^(\w+)\s+(.*)", text)
            variables |= {name: value.strip("\"'") for name, value in pairs}
        elif instruction == "FROM":
            brought = reading.rows.in_image(text) or brought
        elif instruction == "RUN":
            for command in re.split(r"&&|\|\||[;\n](?=(?:[^\"']|\"[^\"]*\"|'[^']*')*$)", _as_shell(text)):
                _read_command(reading, command, variables, path, origin)
    for line in brought[:1]:
        if line.startswith("python"):
            reading.python.append(line.removeprefix("python"))
        elif not any(line.partition("=")[0] == dependency.name for dependency in reading.requirements):
            reading.require(line, f"{reading.shown(path)} (FROM)")


def _as_shell(text: str) -> str:
    """RUN's exec form is a list of words in JSON, which may in turn start a shell."""
    text = re.sub(r"^(--\S+\s+)+", "", text.strip())  # RUN's own options
    with suppress(ValueError, TypeError):
        words = json.loads(text)
        is_shell = len(words) > 2 and re.search(r"(^|/)(ba|da|z)?sh$", words[0]) and words[-2].endswith("c")
        return str(words[-1]) if is_shell else shlex.join(words)
    return text


def _expand_variables(text: str, variables: dict[str, str]) -> str:
    """A variable that is not known stays as it is written."""
    return re.sub(r"\$\{(\w+)(?::?-([^}]*))?\}|\$(\w+)", lambda m: variables.get(m[1] or m[3], m[2] or m[0]), text)


def _split_instructions(text: str) -> Iterator[tuple[int, str, str]]:
    """The instructions, with the line that each starts on. A heredoc's lines belong to its RUN."""
    text = re.sub(r"(?m)^[ \t]*#.*$", "", text)
    pattern = (
        r"(?im)^[ \t]*(FROM|RUN|ARG|ENV)[ \t]+(?:.*<<-?['\"]?(\w+)['\"]?[ \t]*\n((?s:.*?))^\2$|((?:.*\\[ \t]*\n+)*.*))"
    )
    for match in re.finditer(pattern, text):
        joined = re.sub(r"\\[ \t]*\n+", " ", match[3] or match[4] or "")
        yield text.count("\n", 0, match.start()) + 1, match[1].upper(), joined


def _read_command(reading: Reading, command: str, variables: dict[str, str], path: str, origin: str) -> None:
    try:
        words = shlex.split(re.split(r"\s(?:\d?>|\|)\s*[/&a-z]", command)[0], comments=True)
    except ValueError:
        if "install" in command:
            reading.leave_out("a command", origin, "its quotes do not close")
        return
    install = parse_install(words, variables)
    if install is None:
        return
    for option in install.passed_over:
        reading.leave_out(f"{option} with its value", origin, "envbuild does not pass that option on")
    if install.tool == "pip":
        _for_pip(reading, install, path, origin)
        return
    for option, value in install.arguments:
        if _is_computed(value):
            reading.leave_out(value, origin, "only the shell knows its value")
        elif install.tool == "apt" and not option:
            _for_apt(reading, value.partition("=")[0], origin)
        elif not option:
            read_conda_entry(reading, value, origin)
        elif value.endswith((".yml", ".yaml")) and (file := _copied(reading, value, path)):
            read_conda(reading, file)


def _is_computed(value: str) -> bool:
    return bool(re.search(r"[$`]", value))


def _for_pip(reading: Reading, install: Install, path: str, origin: str) -> None:
    """An index that one command names in place of the default one binds that command's packages."""
    first = len(reading.requirements)
    for option, value in install.arguments:
        if option in _PLACES:
            continue
        if _is_computed(value):
            reading.leave_out(value, origin, "only the shell knows its value")
        elif option in ("--requirement", "--constraint"):
            if file := _copied(reading, value, path):
                read_requirements(reading, file, constraint=option == "--constraint")
            else:
                reading.leave_out(value, origin, "the project has no such file")
        elif option in ("", "--editable") and value not in _INSTALLERS:
            try:
                read_line(reading, f"{option} {value}".strip(), path, origin)
            except BadInput:  # such as a folder that an earlier step cloned
                reading.leave_out(value, origin, "it is neither a requirement nor a package in the project")
    names = [dependency.name for dependency in reading.requirements[first:] if not dependency.requirement.url]
    places = [argument for argument in install.arguments if argument.option in _PLACES and names]
    for place in sorted(places, key=lambda place: place.option == "--index-url"):
        url = _place(reading, place, names, path, origin)
        if url and place.option == "--index-url" and len(places) == 1:
            reading.sourced += [Sourced(name, url, origin) for name in names]


def _place(reading: Reading, place: Argument, names: list[str], path: str, origin: str) -> str:
    """Record an index, and return its address if a build can reach it."""
    option, url = place
    if _is_computed(redact(url)):
        matrix = reading.matrix
        builds = {*matrix.framework_names, *matrix.families}  # such an address picks their CUDA, as the plan does
        if others := [name for name in names if name not in builds and not matrix.packages.compiled(name)]:
            message = f"{origin} takes {others[0]} from {redact(url)}, and only the shell knows that address."
            raise BadInput(message, "Give its ARG a default, or list the packages and index in a requirements file.")
        reading.leave_out(url, origin, "only the shell knows its value")
        return ""
    if not url.startswith(("http://", "https://")):
        if folder := _copied(reading, url.removeprefix("file://"), path, is_folder=True):
            reading.is_served(folder, "", origin, is_page=option == "--find-links")
        else:  # an earlier step filled it, as `pip wheel` does
            reading.leave_out(url, origin, "the project has no such folder")
        return ""
    if _is_computed(url):  # a build argument holds its login, which ~/.netrc then has to
        url = redact(url)
    read_line(reading, f"{option.replace('--index', '--extra-index')} {url}", path, origin)
    return url


def _for_apt(reading: Reading, name: str, origin: str) -> None:
    row = reading.rows.from_apt(name)
    if python := re.fullmatch(r"python(3\.\d+)(-dev|-venv)?", name):
        reading.python_hint = python[1]
    if not row:
        reading.missing_tools.append(MissingTool(name, origin))
    elif row.system:
        reading.system.append(row.system)


def _copied(reading: Reading, name: str, dockerfile: str, is_folder: bool = False) -> str:
    """The project's file that an image holds under this name: the longest end of its path that exists here."""
    parts = name.strip("/").split("/")
    for start in range(len(parts)):
        for above in (".", ".."):
            path = beside(dockerfile, posixpath.join(above, *parts[start:]))
            if reading.is_folder(path) == is_folder and reading.on_disk(path).exists():
                return path
    return ""
