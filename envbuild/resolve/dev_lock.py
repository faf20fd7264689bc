"""locks/dev.lock: the development tools, less what the training's lock has, and held to its pins."""

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from envbuild.core.decisions import package_of
from envbuild.core.findings import WARN, Finding
from envbuild.folder.pins import Pins, format_pins, needed_by
from envbuild.projects.dev_tools import DevTools
from envbuild.projects.normalise import normalise
from envbuild.resolve.cpu_lock import SideLock
from envbuild.resolve.most import resolve_most
from envbuild.resolve.origins import index_lines, require_as_stated
from envbuild.resolve.pin_stack import Resolution, add_hashes
from envbuild.resolve.places import add_package_sources
from envbuild.resolve.resolver import Resolver
from envbuild.stack.request import CONFIG, Request


def lock_dev_tools(dev: DevTools, request: Request, resolution: Resolution, kept: Pins, resolver: Resolver) -> SideLock:
    question, training = resolution.question, resolution.pins
    dependencies = normalise(
        dev.project._replace(requirements=tuple(dev.tools)), request, question.cpu, resolver.matrix
    )
    tools = []
    for tool in dependencies.packages:
        requirement = Requirement(str(tool.requirement))
        if tool.name in training:
            requirement.specifier, requirement.url = SpecifierSet(), None
        tools.append(str(requirement))
    keep = [str(pin.requirement) for pin in dependencies.locked]
    keep += [pin.requirement for pin in kept.values()]
    as_of = "" if request.date_is_inferred else question.as_of
    question = add_package_sources(question, dependencies, resolver)._replace(
        requirements=tuple(tools),
        constraints=tuple(pin.requirement for pin in training.values()),
        keep=tuple(keep),
        as_of=as_of,
        undated=tuple(training),
        hashed=dependencies.hashed,
    )
    commits = [package_of(line) for line in tools if "git+" in line]
    question = question._replace(requirements=tuple(line for line in tools if package_of(line) not in commits))
    while True:  # the layer has no compiler, so a tool is taken only as a wheel
        most = resolve_most(question, resolver)
        resolved = {name: pin for name, pin in most.pins.items() if name not in training}
        pins = add_hashes(question, resolved, None, resolver) if resolved else {}
        sources = [name for name, pin in pins.items() if pin.sdist and name not in question.only_binary]
        if not sources:
            break
        question = question.plus(only_binary=sources)
    require_as_stated(question, resolved, pins, needed_by(pins, resolver.matrix.packages.rules.dev_tools))
    findings = []
    if left_out := [*commits, *most.left_out]:
        message = f"locks/dev.lock leaves out {', '.join(left_out)}: no wheel fits the training's pins and Python."
        findings.append(
            Finding("missing-tool", WARN, message, f"List the tools that you need under `dev` in {CONFIG}.")
        )
    comment = "Development tools, beside requirements.lock. Written by envbuild. Do not edit."
    return SideLock(format_pins(pins.values(), comment, index_lines(question, pins.values())), (), tuple(findings))
