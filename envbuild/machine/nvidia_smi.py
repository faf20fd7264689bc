"""This machine's GPUs and driver, as nvidia-smi reports them."""

import csv
import os
import re
import shutil
import subprocess
from pathlib import Path
from typing import NamedTuple

WSL_FOLDER = "/usr/lib/wsl/lib"
_FIELDS = ["name", "driver_version", "memory.total", "mig.mode.current", "compute_cap"]


class Card(NamedTuple):
    name: str
    driver: str
    memory_mib: int | None = None
    mig: bool = False
    capability: str = ""


class Detected(NamedTuple):
    cards: tuple[Card, ...] = ()
    problem: str = ""  # what nvidia-smi said, if it is there and failed
    wsl: bool = False


class MigInstance(NamedTuple):
    card: int  # its place among the cards
    gigabytes: int
    uuid: str


def _program() -> str | None:
    return shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=WSL_FOLDER)


def detect() -> Detected:
    program = _program()
    if not program:
        return Detected()
    wsl = program.startswith(WSL_FOLDER) or "WSL_DISTRO_NAME" in os.environ
    # One field that a driver does not know fails the whole query, so the newest fields go first.
    for count in (5, 4, 3):
        query = [program, f"--query-gpu={','.join(_FIELDS[:count])}", "--format=csv,noheader,nounits"]
        try:
            done = subprocess.run(query, capture_output=True, text=True, errors="replace", timeout=30)
        except (OSError, subprocess.TimeoutExpired):
            return Detected(problem="nvidia-smi did not answer", wsl=wsl)
        rows = [row for row in csv.reader(done.stdout.splitlines(), skipinitialspace=True) if len(row) == count]
        if rows and not done.returncode:
            return Detected(tuple(_card(*row) for row in rows), wsl=wsl)
        if "valid field" not in done.stdout + done.stderr:
            break
    return Detected(problem=(done.stdout + done.stderr).strip() or "No devices were found", wsl=wsl)


def _card(name: str, driver: str, memory: str, mig: str = "", capability: str = "") -> Card:
    """Any value may be N/A, with or without brackets."""
    known = capability if re.fullmatch(r"\d+\.\d", capability) else ""
    mebibytes = int(memory) if memory.isdigit() else None
    return Card(name.strip(), driver.strip(), mebibytes, mig == "Enabled", known)


def mig_instances() -> list[MigInstance]:
    """Only the plain listing shows them, each below its card."""
    try:
        done = subprocess.run([_program() or "", "-L"], capture_output=True, text=True, errors="replace", timeout=30)
    except (OSError, subprocess.TimeoutExpired):
        return []
    instances = []
    for card, lines in enumerate(re.split(r"^GPU \d+:", done.stdout, flags=re.M)[1:]):
        for size, uuid in re.findall(r"^\s+MIG \S*g\.(\d+)gb.*UUID: ([^)]+)", lines, re.M):
            instances.append(MigInstance(card, int(size), uuid))
    return instances


def loadable_libraries() -> dict[str, str]:
    """The file that this machine's loader would give for each soname, LD_LIBRARY_PATH first."""
    try:
        listing = subprocess.run(
            [shutil.which("ldconfig") or "/sbin/ldconfig", "-p"], capture_output=True, text=True
        ).stdout
    except OSError:
        listing = ""
    return dict(re.findall(r"^\s*(\S+) .*=> (.+)$", listing, re.M)[::-1]) | library_path_files()


def library_path_files() -> dict[str, str]:
    folders = filter(os.path.isdir, reversed(os.environ.get("LD_LIBRARY_PATH", "").split(":")))
    return {path.name: str(path) for folder in folders for path in Path(folder).glob("*.so*")}
