"""Turning TOML tables into records, with the file and key in every complaint."""

import re
import string
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from envbuild.core.arch import Capability, parse_targets
from envbuild.core.errors import BadInput
from envbuild.core.versions import OCI_CPUS, PLATFORMS, Platform, specifier, version
from envbuild.matrix.records.cuda import Catch, CondaFile, CondaSet, CudnnRange, Sonames, ToolkitWheels, Unlisted
from envbuild.matrix.records.extensions import DebianNvcc, ExtensionRules, PublishedWheels, TorchBuilds
from envbuild.matrix.records.faults import AuditRules, LibraryRule, OpensParts, Symptom
from envbuild.matrix.records.frameworks import Build, BuiltWith, Guest, ImageNeed, Traits
from envbuild.matrix.records.gpus import Instance
from envbuild.matrix.records.names import NamedPackage
from envbuild.matrix.records.packages import Addon, Base, PackageRules
from envbuild.matrix.records.projects import (
    Elsewhere,
    ImageName,
    Implied,
    ImportRules,
    Provider,
    PythonFault,
    Setting,
    SourceBuild,
    Standard,
    Syntax,
)
from envbuild.matrix.records.remedies import COMMAND_FIELDS, REMEDIES, GpuPackage, LibraryWheel, RemedyRules
from envbuild.matrix.records.rules import ASSUMED, COMPILING, STACK, Rule
from envbuild.matrix.records.running import CacheRow, JobVariable, RunningRules, TrialRows
from envbuild.matrix.records.validated import Validation
from envbuild.matrix.records.wheels import Measured, WheelBuild, WheelCatch, WheelRules

Parser = Callable[[Any], Any]
R = TypeVar("R")


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError(f"expected text in quotes, found {value!r}")
    return value


def flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise ValueError(f"expected true or false, found {value!r}")
    return value


def checked(check: Callable[[str], object]) -> Parser:
    def parse(value: Any) -> str:
        check(text(value))
        return str(value)

    return parse


def matching(pattern: str, example: str) -> Parser:
    def parse(value: Any) -> str:
        if not re.fullmatch(pattern, text(value)):
            raise ValueError(f"expected {example}, found {value!r}")
        return str(value)

    return parse


def one_of(*choices: str) -> Parser:
    return matching("|".join(choices), "one of " + ", ".join(choices))


def list_of(parser: Parser) -> Parser:
    def parse(value: Any) -> tuple[Any, ...]:
        if not isinstance(value, list):
            raise ValueError(f"expected a list, found {value!r}")
        return tuple(map(parser, value))

    return parse


def words(parser: Parser) -> Parser:
    return lambda value: tuple(map(parser, text(value).split()))


def template(*fields: str) -> Parser:
    def check(value: str) -> None:
        for _, field, _, _ in string.Formatter().parse(value):
            if field is not None and field not in fields:
                raise ValueError(f"{{{field}}} is not one of {', '.join(fields)}")

    return checked(check)


def platform(value: Any) -> Platform:
    if text(value) not in _PLATFORMS:
        raise ValueError(f"expected one of {', '.join(_PLATFORMS)}, found {value!r}")
    return _PLATFORMS[value]


def _memory(value: Any) -> Any:
    sizes = value.values() if isinstance(value, dict) else [None]
    if not all(isinstance(gb, list) and all(isinstance(n, int | float) for n in gb) for gb in sizes):
        raise ValueError('expected lines such as memory."A100" = [40, 80]')
    return value


def _variables(value: Any) -> tuple[tuple[str, str], ...]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a table of variables, found {value!r}")
    return tuple((matching(r"[A-Za-z_]\w*", "a variable name")(k), template("majors")(v)) for k, v in value.items())


def _percentage(value: Any) -> int:
    if type(value) is not int or not 0 < value <= 100:
        raise ValueError(f"expected a whole number from 1 to 100, found {value!r}")
    return value


def _requirement(value: Any) -> str:
    match = re.fullmatch(r"[A-Za-z0-9][\w.-]*(.*)", text(value))
    specifier(match[1] if match else value)
    return str(value)


def _nested(kind: type[Any]) -> Parser:
    return lambda table: _record(kind, table)


_PLATFORMS = {str(known): known for known in PLATFORMS}
_targets = cache(parse_targets)
NUMBER = matching(r"\d+(\.\d+)*", "a number such as 12.4")
RANGE = checked(specifier)
PATTERN = checked(re.compile)
NAME = matching(r"[a-z0-9][a-z0-9+._-]*", "a package name")

# How a key is read wherever it appears, unless its record says otherwise below. Other keys are text.
_KEYS: dict[str, Parser] = {
    **dict.fromkeys(("cuda", "cudnn", "first_cuda", "last_cuda", "first_driver", "last_driver"), NUMBER),
    **dict.fromkeys(("linux", "windows", "seen", "listed", "ptx_isa", "driver", "glibc", "oldest"), NUMBER),
    **dict.fromkeys(("gcc", "python", "nvcc_from"), NUMBER),
    **dict.fromkeys(("versions", "gpus", "floating_cudnn", "releases", "unused_in"), RANGE),
    **dict.fromkeys(("without_gpu", "yanked", "install", "toolkit_predates_gpu", "in_smoke", "only_with_error"), flag),
    **dict.fromkeys(("cuda_is_built_in", "refuses_older_cuda", "needs_ptxas", "patches_break"), flag),
    **dict.fromkeys(("unpin", "nvcc_at_run_time", "tagged"), flag),
    "exact_nvcc": flag,
    "gigabytes": _percentage,
    **dict.fromkeys(("packages", "rdma"), list_of(NAME)),
    **dict.fromkeys(
        ("vendors", "lines", "loose", "strict", "typical", "parts", "aliases", "unused_libraries"), list_of(text)
    ),
    **dict.fromkeys(("noise", "wrappers", "laptop", "cuda_libraries"), list_of(PATTERN)),
    **dict.fromkeys(("optional", "alternatives"), list_of(_nested(LibraryRule))),
    **dict.fromkeys(("wheels", "companions", "legacy_build", "cuda_build"), list_of(_requirement)),
    "version": checked(version),
    "capability": lambda value: Capability.parse(text(value)),
    "archs": lambda value: _targets(text(value)),
    "platform": platform,
    "cpu": one_of(*OCI_CPUS),
    "kind": one_of("data-centre", "workstation", "desktop", "laptop"),
    "severity": one_of("fail", "warn", "note"),
    "memory": _memory,
    "weight": _percentage,
    **dict.fromkeys(("pattern", "name", "framework", "framework_pins"), PATTERN),
    "env": _variables,
    "message": template("gpu", "cuda", "build"),
    "image": template("python"),
    "requirement": _requirement,
    "pins": words(_requirement),
    "names": words(text),
    "branches": words(NUMBER),
    "pythons": cache(words(NUMBER)),
    "extra": NAME,
    "file": matching(r"[\w-]+/[\w.+-]+", "a subdir and a file name"),
    "sha256": matching(r"[0-9a-f]{64}", "64 hexadecimal digits"),
    "package": _nested(CondaFile),
}
_EXCEPTIONS: dict[type[Any], dict[str, Parser]] = {
    AuditRules: {
        **dict.fromkeys(("add_ons", "gpu_wheels", "gpu_libraries", "spare", "wrong_records"), list_of(PATTERN)),
        "pooled": list_of(NAME),
        "sets": list_of(_nested(OpensParts)),
    },
    Validation: {"where": one_of("image", "host"), "kernels": words(NAME)},
    WheelBuild: {
        **dict.fromkeys(("ptx", "ptxas"), NUMBER),
        **dict.fromkeys(("loads", "hashes"), words(text)),
        "built_for": one_of(*OCI_CPUS),
        "beside": words(NUMBER),
        "kernels": lambda value: tuple(map(_targets, text(value).split("|"))),
        "torch": RANGE,
        "requires": words(NAME),
        "empty": flag,
    },
    Measured: {
        "compiles_kernels": flag,
        "names": words(NAME),
        "ptxas": PATTERN,
        "falls_back": RANGE,
        "toolkit_parts": words(NAME),
    },
    WheelRules: dict.fromkeys(WheelRules._fields, PATTERN),
    NamedPackage: {
        **dict.fromkeys(("modules", "trusted"), words(text)),
        **dict.fromkeys(("unread", "skimmed", "unlisted", "omitted", "private", "inner"), PATTERN),
        "name": NAME,
        "sdists": flag,
    },
    OpensParts: {"partial_in": PATTERN},
    Sonames: {"cuda": RANGE},
    CudnnRange: {"cuda": RANGE, "cudnn": RANGE},
    Catch: {"cuda": RANGE, "cudnn": RANGE, "models": PATTERN},
    Symptom: {
        **dict.fromkeys(("beside", "unless", "models", "reads"), PATTERN),
        "only_with_gpu": flag,
        "remedy": one_of(*REMEDIES),
    },
    GpuPackage: {"modules": PATTERN, "commands": list_of(template(*COMMAND_FIELDS))},
    LibraryWheel: {"wheel": NAME, "suffixed": RANGE, "number": one_of("cuda", "wheel")},
    RemedyRules: {
        **dict.fromkeys(("passing", "framework_modules", "common_names", "common_keywords"), PATTERN),
        **dict.fromkeys(("first_cudnn", "usual_cuda"), NUMBER),
    },
    Unlisted: {"cuda": RANGE},
    BuiltWith: {"cuda": RANGE},
    JobVariable: {"key": matching(r"[A-Za-z_]\w*", "a variable name"), "value": template("home"), "package": PATTERN},
    TrialRows: {
        "variables": list_of(matching(r"[A-Za-z_]\w*=([^{}]|\{trial\})*", "NAME=VALUE")),
        "trackers": list_of(matching(r"[\w.]+ [\w.]+ (skip|refuse|set \w+ \S+)", "a module, a function and an action")),
    },
    CacheRow: {"places": list_of(text), "module": text},
    RunningRules: dict.fromkeys(RunningRules._fields, list_of(matching(r"[A-Za-z_]\w*\*?", "a variable name"))),
    Base: {"pythons": RANGE},
    TorchBuilds: {"torch": RANGE, "cuda": RANGE},
    ExtensionRules: {"run_time_tools": list_of(_requirement), "run_time_uses": words(text)},
    DebianNvcc: {"package": NAME, "compiler": NAME, **dict.fromkeys(("headers", "libraries"), list_of(_requirement))},
    PublishedWheels: {"name": NAME, "torch": RANGE, "cuda": RANGE},
    WheelCatch: {"name": NAME},
    Syntax: {"pythons": RANGE, "pattern": PATTERN, "hint": PATTERN},
    Addon: {"cuda": checked(lambda value: specifier(value.replace("\\", ""))), "torch": RANGE},
    Instance: {"memory": lambda sizes: _memory({"": sizes})[""]},
    Guest: {"name": NAME, "needed_on": one_of(*OCI_CPUS)},
    Rule: {"optional": flag, "when": one_of(STACK, COMPILING, ASSUMED)},
    Build: {"index": NAME, "triton": checked(version)},
    ToolkitWheels: {"cudnn": NAME},
    ImageNeed: {"glibc": RANGE, "python": RANGE},
    PackageRules: {
        "cuda": PATTERN,
        "compiler": PATTERN,
        "editable_build": list_of(_requirement),
        "version_variables": words(text),
        "gpu_parts": PATTERN,
        "dev_tools": words(NAME),
        "cuda_in_conda": words(NAME),
    },
    Traits: {"trains_with": words(text), "model_libraries": words(NAME), "cpu_parts": words(NAME)},
    ImportRules: {"well_known": words(NAME), "generic": words(text), "heavy": words(NAME)},
    Provider: {"distribution": NAME, "modules": words(text)},
    Standard: {"modules": words(text), "pythons": RANGE},
    Setting: {"keys": words(text), "modules": words(text)},
    Implied: {"modules": words(text), "imports": words(text)},
    Elsewhere: {"modules": words(text), "requirement": text},
    SourceBuild: {
        "headers": words(NAME),
        "libraries": words(NAME),
        "tools": words(_requirement),
        "cuda_on_request": flag,
    },
    ImageName: {"requirement": text},
    PythonFault: {"pythons": RANGE},
    CondaSet: {"packages": list_of(_nested(CondaFile))},
}


def record(kind: type[R], table: Any, where: str) -> R:
    made: R = value_of(_nested(kind), table, where)
    return made


def value_of(parser: Parser, value: Any, where: str) -> Any:
    try:
        return parser(value)
    except ValueError as error:
        raise BadInput(f"{where}: {error}.", "Correct that matrix file, or remove it.") from None


def _record(kind: Any, table: Any) -> Any:
    if not isinstance(table, Mapping):
        raise ValueError(f"expected a table, found {table!r}")
    exceptions = _EXCEPTIONS.get(kind, {})
    values = {}
    for key, value in table.items():
        if key not in kind._fields:
            raise ValueError(f"key `{key}` is not one of {', '.join(kind._fields)}")
        try:
            values[key] = (exceptions.get(key) or _KEYS.get(key, text))(value)
        except (ValueError, TypeError, re.error) as error:
            raise ValueError(f"key `{key}`: {error}") from None
    try:
        return kind(**values)
    except TypeError:
        missing = next(key for key in kind._fields if key not in values)
        raise ValueError(f"key `{missing}` is missing") from None
