"""Long-running programs: their output as it comes, and an end to them whatever happens."""

import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from envbuild.core.errors import Unknown
from envbuild.core.secrets import redact


class Finished(NamedTuple):
    status: int
    tail: str
    errors: tuple[str, ...] = ()  # the first lines that name one


class Deadline:
    """Ends when its time is up, or when another thread cancels it."""

    def __init__(self, seconds: float) -> None:
        self.seconds, self._end, self._cancelled = seconds, time.monotonic() + seconds, threading.Event()

    def cancel(self) -> None:
        self._cancelled.set()

    def wait(self, seconds: float) -> None:
        if self._cancelled.wait(seconds) or time.monotonic() > self._end:
            raise Unknown("timed-out", f"The run did not end within {self.seconds:g} s.", "Allow more with --wait.")


@contextmanager
def running(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    try:
        process = subprocess.Popen(command, **{"stdin": subprocess.DEVNULL, **options})
    except OSError as error:
        raise Unknown(
            "no-engine", f"{command[0]} cannot be run: {error.strerror}.", "Install it, or put it on PATH."
        ) from None
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(3)
        except subprocess.TimeoutExpired:
            process.kill()


def stream(
    command: Sequence[str],
    show: Callable[[str], None],
    environment: Mapping[str, str] | None = None,
    deadline: Deadline | None = None,
) -> Finished:
    errors: list[str] = []
    tail: deque[str] = deque(maxlen=60)
    with running(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as process:

        def pump() -> None:
            for raw in process.stdout or ():
                tail.append(line := redact(raw.decode(errors="replace").rstrip()))
                if len(errors) < 5 and "error:" in line:
                    errors.append(line[:300])
                show(line)

        reader = threading.Thread(target=pump, daemon=True)
        reader.start()
        while process.poll() is None:
            (deadline or Deadline(float("inf"))).wait(0.05)
        reader.join(10)
    return Finished(process.returncode, "\n".join(tail), tuple(errors))
