"""Following a guide as a reader does, and comparing what is printed with what the guide shows."""

import datetime
import os
import re
import shlex
import shutil
import subprocess
import sys
from typing import NamedTuple

from tests.support.projects import commit
from tests.support.running import ROOT

GUIDES = [ROOT / "README.md", *sorted((ROOT / "docs/guides").glob("*.md"))]


class Step(NamedTuple):
    command: str
    shown: list[str]

    @property
    def downloads_a_framework(self):
        downloads = re.match(r"envbuild (run|install|build|bundle|smoke)|python|laptop", self.command)
        return bool(downloads) and "--dry-run" not in self.command


def steps(guide):
    found = []
    for block in re.findall(r"```console\n(.*?)```", guide.read_text(), re.S):
        for command, shown in re.findall(r"^\$ (.*)\n((?:[^$\n].*\n|\n)*)", block, re.M):
            found.append(Step(command, [line for line in shown.splitlines() if line not in ("", "...")]))
    return found


def follow(steps, folder, base):
    """`base` gives the base image for a folder's name, in place of the official one. Gives all that was printed."""
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=shutil.ignore_patterns("gpu-env", ".venv"))
    files = [str(path.relative_to(folder)) for path in (folder / "examples").rglob("*.py")]
    commit(datetime.date.today().isoformat(), {name: (folder / name).read_text() for name in files}, folder)
    variables = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}", "APT_MIRROR": "base"}
    printed = ""
    for command, shown in steps:
        if command.startswith("cd "):
            folder /= command[3:]
            continue
        if command.startswith("envbuild make --gpu"):
            command += f" --base-image {shlex.quote(base(folder.name))}"
        done = subprocess.run(command, shell=True, cwd=folder, env=variables, capture_output=True, text=True)
        output = done.stdout + done.stderr
        assert done.returncode == any(line.startswith("fail:") for line in shown), f"{command}\n{output}"
        lines = set(map(_without_figures, output.splitlines()))
        assert [line for line in shown if _without_figures(line) not in lines] == [], f"{command}\n{output}"
        printed += done.stdout
    return printed


def require_learning(printed):
    losses = [float(loss) for loss in re.findall(r"^step \d+ loss (\S+)", printed, re.M)]
    assert len(losses) == 4, printed
    assert losses[-1] < losses[0] / 10


def _without_figures(line):
    """Releases move on, and so do counts and losses."""
    return re.sub(r"\d+(\.\d+)+|\d+(?= packages)", "N", line)
