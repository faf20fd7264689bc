"""What a person asked for: as written, and as read against the matrix."""

import datetime
import re
import shlex
from typing import NamedTuple

from packaging.specifiers import InvalidSpecifier

from envbuild.core.decisions import Decision
from envbuild.core.errors import BadInput, Unknown
from envbuild.core.reference import Reference
from envbuild.core.secrets import redact
from envbuild.core.versions import OCI_CPUS, PLATFORMS, Platform, agree, at_least, parse_driver, specifier
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.framework import Framework
from envbuild.matrix.records.gpus import Gpu

DEFAULT_FOLDER = "gpu-env"
CONFIG = "envbuild.toml"
TODAY = "today"
EXAMPLE = "For example: --gpu a100 --framework torch"


class Request(NamedTuple):
    """The options of `make` and `check`, which are also the keys of envbuild.toml."""

    gpu: tuple[str, ...] = ()
    framework: tuple[str, ...] = ()
    driver: str = ""
    cuda: str = ""
    cudnn: str = ""
    python: str = ""
    platform: str = ""
    pypi_only: bool = False
    forward_compat: bool = False
    base_image: str = ""
    framework_index: str = ""
    requirements: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    group: tuple[str, ...] = ()
    as_of: str = ""
    project: str = ""
    entry: tuple[str, ...] = ()
    prebuilt: bool = False
    # Set only in envbuild.toml.
    packages: tuple[str, ...] = ()
    captured: tuple[str, ...] = ()  # what --from found
    dev: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    undated: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    cpu: tuple[str, ...] = ()
    editable: tuple[str, ...] = ()
    system: tuple[str, ...] = ()
    conda: tuple[str, ...] = ()
    steps: str = ""
    rdma: bool = False
    nvcc: str = ""
    prebuilt_index: str = ""
    source: bool = False
    include: tuple[str, ...] = ()
    checks: tuple[str, ...] = ()
    command: tuple[str, ...] = ()  # also what follows two dashes on `make`'s command line
    glibc: str = ""
    env: tuple[tuple[str, str], ...] = ()
    # The rest are not keys.
    out: str = ""  # set only so that a command to paste writes to the same folder
    decisions: tuple[Decision, ...] = ()  # which of the values above envbuild chose. The others are the person's

    @property
    def date(self) -> str:
        """The day to resolve as of. Empty for no limit."""
        return "" if self.as_of == TODAY else self.as_of

    @property
    def date_is_inferred(self) -> bool:
        """Such a date chooses among releases. Only one that the person gave is a ceiling."""
        return bool(self.decided("as_of"))

    def decided(self, key: str) -> list[Decision]:
        return [decision for decision in self.decisions if decision.key == key]

    def glibc_within(self, newest: str) -> str:
        """The one to take wheels for: the image's, or an older one of a machine that `install` is for."""
        if not self.glibc or at_least(self.glibc, newest):
            return newest
        if at_least(self.glibc, "2.31"):
            return self.glibc
        return "2.28" if at_least(self.glibc, "2.28") else "2.17"  # uv names none between these

    @property
    def root(self) -> str:
        """The project's, from the folder."""
        return self.project or ".."

    @property
    def base_python(self) -> str:
        return self.base_image and Reference.parse(self.base_image).python

    def command_line(self, name: str) -> str:
        """The command line that asks for this."""
        words = ["envbuild", name]
        keys = (*OPTIONS, "out") if name == "make" else OPTIONS
        for key in keys:
            option = "-r" if key == "requirements" else "--" + key.replace("_", "-")
            value = getattr(self, key)
            if value is True:
                words.append(option)
            elif isinstance(value, tuple):
                for item in value:
                    words += [option, item]
            elif value:
                words += [option, value]
        return shlex.join(words)


KEYS = Request._fields[: Request._fields.index("out")]
OPTIONS = KEYS[: KEYS.index("packages")]


class Hardware(NamedTuple):
    gpus: tuple[Gpu, ...]
    platform: Platform
    driver: str = ""


class FrameworkSpec(NamedTuple):
    """One framework as it was asked for, and the hardware that it must run on."""

    request: Request
    hardware: Hardware
    framework: Framework
    versions: str
    cuda: str = ""  # "cpu" asks for a CPU build
    cudnn: str = ""
    python: str = ""

    @property
    def gpus(self) -> tuple[Gpu, ...]:
        return self.hardware.gpus

    @property
    def platform(self) -> Platform:
        return self.hardware.platform

    @property
    def driver(self) -> str:
        return self.hardware.driver

    @property
    def label(self) -> str:
        return self.framework.name + self.versions


def read_request(request: Request, matrix: Matrix, os: str = "linux") -> FrameworkSpec:
    """For a request that names one framework."""
    hardware = read_hardware(request, matrix, os)
    if not request.framework:
        raise BadInput("--framework is required.", EXAMPLE)
    return read_spec(request.framework[0], request, hardware, matrix)


def require_sound(request: Request) -> None:
    """The checks of `make`'s own options, which need no network."""
    if not (request.framework or request.requirements or request.packages or request.project):
        raise BadInput("--framework is required.", EXAMPLE)
    if request.base_image:
        Reference.parse(request.base_image)
    if request.nvcc not in ("", "keep", "drop", "base"):
        raise BadInput(f"`nvcc` cannot be {request.nvcc!r}.", 'Write "keep", "drop" or "base", or leave it out.')
    _check_index(request.prebuilt_index, "`prebuilt_index`")
    if request.glibc and not (re.fullmatch(r"2\.\d\d", request.glibc) and at_least(request.glibc, "2.17")):
        raise BadInput(f"glibc = {request.glibc!r} is not a glibc from 2.17 on.", "`ldd --version` shows a machine's.")
    if request.date and not _is_date(request.date):
        raise BadInput(f"--as-of {request.as_of!r} is not a date.", "Write it as 2022-12-31, or `today`.")


def _is_date(text: str) -> bool:
    try:
        return datetime.date.fromisoformat(text).isoformat() == text
    except ValueError:
        return False


def read_hardware(request: Request, matrix: Matrix, os: str = "linux") -> Hardware:
    if not request.gpu:
        raise BadInput("--gpu is required.", EXAMPLE)
    driver = read_driver(request.driver)
    gpus = tuple(dict.fromkeys(matrix.gpus.find(name) for name in request.gpu))
    return Hardware(gpus, read_platform(request.platform, os, gpus), driver)


def read_spec(text: str, request: Request, hardware: Hardware, matrix: Matrix) -> FrameworkSpec:
    framework, versions, variant = read_framework(text, matrix)
    cuda = read_cuda(request.cuda)
    if variant and cuda and not _same_cuda(variant, cuda):
        raise BadInput(f"{text} and --cuda {request.cuda} name different builds.", "Drop one of them.")
    cudnn = _number(request.cudnn, r"v?(\d{1,2}(?:\.\d+){0,3})(?:\.x)?", "--cudnn", "8.9")
    _check_index(request.framework_index)
    more_exact = max(variant, cuda, key=len)
    return FrameworkSpec(request, hardware, framework, versions, more_exact, cudnn, read_python(request.python))


def _same_cuda(one: str, other: str) -> bool:
    if "cpu" in (one, other):
        return one == other
    return agree(one, other)


def read_python(text: str) -> str:
    return _number(text, r"(?:python ?)?([23]\.\d{1,2})(?:\.\w+)?", "--python", "3.12")


def read_driver(text: str) -> str:
    try:
        return text and parse_driver(text)
    except ValueError:
        fix = "Give what nvidia-smi shows as its driver version, such as 535.104.05, or the branch, such as 535."
        raise BadInput(f"--driver {text!r} is not a driver version.", fix) from None


def read_framework(text: str, matrix: Matrix) -> tuple[Framework, str, str]:
    """The framework, a version specifier, and the CUDA that a `+cu118` or a `[cuda12]` names."""
    match = re.fullmatch(r"([a-z][\w-]*)\s*(?:\[([\w, -]*)\])?\s*([^+]*)(?:\+([\w.]+))?", text.strip().lower())
    name = match[1].replace("_", "-") if match else ""
    framework = matrix.framework_called(name.removesuffix("-cpu"))
    if not match or not framework:
        names = ", ".join(matrix.framework_names)
        raise BadInput(f"--framework {text!r} names no framework that envbuild knows.", f"Choose one of {names}.")
    clauses = [re.sub(r"^=?(?=\d)", "==", clause) for clause in match[3].replace(" ", "").split(",") if clause]
    versions = ",".join(re.sub(r"^([=!]=\d+(?:\.\d+)?)(?:\.x)?$", r"\1.*", clause) for clause in clauses)
    try:
        specifier(versions)
    except InvalidSpecifier:
        fix = f'Write it as pip would, such as {framework.name}=={framework.releases[0]} or "{framework.name}<2".'
        raise BadInput(f"--framework {text!r} has a version that cannot be read.", fix) from None
    if name.endswith("-cpu"):
        return framework, versions, "cpu"
    return framework, versions, _variant(text, extras=match[2] or "", local=match[4] or "")


def _variant(text: str, extras: str, local: str) -> str:
    if re.search("rocm|xpu", extras + local):
        message = f"{text} is a build for another maker's GPUs, which is not covered."
        raise Unknown("not-covered", message, "For an NVIDIA GPU, name the release alone.")
    if cuda := re.search(r"cuda(\d+)", extras):
        return read_cuda(local or cuda[1])
    if re.search("cpu|tpu", extras):
        return read_cuda(local or "cpu")
    return read_cuda(local)


def read_platform(text: str, os: str, gpus: tuple[Gpu, ...]) -> Platform:
    """A GPU that comes with its CPU decides the platform."""
    spellings = {name: cpu for cpu, oci in OCI_CPUS.items() for name in (cpu, oci)}
    cpu = spellings.get(text.lower().removeprefix("linux/"))
    if text and not cpu:
        raise BadInput(f"--platform {text!r} is not a platform.", "Give linux/amd64 or linux/arm64.")
    bound = next((gpu for gpu in gpus if gpu.cpu), None)
    if bound and cpu and cpu != bound.cpu:
        raise BadInput(f"The {bound.name} comes with an {bound.cpu} CPU, not {cpu}.", "Drop --platform.")
    if bound and not cpu and not all(gpu.cpu == bound.cpu for gpu in gpus):
        raise BadInput(
            f"The {bound.name} comes with an {bound.cpu} CPU, and one image serves one CPU platform.",
            f"Make a folder for each, or add --platform linux/{OCI_CPUS[bound.cpu]} if every machine has that CPU.",
        )
    default_cpu = bound.cpu if bound else PLATFORMS[0].cpu
    platform = Platform(os, cpu or default_cpu)
    if platform not in PLATFORMS:
        raise BadInput(f"There are no CUDA builds for {os} on {platform.cpu}.", "Drop --os.")
    return platform


def read_cuda(text: str) -> str:
    text = text.strip().lower()
    if variant := re.fullmatch(r"(?:cu)?(1\d|9)(\d)", text):
        return f"{variant[1]}.{variant[2]}"
    pattern = r"(?:cu|cuda ?|v)?(cpu|\d{1,2}(?:\.\d+)?)(?:\.\d+)*(?:\.x)?"
    return _number(text, pattern, "The CUDA version", "12.6 or cu126")


def _number(text: str, pattern: str, what: str, example: str) -> str:
    match = re.fullmatch(pattern, text.strip().lower())
    if text and not match:
        raise BadInput(f"{what} {text!r} cannot be read.", f"Give a version such as {example}.")
    return match[1] if match else ""


def _check_index(url: str, what: str = "--framework-index") -> None:
    if url != redact(url):
        raise BadInput(f"{what} holds a login, which would be written to the folder.", "Put it in ~/.netrc.")
    if url and not re.fullmatch(r"https?://[\w.:\[\]/~%+-]+", url):
        raise BadInput(f"{what} {url!r} is not a plain URL.", "Give the folder that holds cu126/ and so on.")
