"""namespaces.py PLAN ERRORS COMMAND...: run a command in new Linux namespaces, with the mounts that PLAN lists.

PLAN is a JSON file that confinement.py writes. If the command cannot be started, the reason goes to the descriptor
ERRORS. This runs by itself, so it imports nothing of envbuild.
"""

from __future__ import annotations

import contextlib
import ctypes
import errno
import json
import os
import re
import socket
import struct
import subprocess
import sys
from typing import Any, NamedTuple

# What a path shows to the command.
EMPTY = "empty"  # a new folder in memory
LAYERED = "layered"  # the machine's folder, under a layer that takes the writes
READ_ONLY = "read-only"
WRITABLE = "writable"
DEVICE = "device"
UNREADABLE = "unreadable"  # a file that cannot be opened
BLANK = "blank"  # a file with nothing in it
LINK = "link"

O_PATH = 0o10000000  # which `os` lacks in a Python that was built for an old glibc, as conda's are
_NEWNS, _NEWIPC, _NEWUSER, _NEWPID, _NEWNET = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_RDONLY, _NOSUID, _NODEV, _NOEXEC, _REMOUNT, _BIND, _REC, _PRIVATE = 1, 2, 4, 8, 32, 0x1000, 0x4000, 0x40000
_SET_PDEATHSIG, _CAPBSET_DROP, _SET_NO_NEW_PRIVS = 1, 24, 38
_CAP_DAC_OVERRIDE, _CAP_FOWNER, _CAPABILITY_VERSION = 1, 3, 0x20080522
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 1


class NamespaceMount(NamedTuple):
    path: str
    kind: str
    source: str = ""  # a link's text, or the folder that holds a layer in `upper`


def call(function: str, *arguments: object) -> None:
    words = [ctypes.c_ulong(word) if isinstance(word, int) else word for word in arguments]
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*words):
        raise OSError(ctypes.get_errno(), f"{function}: {os.strerror(ctypes.get_errno())}")


def _mount(source: str, target: str, flags: int, system: str = "", options: str = "") -> None:
    try:
        call("mount", os.fsencode(source), os.fsencode(target), system.encode(), flags, options.encode() or None)
    except OSError as error:
        raise OSError(error.errno, error.strerror, target) from None


def _mount_points() -> dict[str, list[str]]:
    """The options of the topmost mount at each path."""
    points = {}
    with open("/proc/self/mountinfo", "rb") as table:
        for line in table:
            path, options = line.split(b" ")[4:6]
            path = re.sub(rb"\\([0-7]{3})", lambda escape: bytes([int(escape[1], 8)]), path)
            points[os.fsdecode(path)] = options.decode().split(",")
    return points


class FileSystem:
    """Mounts over the machine's own tree. Sources are held by descriptor, since other mounts cover their paths."""

    def __init__(self, mounts: list[NamespaceMount], room: str) -> None:
        self._in_memory = f"size={room},mode=755"
        _mount("none", "/", _REC | _PRIVATE)  # first, so that nothing here reaches the machine's mounts
        self._mounts, self._before = mounts, list(_mount_points())
        self._descriptors: list[int] = []
        self._writable, self._devices = {"/proc"}, {"/dev/pts"}
        self._null = self._hold("/dev/null")
        shown = [mount for mount in mounts if mount.kind in (LAYERED, READ_ONLY, WRITABLE, DEVICE)]
        self._held = {path: self._hold(path) for mount in shown for path in (mount.path, mount.source) if path}
        _mount("tmpfs", "/dev", 0, "tmpfs", self._in_memory)  # the command's own /dev covers it
        self._layers = self._hold("/dev")
        os.mknod(f"{self._layers}/blank", 0o444)

    def build(self) -> None:
        for mount in self._mounts:
            self._add(mount)
        os.makedirs("/dev/pts", exist_ok=True)
        _mount("devpts", "/dev/pts", 0, "devpts", "newinstance,ptmxmode=0666")
        self._own_proc()
        for descriptor in self._descriptors:
            os.close(descriptor)
        self._make_read_only()

    def _hold(self, path: str) -> str:
        self._descriptors.append(os.open(path, O_PATH))
        return f"/proc/self/fd/{self._descriptors[-1]}"

    def _add(self, mount: NamespaceMount) -> None:
        path, kind = mount.path, mount.kind
        if kind == LINK:
            if not os.path.lexists(path):
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.symlink(mount.source, path)
        elif kind in (UNREADABLE, BLANK):
            if os.path.exists(path):  # a device cannot be opened on a `nodev` mount, even by root
                cover = self._null if kind == UNREADABLE else f"{self._layers}/blank"
                _mount(cover, path, _BIND)
        elif kind == EMPTY:
            self._empty(path)
        elif kind == LAYERED and mount.source:
            self._layer_on_disk(self._held[path], path, self._held[mount.source])
        elif kind == LAYERED:
            self._layer(self._held[path], path)
        else:
            self._bind(self._held[path], path)
            if kind == WRITABLE:
                self._writable.add(path)
            if kind == DEVICE:
                self._devices.add(path)

    def _empty(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)
        _mount("tmpfs", path, _NOSUID | _NODEV, "tmpfs", self._in_memory)
        self._writable.add(path)

    def _bind(self, source: str, path: str) -> None:
        if not os.path.exists(path):
            if os.path.isdir(source):
                os.makedirs(path, exist_ok=True)
            else:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                os.mknod(path, 0o600)
        _mount(source, path, _BIND | _REC)
        self._writable.discard(path)

    def _holds_mounts(self, path: str) -> bool:
        """An overlay does not show the mounts below its folder."""
        return any(point.startswith(f"{path}/") for point in self._before)

    def _layer(self, source: str, path: str) -> None:
        if not os.path.isdir(source):
            self._bind(source, path)
        elif self._holds_mounts(path):
            self._empty(path)
            for entry in os.scandir(source):
                if entry.is_symlink():
                    os.symlink(os.readlink(entry.path), f"{path}/{entry.name}")
                else:
                    self._layer(entry.path, f"{path}/{entry.name}")
        else:
            layer = f"{self._layers}/{len(os.listdir(self._layers))}"
            os.makedirs(f"{layer}/upper")
            if not self._overlay(source, path, layer):
                self._bind(source, path)

    def _layer_on_disk(self, source: str, path: str, layer: str) -> None:
        """Where it cannot lie over the folder, the layer takes the folder's place."""
        if self._holds_mounts(path) or not self._overlay(source, path, layer):
            self._bind(f"{layer}/upper", path)
            self._writable.add(path)

    def _overlay(self, source: str, path: str, layer: str) -> bool:
        """False where it is refused: before Linux 5.11 for all but root, and on some file systems."""
        os.makedirs(path, exist_ok=True)
        os.makedirs(f"{layer}/work", exist_ok=True)
        options = f"lowerdir={self._hold(source)},upperdir={layer}/upper,workdir={layer}/work,userxattr"
        try:
            _mount("overlay", path, _NOSUID | _NODEV, "overlay", options)
        except OSError:
            return False
        finally:
            os.close(self._descriptors.pop())
        self._writable.add(path)
        return True

    def _own_proc(self) -> None:
        """Only the processes' own entries stay writable: root needs no capability to change the kernel's settings."""
        _mount("proc", "/proc", _NOSUID | _NODEV | _NOEXEC, "proc")
        for entry in os.scandir("/proc"):
            if not entry.name.isdigit() and not entry.is_symlink():
                _mount(entry.path, entry.path, _BIND)

    def _make_read_only(self) -> None:
        for path, options in _mount_points().items():
            if path in self._writable:
                continue
            flags = _REMOUNT | _BIND | _RDONLY | _NOSUID
            if path not in self._devices or "nodev" in options:
                flags |= _NODEV
            if "noexec" in options:
                flags |= _NOEXEC
            try:
                _mount("none", path, flags)
            except OSError as error:
                # These mean that the mount is covered or closed to this user, so the command cannot reach it either.
                if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.EINVAL, errno.EACCES) or path == "/":
                    raise


def _unshare(network: bool) -> None:
    flags = _NEWNS | _NEWIPC | _NEWPID
    if not network:
        flags |= _NEWNET
    user, group = os.geteuid(), os.getegid()
    if user == 0:  # in a user namespace, root could not read a project that belongs to someone else
        with contextlib.suppress(PermissionError):
            call("unshare", flags)
            return
    call("unshare", flags | _NEWUSER)
    for name, text in (("setgroups", "deny"), ("uid_map", f"{user} {user} 1"), ("gid_map", f"{group} {group} 1")):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)


def _start_loopback() -> None:
    with socket.socket() as handle:
        call("ioctl", handle.fileno(), _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def _drop_capabilities() -> None:
    """Root keeps only the two that pass over a file's permissions, so it cannot undo a mount."""
    kept = (_CAP_DAC_OVERRIDE, _CAP_FOWNER) if os.geteuid() == 0 else ()
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in set(range(int(last.read()) + 1)).difference(kept):
            call("prctl", _CAPBSET_DROP, capability, 0, 0, 0)
    mask = sum(1 << capability for capability in kept)
    header = ctypes.create_string_buffer(struct.pack("Ii", _CAPABILITY_VERSION, 0))
    call("capset", header, struct.pack("6I", mask, mask, 0, 0, 0, 0))
    call("prctl", _SET_NO_NEW_PRIVS, 1, 0, 0, 0)


def end_with_parent(by: int = 9) -> None:
    """`by` is the signal, and 9 is SIGKILL."""
    call("prctl", _SET_PDEATHSIG, int(by), 0, 0, 0)


def _wait_for(child: int) -> int:
    """Its exit status as a shell gives it. Orphans are reaped meanwhile."""
    while True:
        ended, status = os.wait()
        if ended == child:
            return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


def _run_as_init(plan: dict[str, Any], errors: int, command: list[str]) -> int:
    """When this first process of the namespace ends, the kernel kills all the others."""
    end_with_parent()
    os.setsid()  # away from the terminal
    FileSystem([NamespaceMount(*mount) for mount in plan["mounts"]], plan["room"]).build()
    if not plan["network"]:
        _start_loopback()
    os.chdir(plan["folder"])
    _drop_capabilities()
    process = subprocess.Popen(command, env=plan["variables"])
    os.close(errors)
    return _wait_for(process.pid)


def main() -> None:
    import resource

    path, errors, command = sys.argv[1], int(sys.argv[2]), sys.argv[3:]
    try:
        with open(path, encoding="utf-8") as file:
            plan = json.load(file)
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 1 << 16), most))  # each mount takes a descriptor
        _unshare(plan["network"])
        end_with_parent()
        child = os.fork()
        status = _wait_for(child) if child else _run_as_init(plan, errors, command)
    except OSError as error:
        reason = str(error.strerror)
        if error.filename:
            reason += f" ({error.filename})"
        os.write(errors, os.fsencode(reason))
        status = 1
    os._exit(status)


if __name__ == "__main__":
    main()
