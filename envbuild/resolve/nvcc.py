"""Which nvcc an image's build gets, what it compiles for, and whether it stays in the image."""

from packaging.requirements import Requirement

from envbuild.core.errors import Failed
from envbuild.core.versions import at_least, major, series
from envbuild.folder.environment import Sources
from envbuild.folder.pins import Pins
from envbuild.folder.previous import PreviousLock
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.rules import COMPILING
from envbuild.resolve.conda import solve_nvcc
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.resolver import Resolver
from envbuild.stack.plan import Plan
from envbuild.stack.request import Request


def list_compile_tools(pins: Pins, matrix: Matrix) -> list[str]:
    """The tools that the locked packages need to compile an extension, and do not declare."""
    released = [pin for pin in pins.values() if pin.version]
    return [rule.requirement for pin in released for rule in matrix.rules_for(pin.name, pin.version, COMPILING)]


def find_run_time_compilers(request: Request, pins: Pins, matrix: Matrix) -> list[str]:
    """The reasons for which nvcc stays in the image."""
    if request.nvcc == "drop":
        return []
    names = run_time_packages(pins, matrix)
    if request.nvcc in ("keep", "base"):
        names.append("the project")
    return names


def run_time_packages(pins: Pins, matrix: Matrix) -> list[str]:
    names = []
    for name in sorted(pins):
        row = matrix.packages.compiled(name)
        if row and row.nvcc_at_run_time:
            names.append(name)
    return names


def can_fetch_nvcc(cuda: str, matrix: Matrix) -> bool:
    return at_least(cuda, matrix.packages.rules.nvcc_from) or major(cuda) == major(matrix.extensions.debian_nvcc.cuda)


def build_variables(plan: Plan, name: str, matrix: Matrix) -> dict[str, str]:
    """The variables for compiling one package or, with no name, any."""
    # nvcc cannot name a GPU that is newer than itself, but code for an earlier one of that major runs there.
    known = [c for c, arch in matrix.gpus.architectures.items() if at_least(plan.stack.cuda, arch.first_cuda)]
    nearest = set()
    for gpu in plan.wanted.gpus:
        nearest.add(max(capability for capability in known if capability <= gpu.capability))
    targets = sorted(nearest)
    majors = ";".join(dict.fromkeys(f"{target.major}0" for target in targets))
    variables = {"TORCH_CUDA_ARCH_LIST": ";".join(map(str, targets)), "FORCE_CUDA": "1"}
    if row := matrix.packages.compiled(name):
        variables |= {key: value.format(majors=majors) for key, value in row.env}
    return variables


def with_nvcc(sources: Sources, resolution: Resolution, kept: PreviousLock, resolver: Resolver) -> Sources:
    plan, matrix = resolution.plan, resolver.matrix
    cuda, rules, debian = plan.stack.cuda, matrix.packages.rules, matrix.extensions.debian_nvcc
    variables = build_variables(plan, "", matrix)
    for extension in sources.extensions:
        variables.update(extension.variables)
    sources = sources._replace(variables=tuple(variables.items()))
    if at_least(cuda, rules.nvcc_from):
        rows = [matrix.packages.compiled(extension.name) for extension in sources.extensions]
        packages = [rules.nvcc, *sorted({row.conda for row in rows if row and row.conda})]
        links = kept.nvcc if kept.lock and kept.lock.plan.cuda == cuda else ()
        if not all(_has_package(links, package) for package in packages):
            links = tuple(solve_nvcc(packages, cuda, plan.wanted.platform.cpu, resolution.question.glibc))
        toolkit = matrix.toolkit(cuda)
        gcc = toolkit.gcc if toolkit else ""
        return sources._replace(nvcc=links, gcc=gcc)
    unserved = [
        extension.name for extension in sources.extensions if not _accepts_debian_nvcc(extension.name, cuda, matrix)
    ]
    if can_fetch_nvcc(cuda, matrix) and not unserved:
        return sources._replace(debian_nvcc=debian, nvcc_headers=_lock_headers(resolution, resolver))
    if not plan.wanted.request.base_image:
        raise Failed(
            "missing-library",
            f"{', '.join(unserved)} must be compiled with nvcc {cuda}, and envbuild can fetch nvcc only from CUDA "
            f"{debian.cuda} on.",
            f"Give a --base-image that has nvcc {cuda} and Python {plan.python}, or move to a newer framework.",
        )
    return sources


def _accepts_debian_nvcc(name: str, cuda: str, matrix: Matrix) -> bool:
    row, debians = matrix.packages.compiled(name), matrix.extensions.debian_nvcc.cuda
    if row and row.exact_nvcc:
        return series(cuda) == debians
    return major(cuda) == major(debians)


def _has_package(links: tuple[str, ...], package: str) -> bool:
    return any(f"/{package}-" in link for link in links)


def _lock_headers(resolution: Resolution, resolver: Resolver) -> Pins:
    debian = resolver.matrix.extensions.debian_nvcc
    lines = (*debian.headers, *(line for line in debian.libraries if Requirement(line).name not in resolution.pins))
    question = resolution.question._replace(
        requirements=lines, constraints=(), pages=(), overrides=(), keep=(), as_of=""
    )
    pins = resolver.with_files(question, resolver.resolve(question))
    names = [Requirement(line).name for line in lines]
    return {name: pins[name] for name in names}
