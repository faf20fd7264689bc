"""What packages that compile CUDA code need beside them, and the published wheels that can replace a compilation."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from packaging.requirements import Requirement

from envbuild.core.decisions import Decision, Source
from envbuild.core.findings import WARN, Finding
from envbuild.core.versions import within
from envbuild.folder.pins import Pins
from envbuild.resolve.nvcc import find_run_time_compilers, list_compile_tools
from envbuild.resolve.source_builds import holds_cuda
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft, Planner
from envbuild.stack.sonames import wheel_holding

if TYPE_CHECKING:
    from envbuild.resolve.published import Published


class Toolchain(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        if lacking := self._lacking(draft):
            yield Change(tuple(lacking))

    def report(self, draft: Draft) -> Draft:
        findings = []
        for tool in self._lacking(draft):
            message = f"The requirements do not allow {tool.value}, although {tool.reason}."
            findings.append(Finding("build-toolchain", WARN, message, f"Allow {tool.value}."))
        return draft.reporting(findings)

    def _lacking(self, draft: Draft) -> list[Decision]:
        if self.matrix.extensions.rules.framework not in draft.pins:
            return []
        return [*self._run_time_tools(draft), *self._toolkit_parts(draft)]

    def _run_time_tools(self, draft: Draft) -> list[Decision]:
        compiling = find_run_time_compilers(draft.request, draft.pins, self.matrix)
        if not compiling:
            return []
        tools = [*self.matrix.extensions.rules.run_time_tools, *list_compile_tools(draft.pins, self.matrix)]
        reason = f"{compiling[0]} compiles when it runs"
        return [Decision("packages", tool, reason, Source.RULE) for tool in tools if not _is_met(tool, draft.pins)]

    def _toolkit_parts(self, draft: Draft) -> list[Decision]:
        """torch takes only the parts that it uses, by extras of NVIDIA's metapackage."""
        toolkit, cuda = self.matrix.wheels.metapackage, draft.resolution.plan.stack.cuda
        if toolkit not in draft.pins or draft.dependencies.are_none:
            return []
        lacking = []
        for name in sorted(draft.pins):
            for part in self.matrix.gpu_wheels.traits(name).toolkit_parts:
                if wheel_holding(part, cuda, self.matrix) not in draft.pins:
                    lacking.append(Decision("packages", f"{toolkit}[{part}]", f"{name} loads that part", Source.RULE))
        return lacking


class Prebuilt(Adviser):
    def __init__(self, planner: Planner) -> None:
        super().__init__(planner)
        self._published: list[tuple[Draft, Published]] = []

    def improve(self, draft: Draft) -> Iterator[Change]:
        """To the newest release that has a published wheel, if the requirements allow it on the same stack."""
        from envbuild.resolve.published import Unsuited

        for name in self._compiled(draft):
            try:
                offers = self._published_for(draft).offers(name, draft.kept.pins.get(name))
            except Unsuited:
                continue

            def accepts(candidate: Draft, name: str = name) -> bool:
                return candidate.has_stack_of(draft) and name in candidate.pins

            for release in dict.fromkeys(offer.release for offer in offers):
                if release == draft.pins[name].version:
                    break
                move = Decision("constraints", f"{name}=={release}", "it has a published wheel", Source.INDEX)
                yield Change((move,), accepts=accepts)

    def report(self, draft: Draft) -> Draft:
        """This one also replaces pins, since no index has these wheels."""
        from envbuild.resolve.published import Unsuited

        wheels, notes = {}, []
        for name in self._compiled(draft):
            try:
                published = self._published_for(draft)
                offers = published.offers(name, draft.kept.pins.get(name))
                offer = next((offer for offer in offers if offer.release == draft.pins[name].version), None)
                if not offer:
                    releases = ", ".join(dict.fromkeys(offer.release for offer in offers))
                    raise Unsuited(f"the wheels that suit this stack are of {releases}, which is not allowed")
                wheels[name] = published.pin(offer, draft.pins[name], draft.pins)
                notes.append(f"{name} {offer.version} is a published wheel. Only the audit judges its GPU code.")
            except Unsuited as why:
                notes.append(f"{name} is compiled from source: {why}.")
        return draft._replace(resolution=draft.resolution._replace(pins=draft.pins | wheels)).reporting(notes=notes)

    def _compiled(self, draft: Draft) -> list[str]:
        if self.matrix.extensions.rules.framework not in draft.pins:
            return []
        sources = [pin for pin in draft.pins.values() if pin.sdist]
        return [pin.name for pin in sources if holds_cuda(pin.name, pin.sdist, self.planner.resolver)]

    def _published_for(self, draft: Draft) -> "Published":
        from envbuild.resolve.published import Published  # it brings in `requests`

        for earlier, published in self._published:
            if earlier.has_stack_of(draft):
                return published
        published = Published(draft.resolution.plan, draft.resolution.question.glibc, self.planner.resolver)
        self._published.append((draft, published))
        return published


def _is_met(line: str, pins: Pins) -> bool:
    requirement = Requirement(line)
    pin = pins.get(requirement.name)
    return bool(pin and (pin.url or within(pin.version, str(requirement.specifier))))
