"""envbuild.toml: what was asked for. People edit it."""

import datetime
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import tomli
import tomli_w

from envbuild.core.decisions import Decision, Source
from envbuild.core.errors import BadInput, syntax_fix
from envbuild.core.secrets import has_login, has_token, looks_secret
from envbuild.folder.command import read_command
from envbuild.folder.migrate import migrate_decisions
from envbuild.folder.run_settings import RunSettings, read_run_settings, run_table
from envbuild.stack.decided import persons_part, saved_part, still_held
from envbuild.stack.request import CONFIG, KEYS, Request

_HEADER = "# What this environment is for. Edit it, then run `make lock` or `envbuild make --out` this folder.\n"
_MEMBER_HEADER = "# Written by envbuild from ../envbuild.toml. Edit that file, not this one.\n"
WITH_FILES = {
    "compose": "compose.yaml",
    "cpu": "requirements-cpu.lock",
    "dev": "locks/dev.lock",
    "devcontainer": ".devcontainer/devcontainer.json",
}


class Config(NamedTuple):
    request: Request
    matrix: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  (several environments, as GPUs by frameworks)
    member: bool = False  # it is one of those, and follows the folder above
    run: RunSettings = RunSettings()  # how jobs are started, which changes neither the lock nor the image
    with_files: tuple[str, ...] = ()

    def also_with(self, names: Iterable[str]) -> "Config":
        return self._replace(with_files=_parse_with([*self.with_files, *names], "--with"))

    def for_member(self, request: Request) -> "Config":
        """The settings of one environment of the [matrix]."""
        return Config(request, member=True, run=self.run.from_below(), with_files=self.with_files)

    def saving(self, request: Request) -> "Config":
        """A copy with the part of a settled request that the file keeps, as it would be read back."""
        saved = saved_part(request)
        return self._replace(request=saved._replace(decisions=_decisions_from(_reasons(saved), saved)))


def _reasons(request: Request) -> dict[str, str]:
    return {f"{decision.key} = {decision.value}": decision.reason for decision in request.decisions}


def _decisions_from(reasons: dict[str, str], request: Request) -> tuple[Decision, ...]:
    decisions = []
    for line, reason in reasons.items():
        key, _, value = line.partition(" = ")
        source = Source.HISTORY if key == "as_of" else Source.MEND
        decisions.append(Decision(key, value, reason, source))
    return still_held(request, migrate_decisions(decisions))


def parse_config(text: str, where: str) -> Config:
    try:
        # Floats are kept as written, or `python = 3.10` would be 3.1.
        table = tomli.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"{where} is not valid TOML: {error}.", syntax_fix(text, 'Put text in quotes, as in driver = "535.104.05".')
        ) from None
    table = {key.replace("-", "_").lower(): value for key, value in table.items()}
    lists = _parse_matrix(table.pop("matrix", {}), where)
    reasons = table.pop("reasons", {})
    if not isinstance(reasons, dict) or not all(isinstance(reason, str) for reason in reasons.values()):
        raise BadInput(f"{where}: [reasons] takes lines of text.", "Correct that table, or remove it.")
    run = read_run_settings(table.pop("run", {}), f"{where}: [run]")
    with_files = _parse_with(table.pop("with", []), f"{where}: `with`")
    request = request_from(table, where)
    request = request._replace(decisions=_decisions_from(reasons, request))
    return Config(request, matrix=lists, member=text.startswith(_MEMBER_HEADER), run=run, with_files=with_files)


def _parse_matrix(table: Any, where: str) -> dict[str, tuple[str, ...]]:
    if not isinstance(table, dict) or any(key.lower() not in ("gpu", "framework") for key in table):
        raise BadInput(f"{where}: [matrix] takes the lists `gpu` and `framework`.", "Correct that table.")
    lists = {key.lower(): value for key, value in table.items()}
    return {key: _parse_texts(value, f"{where}: matrix.{key}") for key, value in lists.items()}


def parse_config_unless_damaged(text: str | None) -> Config | None:
    try:
        return None if text is None else parse_config(text, CONFIG)
    except BadInput:
        return None


def _parse_with(value: Any, where: str) -> tuple[str, ...]:
    names = set(_parse_texts(value, where))
    if not names <= set(WITH_FILES):
        raise BadInput(f"{where} names a file that envbuild cannot write.", f"It takes {', '.join(WITH_FILES)}.")
    return tuple(sorted(names))


def request_from(table: dict[str, Any], where: str) -> Request:
    for key in table:
        if key not in KEYS:
            import difflib

            close = difflib.get_close_matches(key, KEYS, 1)
            fix = f"Did you mean `{close[0]}`?" if close else f"The keys are {', '.join(KEYS)}."
            raise BadInput(f"{where}: `{key}` is not a setting.", fix)
    return Request(**{key: _parse_value(key, value, f"{where}: `{key}`") for key, value in table.items()})


def request_table(request: Request) -> dict[str, Any]:
    table = request._asdict() | {"env": dict(request.env), "framework": " ; ".join(request.framework)}
    return {key: value for key, value in table.items() if value and key in KEYS}


def format_config(config: Config) -> str:
    header = _MEMBER_HEADER if config.member else _HEADER
    tables = {
        "with": config.with_files,
        "matrix": config.matrix,
        "run": run_table(config.run),
        "reasons": _reasons(config.request),
    }
    return header + tomli_w.dumps(request_table(config.request) | {key: rows for key, rows in tables.items() if rows})


def has_only_settings(text: str) -> bool:
    """Whether a valid file is laid out as envbuild writes one, so that writing it anew loses nothing."""
    return text in (header + tomli_w.dumps(tomli.loads(text)) for header in (_HEADER, _MEMBER_HEADER))


def edit_in_place(text: str, before: Config, after: Config) -> str | None:
    """A person's own file with envbuild's decisions, `with` and `captured` updated. None if more than those differ."""
    import tomlkit

    if _written_by_hand(before) != _written_by_hand(after):
        return None
    document, old, new = tomlkit.parse(text), request_table(before.request), request_table(after.request)
    spelled = {key.replace("-", "_").lower(): key for key in document}
    for key in KEYS:
        if key in new and new[key] != old.get(key):
            document[spelled.get(key, key)] = list(new[key]) if isinstance(new[key], tuple) else new[key]
        elif key in old and key not in new:
            del document[spelled[key]]
    if before.with_files != after.with_files:
        document[spelled.get("with", "with")] = list(after.with_files)
    if after.request.decisions:
        document[spelled.get("reasons", "reasons")] = _reasons(after.request)
    else:
        document.pop(spelled.get("reasons", "reasons"), None)
    return tomlkit.dumps(document)


def _written_by_hand(config: Config) -> Config:
    return config._replace(request=persons_part(config.request)._replace(captured=()), with_files=())


def _parse_value(key: str, value: Any, where: str) -> Any:
    default = Request._field_defaults[key]
    if key == "env":
        return _parse_variables(value, where)
    if key == "command":
        command = value if isinstance(value, str) else _parse_texts(value, where)
        return read_command(command, where)
    if isinstance(default, bool):
        if not isinstance(value, bool):
            raise BadInput(f"{where} must be true or false, without quotes.", "Correct that line.")
        return value
    if key in ("packages", "captured", "dev", "constraints", "overrides") and any(
        has_login(line) or has_token(line) for line in _parse_texts(value, where)
    ):
        message = f"{where} holds a login, which would be copied into the lock."
        raise BadInput(message, "Write https://user:${TOKEN}@host/, or put it in ~/.netrc.")
    if key == "framework":  # format 1 writes several as "torch ; jax"
        names = ";".join(_parse_texts(value, where)).split(";")
        return tuple(name.strip() for name in names if name.strip())
    if isinstance(default, tuple):
        return _parse_texts(value, where)
    return _parse_text(value, where)


def _parse_text(value: Any, where: str) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | datetime.date):
        raise BadInput(f"{where} must be text.", "Put the value in quotes.")
    return str(value)


def _parse_texts(value: Any, where: str) -> tuple[str, ...]:
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(_parse_text(item, where) for item in items)


def _parse_variables(table: Any, where: str) -> tuple[tuple[str, str], ...]:
    if not isinstance(table, dict):
        raise BadInput(f"{where} must be a table.", 'Write [env], then lines such as HF_HOME = "/workspace/.cache".')
    pairs = []
    for name, value in table.items():
        if isinstance(value, bool):
            pairs.append((name, str(value).lower()))
        else:
            pairs.append((name, _parse_text(value, f"{where}.{name}")))
    for name, value in pairs:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise BadInput(f"{where}: {name!r} is not a variable name.", "Use letters, digits and underscores.")
        if re.search("[\x00-\x1f\x7f\x85\u2028\u2029]", value):
            raise BadInput(
                f"{where}: {name} holds a line break or control character.", "A Dockerfile cannot; remove it."
            )
        if looks_secret(name, value):
            fix = f'Pass it by name when a job starts: env = ["{name}"] under [run].'
            raise BadInput(f"{where}: {name} looks like a credential, which must not be built into an image.", fix)
    return tuple(sorted(pairs))
