"""What a project's code calls for, as far as can be told offline: packages, and a Python."""

from functools import cached_property
from pathlib import Path

from packaging.utils import canonicalize_name

from envbuild.core.decisions import Decision, Source
from envbuild.core.versions import admits_python
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.projects import Syntax
from envbuild.projects.asserted import asserted_releases
from envbuild.projects.code import Outside
from envbuild.projects.discover import instruction_files
from envbuild.projects.entries import scripts_in
from envbuild.projects.instructions import find_clone_command
from envbuild.projects.overview import Overview, from_root
from envbuild.projects.project import Dependency
from envbuild.projects.source_file import Need
from envbuild.projects.syntax import syntax_in
from envbuild.settle.extras import Extras
from envbuild.stack.request import Request
from envbuild.world.files import read_text

MAX_SCRIPTS = 200


class CodeNeeds:
    def __init__(self, overview: Overview, request: Request, extras: Extras, matrix: Matrix) -> None:
        self.overview, self.extras, self._request, self._matrix = overview, extras, request, matrix

    @cached_property
    def at_start(self) -> list[Outside]:
        """What the entries need in order to start."""
        return [outside for outside in self.overview.reached.imports if outside.need is Need.AT_START]

    @cached_property
    def imports(self) -> list[Outside]:
        """Those, and beyond them only what is light: no framework, and nothing to compile."""
        overview = self.overview
        useful = [outside for outside in overview.others.imports if outside.need is Need.AT_START]
        # A Dockerfile leaves much to its base image. With no other file, nothing says what the rest of the code needs.
        if all("dockerfile" in Path(path).name.lower() for path in self._request.requirements):
            useful += [outside for outside in overview.reached.imports if outside.need is Need.LATER]
            everything = overview.code.reach(scripts_in(overview.tree)[:MAX_SCRIPTS])
            useful += [outside for outside in everything.imports if outside.need is Need.AT_START]
        every = [*self.at_start, *filter(self._is_light, useful)]
        return [outside for outside in every if not self._matrix.imports.is_standard(outside.module)]

    def packages_for(self, imports: list[Outside]) -> list[Decision]:
        """One for each import that can be served without a guess."""
        decisions: dict[str, Decision] = {}
        for outside in imports:
            if decision := self._package_for(outside):
                decisions.setdefault(decision.value, decision)
        return list(decisions.values())

    @cached_property
    def pythons(self) -> list[Decision]:
        """On Python, for the modules and the syntax that only some of its releases have."""
        ranges = []
        for outside in self.at_start:
            if pythons := self._matrix.imports.pythons_with(outside.module):
                reason = f"{outside.where} imports {outside.module}"
                ranges.append(Decision("constraints", f"python{pythons}", reason, Source.CODE))
        for where, syntax in self.syntax:
            if any(admits_python(syntax.pythons, python) for python in self._matrix.pythons):
                reason = f"{where} uses {syntax.what}"
                ranges.append(Decision("constraints", f"python{syntax.pythons}", reason, Source.CODE))
        return ranges

    @cached_property
    def releases(self) -> list[Decision]:
        """On the packages whose release the code asserts as it starts."""
        ranges: dict[str, Decision] = {}
        for file in self.overview.reached.files:
            script = self.overview.code.source(file).module
            if not script:
                continue
            for asserted in asserted_releases(script):
                providers = self._matrix.imports.providers(asserted.module)
                name = providers[0] if providers else canonicalize_name(asserted.module)
                reason = f"{file}:{asserted.line} asserts that release"
                ranges.setdefault(name, Decision("constraints", name + asserted.versions, reason, Source.CODE))
        return list(ranges.values())

    @cached_property
    def syntax(self) -> list[tuple[str, Syntax]]:
        """What only some Pythons can parse in the files that every start runs, each with its first place."""
        found: dict[Syntax, str] = {}
        for file in self.overview.reached.files:
            unseen = [row for row in self._matrix.imports.syntax if row not in found]
            for used in syntax_in(self.overview.code.source(file).text, unseen):
                found[used.syntax] = f"{file}:{used.line}"
        return [(where, syntax) for syntax, where in found.items()]

    @cached_property
    def suggested(self) -> list[Dependency]:
        """The packages that the project's README, install script or notebooks install."""
        files = instruction_files(self.overview.tree, self.overview.entries)
        return self.extras.listed_in([from_root(self._request, file) for file in files])

    def describe_manual_download(self, module: str) -> str:
        """What the project's instructions say to clone for a module. Empty if they say nothing of it."""
        tree = self.overview.tree
        for file in instruction_files(tree, self.overview.entries):
            if command := find_clone_command(read_text(tree.root / file) or "", module):
                return f"It takes a manual download, as {file} says:\n  {command}"
        return ""

    def _package_for(self, outside: Outside) -> Decision | None:
        if outside.absent:
            return None
        names, reason = self._matrix.imports.well_known(outside.spellings), f"{outside.where} imports {outside.module}"
        spelled = names or [canonicalize_name(outside.module.partition(".")[0])]
        for extra, lines in self.extras.added.items():
            for line in lines:
                if line.name in spelled and not line.requirement.url:
                    reason += f", and the extra `{extra}` declares it"
                    return Decision("packages", str(line.requirement), reason, Source.CODE)
        for line in self.suggested:
            if line.name in spelled:
                return self.taking(line, outside)
        return Decision("packages", names[0], reason, Source.CODE) if names else None

    def taking(self, suggested: Dependency, outside: Outside) -> Decision:
        """Without its version, which the project's date chooses better than a README that was left behind."""
        reason = f"{outside.where} imports {outside.module}, and {suggested.origin} installs it"
        return Decision("packages", suggested.name, reason, Source.CODE)

    def _is_light(self, outside: Outside) -> bool:
        matrix = self._matrix
        names = matrix.imports.well_known(outside.spellings)[:1]
        return any(not matrix.packages.compiled(name) and name not in matrix.imports.rules.heavy for name in names)
