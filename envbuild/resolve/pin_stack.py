"""Locking one chosen stack together with a project's packages."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.decisions import Source
from envbuild.core.errors import Failed, Unknown
from envbuild.core.findings import FAIL, Finding, ranked, verdict
from envbuild.core.versions import major, version, within
from envbuild.folder.pins import Pins
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.rules import Rule
from envbuild.projects.project import MissingTool
from envbuild.resolve.cuda_ranges import compiler_findings, reconcile
from envbuild.resolve.origins import require_as_stated
from envbuild.resolve.own_index import OwnIndex, OwnIndexFailed
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution, Unreachable
from envbuild.stack.partners import only, partners
from envbuild.stack.plan import Plan, default_base
from envbuild.stack.request import FrameworkSpec
from envbuild.stack.requirements import supply
from envbuild.stack.rules import judge
from envbuild.stack.stack import Stack, limits_for


class Resolution(NamedTuple):
    plan: Plan
    findings: list[Finding]
    pins: Pins
    question: ResolveInput
    others: tuple[Stack, ...] = ()
    missing_tools: tuple[MissingTool, ...] = ()


def pin_stack(
    plan: Plan, findings: list[Finding], project: ResolveInput, others: list[FrameworkSpec], resolver: Resolver
) -> Resolution:
    """`project` holds the project's own requirements and settings."""
    try:
        return _lock(plan, findings, project, others, resolver)
    except Unknown as error:
        error.plan = plan.summary()
        raise


def _lock(
    plan: Plan, findings: list[Finding], project: ResolveInput, others: list[FrameworkSpec], resolver: Resolver
) -> Resolution:
    matrix, wanted = resolver.matrix, plan.wanted
    own = OwnIndex(plan, resolver) if plan.stack.build.index else None
    choices = [_find_partners(plan, other, resolver) for other in others]
    question, set_aside = _add_stack(plan, project, resolver)
    question = question.plus(requirements=map(_require_any_of, choices))
    if own:
        question = own.for_the_framework(question)
    pins = _resolve(question, plan, resolver)
    shared = tuple(_find_locked_stack(stacks, pins) for stacks in choices)
    limits = _list_other_frameworks_limits(plan, shared, pins, matrix)
    narrowed = question.plus(constraints=(limit.requirement for limit in limits))
    if own:
        narrowed = own.for_the_others(narrowed, pins)
    if narrowed != question:
        question, pins = narrowed, _resolve(narrowed, plan, resolver)
    if own and (caps := own.caps(pins)):
        question, pins = _apply_upper_bounds(question, pins, caps, resolver)
    _require_planned_variant(plan, pins)
    resolved, pins = pins, add_hashes(question, pins, own, resolver)
    added = [plan.stack.requirement, *set(question.requirements).difference(project.requirements)]
    added += [*plan.stack.framework.traits.companions, "pip"]
    added += [decision.value for decision in wanted.request.decided("packages") if decision.source is Source.RULE]
    require_as_stated(question, resolved, pins, (canonicalize_name(Requirement(line).name) for line in added))
    plan = _take_locked_cudnn(plan._replace(held=(*plan.held, *limits)), pins, resolver)
    judged = [f for stack in (plan.stack, *shared) for f in judge(stack, wanted.gpus, wanted.driver, matrix)]
    if plan.stack.framework.traits.needs_ptxas and plan.stack.toolkit:
        judged += compiler_findings(pins, wanted.gpus, matrix)
    findings = ranked([*findings, *judged])
    if verdict(findings) == FAIL:
        raise Failed(findings[0].cause, findings[0].message, findings[0].fix)
    notes = tuple(f"The image also has {other}." for other in shared)
    return Resolution(plan._replace(notes=(*plan.notes, *notes, *set_aside)), findings, pins, question, shared)


def _list_other_frameworks_limits(plan: Plan, shared: tuple[Stack, ...], pins: Pins, matrix: Matrix) -> list[Rule]:
    """The undeclared requirements of the other frameworks. One on the CPU needs nothing of CUDA."""
    limits = []
    for framework in map(matrix.framework, matrix.framework_names):
        pin = pins.get(framework.name) or pins.get(framework.traits.cpu_distribution)
        if pin and pin.version and framework is not plan.stack.framework:
            on_gpu = any(stack.framework is framework for stack in shared)
            for limit in limits_for(plan.wanted._replace(framework=framework), version(pin.version).public):
                if on_gpu or not (limit.gpus or matrix.packages.is_cuda(limit.package)):
                    limits.append(limit)
    return limits


def _find_partners(plan: Plan, other: FrameworkSpec, resolver: Resolver) -> list[Stack]:
    stack = plan.stack
    if stacks := partners(stack, other, plan.python, resolver.matrix):
        return stacks
    raise NoSolution(f"No {other.label} runs on the CUDA {stack.cuda} and cuDNN {stack.cudnn} of {stack}.")


def _require_any_of(stacks: list[Stack]) -> str:
    framework, releases = stacks[0].framework, list(dict.fromkeys(stack.build.version for stack in stacks))
    return f"{framework.name}[{stacks[0].build.extra}]{only(releases, framework.releases)}"


def add_hashes(question: ResolveInput, pins: Pins, own: OwnIndex | None, resolver: Resolver) -> Pins:
    pins, sources = resolver.with_files(question, pins), question.sources()
    if question.pages:
        on_a_page = [name for name in pins if name not in sources or sources[name].url in question.pages]
        pins = pins | resolver.with_page_hashes(question, {name: pins[name] for name in on_a_page})
    if own:
        pins = pins | own.with_hashes({name: pins[name] for name in pins if name not in sources})
    for pin in pins.values():
        if not pin.hashes and not pin.url.startswith("git+"):
            fix = "Serve it from an index that gives sha256."
            raise Unknown("index-unreachable", f"No hash could be had for {pin.requirement}.", fix)
    return pins


def _find_locked_stack(stacks: Iterable[Stack], pins: Pins) -> Stack:
    return next(stack for stack in stacks if stack.build.version == pins[stack.framework.name].version)


def _add_stack(plan: Plan, project: ResolveInput, resolver: Resolver) -> tuple[ResolveInput, list[str]]:
    """The project together with the stack, and a note for each of the project's lines that gave way."""
    matrix, stack = resolver.matrix, plan.stack
    needs, base = supply(plan.wanted, stack, matrix), default_base(plan, "", matrix)
    family = [row for row in stack.framework.family if within(stack.build.version, row.versions)]
    ours = [*needs.requirements[1:], *needs.constraints]
    project, yielded, notes = reconcile(project, ours, matrix)
    # The CUDA libraries are chosen for the GPU, and the framework's own index does not date its files by release.
    names = [line.split("==")[0] for line in ours]
    undated = [name for name in names if matrix.packages.is_cuda(name)]
    if needs.page:
        undated += [stack.framework.name, *(row.name for row in family)]
    if not project.as_of:
        undated = []
    # An override replaces every requirement on its package, so that of the framework must name the very build.
    own = f"{stack.framework.distribution(stack.build.version)}=="
    overrides = tuple(stack.requirement if line.startswith(own) else line for line in project.overrides)
    image_glibc = base.glibc if base else stack.build.glibc
    glibc = plan.wanted.request.glibc_within(image_glibc)
    project = project._replace(python=plan.python, glibc=glibc, overrides=overrides)
    question = _update_pip(project, matrix).plus(
        requirements=(line for line in (*needs.requirements, "pip") if line not in yielded),
        constraints=(line for line in needs.constraints if line not in yielded),
        pages=filter(None, [needs.page]),
        only_binary=(row.name for row in family),
        undated=undated,
    )
    return question.plus(constraints=(row.name + row.releases for row in family)), notes


def _update_pip(question: ResolveInput, matrix: Matrix) -> ResolveInput:
    """A pip from before its Python does not start on it. pip's releases are numbered by their year."""
    year = int(matrix.pythons[question.python][:4])
    earlier = tuple(f"pip=={number}." for number in range(year % 100))
    question = question._replace(keep=tuple(line for line in question.keep if not line.startswith(earlier)))
    if question.as_of and question.as_of < f"{year}-12-31" and not question.date_is_ceiling:
        return question._replace(redated=(*question.redated, ("pip", f"{year}-12-31")))
    return question


def _apply_upper_bounds(
    question: ResolveInput, pins: Pins, caps: list[str], resolver: Resolver
) -> tuple[ResolveInput, Pins]:
    """The question and pins under these bounds, or unchanged if the project needs the later releases."""
    capped = question.plus(constraints=caps)
    try:
        return capped, resolver.resolve(capped)
    except NoSolution:
        return question, pins


def _resolve(question: ResolveInput, plan: Plan, resolver: Resolver) -> Pins:
    stack = plan.stack
    try:
        return resolver.resolve(question)
    except Unreachable as error:
        if stack.build.index and f"/{stack.build.index}/" in error.said:
            raise OwnIndexFailed(plan, error.finding.message) from None
        raise
    except NoSolution as error:
        name = stack.framework.distribution(stack.build.version)
        is_absent = (
            f"no version of {stack.requirement}" in error.explanation or f"{name} was not found" in error.explanation
        )
        if is_absent and f"`{name}` was filtered by `exclude-newer" not in error.explanation:
            if stack.build.index:
                raise OwnIndexFailed(plan, error.explanation) from None
            fix = "If it is a mirror that lags, pin a release that it has with --framework."
            raise Unknown("index-unreachable", f"The index does not have {stack.requirement}.", fix) from None
        held = [f"envbuild holds {h.requirement}: {h.reason}." for h in plan.held if h.package in error.explanation]
        raise NoSolution("\n".join([error.explanation, *held]), question) from None


def _require_planned_variant(plan: Plan, pins: Pins) -> None:
    """One of the project's indexes can hold another build under the same release."""
    build, name = plan.stack.build, plan.stack.framework.distribution(plan.stack.build.version)
    variant = pins[name].version.partition("+")[2]
    if re.fullmatch(r"cpu|cu\d+|rocm.*|xpu", variant) and variant != build.variant:
        message = (
            f"{pins[name].source or 'The index'} gives {pins[name].requirement}, and the plan is for {plan.stack}."
        )
        fix = f"If that is a mirror of {name}'s own index, name it with --framework-index and not in the project."
        raise Failed("cuda-mismatch", message, fix)


def _take_locked_cudnn(plan: Plan, pins: Pins, resolver: Resolver) -> Plan:
    """A wheel's metadata is better evidence than a documented row, so the plan takes the cuDNN that was locked."""
    cudnn = pins.get(f"{resolver.matrix.wheels.cudnn}-cu{major(plan.stack.cuda)}")
    stack = plan.stack
    if cudnn and not stack.conda:
        stack = stack._replace(cudnn=cudnn.version)
    return plan._replace(stack=stack, held=tuple(limit for limit in plan.held if limit.package in pins))
