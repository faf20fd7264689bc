"""What `smoke` was asked for, and the choices that it sends to the suite."""

import json
from pathlib import Path
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.folder.lock import Lock
from envbuild.folder.update import read_config
from envbuild.suite.config import DEFAULT_TIMEOUT, Choices, ExpectedGpu, is_chosen
from envbuild.suite.trial.records import DEFAULT_STEPS, TRAINING, Trial
from envbuild.world.files import read_text
from envbuild.world.processes import Show

MAX_CHECKS = 64 << 10  # they travel in one argument


class SmokeOptions(NamedTuple):
    on: tuple[str, ...] = ()
    device: str = "gpu"
    gpus: str = "all"
    image: str = ""
    framework: str = ""  # for the host; by default every one that is installed
    engine: str = ""
    only: tuple[str, ...] = ()
    checks: tuple[Path, ...] = ()
    timeout: float = DEFAULT_TIMEOUT
    wait: float = 3600
    nodes: int = 0  # an all-reduce across so many, in place of the suite
    junit: Path | None = None
    progress: Show = lambda _: None
    venv: Path | None = None
    command: tuple[str, ...] = ()  # a training, in place of the one that the folder has saved
    steps: int = DEFAULT_STEPS

    @property
    def gpus_to_use(self) -> str:
        return self.gpus if self.device == "gpu" else "none"


def make_choices(folder: Path | None, lock: Lock | None, options: SmokeOptions) -> Choices:
    scripts = options.checks
    gpus: tuple[ExpectedGpu, ...] = ()
    if folder and lock:
        scripts = (*(folder / path for path in lock.request.checks), *scripts)
        gpus = tuple(ExpectedGpu(*gpu) for gpu in lock.plan.gpus)
    command = options.command
    if lock and not command and not options.nodes and is_chosen(TRAINING, options.only):
        config = read_config(folder) if folder else None
        command = (config or lock).request.command
    training = Trial(command, steps=options.steps) if command else None
    return Choices(
        device=options.device,
        timeout=options.timeout,
        only=options.only,
        checks=_read_checks(scripts),
        gpus=gpus,
        training=training,
    )


def _read_checks(paths: tuple[Path, ...]) -> dict[str, str]:
    checks: dict[str, str] = {}
    for path in paths:
        text = read_text(path)
        if text is None:
            raise BadInput(f"The check script {path} does not exist.", "Correct --check.")
        if path.name in checks:
            raise BadInput(f"The check script {path} has the name of another.", "Correct --check.")
        checks[path.name] = text
    if len(json.dumps(checks)) > MAX_CHECKS:
        message = f"The check scripts are larger than {MAX_CHECKS >> 10} kB together."
        raise BadInput(message, "Put long code into a package.")
    return checks
