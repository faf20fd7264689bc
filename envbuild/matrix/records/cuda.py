"""The rows that describe CUDA and cuDNN."""

from typing import Annotated, NamedTuple

from envbuild.matrix.fields import (
    CapabilityText,
    Cpu,
    Flag,
    Message,
    Number,
    NumberWords,
    Package,
    Pattern,
    Range,
    Requirements,
    RequirementWords,
    Targets,
    Texts,
    VersionText,
    Words,
)
from envbuild.matrix.schema import list_of, matching, one_of, table_of


class Toolkit(NamedTuple):
    cuda: Number
    linux: Number
    windows: Number
    ptx_isa: Number = ""
    gcc: Number = ""  # the newest that its nvcc accepts
    seen: Number = ""


class Sonames(NamedTuple):
    cuda: Range
    names: Words


class ToolkitWheels(NamedTuple):
    metapackage: str
    parts: Texts
    runtime: str
    cudnn: Package
    nccl: str


class ToolkitRelease(NamedTuple):
    """The wheels of one toolkit release."""

    version: VersionText
    pins: RequirementWords
    source: str = ""


class CudnnRange(NamedTuple):
    cudnn: Range
    cuda: Range
    archs: Targets


class CudnnWheel(NamedTuple):
    version: VersionText
    cuda: Number
    cpu: Cpu
    archs: Targets
    source: str = ""
    yanked: Flag = False


class CondaFile(NamedTuple):
    file: Annotated[str, matching(r"[\w-]+/[\w.+-]+", "a subdir and a file name")]
    sha256: Annotated[str, matching("[0-9a-f]{64}", "64 hexadecimal digits")]


class CondaSet(NamedTuple):
    cuda: Number
    cudnn: Number
    cpu: Cpu
    packages: Annotated[tuple[CondaFile, ...], list_of(table_of(CondaFile))]
    wheels: Requirements = ()
    note: str = ""


class Compat(NamedTuple):
    driver: Number
    branches: NumberWords
    cpu: Cpu
    package: Annotated[CondaFile, table_of(CondaFile)]


class Catch(NamedTuple):
    """A known failure. With the severity `note` it is shown in plans and leaves the verdict alone."""

    severity: Annotated[str, one_of("fail", "warn", "note")]
    message: Message
    source: str
    cause: str = ""
    versions: Range = ""
    cuda: Range = ""
    cudnn: Range = ""
    gpus: Range = ""
    toolkit_predates_gpu: Flag = False
    models: Pattern = ""  # a pattern for the whole name of a GPU, where the fault is one model's


class Unlisted(NamedTuple):
    """Builds that may exist although the matrix has no row for them."""

    versions: Range = ""
    cuda: Range = ""
    os: str = ""


class Feature(NamedTuple):
    name: Pattern
    capability: CapabilityText
