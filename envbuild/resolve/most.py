"""Resolving as many of some requirements as fit, for the locks that must never hold the training's back."""

import re
from typing import NamedTuple

from envbuild.core.decisions import package_of
from envbuild.folder.pins import Pins
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv_errors import NoSolution


class Most(NamedTuple):
    pins: Pins
    left_out: list[str]


def resolve_most(question: ResolveInput, resolver: Resolver) -> Most:
    """Of the requirements that a conflict names, one that cannot be met even alone is left out first."""
    left_out: list[str] = []
    while question.requirements:
        try:
            return Most(resolver.uv.resolve(question), left_out)
        except NoSolution as error:
            name = _find_culprit(question, error, resolver)
        left_out.append(name)
        rest = tuple(line for line in question.requirements if package_of(line) != name)
        question = question._replace(requirements=rest)
    return Most({}, left_out)


def _find_culprit(question: ResolveInput, error: NoSolution, resolver: Resolver) -> str:
    names = list(dict.fromkeys(map(package_of, question.requirements)))
    mentioned: list[str] = [word for word in re.findall(r"[\w.-]*\w", error.explanation) if word in names]
    for name in dict.fromkeys(reversed(mentioned)):
        try:
            resolver.uv.resolve(question._replace(requirements=(name,)))
        except NoSolution:
            return name
    return (mentioned or names)[-1]
