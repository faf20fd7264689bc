"""Which of the machine's files a confined command sees, as a list of mounts."""

from __future__ import annotations

import contextlib
import glob
import itertools
import os
import re
import stat
from collections import deque
from pathlib import Path
from typing import Iterable

from .namespaces import BLANK, DEVICE, EMPTY, LAYERED, LINK, READ_ONLY, UNREADABLE, WRITABLE, NamespaceMount

# People's own files, and the sockets and state of services.
_PRIVATE = ("/home", "/root", "/tmp", "/var", "/var/tmp", "/run", "/dev", "/dev/shm")
_PRIVATE_VARIABLES = ("HOME", "TMPDIR", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME")
_NEVER_DATA = re.compile(r"/(proc|sys|etc|dev(?!/shm/)|run(?!/media/))(/|$)")
_DEVICES = ("null", "zero", "full", "random", "urandom")
_TO_TRAIN = ("nvidia*", "nvidia-caps/*", "dxg", "gdrdrv", "dri/*", "infiniband/*")
_SYSTEM = re.compile(r"|proc|sys|dev|run|etc|usr|boot|snap|s?bin|lib\w*")
_DEVICE_LINKS = {
    "fd": "/proc/self/fd",
    "stdin": "/proc/self/fd/0",
    "stdout": "/proc/self/fd/1",
    "stderr": "/proc/self/fd/2",
    "ptmx": "pts/ptmx",
}
_SECRET_FOLDER = re.compile(r"\.(ssh|aws|azure|gnupg|kube|docker|kaggle|huggingface|secrets?|password-store)|keyrings")
_SECRET_FILE = re.compile(
    r"(?i)\.env([._-].*)?|.*\.env|\.envrc|[._]netrc|\.(pypirc|npmrc|condarc|pgpass|s3cfg|boto|git-credentials)"
    r"|pip\.(conf|ini)|(uv|auth)\.toml|kaggle\.json|kubeconfig|config\.local"
    r"|id_(rsa|dsa|ecdsa|ed25519)[\w-]*|.*\.(key|p12|pfx|jks|keytab)"
    r"|stored_tokens|(.*[._-])?(secrets?|credentials?|service[_-]account|api[_-]?keys?)(\.(json|ya?ml|toml|ini|txt))?"
    r"|\.?((hf|wandb|github|access|auth|api)[_-])?token(\.txt)?"
)
_TEMPLATES = (".example", ".sample", ".template")
_NAMES_A_SECRET = re.compile(r".*(CREDENTIALS?|TOKEN|SECRET|KEY|PASSWORD)(_FILE|_PATH)?|KUBECONFIG|NETRC|X509_USER_\w+")
_GIT_LOGIN = re.compile(rb"(?i)https?://[^/\s]+@|extraheader|password")

# A data set can hold millions of files and links, so the search for links and secrets takes the nearest ones.
_MAX_ENTRIES, _MAX_IN_A_FOLDER, _MAX_LINKS = 200_000, 20_000, 1000


def is_secret(path: str) -> bool:
    """Whether a file or folder holds credentials, going by its name."""
    name = os.path.basename(path)
    if _SECRET_FOLDER.fullmatch(name):
        return True
    if name in ("secrets", "credentials") and os.path.isdir(path):
        return not any(entry.name.endswith(".py") for entry in _entries(path))
    if name.endswith(".pem"):
        return b"PRIVATE KEY" in _start_of(path)
    return bool(_SECRET_FILE.fullmatch(name)) and not name.endswith(_TEMPLATES) and not os.path.isdir(path)


def _start_of(path: str) -> bytes:
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(1 << 16)
    return b""


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(itertools.islice(listing, _MAX_IN_A_FOLDER))
    except OSError:
        return []


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _homes() -> set[str]:
    import pwd

    homes = {os.path.expanduser("~")}
    with contextlib.suppress(KeyError):
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    return {os.path.realpath(home) for home in homes}


def _named_secrets() -> list[str]:
    """The files of credentials that the environment's variables point at."""
    named = [value for name, value in os.environ.items() if _NAMES_A_SECRET.fullmatch(name)]
    named += [entry.path for entry in _entries(os.environ.get("HF_HOME", "")) if is_secret(entry.path)]
    return [path for path in named if os.path.isabs(path) and os.path.isfile(path)]


def _is_needed(mount: NamespaceMount, above: NamespaceMount) -> bool:
    """A layer on disk may take its folder's place, and then shows no more of it than an empty folder does."""
    shown_already = above.kind != EMPTY and not above.source
    if mount.kind in (READ_ONLY, LINK):
        return not shown_already
    if mount.kind == LAYERED and not mount.source:
        return not (shown_already and above.kind == LAYERED)
    return above.kind != EMPTY or mount.kind not in (UNREADABLE, BLANK)


def whole_machine(own: Iterable[str], writable: Iterable[str]) -> list[NamespaceMount]:
    """Everything as it is, under layers.

    An ordinary user's layer cannot take a write below someone else's folder, so each of the `own` paths gets one.
    """
    folders = [entry.path for entry in _entries("/") if not entry.is_symlink() and not _SYSTEM.fullmatch(entry.name)]
    for path in filter(None, (*own, "/var/tmp", "/dev/shm")):
        folders.append(next(str(folder) for folder in (Path(path), *Path(path).parents) if os.path.isdir(folder)))
    real = {os.path.realpath(folder) for folder in folders if os.path.isdir(folder) and os.access(folder, os.X_OK)}
    kinds = {path: LAYERED for path in real if not _SYSTEM.fullmatch(path[1:])}
    kinds.update({os.path.realpath(path): WRITABLE for path in writable})
    kinds["/dev"] = EMPTY
    kinds.update({path: DEVICE for name in (*_DEVICES, *_TO_TRAIN) for path in glob.glob(f"/dev/{name}")})
    links = [NamespaceMount(f"/dev/{name}", LINK, target) for name, target in _DEVICE_LINKS.items()]
    return sorted([*(NamespaceMount(path, kind) for path, kind in kinds.items()), *links])


class View:
    """Starts as the whole machine, read-only, less its private folders and its credentials."""

    def __init__(self, devices: Iterable[str], credentials: bool) -> None:
        """With `credentials`, those in the project and those that a variable names are not hidden."""
        self._credentials = credentials
        self._mounts: dict[str, NamespaceMount] = {}
        self._homes = _homes()
        self._entries_left, self._links_left = _MAX_ENTRIES, _MAX_LINKS
        self._project = ""
        self._searched: set[str] = set()
        named = [os.environ.get(name, "") for name in _PRIVATE_VARIABLES]
        private = {self._follow(path) for path in (*_PRIVATE, *self._homes, *named) if os.path.isdir(path)}
        self._private = private - {"/"}
        for path in self._private:
            self._mounts[path] = NamespaceMount(path, EMPTY)
        for pattern in (*(f"/dev/{name}" for name in _DEVICES), *devices):
            for path in glob.glob(pattern):
                self.show(path, DEVICE)
        for name, target in _DEVICE_LINKS.items():
            self._mounts[f"/dev/{name}"] = NamespaceMount(f"/dev/{name}", LINK, target)
        self._hide_the_machines_secrets()
        for path in _named_secrets():
            if credentials:
                self.show(path, READ_ONLY)
            else:
                self._hide(path)

    def show(self, path: str, kind: str, layer: str = "") -> None:
        real = self._follow(path)
        if os.path.exists(real) and real != "/":
            self._mounts[real] = NamespaceMount(real, kind, layer)

    def show_project(self, path: str, layer: str = "") -> None:
        """The folder and the data that it links to, without their secrets."""
        self.show(path, LAYERED, layer)
        self._project = os.path.realpath(path)
        folders = deque([self._project])
        while folders and self._entries_left > 0:
            folders += self._search(folders.popleft())

    def show_tools(self, path: str) -> None:
        """A folder of programs or libraries. Programs need the rest of their installation."""
        real = self._follow(path)
        prefix = os.path.dirname(real)
        if os.path.basename(real) != "bin" or not os.path.isdir(f"{prefix}/lib"):
            folders = [real]
        elif self._may_show(prefix):
            folders = [prefix]
        else:  # the prefix is shared, as ~/.local is, with much else
            folders = [f"{prefix}/{name}" for name in ("bin", "lib", "include")]
        for folder in folders:
            if folder not in self._mounts and self._may_show(folder) and not self._in_project(folder):
                self.show(folder, READ_ONLY)
                for entry in _entries(folder):
                    if not entry.is_symlink() and not os.access(entry.path, os.X_OK) and is_secret(entry.path):
                        self._hide(entry.path)

    def mounts(self) -> list[NamespaceMount]:
        """Parents come first. A mount that would change nothing is left out."""
        kept: dict[str, NamespaceMount] = {}
        for path in sorted(self._mounts):
            mount = self._mounts[path]
            parents = (kept[str(parent)] for parent in Path(path).parents if str(parent) in kept)
            if _is_needed(mount, next(parents, NamespaceMount("/", READ_ONLY))):
                kept[path] = mount
        return list(kept.values())

    def _follow(self, path: str, depth: int = 0) -> str:
        """The real path. The links on the way are kept, since they may lie in a private folder."""
        real = "/"
        for name in os.path.join(os.getcwd(), path).split("/"):
            step = os.path.normpath(os.path.join(real, name))
            if os.path.islink(step) and depth < 8 and not _within(step, "/proc"):
                self._mounts.setdefault(step, NamespaceMount(step, LINK, os.readlink(step)))
                step = self._follow(os.path.join(real, os.readlink(step)), depth + 1)
            real = step
        return real if not os.path.islink(real) else os.path.realpath(real)

    def _in_project(self, path: str) -> bool:
        return bool(self._project) and _within(path, self._project)

    def _may_show(self, path: str) -> bool:
        """A link or a search path does not open a private folder as a whole, or a program's settings."""
        if _NEVER_DATA.match(path) or any(_within(private, path) for private in self._private):
            return False
        if is_secret(path) or any(_SECRET_FOLDER.fullmatch(name) for name in path.split("/")):
            return False
        folder, name = os.path.split(path)
        if folder in self._homes and name.startswith("."):
            return False
        return not any(_within(path, f"{home}/.config") for home in self._homes)

    def _search(self, folder: str) -> list[str]:
        """Hides the folder's secrets and shows what its links lead to. Gives the folders to search next."""
        if folder in self._searched:
            return []
        self._searched.add(folder)
        entries, below = _entries(folder), []
        self._entries_left -= len(entries)
        for entry in entries:
            is_private = is_secret(entry.path) or (folder in self._homes and entry.name.startswith("."))
            if entry.name == ".git":
                self._hide_git_logins(entry.path)
            elif is_private and not self._credentials:
                self._hide(entry.path)
            elif entry.is_symlink():
                below += self._show_target(entry.path)
            elif entry.is_dir() and entry.name not in ("site-packages", "node_modules", "__pycache__"):
                below.append(entry.path)
        return below

    def _show_target(self, link: str) -> list[str]:
        target = os.path.realpath(link)
        if target in self._searched or not os.path.exists(target):
            return []
        if is_secret(target) and not self._credentials:
            self._hide(target)
        if self._links_left <= 0 or not self._may_show(target):
            return []
        if not (os.path.isdir(target) or os.path.isfile(target)):
            return []
        self._follow(link)
        if target not in self._mounts and not self._in_project(target):
            self._links_left -= 1
            kind = LAYERED if os.path.isdir(target) else READ_ONLY
            self.show(target, kind)
        return [target] if os.path.isdir(target) else []

    def _hide(self, path: str) -> None:
        real = os.path.realpath(path)
        if os.path.exists(real) and real != "/" and real not in self._mounts:
            kind = EMPTY if os.path.isdir(real) else UNREADABLE
            self._mounts[real] = NamespaceMount(real, kind)

    def _hide_git_logins(self, git: str) -> None:
        """git stops at a configuration that it cannot open, and works with an empty one."""
        for config in (f"{git}/config", *glob.glob(f"{glob.escape(git)}/modules/*/config")):
            if _GIT_LOGIN.search(_start_of(config)):
                self._mounts[os.path.realpath(config)] = NamespaceMount(os.path.realpath(config), BLANK)

    def _hide_the_machines_secrets(self) -> None:
        folders = ["/etc"]
        while folders:
            for entry in _entries(folders.pop()):
                if entry.is_symlink():
                    continue
                if is_secret(entry.path) or not entry.stat().st_mode & stat.S_IROTH:
                    self._hide(entry.path)
                elif entry.is_dir():
                    folders.append(entry.path)
        # A read-only mount does not stop a connection to a socket.
        with contextlib.suppress(OSError), open("/proc/net/unix", errors="surrogateescape") as sockets:
            for path in set(re.findall(r"(?m)^(?:\S+ +){7}(/.*)$", sockets.read())):
                with contextlib.suppress(OSError):
                    if stat.S_ISSOCK(os.stat(path).st_mode):
                        self._hide(path)
