"""Adding the packages that a whole project's code imports, and taking a Python that has its standard modules."""

from collections.abc import Iterator

from packaging.utils import canonicalize_name

from envbuild.core.versions import admits_python
from envbuild.projects.code import Outside
from envbuild.resolve.provided import Provided
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.needs import CodeNeeds
from envbuild.settle.solving import Solved, Solving


class Imports(Adviser):
    def __init__(self, solving: Solving, needs: CodeNeeds) -> None:
        super().__init__(solving)
        self.needs, self._provided = needs, Provided(solving.resolver)

    def improve(self, solved: Solved) -> Iterator[Change]:
        decisions = self.needs.packages_for(self.lacking(self.needs.imports, solved))
        for decision in self.needs.pythons:
            if not admits_python(decision.value.removeprefix("python"), solved.python):
                decisions.append(decision)
        yield Change(tuple(decisions))
        for decision in decisions:  # one of them cannot be had, which must not cost the others
            yield Change((decision,))

    def lacking(self, imports: list[Outside], solved: Solved) -> list[Outside]:
        """Those that the lock does not serve, and that the request has not waved through."""
        waved = {canonicalize_name(name) for name in solved.request.without}
        own = {local.name for local in solved.project.locals}
        direct = {line.name for line in solved.dependencies.packages}
        left = []
        for outside in self._provided.lacking(imports, solved.pins, direct):
            top = canonicalize_name(outside.module.partition(".")[0])
            if top not in own and not waved.intersection([top, *self._provided.well_known(outside)]):
                left.append(outside)
        return left
