"""Where a lock's packages come from: the lines that lead an installer there, and the check against the project."""

from collections.abc import Iterable

from envbuild.core.errors import Failed
from envbuild.folder.pins import Pin, Pins, needed_by
from envbuild.resolve.resolve_input import ResolveInput

MOST_NAMED = 8


def index_lines(question: ResolveInput, pins: Iterable[Pin]) -> tuple[str, ...]:
    """An installer asks an extra index for every package. One that may not supply every package is named by pages."""
    sources, pages = question.sources(), list(question.pages)
    first = [url.rstrip("/") for url in question.indexes]
    bound = [sourced.url for sourced in sources.values() if not sourced.files]
    limited = {url.rstrip("/") for url in (*question.last_indexes, *bound)}
    default_is_bound = "" in limited
    used = set()
    for pin in sorted(pins):
        source = sources.get(pin.name)
        if pin.url or not pin.source or pin.source in (page.rstrip("/") for page in question.pages):
            continue
        if source and source.is_page:
            pages.append(source.url)
        elif source or default_is_bound or (pin.source in limited and pin.source not in first):
            pages.append(f"{pin.source}/{pin.name}/")
        else:
            used.add(pin.source)
    indexes = [url for url in first if url in used] + sorted(used.difference(first))
    lines = [f"--extra-index-url {url}" for url in indexes]
    lines += [f"--find-links {url}" for url in dict.fromkeys(pages)]
    return tuple(lines)


def require_as_stated(question: ResolveInput, resolved: Pins, locked: Pins, added: Iterable[str]) -> None:
    """The last check of a lock. `resolved` holds the hashes of each release's files, and `locked` those to install.

    `added` are the packages that the stack requires. Those and theirs may come from the default index.
    """
    sources = question.sources()
    for name, pin in resolved.items():
        source = sources.get(name)
        if source and not pin.url and pin.source != source.place.rstrip("/"):
            message = f"{source.origin} takes {name} from {source.place or 'the default index'}, and it was found"
            raise Failed("other-index", f"{message} at {pin.source or 'the default index'}.", "Name one source for it.")
        _require_its_hashes(pin, locked[name], question)
    if question.replaces_default:
        excused = {*needed_by(resolved, added), *sources}
        refuse_strays([name for name, pin in resolved.items() if not (pin.source or pin.url or name in excused)])


def _require_its_hashes(release: Pin, locked: Pin, question: ResolveInput) -> None:
    """A project that was locked for another system lists no file for this one. All that it does list must be there."""
    lines = question.accepted(release)
    accepted = {digest for line in lines for digest in line.hashes}
    if not accepted or accepted.intersection(locked.hashes) or accepted <= set(release.hashes):
        return
    place = release.url or release.source or "The default index"
    message = f"{place} serves another {release.name} {release.version}".strip()
    fix = "Check that index, and name the right one in the project. If the new file is right, lock the project again."
    raise Failed("hash-mismatch", f"{message} than {lines[0].origin} gives the hash of.", fix)


def refuse_strays(strays: list[str]) -> None:
    if not strays:
        return
    names = ", ".join(sorted(strays)[:MOST_NAMED])
    if len(strays) > MOST_NAMED:
        names += f" and {len(strays) - MOST_NAMED} more"
    message = f"The project replaces the default index with one that lacks {names}."
    fix = "Check its address and your login. If the public packages are meant, list that index as an extra one."
    raise Failed("other-index", message, fix)
