"""Where downloaded models and compiled kernels are kept. A trial adds to these as a job would."""

from __future__ import annotations

import posixpath
import string
from typing import Iterable, Mapping

from .records import Cache


def cache_folder(cache: Cache, variables: Mapping[str, str], own: Iterable[str]) -> str:
    """The first of its places whose variables are set. Empty if that holds one of the person's `own` folders."""
    for place in cache.places:
        try:
            folder = string.Template(place).substitute({name: value for name, value in variables.items() if value})
        except KeyError:
            continue
        folder = posixpath.normpath(folder)
        holds_more = any(f"{other}/".startswith(f"{folder.rstrip('/')}/") for other in own)
        return folder if posixpath.isabs(folder) and not holds_more else ""
    return ""
