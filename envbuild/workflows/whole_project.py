"""Solving a project that is read whole, changing its request wherever that lets its code run."""

import re
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from envbuild.core.errors import BadInput, EnvbuildError, Failed
from envbuild.core.locked_plan import Inference
from envbuild.core.versions import admits_python, version, within
from envbuild.folder.config import Config
from envbuild.folder.previous import PreviousLock
from envbuild.projects.code import Outside
from envbuild.projects.entries import scripts_in
from envbuild.projects.overview import Overview, assistants, hinted
from envbuild.projects.project import Dependency
from envbuild.projects.source_file import Need
from envbuild.resolve.loosening import loosen
from envbuild.resolve.offers import Offers
from envbuild.resolve.provided import Provided
from envbuild.stack.request import CONFIG, Request, read_framework
from envbuild.workflows.solve import Solved, Solving

MAX_CHANGES = 12
MAX_SCRIPTS = 200
MAX_ADDITIONS = 5  # rounds, since an added package can call for another change
_EXTRA_FOR_THE_GPU = r"(.*[-_])?(gpu|cuda\d*|cu\d+)([-_].*)?"
_EXTRA_FOR_ELSEWHERE = r"cpu|tpu|rocm|xpu|npu|mac|metal|dev|test|doc|lint"


class WholeProject:
    def __init__(self, overview: Overview, solving: Solving) -> None:
        self.overview, self.solving, self.matrix = overview, solving, solving.matrix
        self.provided = Provided(solving.resolver)
        self._by_extra: dict[str, list[Dependency]] | None = None

    def prepared(self, config: Config) -> Config:
        """The changes of a first reading that need the dependency files or the index."""
        inferred = {one.key for one in config.inferences()}
        if "as_of" in inferred and not any(link.uploaded for link in self.solving.resolver.index.links("pip")):
            config = config.inferring([Inference("as_of", "today", "the index does not say when its files appeared")])
        config = config.inferring(self._extra_with_the_framework(config.request))
        _, dependencies = self.solving.read(config.request)
        trainers = [read_framework(text, self.matrix)[0].name for text in config.request.framework]
        config = config.inferring(assistants(self.overview, trainers, dependencies.frameworks, self.matrix))
        for requirement, reason in hinted(self.overview.reached, self.matrix):
            if requirement.name in self.matrix.framework_names:
                ranges = [str(one.requirement.specifier) for one in dependencies.on(requirement.name)]
                releases = self.matrix.framework(requirement.name).releases
                allowed = [release for release in releases if within(release, ",".join(filter(None, ranges)))]
                if not allowed or any(map(requirement.specifier.contains, allowed)):
                    config = config.inferring([Inference("constraints", str(requirement), reason)])
        return config

    def solve(self, config: Config, kept: PreviousLock) -> Solved:
        solved = self._loosened(config, kept)
        tried: set[Inference] = set()
        for _ in range(MAX_ADDITIONS):
            changes = self._catching_up(solved, tried) or [
                *self._additions(solved),
                *self._assumed(solved),
                *self._limits(solved),
                *self._floors(solved),
            ]
            wanted = [one for one in changes if one not in tried]
            if not wanted:
                break
            tried.update(wanted)
            if together := self._with(solved, wanted):
                solved = together
            elif len(wanted) > 1:  # one of them cannot be had, which must not cost the others
                for one in wanted:
                    solved = self._with(solved, [one]) or solved
        return solved

    def lacking(self, imports: list[Outside], solved: Solved) -> list[Outside]:
        """Those that the lock does not serve, and that the request has not waved through."""
        waved = {canonicalize_name(name) for name in solved.config.request.without}
        own = {local.name for local in solved.project.locals}
        direct = {one.name for one in solved.dependencies.packages}
        left = []
        for one in self.provided.lacking(imports, solved.resolution.pins, direct):
            top = canonicalize_name(one.module.partition(".")[0])
            if top not in own and not waved.intersection([top, *self.provided.well_known(one)]):
                left.append(one)
        return left

    def requirement_for(self, one: Outside, solved: Solved) -> tuple[str, str]:
        """The line that serves an import, and where it is from. Empty if it would be a guess."""
        if one.absent:
            return "", ""
        names = self.provided.well_known(one)
        spelled = names or [canonicalize_name(one.module.partition(".")[0])]
        for extra, listed in self._extras(solved.config.request).items():
            for dependency in listed:
                if dependency.name in spelled and not dependency.requirement.url:
                    return str(dependency.requirement), f", and the extra `{extra}` declares it"
        return next(iter(names), ""), ""

    def _loosened(self, config: Config, kept: PreviousLock) -> Solved:
        for _ in range(MAX_CHANGES):
            try:
                return self.solving.solve(config, kept)
            except EnvbuildError as error:
                _, dependencies = self.solving.read(config.request)
                changed = config.inferring(
                    loosen(error, config.request, self.solving.hardware, dependencies, self.matrix)
                )
                if changed.request == config.request:
                    raise
                config, kept = changed, kept._replace(stack=None)
        return self.solving.solve(config, kept)

    def _with(self, solved: Solved, changes: list[Inference]) -> Solved | None:
        """With the rest as it stands. None if that does not resolve."""
        kept = PreviousLock(pins=solved.resolution.pins, stack=solved.resolution.plan.summary())
        try:
            changed = self.solving.solve(solved.config.inferring(changes), kept)
        except Failed:
            return None
        before, after = solved.resolution.plan, changed.resolution.plan
        if before.stack == after.stack:  # the reasons for it still hold
            plan = after._replace(passed_over=before.passed_over)
            changed = changed._replace(resolution=changed.resolution._replace(plan=plan))
        return changed

    def _additions(self, solved: Solved) -> list[Inference]:
        """What the entries need to start. Beyond that, only what is light: no framework, and nothing to compile."""
        needed = [one for one in self.overview.reached.imports if one.need is Need.AT_START]
        useful = [one for one in self.overview.others.imports if one.need is Need.AT_START]
        # A Dockerfile leaves much to its base image. With no other file, nothing says what the rest of the code needs.
        if all("dockerfile" in Path(path).name.lower() for path in solved.config.request.requirements):
            useful += [one for one in self.overview.reached.imports if one.need is Need.LATER]
            everything = self.overview.code.reach(scripts_in(self.overview.tree)[:MAX_SCRIPTS])
            useful += [one for one in everything.imports if one.need is Need.AT_START]
        useful = [one for one in useful if self._is_light(one)]
        additions: dict[str, Inference] = {}
        for one in self.lacking([*needed, *useful], solved):
            line, source = self.requirement_for(one, solved)
            if line:
                additions.setdefault(line, Inference("packages", line, f"{one.where} imports {one.module}{source}"))
        return list(additions.values())

    def _assumed(self, solved: Solved) -> list[Inference]:
        settled = {*solved.resolution.pins, *map(canonicalize_name, solved.config.request.without)}
        additions = []
        for row in self.matrix.imports.assumed:
            name = Requirement(row.requirement).name
            if name not in settled and admits_python(row.pythons, solved.resolution.plan.python):
                additions.append(Inference("packages", row.requirement, row.reason))
        return additions

    def _is_light(self, one: Outside) -> bool:
        names = self.provided.well_known(one)[:1]
        return any(
            not self.matrix.packages.compiled(name) and name not in self.matrix.imports.rules.heavy for name in names
        )

    def _limits(self, solved: Solved) -> list[Inference]:
        """What the code's names and the matrix's rows call for, where the lock falls outside it."""
        pins, python = solved.resolution.pins, solved.resolution.plan.python
        limits = hinted(self.overview.reached, self.matrix)
        for one in self.overview.reached.imports:
            if one.need is Need.AT_START and (pythons := self.matrix.imports.pythons_with(one.module)):
                limits.append((Requirement(f"python{pythons}"), f"{one.where} imports {one.module}"))
        for name, release in ((pin.name, pin.version) for pin in pins.values() if pin.version):
            for row in self.matrix.projects.limits(name, release):
                limits.append((Requirement(row.requirement), f"{name} {release} needs it: {row.reason}"))
        for names in self.matrix.projects.variants_among([name for name, pin in pins.items() if pin.version]):
            names.sort(key=lambda name: version(pins[name].version))
            for name in names[1:]:
                oldest = pins[names[0]].version
                limits.append((Requirement(f"{name}=={oldest}"), f"it writes the same files as {names[0]} {oldest}"))
        broken = []
        for requirement, reason in limits:
            pin, versions = pins.get(requirement.name), str(requirement.specifier)
            if requirement.name == "python":
                holds = admits_python(versions, python)
            else:
                holds = not pin or not pin.version or within(pin.version, versions)
            if not holds:
                broken.append(Inference("constraints", str(requirement), reason))
        return broken

    def _floors(self, solved: Solved) -> list[Inference]:
        """A release from before this Python seldom builds. The project pins it, or uv went back to suit another."""
        python, floors = solved.resolution.plan.python, []
        offers = Offers(self.solving.resolver.index, self.solving.hardware.platform, solved.config.request.date)
        sources = {name: pin for name, pin in solved.resolution.pins.items() if pin.sdist}
        offers.fetch(sources)
        pinned = {one.name for one in solved.dependencies.packages if one.exact and not one.origin.startswith(CONFIG)}
        for name, pin in sources.items():
            later = [release for release in offers.with_wheels(name, python) if version(release) > version(pin.version)]
            if not later or not offers.has_wheels(name, pin.version):
                continue
            reason = f"no earlier release has a wheel for Python {python}"
            if name in pinned:
                floors.append(Inference("overrides", f"{name}=={later[-1]}", reason))
            else:
                floors.append(Inference("constraints", f"{name}>={later[-1]}", reason))
        return floors

    def _catching_up(self, solved: Solved, tried: set[Inference]) -> list[Inference]:
        """To keep the newest of one package, uv may go back to a first source archive of another."""
        pins, python = solved.resolution.pins, solved.resolution.plan.python
        offers = Offers(self.solving.resolver.index, self.solving.hardware.platform, solved.config.request.date)
        asked = (*solved.dependencies.packages, *solved.dependencies.constraints)
        limited = {one.name for one in asked if one.requirement.specifier}
        changes = []
        for name in sorted({one.name for one in solved.dependencies.packages} - limited):
            if name in pins and pins[name].sdist:
                newest = next(iter(offers.with_wheels(name, python)), "")
                if newest and version(newest) > version(pins[name].version):
                    reason = f"it would fall back to {pins[name].version}, which has no wheel"
                    changes.append(Inference("constraints", f"{name}>={newest}", reason))
        return [one for one in changes if one not in tried]

    def _extra_with_the_framework(self, request: Request) -> list[Inference]:
        _, dependencies = self.solving.read(request)
        if dependencies.frameworks or request.extra:
            return []
        names = [
            text for text in request.framework if text in self.matrix.framework_names
        ] or self.matrix.framework_names
        holding = {}
        for extra, listed in self._extras(request).items():
            if any(one.name in names for one in listed) and not re.search(_EXTRA_FOR_ELSEWHERE, extra):
                holding[extra] = (
                    not re.fullmatch(_EXTRA_FOR_THE_GPU, extra),
                    extra not in names,
                    "train" not in extra,
                    len(listed),
                )
        if not holding:
            return []
        return [Inference("extra", min(holding, key=holding.__getitem__), "the project declares its framework there")]

    def _extras(self, request: Request) -> dict[str, list[Dependency]]:
        """What each extra adds."""
        if self._by_extra is None:
            # A lock would be parsed again for each extra, and adds none of its own.
            files = tuple(re.sub(r"(uv|poetry)\.lock$", "pyproject.toml", path) for path in request.requirements)
            plain = request._replace(requirements=files, extra=())
            project, _ = self.solving.read(plain)
            always = {str(one.requirement) for one in project.requirements}
            self._by_extra = {}
            for extra in sorted(project.offered_extras):
                try:
                    listed = self.solving.read(plain._replace(extra=(extra,)))[0].requirements
                except BadInput:  # a fault in an extra that nobody asked for
                    continue
                self._by_extra[extra] = [one for one in listed if str(one.requirement) not in always]
        return self._by_extra
