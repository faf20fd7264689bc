"""nvcc.py FOLDER CAPABILITY...: make a CUDA_HOME out of conda-forge's nvcc and the headers in NVIDIA's wheels.

Its nvcc and c++ are this script again, because some packages fix options in their setup.py with no way to
choose. It drops the -gencode options that no target GPU would use, and raises -std to what torch's headers need.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
import sysconfig
from importlib import import_module
from pathlib import Path


def prepare(home: Path, capabilities: list[str]) -> None:
    view = home / "home"
    if view.exists():  # the base image's own
        return
    target = next((home / "targets").iterdir())
    wheels = Path(sysconfig.get_paths()["purelib"], "nvidia")
    links = {target / "include" / header.name: header for header in sorted(wheels.glob("*/include/*"))}
    libraries = [*sorted(wheels.parent.glob("torch/lib/libcu*.so.*")), *sorted(wheels.glob("*/lib/*.so.*"))]
    for library in libraries:  # the linker wants the name without a version
        links[target / "lib" / (library.name.partition(".so")[0] + ".so")] = library
    for link, source in links.items():
        if not os.path.lexists(link):
            link.symlink_to(source)
    (view / "bin").mkdir(parents=True)
    for name, source in {"include": target / "include", "lib64": target / "lib", "nvvm": home / "nvvm"}.items():
        (view / name).symlink_to(source)
    extension = wheels.parent / "torch" / "utils" / "cpp_extension.py"
    extension_text = extension.read_text() if extension.exists() else ""
    standard = max(re.findall(r"-std=c\+\+(\d\d)", extension_text), default="0")
    own = home / "bin" / "g++"  # set where this nvcc needs an older one than the system's
    compiler = os.readlink(own) if own.is_symlink() else "/usr/bin/c++"
    for name, real in (("nvcc", str(home / "bin" / "nvcc")), ("c++", compiler)):
        command = [sys.executable, "-B", __file__, "--run", real, standard, ",".join(capabilities)]
        (view / "bin" / name).write_text(f'#!/bin/sh\nexec {" ".join(map(shlex.quote, command))} "$@"\n')
        (view / "bin" / name).chmod(0o755)


def at_least(standard: str, arguments: list[str]) -> list[str]:
    def raised(match: re.Match[str]) -> str:
        return match.group(1) + max(match.group(2), standard)

    return [re.sub(r"^(--?std=(?:c|gnu)\+\+)([12]\d)$", raised, argument) for argument in arguments]


def only_for(capabilities: list[str], arguments: list[str]) -> list[str]:
    arch = import_module("envbuild.core.arch" if __package__ else "arch")
    joined = re.sub("(^|\0)(-gencode|--generate-code)\0", r"\1\2=", "\0".join(arguments)).split("\0")
    targets_of = {}
    for argument in joined:
        names = re.findall(r"(?:sm|compute)_\w+", argument.partition(",code=")[2])
        targets_of[argument] = arch.parse_targets(" ".join(names))
    targets = [target for listed in targets_of.values() for target in listed]
    kept = set()
    for gpu in map(arch.Capability.parse, capabilities):
        usable = [target for target in targets if target.runs_on(gpu)]
        if usable:
            best = max(usable, key=lambda target: (not target.ptx, target.capability))
            kept.add(best.capability)
    if not kept:
        return joined

    def is_wanted(argument: str) -> bool:
        return not targets_of[argument] or any(target.capability in kept for target in targets_of[argument])

    return [argument for argument in joined if is_wanted(argument)]


if __name__ == "__main__":
    if sys.argv[1] == "--run":
        real, standard, capabilities, *rest = sys.argv[2:]
        os.execv(real, [real, *at_least(standard, only_for(capabilities.split(","), rest))])
    prepare(Path(sys.argv[1]), sys.argv[2:])
