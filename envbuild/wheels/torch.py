"""torch names its CUDA in version.py, and its architectures in a header that it ships."""

import re

from envbuild.core.arch import parse_targets
from envbuild.matrix.records import Build, ToolkitWheels
from envbuild.wheels.contents import Unreadable, least, member_text, named, requirements
from envbuild.wheels.listing import Release, Shelf


def read(release: Release, shelf: Shelf, nvidia: ToolkitWheels) -> list[Build]:
    build = Build(release.version, release.platform)
    with shelf.open(release.sample) as archive:
        stated = re.search(
            r"^cuda\b.*= *(?:None|['\"]([\d.]+))", member_text(archive, "torch/version.py"), re.M
        )
        if not stated:
            raise Unreadable("torch/version.py names no CUDA")
        if not stated[1]:
            return [build]
        header = member_text(archive, "torch/include/ATen/cuda/CUDAConfig.h")
        cudnn = least(named(requirements(archive, release.platform), nvidia.cudnn))
    archs = parse_targets(" ".join(re.findall(r"code=((?:sm|compute)_\w+)", header)))
    if not archs:
        raise Unreadable("CUDAConfig.h lists no architectures")
    return [build._replace(cuda=stated[1], cudnn=cudnn, archs=archs)]
