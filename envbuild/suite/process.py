"""The runner's hold on a worker: ask, wait a bounded time, and clean up whatever happens."""

from __future__ import annotations

import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from .answer import Answer
from .report import FAIL

# The folder that holds the top package is appended to the path, so that it shadows nothing installed.
_START = "import sys, runpy; sys.path.append(sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name='__main__')"


def module_command(module: str, python: str = sys.executable, *options: str) -> list[str]:
    """Runs one of the suite's modules."""
    return [python, *options, "-c", _START, str(Path(__file__).resolve().parents[2]), f"{__package__}.{module}"]


class Process:
    def __init__(self, command: list[str], scratch: Path, environment: dict[str, str]) -> None:
        descriptor, name = tempfile.mkstemp(".log", dir=scratch)
        self._log, self._log_read = Path(name), 0
        if not os.access(os.path.expanduser("~"), os.W_OK):  # as under Apptainer; compilers keep their caches there
            environment = {"HOME": str(scratch), **environment}
        if hasattr(os, "getuid"):  # the image calls everyone dev, and torch names a cache in /tmp after that
            environment = {"LOGNAME": f"user{os.getuid()}", **environment}
        self._process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=descriptor,
            cwd=scratch,
            env={**os.environ, **environment},
            start_new_session=True,
        )
        os.close(descriptor)
        self._lines: queue.Queue[bytes | None] = queue.Queue()
        threading.Thread(target=self._pump, daemon=True).start()

    def ask(self, seconds: float, **request: object) -> Answer:
        """The answer, with what was logged meanwhile. A crash and a hang are answers too."""
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
            self._process.stdin.flush()
        try:
            line = self._lines.get(timeout=seconds)
            answer = Answer.from_line(line) if line else self._ended(self._process.wait(seconds))
        except (queue.Empty, subprocess.TimeoutExpired):
            answer = _hang(seconds)
        return answer._replace(log=self._new_log())

    def finish(self, seconds: float) -> Answer:
        """For a script, whose exit status is its answer."""
        assert self._process.stdin
        self._process.stdin.close()
        try:
            status = self._process.wait(seconds)
            answer = self._ended(status) if status else Answer()
        except subprocess.TimeoutExpired:
            answer = _hang(seconds)
        return answer._replace(log=self._new_log())

    def stop(self) -> None:
        with contextlib.suppress(OSError):
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.pid, signal.SIGKILL)  # data loaders and ranks too
        with contextlib.suppress(subprocess.TimeoutExpired):  # one stuck in the driver cannot be reaped
            self._process.wait(5)

    def _pump(self) -> None:
        for line in self._process.stdout or ():
            self._lines.put(line)
        self._lines.put(None)

    def _new_log(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(self._log_read, self._log.stat().st_size - 8000))
            text = log.read()
            self._log_read = log.tell()
        return text.decode(errors="replace")

    @staticmethod
    def _ended(status: int) -> Answer:
        if status >= 0:
            return Answer(FAIL, f"the process exited with status {status}")
        return Answer(FAIL, f"the process was killed by signal {-status}", cause="crash")


def _hang(seconds: float) -> Answer:
    return Answer(FAIL, f"it did not finish in {seconds:g} s", cause="hang")
