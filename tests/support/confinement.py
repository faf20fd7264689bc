"""Being root, an ordinary user, or on a machine that has no confinement."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

needs_confinement = pytest.mark.skipif(
    subprocess.call("unshare --map-user=4242 -mpf --mount-proc true", shell=True, stderr=subprocess.DEVNULL) != 0,
    reason="needs user namespaces",
)

# A seccomp filter under which unshare(2) is not permitted, as in a container with Docker's defaults.
_REFUSING = """
import ctypes, os, platform, struct, sys
unshare = {"x86_64": 272, "aarch64": 97}[platform.machine()]
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, unshare), (6, 0, 0, 0x50001), (6, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
libc = ctypes.CDLL(None)
assert libc.prctl(38, 1, 0, 0, 0) == 0
assert libc.prctl(22, 2, struct.pack("HP", len(rules), ctypes.addressof(program))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""

# What goes before a command. The user of a user namespace has no capabilities, and still owns the tests' files.
AS = {
    "root": [] if os.geteuid() == 0 else ["unshare", "--map-root-user"],
    "user": ["unshare", "--map-user=4242", "--map-group=4242"] if os.geteuid() == 0 else [],
    "unconfined": [sys.executable, "-c", _REFUSING],
}


def contents(*folders, without=()):
    """Each path's mode and bytes."""
    found = {}
    for path in (path for folder in folders for path in Path(folder).rglob("*")):
        if set(without).isdisjoint(path.parts):
            data = os.fsencode(os.readlink(path)) if path.is_symlink() else path.is_file() and path.read_bytes()
            found[str(path)] = (path.lstat().st_mode, hashlib.sha256(data or b"").hexdigest())
    return found
