"""A stack is a framework build together with the CUDA and cuDNN that it will load."""

from collections.abc import Iterable
from typing import NamedTuple

from envbuild.core.arch import Support, support
from envbuild.core.versions import agree, at_least, major, series, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.matrix.records.cuda import Compat, CondaSet, CudnnWheel, ToolkitRelease
from envbuild.matrix.records.frameworks import Build
from envbuild.matrix.records.rules import Rule
from envbuild.stack.request import FrameworkSpec


class Stack(NamedTuple):
    framework: Framework
    build: Build
    cuda: str
    cudnn: str
    # Where `make` takes the libraries from, if the build's own metadata does not settle it.
    toolkit: ToolkitRelease | None = None
    conda: CondaSet | None = None
    compat: Compat | None = None

    @property
    def requirement(self) -> str:
        extra = f"[{self.build.extra}]" if self.build.extra else ""
        spelled = self.build.pinned if self.build.tagged else self.build.version
        return f"{self.framework.distribution(self.build.version)}{extra}=={spelled}"

    def __str__(self) -> str:
        name = f"{self.framework.name} {self.build.pinned}"
        if self.build.index or not self.cuda:
            return name
        if self.framework.traits.cuda_is_built_in:
            return f"{name} (built for CUDA {self.cuda})"
        return f"{name} (with CUDA {self.cuda})"


def limits_for(wanted: FrameworkSpec, release: str) -> list[Rule]:
    limits = []
    for limit in wanted.framework.limits:
        if within(release, limit.versions) and any(within(str(gpu.capability), limit.gpus) for gpu in wanted.gpus):
            limits.append(limit)
    return limits


def as_installed(wanted: FrameworkSpec, build: Build, matrix: Matrix) -> Stack:
    """The libraries that the person named, and otherwise those that a plain `pip install` gives today."""
    stack = Stack(wanted.framework, build, build.cuda, build.cudnn)
    if wanted.framework.traits.cuda_is_built_in or not build.cuda:
        return stack
    if build.floating_cudnn:
        if toolkits := _toolkits(build, matrix):
            stack = stack._replace(cuda=series(toolkits[0].version))
        if wheels := _cudnn_wheels(build, matrix):
            stack = stack._replace(cudnn=wheels[0].version)
    return stack._replace(cuda=_given(wanted.cuda, stack.cuda, matrix), cudnn=_given_cudnn(wanted, stack, matrix))


def _given(cuda: str, usual: str, matrix: Matrix) -> str:
    if not cuda or agree(cuda, usual):
        return usual
    return next((row.cuda for row in reversed(matrix.toolkits) if agree(row.cuda, cuda)), cuda)


def _given_cudnn(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> str:
    if not wanted.cudnn or agree(wanted.cudnn, stack.cudnn):
        return stack.cudnn
    wheels = matrix.cudnn_wheels(stack.build.cuda, wanted.platform.cpu)
    return next((wheel.version for wheel in wheels if agree(wheel.version, wanted.cudnn)), wanted.cudnn)


def as_lockable(wanted: FrameworkSpec, build: Build, matrix: Matrix) -> Stack | None:
    """The best libraries that `make` can lock for a build, or None if none are as the person asked."""
    stack = Stack(wanted.framework, build, build.cuda, build.cudnn)
    if not build.cuda:
        return stack if wanted.cuda in ("", "cpu") else None
    if wanted.cuda == "cpu":
        return None
    if wanted.framework.traits.cuda_is_built_in:
        return stack if _as_asked(wanted.cuda, build.cuda) else None
    if build.extra and not build.floating_cudnn:
        is_as_asked = _as_asked(wanted.cuda, build.cuda) and _as_asked(wanted.cudnn, build.cudnn)
        return stack if is_as_asked else None
    if build.extra:
        return _from_wheels(wanted, stack, matrix)
    return _from_conda(wanted, stack, matrix) or _from_wheels(wanted, stack, matrix)


def _from_conda(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> Stack | None:
    cuda = stack.cuda if _as_asked(wanted.cuda, stack.cuda) else wanted.cuda
    for row in matrix.conda_sets:
        if row.cpu == wanted.platform.cpu and agree(row.cuda, cuda) and _as_asked(wanted.cudnn, row.cudnn):
            return stack._replace(cuda=row.cuda, cudnn=row.cudnn, conda=row)
    return None


def _from_wheels(wanted: FrameworkSpec, stack: Stack, matrix: Matrix) -> Stack | None:
    build, limits = stack.build, limits_for(wanted, stack.build.version)
    toolkits = [
        toolkit
        for toolkit in _toolkits(build, matrix)
        if _as_asked(wanted.cuda, toolkit.version) and _allowed(toolkit.pins, limits)
    ]
    package = f"{matrix.wheels.cudnn}-cu{major(build.cuda)}"
    wheels = [
        wheel
        for wheel in _cudnn_wheels(build, matrix)
        if _as_asked(wanted.cudnn, wheel.version) and _allowed([f"{package}=={wheel.version}"], limits)
    ]
    if not toolkits or not wheels:
        return None
    if not build.floating_cudnn:  # stay with what it was tested against, where that serves
        toolkits.sort(key=lambda toolkit: not agree(toolkit.version, build.cuda))
        wheels.sort(key=lambda wheel: not agree(wheel.version, build.cudnn))

    def weakest(wheel: CudnnWheel) -> Support:
        return min(support(wheel.archs, gpu.capability) for gpu in wanted.gpus)

    return stack._replace(cuda=series(toolkits[0].version), cudnn=max(wheels, key=weakest).version, toolkit=toolkits[0])


def _toolkits(build: Build, matrix: Matrix) -> list[ToolkitRelease]:
    return [
        toolkit
        for toolkit in matrix.toolkit_releases
        if major(toolkit.version) == major(build.cuda) and at_least(toolkit.version, build.cuda)
    ]


def _cudnn_wheels(build: Build, matrix: Matrix) -> list[CudnnWheel]:
    allowed = build.floating_cudnn or (build.cudnn and f">={build.cudnn},=={major(build.cudnn)}.*")
    wheels = matrix.cudnn_wheels(build.cuda, build.platform.cpu)
    return [wheel for wheel in wheels if not wheel.yanked and within(wheel.version, allowed)]


def _as_asked(asked: str, number: str) -> bool:
    return not asked or not number or agree(asked, number)


def _allowed(pins: Iterable[str], limits: list[Rule]) -> bool:
    pinned = dict(pin.split("==") for pin in pins)
    return all(within(pinned[limit.package], limit.range) for limit in limits if limit.package in pinned)
