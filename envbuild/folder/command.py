"""The training command that envbuild.toml keeps. It runs in the project's root."""

import re
import shlex
from itertools import pairwise
from pathlib import Path

from envbuild.core.errors import BadInput
from envbuild.core.secrets import looks_secret

_FOR_A_SHELL = re.compile(r"[$`;&|<>*?~\n]|^\s*\w+=")


def read_command(value: str | tuple[str, ...], where: str) -> tuple[str, ...]:
    """A list of words, or one line as it would be typed."""
    try:
        typed = tuple(shlex.split(value)) if isinstance(value, str) else value
    except ValueError as error:
        raise BadInput(f"{where} cannot be read: {error}.", 'Write it as ["python", "train.py"].') from None
    if any(re.search("[\x00\ud800-\udfff]", word) for word in typed):
        raise BadInput(f"{where} holds a character that is not text.", "Remove it.")
    _require_no_secret(typed, where)
    if isinstance(value, str) and _FOR_A_SHELL.search(value):
        return "sh", "-c", value
    return typed


def _require_no_secret(command: tuple[str, ...], where: str) -> None:
    words = [word.strip("'\"") for part in command for word in part.split()]
    pairs = [(name, value) for name, value in pairwise(words) if name.startswith("--") and "=" not in name]
    pairs += [("", word) for word in words]
    for word in words:
        name, _, value = word.partition("=")
        pairs.append((name, value))
    for name, value in pairs:
        plain = re.sub(r"\W", "_", name.lstrip("-"))
        names_a_field = plain.lower().endswith("_key") and len(value) < 20  # as --monitor_key val_loss does
        if not value.startswith(("$", "-")) and not names_a_field and looks_secret(plain, value):
            fix = "Pass it in a variable, as in sh -c 'python train.py --token \"$HF_TOKEN\"'."
            raise BadInput(f"{where} seems to hold a credential, which would be written into the folder.", fix)


def from_the_root(command: tuple[str, ...], root: Path) -> tuple[str, ...]:
    """A command that was typed in a folder within the project."""
    here, root = Path.cwd().resolve(), root.resolve()
    if not command or here == root or not here.is_relative_to(root):
        return command
    return "sh", "-c", f"cd {shlex.quote(f'./{here.relative_to(root).as_posix()}')} && {shlex.join(command)}"
