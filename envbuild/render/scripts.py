"""The copies of envbuild's own scripts that a folder holds."""

import ast
import json
import re
from collections.abc import Mapping

from envbuild.folder.environment import Environment

INSTALLER = "image/install.py"
_STRIPPED = (
    "# envbuild's installer. It is copied without comments, since any change to it rebuilds the largest layers.\n"
)


def scripts(environment: Environment, copied: Mapping[str, str]) -> dict[str, str]:
    stack = environment.plan.stack
    files = dict(copied)
    files[INSTALLER] = _STRIPPED + without_comments(files[INSTALLER])
    if environment.installer:
        files["locks/installer.lock"] = environment.installer
    if not (environment.workspace and environment.workspace.editable):
        del files["image/editable.py"], files["image/in_place.py"]
    if "gcc" not in environment.system:
        del files["image/driver_stub.py"]
    if not environment.conda:
        del files["image/conda.py"], files["image/conda_prefixes.py"]
    if "packages" not in environment.conda:
        del files["image/conda_site.py"]
    sources = environment.sources
    if not sources.fetches_nvcc:
        del files["image/nvcc.py"], files["image/arch.py"]
    if not sources.lenient:
        del files["image/lenient.py"]
    if not sources.debian_nvcc:
        del files["image/debian_nvcc.py"]
    if not sources.extensions:
        del files["image/pick.py"]
    if not (sources.extensions or sources.editable_cuda):
        del files["image/jobs.py"]
    if stack.compat:
        wanted = environment.plan.wanted
        # As they were given too, since nvidia-smi knows some boards by another name than their model's.
        models = sorted({name.lower() for name in (*(gpu.name for gpu in wanted.gpus), *wanted.request.gpu)})
        compat = {"gpus": models, "branches": stack.compat.branches, "folder": "/opt/compat/cuda-compat"}
        files["image/compat.json"] = json.dumps(compat) + "\n"
    else:
        del files["image/compat.py"]
    frameworks = "|".join(chosen.framework.name for chosen in (stack, *environment.others))
    foreign = re.compile(rf"smoke/suite/kernels/(?!__init__|{frameworks})")
    return {name: text for name, text in files.items() if not foreign.match(name)}


def without_comments(source: str) -> str:
    """Nor docstrings or blank lines. The rest is kept as written, so the result is the same on every Python."""
    import tokenize

    lines = source.splitlines(keepends=True)
    for token in tokenize.generate_tokens(iter(lines.copy()).__next__):
        if token.type == tokenize.COMMENT:
            row, column = token.start
            lines[row - 1] = lines[row - 1][:column].rstrip() + "\n"
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Module | ast.FunctionDef | ast.ClassDef) and ast.get_docstring(node):
            docstring = node.body[0]
            for row in range(docstring.lineno - 1, docstring.end_lineno or 0):
                lines[row] = ""
    return "".join(line for line in lines if line.strip())
