"""What packages that compile CUDA code need beside them, and the published wheels that can replace a compilation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import within
from envbuild.folder.pins import Pins
from envbuild.resolve.nvcc import compiling_at_run_time, compiling_tools
from envbuild.resolve.source_builds import holds_cuda
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.solving import Solved, Solving
from envbuild.stack.sonames import wheel_holding

if TYPE_CHECKING:
    from envbuild.resolve.published import Published


class Toolchain(Adviser):
    def improve(self, solved: Solved) -> Iterator[Change]:
        if lacking := self._lacking(solved):
            yield Change(tuple(lacking))

    def report(self, solved: Solved) -> Solved:
        findings = []
        for tool in self._lacking(solved):
            message = f"The requirements do not allow {tool.value}, although {tool.reason}."
            findings.append(Finding("build-toolchain", WARN, message, f"Allow {tool.value}."))
        return solved.reporting(findings)

    def _lacking(self, solved: Solved) -> list[Decision]:
        if "torch" not in solved.pins:
            return []
        return [*self._run_time_tools(solved), *self._toolkit_parts(solved)]

    def _run_time_tools(self, solved: Solved) -> list[Decision]:
        compiling = compiling_at_run_time(solved.request, solved.pins, self.matrix)
        if not compiling:
            return []
        tools = [*self.matrix.extensions.rules.run_time_tools, *compiling_tools(solved.pins, self.matrix)]
        reason = f"{compiling[0]} compiles when it runs"
        return [Decision("packages", tool, reason, Source.RULE) for tool in tools if not _is_met(tool, solved.pins)]

    def _toolkit_parts(self, solved: Solved) -> list[Decision]:
        """torch takes only the parts that it uses, by extras of NVIDIA's metapackage."""
        toolkit, cuda = self.matrix.wheels.metapackage, solved.resolution.plan.stack.cuda
        if toolkit not in solved.pins or solved.dependencies.are_none:
            return []
        lacking = []
        for name in sorted(solved.pins):
            for part in self.matrix.gpu_wheels.traits(name).toolkit_parts:
                if wheel_holding(part, cuda, self.matrix) not in solved.pins:
                    lacking.append(Decision("packages", f"{toolkit}[{part}]", f"{name} loads that part", Source.RULE))
        return lacking


class Prebuilt(Adviser):
    def __init__(self, solving: Solving) -> None:
        super().__init__(solving)
        self._published: list[tuple[Solved, Published]] = []

    def improve(self, solved: Solved) -> Iterator[Change]:
        """To the newest release that has a published wheel, if the requirements allow it on the same stack."""
        from envbuild.resolve.published import Unsuited

        for name in self._compiled(solved):
            try:
                offers = self._published_for(solved).offers(name, solved.kept.pins.get(name))
            except Unsuited:
                continue

            def accepts(candidate: Solved, name: str = name) -> bool:
                return candidate.has_stack_of(solved) and name in candidate.pins

            for release in dict.fromkeys(offer.release for offer in offers):
                if release == solved.pins[name].version:
                    break
                move = Decision("constraints", f"{name}=={release}", "it has a published wheel", Source.INDEX)
                yield Change((move,), accepts=accepts)

    def report(self, solved: Solved) -> Solved:
        """This one also replaces pins, since no index has these wheels."""
        from envbuild.resolve.published import Unsuited

        wheels, notes = {}, []
        for name in self._compiled(solved):
            try:
                published = self._published_for(solved)
                offers = published.offers(name, solved.kept.pins.get(name))
                offer = next((offer for offer in offers if offer.release == solved.pins[name].version), None)
                if not offer:
                    releases = ", ".join(dict.fromkeys(offer.release for offer in offers))
                    raise Unsuited(f"the wheels that suit this stack are of {releases}, which is not allowed")
                wheels[name] = published.pin(offer, solved.pins[name], solved.pins)
                notes.append(f"{name} {offer.version} is a published wheel. Only the audit judges its GPU code.")
            except Unsuited as why:
                notes.append(f"{name} is compiled from source: {why}.")
        return solved._replace(resolution=solved.resolution._replace(pins=solved.pins | wheels)).reporting(notes=notes)

    def _compiled(self, solved: Solved) -> list[str]:
        sources = [pin for pin in solved.pins.values() if pin.sdist and "torch" in solved.pins]
        return [pin.name for pin in sources if holds_cuda(pin.name, pin.sdist, self.solving.resolver)]

    def _published_for(self, solved: Solved) -> "Published":
        from envbuild.resolve.published import Published  # it brings in `requests`

        for earlier, published in self._published:
            if earlier.has_stack_of(solved):
                return published
        published = Published(solved.resolution.plan, solved.resolution.question.glibc, self.solving.resolver)
        self._published.append((solved, published))
        return published


def _is_met(line: str, pins: Pins) -> bool:
    requirement = Requirement(line)
    pin = pins.get(requirement.name)
    return bool(pin and (pin.url or within(pin.version, str(requirement.specifier))))
