"""Where each of a project's packages may come from, by its indexes, pages of links, folders and locks."""

import hashlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from envbuild.core.errors import BadInput, Unknown
from envbuild.core.secrets import redact
from envbuild.matrix.catalogue import Matrix
from envbuild.projects.normalise import Dependencies
from envbuild.projects.project import Sourced
from envbuild.resolve.origins import refuse_strays
from envbuild.resolve.resolve_input import ResolveInput
from envbuild.resolve.resolver import Resolver
from envbuild.resolve.uv import Uv
from envbuild.world.files import read_text
from envbuild.world.settings import Folder, local_path
from envbuild.world.wheel_names import Link


def add_package_sources(question: ResolveInput, dependencies: Dependencies, resolver: Resolver) -> ResolveInput:
    """Where a project spells out the default index, this machine's mirror of that stands in."""
    uv = resolver.uv
    first, last = dependencies.indexes, dependencies.last_indexes
    replaces_default = dependencies.replaces_default and not any(map(uv.is_default, (*first, *last)))
    if replaces_default:
        first, last = (*first, *last), ()
    for place, url in enumerate(first):
        if uv.is_default(url):
            first, last = first[:place], (*first[place:], *last)
            break
    last = tuple(url for url in last if not uv.is_default(url))
    question = question.plus(pages=map(redact, uv.settings.pages))
    sourced = [*_drop_mirrors(dependencies.sourced, resolver), *_bind_to_pages(question.pages, resolver)]
    if not (first or last or question.pages or uv.settings.extra_indexes):  # then nothing else could supply them
        sourced = [source for source in sourced if source.place]
    question = question._replace(
        indexes=first, last_indexes=last, sourced=tuple(sourced), replaces_default=replaces_default
    )
    # Now, and not only at the end: uv runs a source package's setup.py to learn what it requires.
    direct = [line.name for line in dependencies.packages if not (line.requirement.url or line.requirement.marker)]
    require_none_in_folders(direct, dependencies, resolver)
    if replaces_default:
        _require_on_its_indexes(question, direct, resolver)
    return question


def _is_of_the_stack(name: str, matrix: Matrix) -> bool:
    companions = [
        part for framework in matrix.framework_names for part in matrix.framework(framework).traits.companions
    ]
    is_a_build = matrix.packages.is_framework(name) or matrix.packages.is_pinned_by_framework(name)
    return is_a_build or name in matrix.families or name in (*companions, "pip")


def _drop_mirrors(sourced: Iterable[Sourced], resolver: Resolver) -> list[Sourced]:
    """A package whose locked file the default index serves too is that index's package."""
    uv, matrix = resolver.uv, resolver.matrix
    sources = []
    for source in sourced:
        if source.url and uv.is_default(source.url):
            sources.append(source._replace(url=""))
        else:
            sources.append(source)
    unsure = [source for source in sources if source.files or (source.url and source.unless_public)]
    unsure_names = {source.name for source in unsure}
    listings = uv.index().listings(unsure_names) if unsure else {}
    for source in unsure:
        if _has_locked_file(listings[source.name], source):
            sources[sources.index(source)] = Sourced(source.name, "", source.origin, marker=source.marker)
        elif source.files and source.name in matrix.framework_names and _is_for_linux(source.files):
            message = f"{source.origin} takes {source.name} from {source.place}, which is no build that envbuild knows."
            fix = "If that is a mirror of its makers' index, name it with --framework-index. If not, pin a release."
            raise BadInput(message, fix)
    return [source for source in sources if not source.files or _is_for_linux(source.files)]


def _has_locked_file(links: Collection[Link], source: Sourced) -> bool:
    if any(f"sha256:{link.sha256}" in source.unless_public for link in links):
        return True
    urls = {link.url for link in links}
    return any(file.url in urls for file in source.files)


def _is_for_linux(files: Iterable[Link]) -> bool:
    return any(
        not file.filename.endswith(".whl") or "linux" in file.filename or "-any." in file.filename for file in files
    )


def _bind_to_pages(pages: Iterable[str], resolver: Resolver) -> list[Sourced]:
    """uv would take the highest release of a page and an index together, so a page's own packages are bound to it."""
    uv, bound = resolver.uv, []
    for page in pages:
        files: dict[str, list[Link]] = {}
        for link in uv.index_at(page).page(page):
            if link.release and not _is_of_the_stack(link.package, resolver.matrix):
                files.setdefault(link.package, []).append(link)
        for name, public in uv.index().listings(files).items():
            if not all(_is_public(file, public) for file in files[name]):
                bound.append(Sourced(name, page, f"--find-links {page}", is_page=True))
    return bound


def _is_public(file: Link, public: list[Link]) -> bool:
    """Whether it is a copy of a public file, or a wheel that was built from a public source archive."""
    if same_name := [link for link in public if link.filename == file.filename]:
        return bool(file.sha256) and same_name[0].sha256 == file.sha256
    sources = [link.release for link in public if not link.filename.endswith(".whl")]
    return file.filename.endswith(".whl") and file.release.partition("+")[0] in sources


def _require_on_its_indexes(question: ResolveInput, direct: list[str], resolver: Resolver) -> None:
    uv, bound = resolver.uv, {source.name for source in question.sourced}
    on_pages = {link.package for page in question.pages for link in uv.index_at(page).page(page)}
    lacking = {name for name in direct if not _is_of_the_stack(name, resolver.matrix)} - bound - on_pages
    for url in (*question.indexes, *uv.settings.extra_indexes):
        lacking -= {name for name, links in uv.index_at(url).listings(lacking).items() if links}
    refuse_strays(list(lacking))


def require_none_in_folders(names: Collection[str], dependencies: Dependencies, resolver: Resolver) -> None:
    """A lock cannot name a file on this machine. If one is not public, the index's package of that name is another."""
    uv, bound = resolver.uv, {source.name for source in dependencies.sourced}
    names = [name for name in names if name not in bound and not _is_of_the_stack(name, resolver.matrix)]
    if not names:
        return
    for folder in (*dependencies.folders, *uv.settings.folders):
        held = {name: files for name in names if (files := _list_files(folder, name))}
        for name, public in uv.index().listings(held).items():
            own = [file for file in held[name] if not _is_public(_add_hash(file), public)]
            if own and not (folder in uv.settings.folders and folder.is_index and _is_a_cache(own, uv)):
                message = f"{own[0].filename} is in {folder.path}, which {folder.origin} names."
                message += f" A lock cannot hold a file of this machine, and no other {name} will be taken for it."
                fix = (
                    f"Serve that folder over http, or require `{name} @ URL`. For the public {name}, drop that setting."
                )
                raise BadInput(message, fix)


def _is_a_cache(files: list[Link], uv: Uv) -> bool:
    """A machine's own index can hold copies of the public one's files that the default index, a mirror, lacks."""
    with suppress(Unknown):
        public = uv.index_at(uv.public_index).links(files[0].package)
        return all(_is_public(_add_hash(file), public) for file in files)
    return True  # nothing shows that they are not


def _list_files(folder: Folder, name: str) -> list[Link]:
    from envbuild.world.index import links_on

    place = folder.path / name if folder.is_index else folder.path
    page = place if place.is_file() else place / "index.html"
    if text := read_text(page):
        links = links_on(text, page.as_uri())
    else:
        links = [Link(path.name, path.as_uri()) for path in sorted(place.glob("*"))]
    return [link for link in links if link.release and link.package == name]


def _add_hash(file: Link) -> Link:
    path = Path(local_path(file.url))
    if file.sha256 or not path.is_file():
        return file
    return file._replace(sha256=hashlib.sha256(path.read_bytes()).hexdigest())
