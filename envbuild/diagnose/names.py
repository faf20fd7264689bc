"""From a name that is not there to the releases that have it, by the measured table."""

import re
from collections.abc import Callable, Iterator

from packaging.utils import canonicalize_name

from envbuild.core.secrets import redact
from envbuild.core.versions import version
from envbuild.diagnose.culprit import INSTALLED, frames
from envbuild.diagnose.evidence import Clue
from envbuild.diagnose.name_errors import Kind, MissingName, NameFinder
from envbuild.diagnose.packages import quoted
from envbuild.diagnose.situation import Situation
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.names import Name

WEIGHT = 85  # above the rows that only see that some name is missing, and below those that know the very message
_CALL = re.compile(r"\b([A-Z]\w+)\(")
_IN_A_PACKAGE = re.compile(r"-packages|[/\\]src[/\\]|\.egg|unknown location")


def name_clues(
    finder: NameFinder, situation: Situation, project_defines: Callable[[str], bool], matrix: Matrix
) -> list[Clue]:
    """For the last error that the table explains."""
    installed = {
        reported.framework: reported.version for reported in situation.with_versions if reported.sure
    } | finder.installed
    for error in finder.errors:
        for name in _Search(error, finder, project_defines, matrix).names():
            release = installed.get(name.distribution, "")
            if not release or not name.is_known_in(release):
                return [_clue(error, name, release, situation, matrix)]
    return []


class _Search:
    """An error gives a module's whole name, but only the last part of a class's or a function's."""

    def __init__(
        self, error: MissingName, finder: NameFinder, project_defines: Callable[[str], bool], matrix: Matrix
    ) -> None:
        self._error, self._finder, self._project_defines = error, finder, project_defines
        self._names, self._rules = matrix.names, matrix.remedies
        self._caller = _caller(error, "", matrix)

    def names(self) -> list[Name]:
        """The likeliest first."""
        if self._error.kind is Kind.IMPORT:
            return self._in_module()
        found = self._attributes() if self._error.kind is Kind.ATTRIBUTE else self._keywords()
        return sorted(found, key=self._doubt)

    def _doubt(self, name: Name) -> tuple[bool, ...]:
        """A package's calls to itself agree with it, so the one in the last frame is the least likely."""
        return not self._is_mentioned(name), name.distribution == self._caller, not name.removed_in

    def _is_mentioned(self, name: Name) -> bool:
        return name.path.partition(".")[0].lower() in self._finder.words or name.distribution in self._finder.installed

    def _in_module(self) -> list[Name]:
        error = self._error
        package = self._names.packages.get(self._names.distribution_of(error.owner))
        if not package or (error.file and not _IN_A_PACKAGE.search(error.file)):  # the project's module hides it
            return []
        for owner in (error.owner, re.sub(package.inner, "", error.owner)):
            path = f"{owner}.{error.name}"
            name = self._names.find(path)
            if name and name.path == path:
                return [name]
        return []

    def _attributes(self) -> Iterator[Name]:
        error = self._error
        names = self._names.ending_in(f"{error.owner}.{error.name}")
        if not names or self._is_on_self() or self._project_defines(error.owner):
            return
        for name in names:
            is_common = re.fullmatch(self._rules.common_names, error.owner)
            is_specific = error.name.count("_") > 1 and name.path.count(".") == 2  # as `Trainer.add_argparse_args` is
            if self._is_mentioned(name) or not is_common or is_specific:
                yield name

    def _is_on_self(self) -> bool:
        """In the project's own code, `self` is of the project's own class."""
        return not self._caller and f"self.{self._error.name}" in "".join(self._error.excerpt.before[-2:])

    def _keywords(self) -> Iterator[Name]:
        called = re.sub(r"\.?__(init|new)__$", "", self._error.owner)
        written = _CALL.findall("\n".join(self._error.excerpt.before[-3:]))
        tails = [called] if called else written  # before Python 3.10 it is only `__init__`
        for tail in tails or [""]:
            first = tail.partition(".")[0]
            names = self._names.ending_in(tail, self._error.name)
            if names and first and self._project_defines(first):
                continue
            for name in names:
                if not tail and not name.path.rpartition(".")[2][0].isupper():
                    continue
                is_common = not first or re.fullmatch(self._rules.common_names, first)
                if self._is_mentioned(name) or not is_common or (first and self._was_well_known(name, tail)):
                    yield name

    def _was_well_known(self, name: Name, tail: str) -> bool:
        """A keyword that a package's top-level class has dropped, as `Trainer(gpus=1)`, is seldom a coincidence."""
        is_top_level = tail[0].isupper() and name.path.partition(".")[2] == tail
        return is_top_level and bool(name.removed_in) and not re.fullmatch(self._rules.common_keywords, name.keyword)


def _caller(error: MissingName, callee: str, matrix: Matrix) -> str:
    """The installed package whose code uses the name, passing over the callee's frames. Empty for the project."""
    for frame in frames(error.excerpt, matrix):
        modules = INSTALLED.findall(frame)
        if not modules:
            return ""
        known = [matrix.names.distribution_of(modules[-1]), *matrix.imports.providers(modules[-1])]
        distribution = next(filter(None, known), canonicalize_name(modules[-1]))
        if distribution != callee:
            return distribution
    return ""


def _clue(error: MissingName, name: Name, installed: str, situation: Situation, matrix: Matrix) -> Clue:
    package = name.distribution
    what = f"the keyword `{name.keyword}` of {name.path}" if name.keyword else name.path
    is_too_old = not name.removed_in
    if installed and name.added_in:
        is_too_old = is_too_old or version(installed) < version(name.added_in)
    caller = _caller(error, package, matrix)
    if is_too_old:
        meaning = f"The installed {package} is too old: {what} is there from {package} {name.since} on."
        bound, other_way = f">={name.since}", f"or else move to an older {caller}"
        if name.ceiling:
            bound += f",<{name.ceiling}"
    else:
        meaning = f"The installed {package} is too new: {_removal(name, what)}."
        bound, other_way = f"<{name.ceiling}", f"or else keep this {package}, with `pip install --upgrade {caller}`"
    lines = [f"Install a {package} that has it:", f"  pip install {quoted(package + bound, situation)}"]
    if caller:
        lines[0] = f"{caller} uses it, so {caller} and {package} do not fit each other. {lines[0]}"
        lines.append(f"Do that, {other_way}.")
    if is_too_old and not installed and name.added_in != name.since:
        earlier = quoted(f"{package}<{name.first_gap}", situation)
        lines.append(f"Earlier releases had it too. For code of their time: pip install {earlier}")
    if name.moved_to and not is_too_old:
        lines.append(f"In later releases it is {name.moved_to}.")
    if not is_too_old:
        lines.append(matrix.names.packages[package].note)
    if not is_too_old and (package in matrix.framework_names or package in matrix.families):
        lines.append("An older framework may not run on a new GPU; `envbuild check` tells.")
    advice = "\n".join(filter(None, lines))
    return Clue("abi-mismatch", WEIGHT, meaning, advice, (redact(error.excerpt.quote),), remedy="date")


def _removal(name: Name, what: str) -> str:
    before = name.releases[name.releases.index(name.ceiling) - 1]
    if name.ceiling != name.removed_in:
        return f"{what} is gone, and the last release that is known to have it is {before}"
    return f"{name.removed_in} removed {what}, and the last release that has it is {before}"
