"""The command lines of pip, uv, conda and apt that install packages. An option's value is never taken for one."""

import re
from collections.abc import Iterator
from typing import NamedTuple


class Argument(NamedTuple):
    option: str  # in its long form; empty for a package
    value: str


class Install(NamedTuple):
    tool: str
    arguments: list[Argument]
    passed_over: list[str]  # options that took the word after them, and that say nothing of packages


class _Tool(NamedTuple):
    programs: str
    commands: tuple[str, ...]
    followed: str  # options with a value
    switches: str  # a pattern


_TOOLS = {
    "pip": _Tool(
        r"pip[\d.]*",
        ("install",),
        "-r -c -e -i -f --requirement --requirements --constraint --constraints --editable --index-url "
        "--extra-index-url --find-links --index --default-index",
        r"-[UIqvn]+|--(no-(?!binary$|build-isolation-package$)[\w-]+|pre|user|upgrade|force-reinstall|force|quiet|verbose"
        r"|ignore-(installed|requires-python)|break-system-packages|disable-pip-version-check|prefer-binary|isolated"
        r"|require-(hashes|virtualenv)|use-pep517|check-build-dependencies|compile(-bytecode)?|dry-run|debug|system"
        r"|reinstall|refresh|strict|exact|native-tls|offline|all-extras)",
    ),
    "conda": _Tool(
        r"conda|(micro)?mamba",
        ("install", "create", "update"),
        "-c -n -p -f -r --channel --name --prefix --file",
        r"-[yqvdkSCm]+|--(no-[\w-]+|yes|quiet|verbose|(override-channels|strict-channel-priority|freeze-installed)"
        r"|force(-reinstall)?|update-(deps|all|specs)|only-deps|use-local|offline|copy|json|prune|all|insecure)",
    ),
    "apt": _Tool(r"apt(-get)?", ("install",), "-o -t -c --option --target-release --config-file", r"-.*"),
}
_LONG = {
    **{"-r": "--requirement", "--requirements": "--requirement", "-c": "--constraint", "--constraints": "--constraint"},
    **{"-e": "--editable", "-i": "--index-url", "--default-index": "--index-url", "--index": "--extra-index-url"},
    "-f": "--find-links",
}
_VARIABLES = {
    "--index-url": ("PIP_INDEX_URL", "UV_INDEX_URL", "UV_DEFAULT_INDEX"),
    "--extra-index-url": ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_INDEX"),
    "--find-links": ("PIP_FIND_LINKS", "UV_FIND_LINKS"),
}


def parse_install(words: list[str], variables: dict[str, str]) -> Install | None:
    """The command's packages, or None. `export` and `pip config set` change the `variables` for later commands."""
    assigned = dict(word.split("=", 1) for word in words if re.fullmatch(r"(PIP|UV)_\w+=.*", word))
    if words[:1] == ["export"]:
        variables.update(assigned)
    if setting := re.search(r"\bpip[\d.]* config (?:--\w+ )?set (?:--\w+ )?\w+\.([\w-]+) (.+)", " ".join(words)):
        variables["PIP_" + setting[1].upper().replace("-", "_")] = setting[2]
    for place, word in enumerate(words):
        for name, tool in _TOOLS.items():
            rest = words[place + 1 :]
            start = next((at for at, later in enumerate(rest) if later in tool.commands), None)
            if start is None or not re.fullmatch(tool.programs, word.rpartition("/")[2]):
                continue
            if "run" in rest[:start] or (rest[start] == "update" and "env" not in rest[:start]):
                continue  # `conda run pip install` is pip's
            install = _arguments(name, rest[start + 1 :])
            if name == "pip":
                install.arguments.extend(_from_variables(variables | assigned, install))
            return install
    return None


def _split_option(word: str) -> tuple[str, str]:
    """The option and its value, from a word such as `--index-url=URL` or `-rFILE`."""
    if word.startswith("--"):
        option, _, value = word.partition("=")
        return option, value
    return word[:2], word[2:].lstrip("=")


def _arguments(name: str, words: list[str]) -> Install:
    """An option that is not known to be a switch takes the next word, unless that is an option too."""
    tool, install = _TOOLS[name], Install(name, [], [])
    while words:
        word = words.pop(0)
        option, value = _split_option(word)
        if not word.startswith("-"):
            install.arguments.append(Argument("", word))
        elif option in tool.followed.split():
            if words and not value:
                value = words.pop(0)
            if name == "pip":
                option = _LONG.get(option, option)
            install.arguments.append(Argument(option, value))
        elif not value and not re.fullmatch(tool.switches, word) and words and not words[0].startswith("-"):
            install.passed_over.append(option)
            words.pop(0)
    return install


def _from_variables(variables: dict[str, str], install: Install) -> Iterator[Argument]:
    given = {argument.option for argument in install.arguments}
    for option, names in _VARIABLES.items():
        if option != "--index-url" or option not in given:
            urls = " ".join(variables.get(name, "") for name in names).split()
            yield from (Argument(option, url) for url in dict.fromkeys(urls))
