"""Planning the packages that must be built from source: their build tools, and nvcc for those with CUDA code."""

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from envbuild.core.errors import Failed
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import within
from envbuild.folder.environment import Extension, Sources
from envbuild.folder.layers import layer_names
from envbuild.folder.pins import Pins, needed_by
from envbuild.folder.previous import PreviousLock
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.matrix.records.packages import PackageRules
from envbuild.projects.buildfiles import Declared, has_old_ranges
from envbuild.projects.project import Local, requirement
from envbuild.resolve.inputs import as_preferences
from envbuild.resolve.nvcc import (
    build_variables,
    can_fetch_nvcc,
    find_run_time_compilers,
    list_compile_tools,
    run_time_packages,
    with_nvcc,
)
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution


def require_capable(names: Iterable[str], gpus: tuple[Gpu, ...], matrix: Matrix) -> None:
    for name in names:
        row = matrix.packages.compiled(name)
        for gpu in gpus:
            if row and not within(str(gpu.capability), row.gpus):
                message = f"{name} needs compute capability {row.gpus}, so it cannot serve {gpu}."
                raise Failed("arch-too-old", message, f"Remove it from the requirements. {row.instead}".strip())


def plan_sources(
    resolution: Resolution,
    built: tuple[Local, ...],
    editable: tuple[Local, ...],
    kept: PreviousLock,
    resolver: Resolver,
) -> Sources:
    """`built` and `editable` are the project's own packages."""
    matrix, pins = resolver.matrix, resolution.pins
    rules = matrix.packages.rules
    require_capable(pins, resolution.plan.wanted.gpus, matrix)
    urls = {name: pin.sdist for name, pin in pins.items() if pin.sdist}
    urls |= {name: pin.url for name, pin in pins.items() if pin.url and not pin.url.partition("#")[0].endswith(".whl")}
    with ThreadPoolExecutor(8) as pool:
        declared = dict(zip(urls, pool.map(resolver.declared, urls.values()), strict=True))
    compiled = frozenset(name for name, url in urls.items() if holds_cuda(name, url, resolver))
    sources = Sources(frozenset(urls) - compiled, compiled, built, editable_cuda=any(local.cuda for local in editable))
    sources = sources._replace(lenient=any(has_old_ranges(declared[name]) for name in sources.plain))
    sources = _with_no_nvcc_to_be_had(_with_nvcc_staying(sources, resolution, matrix), resolution, matrix)
    cuda_tools = [*rules.cuda_build, *list_compile_tools(pins, matrix)]
    needs = {name: _build_requirements([declared[name]], rules) for name in urls}
    needs |= {local.name: _build_requirements([local], rules) for local in built}
    for name in urls:
        needs[name] += matrix.projects.source_build(name).tools
    for name in (*compiled, *(local.name for local in built if local.cuda)):
        needs[name] += cuda_tools
    if needs:
        headers = {header for name in urls for header in matrix.projects.source_build(name).headers}
        tools = _lock_tools([line for lines in needs.values() for line in lines], resolution, kept.tools, resolver)
        sources = sources._replace(tools=tools, headers=tuple(sorted(headers)))
    if sources.compiles_packages:
        extensions = _plan_extensions(sources, needs, resolution, matrix)
        sources = sources._replace(
            extensions=extensions, beneath=_lock_framework_requirements(sources, resolution, kept, matrix)
        )
    if editable:
        lines = [*_build_requirements(editable, rules), *rules.editable_build]
        if any(local.cuda for local in editable):
            lines += cuda_tools
        sources = sources._replace(editable_tools=_lock_tools(lines, resolution, kept.editable_tools, resolver, True))
    if sources.needs_nvcc:
        return with_nvcc(sources, resolution, kept, resolver)
    return sources


def holds_cuda(name: str, source: str, resolver: Resolver) -> bool:
    """Whether building a package from that address compiles CUDA code."""
    if resolver.matrix.projects.source_build(name).cuda_on_request:
        return False
    return bool(resolver.matrix.packages.compiled(name) or resolver.declared(source).cuda)


def _plan_extensions(
    sources: Sources, needs: dict[str, list[str]], resolution: Resolution, matrix: Matrix
) -> tuple[Extension, ...]:
    def extension(name: str, lock: str = "", path: str = "", system: tuple[str, ...] = ()) -> Extension:
        row = matrix.packages.compiled(name)
        roots = [canonicalize_name(_parse_tool(line, matrix).name) for line in needs[name]]
        gigabytes = matrix.extensions.rules.gigabytes
        if row and row.gigabytes:
            gigabytes = row.gigabytes
        return Extension(
            name,
            lock,
            path,
            tools=tuple(sorted(needed_by(sources.tools, roots))),
            system=(*matrix.projects.source_build(name).headers, *system),
            variables=tuple(build_variables(resolution.plan, name, matrix).items()),
            gigabytes=gigabytes,
        )

    found = []
    for name in sorted(sources.compiled):
        if resolution.pins[name].url.startswith("git+"):
            found.append(extension(name, "compiled-git", system=("git",)))
        else:
            found.append(extension(name, "compiled"))
    return (*found, *(extension(local.name, path=local.path) for local in sources.locals if local.cuda))


def _lock_framework_requirements(sources: Sources, resolution: Resolution, kept: PreviousLock, matrix: Matrix) -> Pins:
    """The framework's requirements, for the stages that compile.

    Other packages often move one of these, as datasets does fsspec, and that must not compile everything again. So
    they stay as they were while the framework does. Its companions follow the image, since code is built against them.
    """
    pins, plan = resolution.pins, resolution.plan
    layers = layer_names(pins, plan, resolution.others, matrix)
    frameworks = [pins[name] for name, layer in layers.items() if layer == "framework"]
    unmoved = all(pin.name in kept.pins and kept.pins[pin.name].version == pin.version for pin in frameworks)
    before = kept.beneath if unmoved and kept.stack else {}
    beneath = {}
    for name, layer in layers.items():
        if layer != "support" or name in sources.plain or name in sources.compiled:
            continue
        pin = pins[name]
        if name in before and name not in plan.stack.framework.traits.companions and not (pin.source or pin.url):
            pin = before[name]
        beneath[name] = pin._replace(via=())
    return beneath


def _with_nvcc_staying(sources: Sources, resolution: Resolution, matrix: Matrix) -> Sources:
    if names := find_run_time_compilers(resolution.plan.wanted.request, resolution.pins, matrix):
        note = f"nvcc and g++ stay in the image, for the kernels of {' and '.join(names)} that compile at run time."
        return sources._replace(nvcc_stays=True, notes=(note,))
    if names := run_time_packages(resolution.pins, matrix):
        message = f"nvcc is dropped, so the kernels of {' and '.join(names)} that compile at run time will not."
        finding = Finding("build-toolchain", WARN, message, 'If you use them, take nvcc = "drop" out of envbuild.toml.')
        return sources._replace(findings=(finding,))
    return sources


def _build_requirements(packages: Sequence[Declared | Local], rules: PackageRules) -> list[str]:
    needs: list[str] = []
    for package in packages:
        needs += package.build_requires
        if package.legacy or any(re.match(r"setuptools($|[^\w-])", line) for line in package.build_requires):
            needs += rules.legacy_build if package.legacy else ["wheel"]
    return needs


def _with_no_nvcc_to_be_had(sources: Sources, resolution: Resolution, matrix: Matrix) -> Sources:
    """On a CUDA with no nvcc, a package that can do without its CUDA code is installed so, with a warning."""
    stack, request = resolution.plan.stack, resolution.plan.wanted.request
    # A whole project's needs are inferred, so a base that was named for another reason is not held to them.
    base_has_nvcc = request.base_image and (request.nvcc == "base" or not request.project)
    if base_has_nvcc or not sources.needs_nvcc or can_fetch_nvcc(stack.cuda, matrix):
        return sources
    lazy = sources.compiled.intersection(run_time_packages(resolution.pins, matrix))
    if request.project:  # a package that the matrix does not know usually leaves its CUDA code out if it finds no nvcc
        lazy |= {name for name in sources.compiled if not matrix.packages.compiled(name)}
    names = sorted({*lazy, *find_run_time_compilers(request, resolution.pins, matrix)})
    if sources.editable_cuda and "the project" not in names:
        names.append("the project")
    if not names:
        return sources
    message = f"The CUDA code of {' and '.join(names)} cannot be compiled: envbuild has no nvcc for CUDA {stack.cuda}."
    fix = (
        f"The rest runs. For that code, move to a newer framework, or give a --base-image with nvcc {stack.cuda} "
        'and set nvcc = "base" in envbuild.toml.'
    )
    return sources._replace(
        plain=sources.plain | lazy,
        compiled=sources.compiled - lazy,
        editable_cuda=False,
        nvcc_stays=False,
        notes=(),
        findings=(Finding("build-toolchain", WARN, message, fix),),
    )


def _lock_tools(
    needs: list[str], resolution: Resolution, kept: Pins, resolver: Resolver, editable: bool = False
) -> Pins:
    """Builds run on top of the framework, and against the image's own version of whatever they import.

    The tools are of the project's date, unless an editable install needs later ones than it had.
    """
    layers = layer_names(resolution.pins, resolution.plan, resolution.others, resolver.matrix)
    fixed = {name for name, layer in layers.items() if editable or layer != "project"}
    fixed -= {"setuptools", "wheel", "packaging"}
    lines = [_parse_tool(line, resolver.matrix) for line in needs]
    requirements = [str(line) for line in lines if canonicalize_name(line.name) not in fixed]
    question = resolution.question._replace(
        requirements=tuple(dict.fromkeys(requirements)),
        constraints=tuple(limit.requirement for limit in resolution.plan.held),
        pages=(),
        overrides=(),
        keep=as_preferences(resolution.pins | kept),
    )
    if editable and question.as_of:
        question = question._replace(as_of=max(question.as_of, resolver.matrix.packages.rules.editable_from))
    try:
        tools = _resolve_tools(question, resolver)
    except NoSolution as error:
        raise NoSolution(f"The source packages' build tools conflict. {error.explanation}") from None
    return {name: pin for name, pin in tools.items() if name not in fixed}


def _parse_tool(line: str, matrix: Matrix) -> Requirement:
    tool = requirement(line, "a build requirement")
    if (row := matrix.packages.mend(canonicalize_name(tool.name))) and row.to and row.unpin:
        tool.name, tool.specifier = row.to, SpecifierSet()
    return tool


def _resolve_tools(question: ResolveInput, resolver: Resolver) -> Pins:
    """A package that is newer than the project's date, or than its framework, can need tools that are too."""
    try:
        pins = resolver.resolve(question)
    except NoSolution:
        question = question._replace(as_of="", constraints=())
        pins = resolver.resolve(question)
    return resolver.with_files(question, pins)
