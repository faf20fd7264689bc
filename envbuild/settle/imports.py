"""Adding the packages that a whole project's code imports, and taking a Python that has its standard modules."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from envbuild.core.decisions import Decision, Source, package_of
from envbuild.core.versions import admits_python
from envbuild.projects.code import Outside
from envbuild.resolve.provided import Provided
from envbuild.settle.conda import CondaPackages
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.planner import Draft, Planner

MAX_SUGGESTED = 10  # each costs a resolution


class ImportAdviser(Adviser):
    def __init__(self, planner: Planner, needs: CodeNeeds) -> None:
        super().__init__(planner)
        self.needs, self._provided = needs, Provided(planner.resolver)

    def improve(self, draft: Draft) -> Iterator[Change]:
        decisions = self.needs.packages_for(self.lacking(self.needs.imports, draft))
        for decision in self.needs.pythons:
            if not admits_python(decision.value.removeprefix("python"), draft.python):
                decisions.append(decision)
        yield Change(tuple(decisions))
        for decision in decisions:  # one of them cannot be had, which must not cost the others
            yield Change((decision,))
        yield from self._from_conda_forge(draft)
        yield from self._by_another_name(draft)

    def _from_conda_forge(self, draft: Draft) -> Iterator[Change]:
        """For a module that the index has no package of, where the project takes one of its name from there."""
        can_lock = CondaPackages(self.planner).can_lock
        lines = [line for line in (*draft.project.requirements, *self.needs.suggested) if line.on_conda_forge]
        if not lines:
            return
        for outside in self.lacking(self.needs.at_start, draft):
            for line in lines:
                if _is_named_after(line.name, outside) and line.name not in draft.pins:
                    reason = f"{outside.where} imports {outside.module}, and {line.origin} takes it from conda-forge"
                    for spec in (line.on_conda_forge, line.name):
                        yield Change((Decision("conda", spec, reason, Source.CODE),), accepts=can_lock)

    def _by_another_name(self, draft: Draft) -> Iterator[Change]:
        """A package that the project's instructions install is no guess if its wheel holds a missing module."""
        lacking = [outside for outside in self.lacking(self.needs.at_start, draft) if not outside.absent]
        if not lacking:
            return

        def serves_one(candidate: Draft) -> bool:
            return len(self.lacking(lacking, candidate)) < len(lacking)

        unknown = [line for line in self.needs.suggested if not self.matrix.imports.is_well_known(line.name)]
        for line in [line for line in unknown if line.name not in draft.pins][:MAX_SUGGESTED]:
            reason = f"it holds a module that the code imports, and {line.origin} installs it"
            yield Change((Decision("packages", line.name, reason, Source.CODE),), accepts=serves_one)

    def lacking(self, imports: list[Outside], draft: Draft) -> list[Outside]:
        """Those that the lock does not serve, and that the request has not waved through."""
        waved = {canonicalize_name(name) for name in draft.request.without}
        own = {local.name for local in draft.project.locals}
        direct = {line.name for line in draft.dependencies.packages}
        left = []
        for outside in self._provided.lacking(imports, draft.pins, direct):
            top = canonicalize_name(outside.module.partition(".")[0])
            is_from_conda = any(_is_named_after(package_of(spec), outside) for spec in draft.request.conda)
            if (
                top not in own
                and not is_from_conda
                and not waved.intersection([top, *self._provided.well_known(outside)])
            ):
                left.append(outside)
        return left


def _is_named_after(package: str, outside: Outside) -> bool:
    """As faiss-gpu and python-igraph are."""
    top = canonicalize_name(outside.module.partition(".")[0])
    return f"-{top}-" in f"-{package}-"
