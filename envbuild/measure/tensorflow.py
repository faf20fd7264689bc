"""TensorFlow describes its build in build_info.py and cuda_config.h. Where neither lists the GPUs, its binaries do."""

import re
import zipfile

from envbuild.core.arch import Target, parse_targets
from envbuild.core.versions import series
from envbuild.matrix.records.cuda import ToolkitWheels
from envbuild.matrix.records.frameworks import Build
from envbuild.measure.wheel import Unreadable, binary_targets, least, member_text, named, open_range, requirements
from envbuild.world.wheel_names import Release, Shelf

EXTRA = "and-cuda"


def read(release: Release, shelf: Shelf, nvidia: ToolkitWheels) -> list[Build]:
    build = Build(release.version, release.platform)
    with shelf.open(release.sample) as archive:
        info = member_text(archive, r"(.*/)?tensorflow(_core)?/python/platform/build_info\.py")
        if not info and len(archive.namelist()) < 20:  # a stub that only requires a CPU build
            return [build]
        flag = re.search(r"is_cuda_build\W+(True|False)", info)
        if not flag:
            raise Unreadable("build_info.py does not say whether this is a CUDA build")
        if flag[1] == "False":
            return [build]
        header = member_text(archive, r".*/cuda_config\.h")
        build = build._replace(cuda=_cuda(info, header), archs=_targets(archive, info, header))
        libraries = requirements(archive, release.platform, EXTRA)
    # An extra that also asks for TensorRT does not resolve on the default index.
    if libraries and all(name.startswith("nvidia-") for name in libraries):
        cudnn = named(libraries, nvidia.cudnn)
        build = build._replace(extra=EXTRA, cudnn=least(cudnn), floating_cudnn=open_range(cudnn))
    return [build]


def _cuda(info: str, header: str) -> str:
    stated = re.search(r"'cuda_version'\W+([\d._]+)", info) or re.search(r'TF_CUDA_VERSION "([\d._]+)"', header)
    if not stated:
        raise Unreadable("neither build_info.py nor cuda_config.h names a CUDA")
    dll_style = re.fullmatch(r"64_(\d+)(\d)", stated[1])
    return f"{dll_style[1]}.{dll_style[2]}" if dll_style else series(stated[1])


def _targets(archive: zipfile.ZipFile, info: str, header: str) -> tuple[Target, ...]:
    # Here `compute_80` means machine code and PTX.
    if listed := re.findall(r"'(sm|compute)_(\d+[af]?)'", info):
        suffixes = {"sm": "", "compute": "+PTX"}
        return parse_targets(" ".join(number + suffixes[kind] for kind, number in listed))
    # Releases that use this older form embed PTX for every capability.
    if listed := re.findall(r'CudaVersion\("(\d+)\.(\d)"\)', header):
        return parse_targets(" ".join(f"{major}{minor}+PTX" for major, minor in listed))
    return binary_targets(archive, r"tensorflow/libtensorflow_cc\.so\.\d+")
