"""The variables that a training job gets in an environment, however it is started."""

import re

from envbuild.core.versions import within
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.running import JobVariable
from envbuild.stack.request import Request


def job_variables(request: Request, pins: Pins, matrix: Matrix, home: str, has_gpu: bool = True) -> dict[str, str]:
    """The variables that a job gets by default, but for those that the image sets through [env]."""
    variables: dict[str, str] = {}
    for row in matrix.job_variables:
        if row.without_gpu and has_gpu:
            continue
        if row.key not in dict(request.env) and _applies(row, pins):
            variables.setdefault(row.key, row.value.format(home=home))
    return variables


def _applies(row: JobVariable, pins: Pins) -> bool:
    if not row.package:
        return True
    for pin in pins.values():
        if re.fullmatch(row.package, pin.name) and (not row.versions or within(pin.version or "0", row.versions)):
            return True
    return False
