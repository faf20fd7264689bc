"""The names that differ between releases, under every path by which people reach them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from envbuild.matrix.name_table import HAS, LACKS, UNTOLD, masked
from envbuild.matrix.records.names import NamedPackage
from envbuild.measure.names.callables import ClassThing, Function
from envbuild.measure.names.release import Module, ReleaseCode
from envbuild.measure.names.things import DROPPED, OPAQUE, Keywords, Scope, Thing

Things = tuple[Thing | None, ...]  # one for each release
_DEEPEST = 7
_NOT_THERE = " "


class ClassMember(NamedTuple):
    name: str
    states: str  # one character for each release
    things: Things
    holders: Things  # of the names below it: a submodule, where a function of the same name hides it
    keywords: dict[str, str]


class NameSite(NamedTuple):
    path: str
    member: ClassMember


class History:
    """`rows` gives the states of each name that changed, by its owner: `rows["PIL.Image"]["ANTIALIAS"]`."""

    def __init__(self, package: NamedPackage, releases: Sequence[ReleaseCode]) -> None:
        self._package = package
        self._members: dict[Things, list[ClassMember]] = {}
        self._places: dict[str, list[NameSite]] = defaultdict(list)
        self.rows: dict[str, dict[str, str]] = defaultdict(dict)
        self.differ = False  # whether any name changed, if only to or from untold
        self._visit("", tuple(release.root for release in releases), HAS * len(releases), ())

    def _visit(self, owner: str, things: Things, owner_states: str, parents: tuple[Things, ...]) -> None:
        if things not in self._members:
            self._members[things] = list(_members(things))
        in_module = any(isinstance(thing, Module) for thing in things)
        for member in self._members[things]:
            path = f"{owner}.{member.name}".lstrip(".")
            if member.name.startswith("_") and not re.fullmatch(self._package.private, path):
                continue
            if re.fullmatch(self._package.omitted, path):
                continue
            states = self._record(owner, member.name, member.states, owner_states)
            for keyword, keyword_states in member.keywords.items():
                self._record(owner, f"{member.name}({keyword})", keyword_states, states)
            if in_module:
                self._places[member.name].append(NameSite(path, member))
            if (in_module or not owner) and self._is_entered(path, member, things, parents):
                self._visit(path, member.holders, states, (*parents, things))

    def _record(self, owner: str, key: str, states: str, owner_states: str) -> str:
        """The states as a lookup will give them: those of its owner, unless it has a row of its own."""
        own = set(states) - {_NOT_THERE}
        self.differ |= len(own) > 1
        if not {HAS, LACKS} <= own:
            return owner_states
        states = masked(states.replace(_NOT_THERE, UNTOLD), owner_states)
        self.rows[owner][key] = states
        return states

    def _is_entered(self, path: str, member: ClassMember, owners: Things, parents: tuple[Things, ...]) -> bool:
        """A module that is only imported into another is listed under its own path, if people can use that."""
        if len(parents) == _DEEPEST or member.holders in parents or self._is_unlisted(path):
            return False
        for owner, thing in zip(owners, member.holders, strict=True):
            if isinstance(thing, ClassThing):
                return True
            if isinstance(thing, Module):
                if not isinstance(owner, Module) or owner.submodules.get(member.name) is thing:
                    return True
                is_hidden = "._" in thing.name or any(map(self._is_unlisted, _with_parents(thing.name)))
                if "." in thing.name and (len(parents) == 1 or (is_hidden and owner.submodules)):
                    return True
        return False

    def _is_unlisted(self, path: str) -> bool:
        return bool(self._package.unlisted and re.fullmatch(self._package.unlisted, path))

    def moves(self) -> dict[str, str]:
        """For each name that went for good, the shortest path that then led to the same thing."""
        moves = {}
        for name, places in self._places.items():
            if len(places) < 2:
                continue
            for path, member in places:
                states = self.rows.get(path.rpartition(".")[0], {}).get(name, "")
                gone = states.find(LACKS, states.rfind(HAS))
                if not states or gone < 0:
                    continue
                there = [place for place in places if place.member.states[gone] == HAS]
                there.sort(key=lambda place: (place.member.states[-1] != HAS, place.path.count("."), place.path))
                if new := next((place for place in there if _is_same(member, place.member, gone)), None):
                    moves[path] = new.path
        return moves

    def returns(self) -> dict[str, str]:
        """The class that each function is annotated to return in its last release, if that class lost a name."""
        places = sorted((place for places in self._places.values() for place in places), key=lambda place: place.path)
        paths: dict[Thing | None, str] = {}
        for path, member in sorted(places, key=lambda place: place.path.count("."), reverse=True):
            if any(states.rstrip(UNTOLD).endswith(LACKS) for states in self.rows.get(path, {}).values()):
                paths.update(dict.fromkeys(member.things, path))
        returns = {}
        for path, member in places:
            function = next(filter(None, reversed(member.things)))
            if isinstance(function, Function) and function.signature.returns:
                result = function.module.find(function.signature.returns)
                if isinstance(result, ClassThing) and result in paths:
                    returns[path] = paths[result]
        return returns


def _with_parents(path: str) -> list[str]:
    parts = path.split(".")
    return [".".join(parts[:length]) for length in range(2, len(parts) + 1)]


def _members(owners: Things) -> Iterator[ClassMember]:
    scopes = [owner.scope if owner else None for owner in owners]
    in_module = any(isinstance(owner, Module) for owner in owners)
    private_prefix = "__" if in_module else "_"
    offered = set().union(*(scope.offered for scope in scopes if scope))
    for name in sorted(offered):
        if name.startswith(private_prefix) or not name.isidentifier():
            continue
        states = _states_of(name, scopes)
        if HAS not in states:
            continue
        things = tuple([_look_up(name, scope) for scope in scopes])
        if DROPPED in states:
            states = _decided(states, is_new_source=in_module and things[states.index(HAS)] is not OPAQUE)
        holders = things
        if in_module and any(name in owner.submodules for owner in owners if isinstance(owner, Module)):
            holders = tuple(_holder(owner, name, thing) for owner, thing in zip(owners, things, strict=True))
        yield ClassMember(name, states, things, holders, _keywords(things))


def _states_of(name: str, holders: Sequence[Scope | Keywords | None]) -> str:
    return "".join([holder.state(name) if holder else _NOT_THERE for holder in holders])


def _look_up(name: str, scope: Scope | None) -> Thing | None:
    if scope and name in scope.members:
        return scope.members[name]()
    return None


def _decided(states: str, is_new_source: bool) -> str:
    """What something trusted drops is gone. What it gains is new only if it is Python code, and not just a stub."""
    first, last = states.index(HAS), states.rindex(HAS)
    before, during, after = states[:first], states[first:last], states[last:]
    at_first = LACKS if is_new_source else UNTOLD
    return before.replace(DROPPED, at_first) + during.replace(DROPPED, UNTOLD) + after.replace(DROPPED, LACKS)


def _holder(owner: Thing | None, name: str, thing: Thing | None) -> Thing | None:
    if isinstance(thing, Function) and isinstance(owner, Module):
        return owner.submodules.get(name, thing)
    return thing


def _keywords(things: Things) -> dict[str, str]:
    signatures = [thing.keywords if thing else None for thing in things]
    known = {signature.names for signature in signatures if signature}
    if len(known) < 2:
        return {}
    changed = {}
    for keyword in sorted(frozenset.union(*known) - frozenset.intersection(*known)):
        if not keyword.startswith("_"):
            changed[keyword] = _states_of(keyword, signatures)
    return changed


def _is_same(old: ClassMember, new: ClassMember, gone: int) -> bool:
    """Whether both names once stood for one object, or the new one has most of what the old one had."""
    earlier = zip(old.things[:gone], new.things, strict=False)
    if any(before is also and before not in (None, OPAQUE) for before, also in earlier):
        return True
    if new.things[old.states.index(HAS)]:  # they were there side by side, as two things
        return False
    after = new.things[gone]
    before = next((thing for thing in reversed(old.things[:gone]) if thing and _parts(thing)), None)
    if before is None or after is None or type(before) is not type(after):
        return False
    had, has = _parts(before), _parts(after)
    return len(had & has) >= max(2, 0.7 * len(had | has))


def _parts(thing: Thing) -> set[str]:
    keywords = thing.keywords.names if thing.keywords else frozenset()
    own = thing.definition.members if isinstance(thing, ClassThing) else thing.scope.offered
    return {name for name in (*own, *keywords) if not name.startswith("_")}
