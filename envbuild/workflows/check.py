"""`check`, with `--gpu auto` filled in."""

from envbuild.core.errors import BadInput
from envbuild.decide.checking import check
from envbuild.decide.plan import Outcome
from envbuild.decide.request import Request, read_request
from envbuild.matrix.catalogue import Matrix


def check_request(request: Request, os: str, matrix: Matrix) -> Outcome:
    if len(request.frameworks) > 1:
        raise BadInput("`check` judges one framework at a time.", "Run it once for each.")
    if "auto" in map(str.lower, request.gpu):
        from envbuild.workflows.machine import expand_auto

        request = expand_auto(request, matrix)
    return check(read_request(request, matrix, os), matrix)
