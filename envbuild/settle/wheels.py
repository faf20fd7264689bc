"""Keeping a whole project off source archives that are too old for its Python to build."""

from collections.abc import Iterator

from envbuild.core.decisions import Decision, Source
from envbuild.core.versions import version
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft


class Wheels(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        """The project pins such a release, or uv went back to it in order to keep the newest of another package."""
        offers, dependencies = self.planner.offers(draft.request.date), draft.dependencies
        sources = {name: pin.version for name, pin in sorted(draft.pins.items()) if pin.sdist and pin.version}
        offers.fetch(sources)
        limited = {
            line.name for line in (*dependencies.packages, *dependencies.constraints) if line.requirement.specifier
        }
        free = {line.name for line in dependencies.packages} - limited
        pinned = {line.name for line in dependencies.packages if line.exact and line.source is Source.PROJECT}
        for name in sorted(sources, key=lambda name: name not in free):
            later = [
                release
                for release in offers.with_wheels(name, draft.python)
                if version(release) > version(sources[name])
            ]
            if later and name in free:
                reason = f"it would fall back to {sources[name]}, which has no wheel"
                yield Change((Decision("constraints", f"{name}>={later[0]}", reason, Source.INDEX),))
            if not later or not offers.has_wheels(name, sources[name]):
                continue
            reason = f"no earlier release has a wheel for Python {draft.python}"
            if name in pinned:
                yield Change((Decision("overrides", f"{name}=={later[-1]}", reason, Source.INDEX),))
            else:
                yield Change((Decision("constraints", f"{name}>={later[-1]}", reason, Source.INDEX),))
