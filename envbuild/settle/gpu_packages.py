"""Holding each GPU package to a release that fits the stack, and naming those that do not."""

from collections.abc import Iterator
from functools import partial

from envbuild.core.decisions import Decision, Source, package_of
from envbuild.core.findings import WARN, Finding
from envbuild.core.locked_plan import Held
from envbuild.core.versions import version
from envbuild.folder.pins import Pin, Pins
from envbuild.resolve.addons import LockedAddon, find_unjudged, list_addons, release_of
from envbuild.resolve.clashes import report_clashes
from envbuild.settle.loop import Adviser, Change
from envbuild.settle.planner import Draft
from envbuild.stack.request import CONFIG


class GpuPackages(Adviser):
    def improve(self, draft: Draft) -> Iterator[Change]:
        for addon in self._addons(draft):
            if addon.fits or not addon.alternatives:
                continue
            name, hold = addon.pin.name, hold_to_fit(addon)
            holds = [earlier for earlier in draft.request.decided("constraints") if earlier.source is Source.GPU]
            outdated = tuple(earlier for earlier in holds if earlier.package == name and earlier.value != hold.value)
            yield Change((hold,), outdated, partial(_leaves_its_users, addon.pin, draft))

    def report(self, draft: Draft) -> Draft:
        """The framework still trains, so a package that does not fit is a warning."""
        if draft.dependencies.are_none:
            return draft
        addons, findings, held, notes = self._addons(draft), [], [], []
        unfit_rows = [row for addon in addons if not addon.fits for row in addon.rows]
        explained = {name for row in unfit_rows for name in row.requires}
        for addon in addons:
            if addon.fits:
                findings += addon.findings
                held += _held(addon)
            elif not (addon.pin.name in explained and any(row.empty for row in addon.rows)):
                findings.append(_warning(addon, dated=bool(draft.request.date)))
        if unread := find_unjudged(draft.resolution, self.matrix):
            listed = ", ".join(f"{pin.name} {pin.version}".strip() for pin in unread)
            notes.append(
                f"Unjudged, since no row covers the wheel: {listed}. `envbuild make --measure` reads such wheels."
            )
        findings += report_clashes(draft.pins, addons, self.planner.resolver)
        of_the_stack = {rule.package for rule in draft.resolution.plan.held}
        return draft.reporting(
            findings, [hold for hold in held if package_of(hold.requirement) not in of_the_stack], notes
        )

    def _addons(self, draft: Draft) -> list[LockedAddon]:
        if draft.dependencies.are_none:  # a framework alone needs none of these rows
            return []
        return list_addons(draft.resolution, draft.dependencies, self.matrix)


def hold_to_fit(addon: LockedAddon) -> Decision:
    reason = addon.findings[0].message.removesuffix(".")
    return Decision("constraints", addon.releases.admitting(addon.alternatives), reason, Source.GPU)


def _leaves_its_users(pin: Pin, draft: Draft, candidate: Draft) -> bool:
    """Going back for one package's sake must not take along the stack, or the packages that it only serves."""
    users = _requiring(pin, draft.pins)
    return candidate.has_stack_of(draft) and all(
        candidate.releases.get(user.name, "") == user.version for user in users
    )


def _requiring(pin: Pin, pins: Pins) -> list[Pin]:
    """The packages that require it, directly or through others."""
    found: Pins = {}
    waiting = list(pin.via)
    while waiting:
        name = waiting.pop()
        if name in pins and name not in found and name != pin.name:
            found[name] = pins[name]
            waiting += pins[name].via
    return list(found.values())


def _held(addon: LockedAddon) -> list[Held]:
    offered = addon.releases.offered(addon.versions)
    fitting = addon.releases.fitting(addon.versions)
    if addon.is_pinned or not addon.pin.version or not fitting or offered[0] == fitting[0]:
        return []
    locked, newest = version(addon.pin.version), version(fitting[0])
    if locked == newest or (addon.is_direct and locked < newest):
        first_unfit = offered[offered.index(fitting[0]) - 1]
        reason = addon.releases.judge(first_unfit)[0].message.removesuffix(".")
        return [Held(f"{addon.pin.name}<={fitting[0]}", reason)]
    return []


def _warning(addon: LockedAddon, dated: bool) -> Finding:
    finding, release = addon.findings[0], release_of(addon.pin, addon.rows)
    message, fix = finding.message, [addon.releases.way_out(release), finding.fix]
    if not addon.is_direct and addon.pin.via:
        message += f" It is locked for {', '.join(addon.pin.via)}."
    if (dated or not addon.is_direct) and addon.releases.nearest(release):
        fix.insert(1, f"To take it whatever else limits it, add that to `overrides` in {CONFIG}.")
    return Finding(finding.cause, WARN, message, " ".join(filter(None, fix)))
