"""Adding the releases that a package's table lacks. Of those that it has, only the last is read again."""

from bisect import bisect_right
from collections.abc import Callable, Sequence

from envbuild.core.versions import version
from envbuild.matrix.name_table import HAS, LACKS, UNTOLD, NameTable, is_change, masked, split_key
from envbuild.matrix.records.names import NamedPackage
from envbuild.measure.names.history import History
from envbuild.measure.names.reader import read_releases
from envbuild.measure.names.release import ReleaseCode
from envbuild.measure.names.things import DROPPED
from envbuild.measure.names.writer import NameChanges


def new_releases(listed: Sequence[str], table: NameTable | None) -> list[str]:
    """A late patch to an older series is not one: a lookup takes it to be like the release before it."""
    return [number for number in listed if not table or version(number) > version(table.releases[-1])]


def extended(
    package: NamedPackage, table: NameTable | None, listed: Sequence[str], read: Callable[[str], ReleaseCode]
) -> NameChanges:
    added = new_releases(listed, table)
    known = table.releases if table else []
    last_known = [number for number in listed if number not in added][-1:]
    releases = read_releases(package, last_known + added, read)
    history = History(package, list(releases.values()))
    changes = NameChanges(known + added, moves=history.moves(), returns=history.returns())
    measured = list(releases)
    like = [max(bisect_right(measured, version(number), key=version) - 1, 0) for number in changes.releases]
    rows = {}
    for owner, by_key in history.rows.items():
        for key, states in by_key.items():
            rows[owner, key] = "".join([states[place] for place in like])
    if table:
        changes.moves, changes.returns = table.moves | changes.moves, table.returns | changes.returns
        for owner, key, states in table.rows():
            now = [_state(release, owner, key) for release in releases.values()]
            rows[owner, key] = states + "".join(now[place] for place in like[len(known) :])
    for owner, key in sorted(rows, key=lambda row: (len(row[0]), "(" in row[1])):  # owners before what they hold
        above = changes.above(owner, key)
        states = masked(rows[owner, key], above)
        if is_change(states, above):
            changes.rows.setdefault(owner, {})[key] = states
    return changes


def _state(release: ReleaseCode, owner: str, key: str) -> str:
    """For a name that an earlier release had."""
    name, keyword = split_key(key)
    thing = release.root
    for part in f"{owner}.{name}".lstrip(".").split("."):
        state = thing.scope.state(part)
        if state != HAS:
            return state.replace(DROPPED, LACKS)
        thing = thing.scope.members[part]()
    if not keyword:
        return HAS
    return thing.keywords.state(keyword) if thing.keywords else UNTOLD
