"""Moving the index's packages, such as NumPy, to releases that a package from conda-forge was built for."""

from collections.abc import Iterator

from envbuild.core.decisions import Decision, Source
from envbuild.core.errors import Failed
from envbuild.resolve.conda_packages import list_fitting_releases, lock_packages
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft


class CondaPackages(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        specs = draft.request.conda
        if not specs or self.can_lock(draft):
            return
        try:
            lines = list_fitting_releases(specs, draft.resolution, self.matrix)
        except Failed:
            return
        reason = f"conda-forge's {' and '.join(specs)} is built for it"
        limits = tuple(Decision("constraints", line, reason, Source.INDEX) for line in lines)
        for limit in limits:
            yield Change((limit,), accepts=self.can_lock)
        yield Change(limits, accepts=self.can_lock)

    def can_lock(self, draft: Draft) -> bool:
        try:
            return bool(lock_packages(draft.request.conda, draft.resolution, draft.kept.conda, self.matrix))
        except Failed:
            return False
