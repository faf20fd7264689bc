"""Laying the options of `make` over a folder's envbuild.toml."""

from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.command import from_the_root, read_command
from envbuild.folder.config import Config
from envbuild.folder.update import read_config
from envbuild.stack.decided import persons_part, saved_part, withdraw
from envbuild.stack.request import CONFIG, EXAMPLE, KEYS, OPTIONS, Request
from envbuild.world.files import from_folder, relative_to_folder

_OF_THE_STACK = ("framework", "cuda", "cudnn", "python")


class Asked(NamedTuple):
    config: Config
    notes: tuple[str, ...] = ()  # on the saved settings that the options did not name


def config_for(given: Request, folder: Path, force: bool, whole: bool = False) -> Asked:
    """A request that names nothing to install, or `whole`, means the project in the current folder."""
    try:
        saved = read_config(folder)
    except BadInput:
        if not (force and given.gpu):
            raise
        saved = None
    if saved is None and given._replace(command=()) == Request():
        raise BadInput(f"{folder} has no {CONFIG}, and no options were given.", EXAMPLE)
    config, notes = _with_options(saved, given) if saved else Asked(Config(given))
    request = config.request
    names_nothing = not (request.framework or request.requirements or request.packages or config.matrix)
    if not request.project and (names_nothing or request.entry or request.captured or whole):
        here = Path(".") if given != Request() else folder.resolve().parent  # `make lock` runs within the folder
        root = folder.resolve().parent if Path.cwd() == folder.resolve() else here
        config = config._replace(request=request._replace(project=relative_to_folder(folder, root)))
    if given.command:
        command = from_the_root(read_command(given.command, "The command"), from_folder(folder, config.request.root))
        config = config._replace(request=config.request._replace(command=command))
    return Asked(config, notes)


def _with_options(config: Config, given: Request) -> Asked:
    """Options that name both a GPU and what to install ask for a new stack, so the old one's settings go."""
    request = saved_part(config.request)
    if given.project not in ("", request.project) or given.captured:
        request = persons_part(request)
    changes = {key: getattr(given, key) for key in KEYS if getattr(given, key)}
    request = withdraw(request, [decision for decision in request.decisions if decision.key in changes])
    if not (given.gpu and (given.framework or given.requirements or given.project)):
        return Asked(config._replace(request=request._replace(**changes)))
    persons = persons_part(request)
    unnamed = {key: getattr(persons, key) for key in OPTIONS if key not in changes and getattr(persons, key)}
    dropped = [key for key in unnamed if key in _OF_THE_STACK]
    notes = []
    for key in dropped:
        setting = _setting(key, unnamed.pop(key))
        notes.append(f"{CONFIG} no longer has {setting}, since a new stack was asked for.")
    if config.matrix:
        notes.append(f"{CONFIG} no longer has its [matrix], since one stack was asked for.")
    if unnamed:
        notes.append(f"Kept from {CONFIG}: {'; '.join(_setting(key, value) for key, value in unnamed.items())}.")
    changes |= {key: getattr(given, key) for key in dropped}
    return Asked(config._replace(request=request._replace(**changes), matrix={}), tuple(notes))


def _setting(key: str, value: tuple[str, ...] | str | bool) -> str:
    if isinstance(value, tuple):
        value = ", ".join(value)
    return key if value is True else f"{key} = {value}"
