"""The mounts of a container for a trial: the person's folders are read-only and aside, and copies take their places."""

import json
import posixpath
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from envbuild.folder.run_settings import HOME, WORKSPACE, Mount
from envbuild.matrix.catalogue import Matrix
from envbuild.suite.trial.caches import cache_folder
from envbuild.suite.trial.records import Cache

_ORIGINALS = "/opt/envbuild-originals"


class Shadows(NamedTuple):
    mounts: list[Mount]  # the only writable ones are caches
    in_memory: list[str]  # the folders that take the copies
    copies: str  # for the suite, which makes them


def caches_in_container(variables: Mapping[str, str], matrix: Matrix) -> tuple[str, ...]:
    variables = {"HOME": HOME, **variables}
    folders = [cache_folder(Cache(row.places), variables, (HOME, WORKSPACE)) for row in matrix.caches]
    return tuple(filter(None, folders))


def looks_like_a_file(mount: Mount) -> bool:
    """Whether a mount's source is a file, judged by its name where it cannot be looked at."""
    return not mount.volume and bool(posixpath.splitext(mount.target)[1])


def shadowed(mounts: Sequence[Mount], caches: Sequence[str], is_file: Callable[[Mount], bool]) -> Shadows:
    writable = sorted((mount for mount in mounts if not mount.read_only), key=lambda mount: mount.target)
    as_they_are = [mount for mount in writable if mount.target in caches]
    copied = [mount for mount in writable if mount not in as_they_are and not is_file(mount)]
    placed = [mount._replace(read_only=mount not in as_they_are) for mount in mounts if mount not in copied]
    copies = []
    for number, mount in enumerate(copied):
        original = f"{_ORIGINALS}/{number}"
        copies.append((original, mount.target))
        placed.append(mount._replace(target=original, read_only=True))
        for cache in caches:
            if not mount.volume and _holder(cache, mounts) == mount:
                rest = cache.removeprefix(mount.target)
                placed.append(Mount(mount.source + rest, original + rest))
    targets = [mount.target for mount in copied]
    outermost = [target for target in targets if not any(target.startswith(f"{other}/") for other in targets)]
    return Shadows(placed, outermost, json.dumps(copies))


def _holder(path: str, mounts: Sequence[Mount]) -> Mount | None:
    holders = [mount for mount in mounts if f"{path}/".startswith(f"{mount.target}/")]
    return max(holders, key=lambda mount: len(mount.target), default=None)
