"""Forbidding writes with Linux's Landlock, which works where namespaces are refused, as in a rented container."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from typing import Sequence

from ..namespaces import O_PATH

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on every CPU
_GET_VERSION, _PATH_BENEATH, _SET_NO_NEW_PRIVS = 1, 1, 38
# By the version that brought them: writing, removing and making files; moving them between folders; truncating.
_RIGHTS = {1: 0x1FF2, 2: 0x2000, 3: 0x4000}


def _system_call(number: int, *arguments: object) -> int:
    words = [ctypes.c_long(word) if isinstance(word, int) else word for word in (number, *arguments)]
    result = int(ctypes.CDLL(None, use_errno=True).syscall(*words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def version() -> int:
    """0 if this machine has none."""
    try:
        return _system_call(_CREATE_RULESET, None, 0, _GET_VERSION) if sys.platform == "linux" else 0
    except OSError:
        return 0


def restrict(writable: Sequence[str]) -> None:
    """From now on, this process and its children can change files only below these folders."""
    known = version()
    rights = sum(mask for since, mask in _RIGHTS.items() if since <= known)
    ruleset = _system_call(_CREATE_RULESET, struct.pack("Q", rights), 8, 0)
    for folder in filter(os.path.isdir, writable):
        descriptor = os.open(folder, O_PATH)
        _system_call(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, descriptor), 0)
        os.close(descriptor)
    ctypes.CDLL(None).prctl(_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
    _system_call(_RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)
