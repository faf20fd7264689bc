"""The frameworks installed in a Python, judged from their files."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from envbuild.binaries import torch_files
from envbuild.core.errors import EnvbuildError
from envbuild.core.findings import FAIL, WARN, Finding, verdict
from envbuild.core.versions import series
from envbuild.machine import nvidia_smi
from envbuild.machine.installed import InstalledFramework, installed_frameworks
from envbuild.machine.site_packages import Site
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.frameworks import Build
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.alternatives import working_stack
from envbuild.stack.check import check
from envbuild.stack.request import FrameworkSpec, Request, read_request
from envbuild.stack.rules import judge
from envbuild.stack.stack import Stack


class FoundFramework(NamedTuple):
    framework: str
    version: str
    cuda: str | None  # "cpu" for a CPU build
    cudnn: str | None

    @property
    def release(self) -> str:
        return self.version.partition("+")[0]


def find_frameworks(site: Site, matrix: Matrix) -> Iterator[FoundFramework]:
    cudnn = _version_of(rf"{matrix.wheels.cudnn}(-cu\d+)?", site.versions)
    for installed in installed_frameworks(site.versions, matrix):
        if installed.package:
            cuda = _cuda(installed, site, matrix)
            yield FoundFramework(installed.framework.name, installed.version, cuda or None, cudnn or None)


def _version_of(pattern: str, versions: Mapping[str, str]) -> str:
    return next((version for name, version in versions.items() if re.fullmatch(pattern, name)), "")


def _cuda(installed: InstalledFramework, site: Site, matrix: Matrix) -> str:
    if installed.framework.traits.cuda_is_built_in:
        return torch_files.cuda(site.text(installed.package, torch_files.VERSION)) or "cpu"
    if installed.package.endswith("-cpu") or _lacks_its_plugin(installed):
        return "cpu"
    return series(_version_of(rf"{matrix.wheels.runtime}(-cu\d+)?", site.versions))


def _lacks_its_plugin(installed: InstalledFramework) -> bool:
    """JAX has its GPU code in a plugin, or in older releases in a +cuda build of its library."""
    name = installed.framework.name
    library = installed.parts.get(f"{name}lib")
    if not library or "+cuda" in library:
        return False
    return not _version_of(rf"{name}-cuda\d+-plugin", installed.parts)


def judge_installed(
    found: FoundFramework, site: Site, gpus: tuple[Gpu, ...], driver: str, matrix: Matrix
) -> list[Finding]:
    request = Request(tuple(gpu.slug for gpu in gpus), (found.framework,), driver, found.cuda or "", found.cudnn or "")
    system = "windows" if sys.platform == "win32" else "linux"
    try:
        wanted = read_request(request, matrix, system)
        stack = _declared_stack(wanted, found, site, matrix)
        if stack is None:
            checked = check(wanted._replace(versions=f"=={found.release}"), matrix)
            return checked.findings + _absent_libraries(wanted, found)
        findings = judge(stack, wanted.gpus, wanted.driver, matrix)
    except EnvbuildError as error:
        return [error.finding]
    if verdict(findings) == FAIL:
        choice = working_stack(wanted._replace(cuda="", cudnn=""), found.release, matrix)
        if choice:
            findings[0] = findings[0]._replace(fix=f"{findings[0].fix}\n{choice.text()}".strip())
    return findings


def _declared_stack(wanted: FrameworkSpec, found: FoundFramework, site: Site, matrix: Matrix) -> Stack | None:
    """torch says what it is built for, which also serves for conda, nightly and source builds."""
    if not wanted.framework.traits.cuda_is_built_in:
        return None
    archs = torch_files.targets(site.text(found.framework, torch_files.HEADER))
    if not archs:
        return None
    cuda, cudnn = found.cuda or "", ""
    if found.cudnn and matrix.cudnn_targets(found.cudnn, cuda, wanted.platform.cpu):
        cudnn = found.cudnn
    return Stack(wanted.framework, Build(found.release, wanted.platform, cuda, cudnn, archs), cuda, cudnn)


def _absent_libraries(wanted: FrameworkSpec, found: FoundFramework) -> list[Finding]:
    if found.cuda or wanted.platform.os != "linux":
        return []
    if any(name.startswith("libcudnn.so") for name in nvidia_smi.loadable_libraries()):
        return []
    message = f"{found.framework} is installed, and no cuDNN is: neither NVIDIA's wheel nor one on the loader's path."
    return [Finding("missing-library", FAIL, message, wanted.request.command_line("make"))]


def shadowed_libraries(site: Site) -> Iterator[Finding]:
    ahead = nvidia_smi.library_path_files()
    if not ahead:
        return
    hidden_by = defaultdict(list)
    for name, own in sorted(site.cuda_libraries().items()):
        if name in ahead and os.path.realpath(ahead[name]) != os.path.realpath(own):
            hidden_by[os.path.dirname(ahead[name])].append(name)
    for folder, names in hidden_by.items():
        hides_cudnn = any("cudnn" in name for name in names)
        cause = "cudnn-mismatch" if hides_cudnn else "cuda-mismatch"
        message = f"LD_LIBRARY_PATH puts {folder} ahead of the framework's own {', '.join(names[:4])}."
        yield Finding(cause, WARN, message, f"Take {folder} off LD_LIBRARY_PATH.")
    driver = ahead.get("libcuda.so.1", "")
    if "/stubs/" in driver:
        message = f"{driver} is the toolkit's stub, and hides the driver."
        yield Finding("no-gpu-access", FAIL, message, "Take its folder off LD_LIBRARY_PATH.")
