"""Results go to standard output, as text or as one JSON object. Progress and errors go to standard error."""

import os
import re
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from envbuild.cli.views.plan import plan_text
from envbuild.core.errors import BadInput, EnvbuildError
from envbuild.core.findings import EXIT_CODES, WARN, Finding, as_json, ranked, verdict

_COLOURS = {"ok": "green", "pass": "green", "warn": "yellow", "fail": "red", "error": "red", "unknown": "magenta"}


def say(text: str, err: bool = False) -> None:
    """Colour only on a terminal. Control characters that came from a file or a log are not passed on."""
    text = re.sub("[\x00-\x08\x0b-\x1f\x7f-\x9f]", "?", text)
    stream = sys.stderr if err else sys.stdout
    if stream.isatty() and not os.environ.get("NO_COLOR"):
        text = re.sub(rf"^({'|'.join(_COLOURS)})(?=:| {{2}})", _colour_verdict, text, flags=re.M)
    click.echo(text, err=err)


def _colour_verdict(found: re.Match[str]) -> str:
    return click.style(found[1], _COLOURS[found[1]], bold=True)


def progress(text: str) -> None:
    with _CLOCK.interrupted():
        say(text, err=True)


class _Clock:
    """On a terminal, the seconds for which the last step has been running, on a line that is written over."""

    def __init__(self) -> None:
        self._lock, self._since, self._is_shown = threading.Lock(), time.monotonic(), False

    @contextmanager
    def interrupted(self) -> Iterator[None]:
        with self._lock:
            if self._is_shown:
                click.echo("\r\x1b[K", err=True, nl=False)
            self._since, self._is_shown = time.monotonic(), False
            yield

    def run(self, ended: threading.Event) -> None:
        while not ended.wait(1):
            with self._lock:
                if (seconds := int(time.monotonic() - self._since)) >= 2:
                    click.echo(f"\r  still at it, {seconds} s", err=True, nl=False)
                    self._is_shown = True


_CLOCK = _Clock()


@contextmanager
def showing_time() -> Iterator[None]:
    ended = threading.Event()
    clock = threading.Thread(target=_CLOCK.run, args=(ended,), daemon=True)
    if sys.stderr.isatty():
        clock.start()
    try:
        yield
    finally:
        ended.set()
        with _CLOCK.interrupted():
            pass


def result_text(
    findings: Iterable[Finding], text: str, json: bool, conclusion: str = "", lead: bool = False, **fields: Any
) -> str:
    """`conclusion` closes the text if nothing is wrong. With `lead`, warnings come before the text."""
    listed = ranked(findings)
    if json:
        return _json_text(as_json(listed, **fields))
    closing = [finding.text() for finding in listed]
    if lead and verdict(listed) == WARN:
        return "\n\n".join(filter(None, [*closing, text, f"With the warnings above: {conclusion}"]))
    if conclusion and not closing:
        closing = [f"ok: {conclusion}"]
    return "\n\n".join(filter(None, [text, *closing]))


def finish(findings: Iterable[Finding], text: str, json: bool, conclusion: str = "", **fields: Any) -> int:
    """Print a result and give its exit code."""
    listed = ranked(findings)
    say(result_text(listed, text, json, conclusion, **fields))
    return EXIT_CODES[verdict(listed)]


def report_error(error: EnvbuildError, json: bool) -> int:
    if json:
        click.echo(_json_text(as_json([error.finding], plan=error.plan and error.plan.as_json())))
    elif isinstance(error, BadInput):
        say(error.finding._replace(severity="error").text().replace(" [bad-input]", ""), err=True)
    else:
        if error.plan:
            say(plan_text(error.plan) + "\n")
        say(error.finding.text(), err=True)
    return error.exit_code


def _json_text(result: dict[str, Any]) -> str:
    import json

    return json.dumps(result, indent=2)
