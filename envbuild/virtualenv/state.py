"""What `install` has done in a virtual environment. It marks the folder as envbuild's, and tells the next run."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.world.files import read_text, write_text

OURS = "envbuild"  # the folder in it that holds toolkits and scripts
_STATE = "envbuild-install.json"


class State(NamedTuple):
    path: str = ""  # where it was made, since its scripts name that
    folder: str = ""  # the environment folder that it was installed from
    image: str = ""  # that folder's image, whose name changes with any of its files
    dev_image: str = ""  # likewise, if it has the development tools
    python: str = ""
    done: dict[str, str] = {}  # noqa: RUF012  (for each finished step, a hash of what it was given)
    packages: list[str] = []  # noqa: RUF012  (that envbuild installed; any other is the person's own)
    finished: bool = False
    passed: str = ""  # a digest of all that the checks last passed on
    checked_packages: list[str] = []  # noqa: RUF012  (which were installed then)


def read_state(venv: Path) -> State | None:
    text = read_text(venv / _STATE)
    try:
        if text is None:
            return None
        return State(**{key: value for key, value in json.loads(text).items() if key in State._fields})
    except (ValueError, AttributeError):
        return State()


def own_path(given: Path) -> Path:
    """The path under which the virtual environment was installed, if `given` is only another way to it."""
    state = read_state(given)
    if state and state.path and os.path.realpath(state.path) == os.path.realpath(given):
        return Path(state.path)
    return Path(os.path.abspath(given))


def write_state(venv: Path, state: State) -> None:
    write_text(venv / _STATE, json.dumps(state._asdict(), indent=1) + "\n")


def require_usable(venv: Path) -> None:
    """It must be new, empty, or one that `install` made."""
    if not str(venv).isprintable() or set(str(venv)).intersection(":;"):
        raise BadInput(f"{str(venv)!r} cannot stand in a search path.", "Choose a path with no colon or semicolon.")
    if not os.path.lexists(venv) or (venv / _STATE).is_file():
        return
    if not venv.is_dir() or any(not path.name.startswith(f".{_STATE}.") for path in venv.iterdir()):
        message = f"{venv} holds something that envbuild did not install. It was left as it is."
        raise BadInput(message, "Give --venv a new or empty folder.")


def require_installed(venv: Path) -> State:
    state = read_state(venv)
    if state is None:
        raise BadInput(f"{venv} was not made by envbuild.", "Make it with `envbuild install --venv PATH`.")
    if not state.finished or state.path != str(venv):
        what = "was moved" if state.finished else "is not fully installed"
        raise BadInput(f"{venv} {what}.", f"Run `envbuild install --venv {venv}` again.")
    return state


def launcher(venv: Path) -> str:
    """A script that runs its arguments in the activated environment."""
    return str(venv / OURS / "run")


def suite_command(venv: Path) -> tuple[str, ...]:
    return "python", str(venv / OURS / "smoke")
