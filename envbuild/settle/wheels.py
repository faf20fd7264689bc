"""Keeping a whole project off source archives that are too old for its Python to build."""

from collections.abc import Iterator

from packaging.requirements import Requirement

from envbuild.core.decisions import Decision, Source, package_of
from envbuild.core.versions import version, within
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
        limited.update(pin.name for pin in dependencies.locked)
        free = {line.name for line in dependencies.packages} - limited
        pinned = {line.name for line in dependencies.packages if line.exact and line.source is Source.PROJECT}
        for name in sorted(sources, key=lambda name: name not in free):
            with_wheels = offers.with_wheels(name, draft.python)
            later = [release for release in with_wheels if version(release) > version(sources[name])]
            if later and name in free and _is_admitted(name, later[0], draft):
                reason = f"it would fall back to {sources[name]}, which has no wheel"
                yield Change((Decision("constraints", f"{name}>={later[0]}", reason, Source.INDEX),))
            if not later or not offers.has_wheels(name, sources[name]):
                continue
            reason = f"no earlier release has a wheel for Python {draft.python}"
            if name in pinned:
                yield Change((Decision("overrides", f"{name}=={later[-1]}", reason, Source.INDEX),))
            else:
                yield Change((Decision("constraints", f"{name}>={later[-1]}", reason, Source.INDEX),))


def _is_admitted(name: str, release: str, draft: Draft) -> bool:
    """By the locked packages that require it. One that asks for the old release would be driven back by a floor."""
    ranges = [line for pin in draft.pins.values() for line in pin.ranges if package_of(line) == name]
    return all(within(release, str(Requirement(line).specifier)) for line in ranges)
