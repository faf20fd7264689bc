"""Everything that goes into an environment folder, once it is all decided."""

from typing import NamedTuple

from envbuild.core.findings import Finding
from envbuild.folder.pins import Pins
from envbuild.matrix.records.extensions import DebianNvcc
from envbuild.projects.build_context import Manifest
from envbuild.projects.project import Local
from envbuild.stack.plan import Plan
from envbuild.stack.stack import Stack
from envbuild.suite.entries import Entry


class Extension(NamedTuple):
    """A package with CUDA code. Each is built in a stage of its own, from only what is named here."""

    name: str
    lock: str  # the file under locks/ that has it; empty for one of the project's own
    path: str  # of one of those, from the project's root
    tools: tuple[str, ...]
    system: tuple[str, ...]
    variables: tuple[tuple[str, str], ...]
    gigabytes: int  # of memory, for each compiler job


class Sources(NamedTuple):
    """The packages that are built in the image."""

    plain: frozenset[str] = frozenset()
    compiled: frozenset[str] = frozenset()  # these hold CUDA code
    locals: tuple[Local, ...] = ()
    tools: Pins = {}  # noqa: RUF012  (what their builds require)
    nvcc: tuple[str, ...] = ()  # conda packages; none if Debian or the base brings nvcc
    nvcc_stays: bool = False
    gcc: str = ""  # the newest that this nvcc accepts
    variables: tuple[tuple[str, str], ...] = ()
    headers: tuple[str, ...] = ()  # Debian packages that only the builds need
    editable_tools: Pins = {}  # noqa: RUF012  (for the project's own editable packages)
    editable_cuda: bool = False
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()
    extensions: tuple[Extension, ...] = ()
    beneath: Pins = {}  # noqa: RUF012  (what the framework requires, in the stages that compile them)
    debian_nvcc: DebianNvcc | None = None
    nvcc_headers: Pins = {}  # noqa: RUF012  (the wheels that go with that one)
    lenient: bool = False  # a setup.py has version ranges that must be corrected for it to build

    @property
    def fetches_nvcc(self) -> bool:
        return bool(self.nvcc or self.debian_nvcc)

    @property
    def compiles_packages(self) -> bool:
        return bool(self.compiled) or any(local.cuda for local in self.locals)

    @property
    def needs_nvcc(self) -> bool:
        return self.compiles_packages or self.editable_cuda or self.nvcc_stays


class PinnedBase(NamedTuple):
    image: str
    digest: str
    system_date: str
    findings: tuple[Finding, ...] = ()

    @property
    def reference(self) -> str:
        return f"{self.image}@{self.digest}" if self.digest else self.image


class Context(NamedTuple):
    """The build's context. It is the folder itself, unless the build reads the project."""

    path: str = "."  # from the folder
    manifest: Manifest | None = None
    notes: tuple[str, ...] = ()  # on what is left out. They depend on the clone, so no file holds them

    @property
    def folder(self) -> str:
        """The way back from the context, as a prefix."""
        if not self.manifest or self.manifest.folder_in_context == ".":
            return ""
        return f"{self.manifest.folder_in_context}/"

    @property
    def is_listed(self) -> bool:
        """Whether an engine can build from the project's own folder, since the folder lists each file to send."""
        return not self.manifest or self.manifest.is_listed


class Workspace(NamedTuple):
    """A project that is read whole. Its code stays outside the image, under /workspace."""

    entries: tuple[Entry, ...]
    editable: tuple[Local, ...]
    variables: tuple[tuple[str, str], ...]  # for installing those


class Environment(NamedTuple):
    plan: Plan
    others: tuple[Stack, ...]
    pins: Pins
    indexes: tuple[str, ...]  # the lines that name them in a requirements file
    sources: Sources
    conda: dict[str, list[str]]
    system: tuple[str, ...]
    base: PinnedBase
    installer: str  # the lock of uv itself; empty for the one that this envbuild ships
    import_roots: tuple[str, ...] = ()  # for PYTHONPATH, from the project's root
    context: Context = Context()
    project_root: str = ".."  # from the folder
    workspace: Workspace | None = None
    steps: str = ""  # the person's own Dockerfile lines
    cpu_lock: str = ""
    dev_lock: str = ""
