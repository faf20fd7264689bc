"""Whether a GPU package's wheel fits the GPUs, the driver and the stack beside it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.arch import Support, mismatch_cause, spell_targets, support
from envbuild.core.findings import FAIL, WARN, Finding, ranked
from envbuild.core.versions import at_least, major, numbers, series, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.matrix.records.wheels import WheelBuild
from envbuild.stack.drivers import floor_driver, judge_cuda_driver, own_driver
from envbuild.stack.rules import ptx_only
from envbuild.stack.sonames import wheel_holding
from envbuild.stack.stack import Stack


class WheelHost(NamedTuple):
    """What a package is installed among. Whatever is empty is not known, and rules nothing out."""

    cpu: str
    gpus: tuple[Gpu, ...] = ()
    driver: str = ""
    promised_driver: str = ""  # the least that a plan names, for where the target's is not known
    python: str = ""
    cuda: str = ""  # a major alone stands for any of its toolkits
    cudnn: str = ""
    torch: str = ""
    torch_on_cpu: bool = False  # another framework has the GPU
    installed: frozenset[str] = frozenset()  # NVIDIA's wheels, and real builds of what is empty on the default index
    from_own_index: frozenset[str] = frozenset()  # these are built for the stack, and are not the measured wheels


def beside(stack: Stack, gpus: tuple[Gpu, ...], driver: str, python: str) -> WheelHost:
    is_torch = stack.framework.traits.cuda_is_built_in
    return WheelHost(
        cpu=stack.build.platform.cpu,
        gpus=gpus,
        driver=stack.compat.driver if stack.compat else driver,
        python=python,
        cuda=stack.cuda,
        cudnn=stack.cudnn,
        torch=stack.build.version if is_torch else "",
        torch_on_cpu=not is_torch,
        from_own_index=frozenset(row.name for row in stack.framework.family if stack.build.index),
    )


def judge_wheel(name: str, release: str, rows: list[WheelBuild], setting: WheelHost, matrix: Matrix) -> list[Finding]:
    """The first failure alone, or else every catch. With no rows, only what is documented is judged."""
    findings = list(_Wheel(name, release, rows, setting, matrix).findings())
    return [finding for finding in findings if finding.severity == FAIL][:1] or ranked(findings)


def torch_range(name: str, release: str, rows: list[WheelBuild], torch: str, matrix: Matrix) -> str | None:
    """None if an installer would take the release beside this torch. Otherwise what it requires, if it says."""
    if not torch:
        return None
    for row in rows:
        if not within(torch, row.torch):
            return row.torch
    for relative in matrix.framework(matrix.extensions.rules.framework).family:
        if relative.name == name and within(torch, relative.versions) and not within(release, relative.releases):
            return ""
    return None


class _Wheel:
    def __init__(self, name: str, release: str, rows: list[WheelBuild], setting: WheelHost, matrix: Matrix) -> None:
        self.name, self.release, self.rows, self.setting, self.matrix = name, release, rows, setting, matrix
        self.label = f"{name} {release}"
        self.traits = matrix.gpu_wheels.traits(name)

    def findings(self) -> Iterator[Finding]:
        if self.setting.torch_on_cpu and any(row.torch or row.beside for row in self.rows):
            return
        yield from self._torch()
        yield from self._documented()
        if not self.rows:
            return
        yield from self._emptiness(self.rows[0])
        if self.name in self.setting.from_own_index:
            return
        yield from self._kind_of_build(self.rows[0])
        row = self._loaded_row()
        if row is None:
            held = ", ".join(cuda for candidate in self.rows for cuda in candidate.beside)
            message = f"{self.label} has libraries for CUDA {held}, and none for {self.setting.cuda}."
            yield Finding("cuda-mismatch", FAIL, message)
            return
        yield from self._driver(row)
        for gpu in self.setting.gpus:
            yield from self._kernels(row, gpu)
        yield from self._libraries(row)
        yield from self._shared_files(row)
        yield from self._promised_driver(row)

    def _loaded_row(self) -> WheelBuild | None:
        """Of a wheel's libraries for several CUDAs, the one that it takes."""
        cuda = self.setting.cuda
        by_cuda = {version_beside: row for row in self.rows for version_beside in row.beside}
        if not by_cuda or not cuda:
            return self.rows[-1]
        same_major = sorted((candidate for candidate in by_cuda if major(candidate) == major(cuda)), key=numbers)
        if series(cuda) in by_cuda:
            return by_cuda[series(cuda)]
        falls_back = self.traits.falls_back and within(self.release, self.traits.falls_back)
        if same_major and (falls_back or "." not in cuda):
            earlier = [candidate for candidate in same_major if at_least(cuda, candidate)]
            nearest = earlier[-1] if earlier else same_major[0]
            return by_cuda[nearest]
        return None

    def _torch(self) -> Iterator[Finding]:
        torch = self.setting.torch
        required = torch_range(self.name, self.release, self.rows, torch, self.matrix)
        if required:
            yield Finding("abi-mismatch", FAIL, f"{self.label} requires torch{required}, and this one is {torch}.")
        elif required is not None:
            yield Finding("abi-mismatch", FAIL, f"{self.label} is not built for torch {torch}.")

    def _documented(self) -> Iterator[Finding]:
        cuda, torch = self.setting.cuda, self.setting.torch
        for need in self.matrix.gpu_wheels.needs(self.name, self.release):
            if torch and not within(torch, need.torch):
                message = f"{self.label} loads only beside torch{need.torch}, and this one is {torch}."
                yield Finding("abi-mismatch", FAIL, message)
            if cuda and not within(cuda, need.cuda):
                yield Finding("cuda-mismatch", FAIL, f"{self.label} needs CUDA {need.cuda}, and the stack has {cuda}.")
            for gpu in self.setting.gpus:
                if not within(str(gpu.capability), need.gpus):
                    message = f"{self.label} needs compute capability {need.gpus}, which rules out {gpu}."
                    yield Finding("arch-too-old", FAIL, message)
        for catch in self.matrix.gpu_wheels.catches:
            if catch.name == self.name and within(self.release, catch.versions):
                gpus = [gpu for gpu in self.setting.gpus if within(str(gpu.capability), catch.gpus)]
                yield from (Finding("library-fails", WARN, f"{self.label} on {gpu}: {catch.message}") for gpu in gpus)

    def _emptiness(self, row: WheelBuild) -> Iterator[Finding]:
        if row.empty:
            yield Finding("missing-library", FAIL, f"{self.label} on the default index is an empty wheel.")
        for name in row.requires:
            offered = self.matrix.gpu_wheels.rows(name) if name not in self.setting.installed else []
            on_the_index = [candidate for candidate in offered if not candidate.hashes]
            if on_the_index and all(candidate.empty for candidate in on_the_index):
                message = f"{self.label} takes its operators from {name}, which is an empty wheel on the default index."
                yield Finding("missing-library", FAIL, message)

    def _kind_of_build(self, row: WheelBuild) -> Iterator[Finding]:
        cpu = self.setting.cpu
        if row.built_for not in ("", cpu):
            yield Finding(
                "wrong-cpu", FAIL, f"{self.label} installs on {cpu}, but its libraries are for {row.built_for}."
            )
        is_known = self.name in self.matrix.gpu_wheels.measured
        if is_known and not row.kernels and not self.traits.compiles_kernels:
            yield Finding("cpu-build", FAIL, f"{self.label} for {cpu} holds no GPU code.")

    def _driver(self, row: WheelBuild) -> list[Finding]:
        if not row.cuda:
            return []
        user = f"{self.label} is built with CUDA {major(row.cuda)}, which"
        too_old = judge_cuda_driver(user, row.cuda, "linux", self.setting.driver, self.matrix)
        return [finding._replace(fix="") for finding in too_old]

    def _promised_driver(self, row: WheelBuild) -> Iterator[Finding]:
        promised = self.setting.promised_driver
        least = row.cuda and floor_driver(row.cuda, "linux", self.matrix)
        if promised and least and not at_least(promised, least):
            message = (
                f"{self.label} needs driver {least} or later for CUDA {major(row.cuda)}, where the stack needs only "
                f"{promised}, and the target's is not known."
            )
            yield Finding("driver-unknown", FAIL, message, "If the target has such a driver, give it with --driver.")

    def _kernels(self, row: WheelBuild, gpu: Gpu) -> Iterator[Finding]:
        if not row.kernels:
            return
        weakest = min(row.kernels, key=lambda targets: support(targets, gpu.capability))
        level = support(weakest, gpu.capability)
        if level is Support.NONE:
            message = f"{self.label} has no code for {gpu}: it is built for {spell_targets(weakest)}."
            yield Finding(mismatch_cause(weakest, gpu.capability), FAIL, message)
        elif level is Support.PTX:
            yield self._ptx(row.ptx or self.setting.cuda, gpu)

    def _ptx(self, cuda: str, gpu: Gpu) -> Finding:
        driver, needed = self.setting.driver, cuda and own_driver(cuda, "linux", self.matrix)
        if driver and needed and not at_least(driver, needed):
            message = f"{self.label} has only PTX from CUDA {cuda} for {gpu}, which driver {driver} cannot compile."
            return Finding("driver-too-old", FAIL, message)
        return ptx_only(self.label, gpu)

    def _libraries(self, row: WheelBuild) -> Iterator[Finding]:
        lacking = [soname for soname in row.loads if not self._is_there(soname, row)]
        for soname in sorted(lacking, key=self._is_cudnn):
            if self._is_cudnn(soname):
                message = f"{self.label} loads {soname}, and the stack has cuDNN {self.setting.cudnn}."
                yield Finding("cudnn-mismatch", FAIL, message)
            else:
                message = f"{self.label} loads {soname}, and the stack has CUDA {self.setting.cuda}."
                yield Finding("cuda-mismatch", FAIL, message)

    def _is_there(self, soname: str, row: WheelBuild) -> bool:
        number = soname.partition(".so.")[2]
        of_the_stack = self.setting.cudnn if self._is_cudnn(soname) else self.setting.cuda
        if not of_the_stack or major(of_the_stack) == major(number):
            return True
        if self._is_cudnn(soname):  # its wheels for two CUDAs write the same files
            return False
        return wheel_holding(soname, number, self.matrix) in {*row.requires, *self.setting.installed}

    def _is_cudnn(self, soname: str) -> bool:
        return wheel_holding(soname, "", self.matrix) == self.matrix.wheels.cudnn

    def _shared_files(self, row: WheelBuild) -> Iterator[Finding]:
        """NVIDIA's wheels whose names differ only in the CUDA major install to one path."""
        if not self.setting.cuda:
            return
        for name in row.requires:
            stacks = re.sub(r"-cu\d+$", f"-cu{major(self.setting.cuda)}", name)
            if self.matrix.packages.is_cuda(name) and stacks != name and stacks in self.setting.installed:
                message = f"{self.label} requires {name}, which writes the same files as the stack's {stacks}."
                yield Finding("file-clash", FAIL, message)
