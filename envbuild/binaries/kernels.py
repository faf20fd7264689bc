"""Telling a library's general kernels from its specialised and stray ones.

Healthy libraries hold many containers for a single architecture (most of cuBLASLt's), so a GPU need
not match them all. Nor is one match enough, since a statically linked helper can cover GPUs that the
library itself does not. What a GPU needs is the kernels that were built for the widest range of GPUs.
"""

from collections import Counter

from envbuild.binaries.fatbin import Containers
from envbuild.core.arch import Capability, Support, Target, support

# The widest kernels are strays if they are both fewer than this and a smaller share than this.
FEW, SMALL_SHARE = 8, 1 / 3
# The share of the general kernels that a GPU needs, beside the GPU that has most. Where each container
# is for one architecture, the counts for two GPUs are of different kernels and may differ more.
NEEDED, NEEDED_PER_ARCHITECTURE = 0.75, 0.34


def general(containers: Containers) -> Containers:
    plain: Containers = Counter()
    for targets, count in containers.items():
        if not all(target.suffix == "a" for target in targets):
            plain[targets] = count
    pool = plain or containers
    for width in sorted({_width(targets) for targets in pool}, reverse=True):
        widest = Counter({targets: n for targets, n in pool.items() if _width(targets) >= width})
        if widest.total() >= min(FEW, SMALL_SHARE * pool.total()):
            return widest
    return pool


def general_targets(containers: Containers) -> tuple[Target, ...]:
    """The architecture list that the library was built with."""
    kernels = general(containers)
    counts: Counter[Target] = Counter()
    for targets, n in kernels.items():
        counts.update(dict.fromkeys(targets, n))
    needed = _needed(kernels)
    listed = {target for target, n in counts.items() if n >= needed}
    # A GPU's kernels may be split among targets, such as sm_90 and sm_90a, of which none has enough alone.
    for capability in sorted({target.capability for target in counts}):
        level = library_support(containers, capability)
        if support(listed, capability) < level:
            serving = [target for target in sorted(counts) if support([target], capability) is level]
            listed.update(sorted(serving, key=lambda target: (target.capability, counts[target]))[-1:])
    return tuple(sorted(listed))


def library_support(containers: Containers, gpu: Capability) -> Support:
    kernels = general(containers)
    needed = _needed(kernels)
    # An `a` container adds to what its own GPU has, though it never counts against another.
    pool = containers if 1 in _widths(kernels) else kernels
    for level in (Support.NATIVE, Support.PTX):
        if kernels and _served(pool, gpu, level) >= needed:
            return level
    return Support.NONE


def _needed(kernels: Containers) -> float:
    capabilities = {target.capability for targets in kernels for target in targets}
    most = max((_served(kernels, capability, Support.PTX) for capability in capabilities), default=0)
    share = NEEDED_PER_ARCHITECTURE if 1 in _widths(kernels) else NEEDED
    return most * share


def _served(containers: Containers, gpu: Capability, level: Support) -> int:
    return sum(n for targets, n in containers.items() if support(targets, gpu) >= level)


def _width(targets: frozenset[Target]) -> int:
    return len({target.capability.major for target in targets})


def _widths(containers: Containers) -> set[int]:
    return {_width(targets) for targets in containers}
