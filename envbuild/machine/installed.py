"""Which frameworks are among a set of installed packages, whether of this machine or of an image."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework


class InstalledFramework(NamedTuple):
    framework: Framework
    package: str  # the one that is imported. Empty if only other parts are there
    version: str
    parts: Mapping[str, str]  # all of its packages with their versions, such as jax, jaxlib and the CUDA plugin

    @property
    def release(self) -> str:
        return self.version.partition("+")[0]


def installed_frameworks(packages: Mapping[str, str], matrix: Matrix) -> list[InstalledFramework]:
    """`packages` maps normalised names to versions."""
    found = []
    for name in matrix.framework_names:
        own = re.compile(rf"{name}(lib|-[cg]pu|-cuda\d+-\w+)?")
        parts = {package: version for package, version in packages.items() if own.fullmatch(package)}
        if not parts:
            continue
        framework = matrix.framework(name)
        candidates = [*(row.name for row in framework.distributions), f"{name}-cpu"]
        package = next((candidate for candidate in candidates if candidate in packages), "")
        found.append(InstalledFramework(framework, package, packages.get(package, ""), parts))
    return found
