"""Runs a trial's command until the tally decides, the command ends or time runs out, and leaves no process of it.

Its one argument is the trial's folder, which holds the `Launching` and gets the `Ending`.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Mapping, NamedTuple, Sequence

from ..namespaces import call, end_with_parent
from ..watch.endings import STACK_SIGNAL
from . import landlock
from .tally import Tally

PLAN, ENDING = "plan.json", "ending.json"
NOT_FOUND = 127
_POLL_SECONDS, _KILL_SECONDS = 0.02, 10
_SET_CHILD_SUBREAPER = 36


class Launching(NamedTuple):
    command: Sequence[str]
    variables: Mapping[str, str]  # over the supervisor's own
    steps: int
    seconds: float  # for each step
    writable: Sequence[str] = ()  # if any, Landlock lets it write nowhere else


class Ending(NamedTuple):
    started: float = 0
    status: int | None = None  # None if it was stopped
    timed_out: bool = False


def supervise(plan: Launching, folder: Path) -> Ending:
    tally, started = Tally(str(folder), plan.steps), time.time()
    restrict = partial(landlock.restrict, plan.writable) if plan.writable else None
    try:
        variables = {**os.environ, **plan.variables}
        process = subprocess.Popen(plan.command, env=variables, preexec_fn=restrict, start_new_session=True)
    except OSError as error:
        print(f"{plan.command[0]}: {error.strerror}", file=sys.stderr)
        return Ending(started, NOT_FOUND)
    steps, deadline = 0, time.monotonic() + plan.seconds
    while time.monotonic() < deadline:
        status = process.poll()
        tally.read()
        if tally.is_decided:
            return Ending(started)
        if status is not None:
            return Ending(started, status if status >= 0 else 128 - status)
        if tally.steps > steps:
            steps, deadline = tally.steps, time.monotonic() + plan.seconds
        time.sleep(_POLL_SECONDS)
    for pid in _descendants().intersection(tally.processes):
        with contextlib.suppress(OSError):
            os.kill(pid, STACK_SIGNAL)
    time.sleep(0.2)
    return Ending(started, timed_out=True)


def _descendants() -> set[int]:
    children: dict[int, list[int]] = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError):
            parent = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[1]
            children.setdefault(int(parent), []).append(int(name))
    found = list(children.get(os.getpid(), ()))
    for pid in found:  # the list grows
        found += children.pop(pid, ())
    return set(found)


def _kill_descendants() -> None:
    """SIGKILL, since a program that is asked to stop saves a checkpoint. One stuck in the driver cannot be reaped."""
    deadline = time.monotonic() + _KILL_SECONDS
    while time.monotonic() < deadline:
        for pid in _descendants():
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(_POLL_SECONDS)


def main() -> None:
    folder = Path(sys.argv[1])
    end_with_parent()
    child = os.fork()  # which lives to clean up, however this process is ended
    if child:
        os.waitpid(child, 0)
        return
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    os.setsid()
    end_with_parent(signal.SIGTERM)
    call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # so that a daemon stays a descendant
    try:
        ending = supervise(Launching(*json.loads((folder / PLAN).read_text(encoding="utf-8"))), folder)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _kill_descendants()
    (folder / ENDING).write_text(json.dumps(ending), encoding="utf-8")


if __name__ == "__main__":
    main()
