"""The two files in which torch describes its build, in a wheel or installed."""

import re

from envbuild.core.arch import Target, parse_targets

VERSION = "torch/version.py"
HEADER = "torch/include/ATen/cuda/CUDAConfig.h"


def cuda(version_py: str) -> str | None:
    """Empty for a CPU build, and None if the file does not say."""
    stated = re.search(r"^cuda\b.*= *(?:None|['\"]([\d.]+))", version_py, re.M)
    if not stated:
        return None
    return stated[1] or ""


def targets(header: str) -> tuple[Target, ...]:
    return parse_targets(" ".join(re.findall(r"code=((?:sm|compute)_\w+)", header)))
