"""requirements-cpu.lock: the training's releases for machines with no GPU, in one file with markers."""

from collections.abc import Collection
from typing import NamedTuple

from envbuild.core.decisions import package_of
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import version
from envbuild.folder.pins import Pin, Pins, format_pins, needed_by
from envbuild.matrix.catalogue import Matrix
from envbuild.resolve.most import Most, resolve_most
from envbuild.resolve.origins import index_lines
from envbuild.resolve.pin_stack import Resolution
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.roles import find_cpu_pages


class System(NamedTuple):
    name: str
    marker: str  # its sys_platform
    cpu: str
    for_uv: str = ""


LINUX = System("Linux", "linux", "x86_64")
SYSTEMS = (
    LINUX,
    System("macOS", "darwin", "aarch64", "apple-darwin"),
    System("Windows", "win32", "x86_64", "pc-windows-msvc"),
)


class SideLock(NamedTuple):
    text: str
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()


def lock_for_cpus(resolution: Resolution, compiled: Collection[str], kept: Pins, resolver: Resolver) -> SideLock:
    """`compiled` are the packages whose source needs nvcc."""
    matrix, pins = resolver.matrix, resolution.pins
    question = _make_question(resolution, kept, matrix)
    # pip takes no commit into a file with hashes.
    barred = [name for name, pin in pins.items() if name in compiled or pin.url.startswith("git+")]
    by_system: dict[System, Most] = {}
    notes: list[str] = []
    findings: list[Finding] = []
    used: list[Pin] = []
    pages: list[str] = []
    for system in SYSTEMS:
        asked, for_the_gpu = question._replace(cpu=system.cpu, system=system.for_uv), _list_gpu_parts(pins, matrix)
        if system is LINUX:
            asked, on_default = _choose_cpu_builds(asked, resolution, resolver)
            for_the_gpu = [name for name in for_the_gpu if name not in needed_by(pins, on_default)]
            pages = list(asked.pages)
            for name in on_default:
                message = f"On Linux, requirements-cpu.lock has the default index's {name}, with NVIDIA's wheels."
                notes.append(f"{message} Its CPU build is only on its own index.")
                if not resolution.plan.wanted.request.pypi_only:
                    fix = f"{name}'s own index did not give its CPU build. Name a mirror with --framework-index."
                    findings.append(Finding("index-unreachable", WARN, message, fix))
        most = _resolve_without(asked, [*barred, *for_the_gpu], resolver)
        by_system[system] = most._replace(pins=resolver.with_page_hashes(asked, most.pins))
        used += most.pins.values()
        if left_out := sorted(set(most.left_out).difference(_list_gpu_parts(pins, matrix))):
            notes.append(f"requirements-cpu.lock leaves out {', '.join(left_out)} on {system.name}.")
    comment = f"For Python {question.python} with no GPU. Written by envbuild. Do not edit."
    sources = index_lines(question._replace(pages=tuple(pages)), used)
    return SideLock(format_pins(_merge_systems(by_system), comment, sources), tuple(notes), tuple(findings))


def _list_gpu_parts(pins: Pins, matrix: Matrix) -> list[str]:
    return [name for name in pins if matrix.packages.is_pinned_by_framework(name) or matrix.packages.is_gpu_part(name)]


def _make_question(resolution: Resolution, kept: Pins, matrix: Matrix) -> ResolveInput:
    question, requirements, constraints = resolution.question, [], []
    stacks = (resolution.plan.stack, *resolution.others)
    usual = {stack.framework.distribution(stack.build.version): stack.framework.name for stack in stacks}
    for framework in map(matrix.framework, matrix.framework_names):
        usual[framework.traits.cpu_distribution] = framework.name
    for line in question.requirements:
        name = package_of(line)
        if name in usual or name in matrix.families:
            requirements.append(usual.get(name, name))
        elif name != "pip":
            requirements.append(line)
    requirements += [part for stack in stacks for part in stack.framework.traits.cpu_parts]
    built_for_cuda = {*usual, *matrix.families}
    built_for_cuda.update(row.name for stack in stacks for row in stack.framework.guests)
    for name, pin in resolution.pins.items():
        if pin.version:
            release = version(pin.version).public if name in built_for_cuda else pin.version
            constraints.append(f"{usual.get(name, name)}=={release}")
    overrides = [line for line in question.overrides if package_of(line) not in built_for_cuda]
    pages = [page for page in question.pages if page.rstrip("/").rpartition("/")[2] not in built_for_cuda]
    keep = [pin.requirement for pin in kept.values() if pin.version]
    locked_as_wheels = [usual.get(name, name) for name, pin in resolution.pins.items() if pin.wheel]
    return question._replace(
        requirements=tuple(dict.fromkeys(requirements)),
        constraints=tuple(constraints),
        overrides=tuple(overrides),
        pages=tuple(pages),
        keep=tuple(keep),
        only_binary=tuple(locked_as_wheels),
        undated=(*question.undated, *map(package_of, constraints)),
    )


def _choose_cpu_builds(
    question: ResolveInput, resolution: Resolution, resolver: Resolver
) -> tuple[ResolveInput, list[str]]:
    """The question with the CPU builds, and the frameworks for which only a CUDA build can be had."""
    on_default = []
    for framework in map(resolver.matrix.framework, resolver.matrix.framework_names):
        pin = resolution.pins.get(framework.name)
        if not pin or not pin.version or not framework.traits.index:
            continue
        pages = find_cpu_pages(framework, set(resolution.pins), resolution.plan.wanted.request, resolver)
        build = f"{version(pin.version).public}+cpu"
        if pages and any(link.release == build for link in resolver.uv.index_at(pages[0]).page(pages[0])):
            question = question.plus(pages=pages, constraints=[f"{framework.name}=={build}"])
        else:
            on_default.append(framework.name)
    return question, on_default


def _resolve_without(question: ResolveInput, barred: list[str], resolver: Resolver) -> Most:
    """Whatever requires a barred package is left out too, since pip would miss that one's hash."""
    wanted = tuple(line for line in question.requirements if package_of(line) not in barred)
    most = resolve_most(
        question._replace(requirements=wanted).plus(constraints=(f"{name}<0" for name in barred)), resolver
    )
    return most._replace(left_out=[*most.left_out, *set(barred).intersection(map(package_of, question.requirements))])


def _merge_systems(by_system: dict[System, Most]) -> list[Pin]:
    systems: dict[str, list[str]] = {}
    pins: dict[str, Pin] = {}
    for system, most in by_system.items():
        for pin in most.pins.values():
            systems.setdefault(pin.requirement, []).append(system.marker)
            hashes = pins.get(pin.requirement, pin).hashes
            pins[pin.requirement] = Pin(pin.name, pin.version, pin.url, tuple({*hashes, *pin.hashes}))
    for requirement, markers in systems.items():
        if len(markers) < len(by_system):
            marker = " or ".join(f"sys_platform == '{name}'" for name in markers)
            pins[requirement] = pins[requirement]._replace(marker=marker)
    return list(pins.values())
