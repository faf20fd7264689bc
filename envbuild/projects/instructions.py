"""The install commands in a README, an install script or a notebook. They are a weak source: many are stale."""

import posixpath
import re
import shlex
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput
from envbuild.core.secrets import redact
from envbuild.projects.conda_yml import CONDA_FORGE, read_conda_entry
from envbuild.projects.install_commands import Install, parse_install
from envbuild.projects.project import Dependency, Reading, requirement
from envbuild.suite import notebook

_INSTALLS = re.compile(
    r"(?:\b(?:python[\d.]* -m |uv )?pip[\d.]*|\b(?:conda|mamba|micromamba)) (?:install|create)\b[^`\n]*"
)
_NOT_NEEDED = re.compile(
    r"(?i)optional|if you (want|need|wish)|for (dev|test|doc)|\b(mac ?os|windows|rocm|tpu|cpu[ -]only)\b"
)
SHELL_LINE = r"(?m)^[ \t]*(?:# ?)?[!%](?:pip|conda|mamba)\b.*"  # as a notebook's export keeps it
_INSTALLERS = ("pip", "setuptools", "wheel", "uv", "conda")
_OTHER_PLACES = ("--index-url", "--extra-index-url", "--find-links")


def commands_in(path: str, text: str) -> Iterator[Install]:
    """The install commands, but for those that the text calls optional or meant for another system."""
    if path.lower().endswith(notebook.SUFFIX):
        text = "\n".join(notebook.cells(text.encode(errors="replace")))
    elif path.endswith(".py"):
        text = "\n".join(re.findall(SHELL_LINE, text))
    prose = ""
    for line in re.sub(r"\\[ \t]*\r?\n", " ", text).splitlines():
        found = _INSTALLS.search(line)
        if not found:
            if re.search(r"[A-Za-z]{2}", line) and not line.lstrip().startswith(("`", "~")):
                prose = line
            continue
        if "`" in line:  # the command stands in a sentence of its own
            prose = ""
        is_disabled = line.lstrip().startswith("#") and not line.lstrip("# ").startswith(("!", "%"))
        if is_disabled or _NOT_NEEDED.search(f"{prose}\n{line}"):
            continue
        if line[: found.start()].strip(" \t$!%>#*-").rstrip()[-1:].isalpha() and "`" not in line:
            continue  # a sentence, whose next words are no packages
        for command in re.split(r"&&|\|\||;\s|\s[>|]\s", found[0]):
            try:
                install = parse_install(shlex.split(command, comments=True), {})
            except ValueError:
                continue
            if install and install.tool != "apt":
                yield install


def read_instructions(reading: Reading, path: str) -> None:
    """The first mention of a package counts. Files, folders and links are left to the project's own lists."""
    origin, first = reading.shown(path), len(reading.requirements)
    pythons, text = len(reading.python), reading.text(path)
    for install in commands_in(path, text):
        from_elsewhere = any(option in _OTHER_PLACES for option, _ in install.arguments)
        for option, value in install.arguments:
            if option or re.search(r"[/$@{]|^[.<]|\.(whl|txt|gz|zip|ya?ml)$", value):
                continue
            if install.tool == "conda":
                read_conda_entry(reading, value, origin, CONDA_FORGE in text)
            elif name := _name_of(value):
                may_be_private = from_elsewhere and not reading.matrix.imports.is_well_known(name)
                if not may_be_private:
                    reading.require(value, origin, from_conda=True)  # so it is left out if the index lacks it
    named: dict[str, Dependency] = {}
    for dependency in reading.requirements[first:]:
        if dependency.name not in _INSTALLERS:
            named.setdefault(dependency.name, dependency)
    reading.requirements[first:] = named.values()
    if minor := re.search(r"3\.\d+", "".join(reading.python[pythons:][:1])):
        reading.python_hint = minor[0]
    del reading.python[pythons:]


def _name_of(text: str) -> str:
    try:
        return canonicalize_name(requirement(text, "").name)
    except BadInput:
        return ""


def find_clone_command(text: str, module: str) -> str:
    """The `git clone` with which a text fetches a folder of that name. Empty if it has none."""
    for command, url, folder in re.findall(r"(git clone (?:-\S+ )*(\S+[:/]\S+)(?: +([\w./-]+))?)", text):
        name = posixpath.basename((folder or url).rstrip("/")).removesuffix(".git")
        if canonicalize_name(name) == canonicalize_name(module):
            return redact(command)
    return ""
