"""From the name of a CUDA library that did not load to the wheel that holds it."""

import re
from typing import NamedTuple

from envbuild.core.versions import agree, at_least, major, within
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.remedies import LibraryWheel

FOLDER = "cuda-libs"
_SONAME = re.compile(r"lib([\w-]+)\.so(?:\.(\d{1,2}(?:\.\d{1,2})?))?")
_DLL = re.compile(r"([A-Za-z_-]+?)(?:64)?_(\d{1,3})(?:_0)?\.dll")


class NamedLibrary(NamedTuple):
    file: str
    name: str
    number: str  # as in its soname; empty if it has none
    row: LibraryWheel


def missing_library(line: str, matrix: Matrix) -> NamedLibrary | None:
    """Of the CUDA libraries in an error, the last: the ones before it are those that asked for it."""
    found = []
    for match in [*_SONAME.finditer(line), *_DLL.finditer(line)]:
        name, number = match[1], match[2] or ""
        if match.re is _DLL and len(number) == 3:  # as in cudart64_110.dll
            number = f"{number[:2]}.{number[2]}"
        for row in matrix.library_wheels:
            if re.fullmatch(row.pattern, name, re.I):
                found.append(NamedLibrary(match[0], name, number, row))
    numbered = [library for library in found if library.number]
    return next(reversed(numbered or found), None)


def cudas_with(library: NamedLibrary, matrix: Matrix) -> list[str]:
    """The toolkits that have a library of this name, oldest first. Empty if its name does not tell."""
    if not library.number:
        return []
    soname = f"lib{library.name}.so.{library.number}"
    listed = [row.cuda for row in matrix.toolkits if soname in matrix.sonames(row.cuda)]
    if listed or library.row.number != "cuda":
        return listed
    return [row.cuda for row in matrix.toolkits if major(row.cuda) == major(library.number)]


def library_advice(library: NamedLibrary, framework_cuda: str, os: str, matrix: Matrix) -> list[str]:
    rules = matrix.remedies
    possible = cudas_with(library, matrix)
    cuda = _likeliest(possible, framework_cuda, rules.usual_cuda)
    is_cudnn = library.row.wheel == matrix.wheels.cudnn and bool(library.number)
    if is_cudnn and not at_least(library.number, rules.first_cudnn):
        return _from_conda(library, f"cudnn={major(library.number)}")
    if not at_least(cuda, rules.first_cuda):
        return _from_conda(library, f"cudatoolkit={cuda}")
    if is_cudnn and not _has_cudnn(cuda, library.number, matrix):
        cuda = rules.usual_cuda
    wheel = library.row.wheel
    if within(cuda, library.row.suffixed):
        wheel += f"-cu{major(cuda)}"
    requirement = wheel
    if library.row.number == "wheel" and library.number:
        requirement = f'"{wheel}=={major(library.number)}.*"'
    opening = f"{library.file} is in the wheel {wheel}"
    if not framework_cuda and len(set(map(major, possible))) != 1:
        opening += f", taking the CUDA to be {major(cuda)}"
    lines = [f"{opening}. This supplies it without changing other packages:"]
    lines.append(f"  pip install --target {FOLDER} {requirement}")
    if os == "windows":
        return [*lines, f"Then put the folder under {FOLDER} that holds the DLL on PATH."]
    return [
        *lines,
        f"""  export LD_LIBRARY_PATH=$(printf %s: "$PWD"/{FOLDER}/*/lib "$PWD"/{FOLDER}/*/*/lib)$LD_LIBRARY_PATH""",
    ]


def _has_cudnn(cuda: str, cudnn: str, matrix: Matrix) -> bool:
    wheels = (wheel for wheel in matrix.all_cudnn_wheels if agree(wheel.cuda, cuda))
    return any(major(wheel.version) == major(cudnn) for wheel in wheels)


def _likeliest(possible: list[str], framework_cuda: str, usual: str) -> str:
    if not possible:
        return framework_cuda or usual
    for preferred in filter(None, [framework_cuda, usual]):
        if same := [cuda for cuda in possible if agree(cuda, preferred)]:
            return same[0]
    return possible[-1]


def _from_conda(library: NamedLibrary, package: str) -> list[str]:
    return [
        f"{library.file} is older than NVIDIA's wheels. conda-forge has it:",
        f"  conda install -c conda-forge {package}",
    ]
