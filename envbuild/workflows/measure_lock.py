"""`make --measure`: reading the locked wheels that no row covers, into the user's own matrix folder."""

from typing import NamedTuple
from urllib.parse import unquote

from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import version
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import user_matrix
from envbuild.measure.refresh import Refresh
from envbuild.resolve.addons import find_unjudged, wheel_address
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.resolver import Resolver
from envbuild.world.wheel_names import Link


class Measurement(NamedTuple):
    matrix: Matrix | None  # with the new rows, if there are any
    findings: list[Finding]


def measure_unjudged(resolution: Resolution, resolver: Resolver) -> Measurement:
    matrix = resolver.matrix
    refresh = Refresh(matrix, resolver.index, user_matrix(), resolver.progress)
    for pin in find_unjudged(resolution, matrix):
        address = wheel_address(pin)
        filename = unquote(address.partition("?")[0].rpartition("/")[2])
        release = version(pin.version or filename.split("-")[1]).public
        resolver.progress(f"Measuring {filename}")
        refresh.locked_wheel(pin.name, release, Link(filename, address), pin.hashes)
    fix = "It stays unjudged. `envbuild audit` judges it in the built image."
    findings = [finding._replace(severity=WARN, fix=fix) for finding in refresh.findings]
    if not refresh.measured:
        return Measurement(None, findings)
    shipped, *others = matrix.folders
    return Measurement(Matrix(list(dict.fromkeys([shipped, user_matrix(), *others]))), findings)
