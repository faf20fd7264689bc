"""Lock GPU packages beside an old and a new torch, install them for real, load their libraries and audit the result.

No GPU is used. A library that links the driver's own cannot be loaded without one, and is counted apart.
torchcodec needs FFmpeg's shared libraries on the loader's path.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from uv import find_uv_bin

from envbuild.binaries.archives import read_folder
from envbuild.binaries.tree import BinaryTree
from envbuild.core.versions import series
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import shipped
from envbuild.stack.library_roles import alternative_for, rule_for
from envbuild.stack.request import Request
from envbuild.workflows.make import make
from envbuild.workflows.make_environment import MakeOptions
from tools.pythons import find_python
from tools.sweep import ANY_BASE

BESIDE_ANY = "bitsandbytes onnxruntime-gpu xgboost warp-lang"
# These open the one of their libraries that suits the machine, and crash or fail on any other way in.
OPENED_BY = {
    "torchcodec": "import torchcodec.decoders",
    "onnxruntime-gpu": "import onnxruntime as o, onnxruntime.datasets as d; "
    "o.InferenceSession(d.get_example('sigmoid.onnx'), providers=['CUDAExecutionProvider'])",
}
LOADER = """
import ctypes, importlib, json, os, sys, torch
modules, libraries, opening = json.loads(sys.argv[1])
for name in modules:
    importlib.import_module(name)
if opening:
    exec(opening)
    mapped = open("/proc/self/maps").read()
    assert not libraries or any(os.path.basename(path) in mapped for path in libraries)
else:
    for path in libraries:
        ctypes.CDLL(path)
"""


class Set(NamedTuple):
    driver: str
    requirements: str


SETS = {
    "cuda11": Set("470", f"torch==2.0.1 {BESIDE_ANY} xformers cupy-cuda11x ctranslate2 spconv-cu118"),
    "cuda12-old": Set("535", f"torch==2.5.1 {BESIDE_ANY} xformers cupy-cuda12x faiss-gpu-cu12 torchcodec torchao"),
    "cuda12": Set("580", f"torch {BESIDE_ANY} xformers cupy-cuda12x ctranslate2 faiss-gpu-cu12 spconv-cu126 torchao"),
    "cuda13": Set("580", f"torch {BESIDE_ANY} cupy-cuda13x torchcodec torchao"),
    "vllm-old": Set("535", "torch==2.5.1 vllm transformers<4.50"),
    "vllm": Set("580", "vllm"),
}


def sweep(chosen: Set, matrix: Matrix, work: Path) -> bool:
    lines = tuple(chosen.requirements.split())
    request = Request(("a100",), driver=chosen.driver, packages=lines, pypi_only=True, base_image=ANY_BASE)
    shutil.rmtree(work / "folder", ignore_errors=True)
    made = make(request, work / "folder", matrix, MakeOptions()).environments[""]
    assert made.plan, made.findings
    print(f"torch {made.plan.version}, CUDA {made.plan.cuda}, Python {made.plan.python}")
    for finding in made.findings:
        print(f"make: {finding.text()}")
    venv, uv = work / "venv", [find_uv_bin(), "--quiet", "--system-certs"]
    subprocess.run([*uv, "venv", "--clear", "--python", find_python(made.plan.python, work), venv], check=True)
    lock = work / "folder/requirements.lock"
    subprocess.run([*uv, "pip", "install", "--python", venv, "--no-deps", "--require-hashes", "-r", lock], check=True)
    folders = [*map(str, venv.glob("lib/*/site-packages/nvidia/*/lib")), os.environ.get("LD_LIBRARY_PATH", "")]
    environment = {**os.environ, "LD_LIBRARY_PATH": ":".join(filter(None, folders))}
    tree = read_folder(venv)
    names = [name for name in sorted(tree.packages) if name in matrix.gpu_wheels.measured and name != "triton"]
    loaded = [load(name, made.plan.cuda, tree, venv, environment, matrix) for name in names]
    audit = [sys.executable, "-m", "envbuild", "audit", str(venv), "--gpu", "a100", "--driver", chosen.driver]
    return subprocess.run(audit, env=environment).returncode == 0 and all(loaded)


def load(name: str, cuda: str, tree: BinaryTree, venv: Path, environment: dict[str, str], matrix: Matrix) -> bool:
    """Its modules are imported, and then each library with GPU code is opened."""
    owner = f"{name} {tree.packages[name]}"
    modules = sorted({module for names in tree.top_levels.get(owner, {}).values() for module in names})
    paths = [path for path in tree.libraries if tree.owners.get(path) == owner]
    paths = [path for path in paths if tree.libraries[path].code.containers]
    paths = [path for path in paths if alternative_for(path, matrix) in ("", series(cuda))]
    paths = [path for path in paths if not rule_for(path, matrix.audit.optional)]
    needing_a_driver = [path for path in paths if "libcuda.so.1" in tree.libraries[path].links.needed]
    paths = [path for path in paths if path not in needing_a_driver]
    command = [str(venv / "bin/python"), "-c", LOADER, json.dumps([modules, paths, OPENED_BY.get(name, "")])]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    outcome = f"FAILED with {done.returncode}: {done.stderr[-400:]}" if done.returncode else "loaded"
    print(f"{owner}: {len(paths)} libraries, and {len(needing_a_driver)} that need a driver: {outcome}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help=f"of {', '.join(SETS)}")
    parser.add_argument("--scratch", type=Path, default=Path(".scratch/sweep-wheels"))
    parser.add_argument("--keep", action="store_true", help="leave the last environment there")
    options = parser.parse_args()
    work, matrix = options.scratch.resolve(), Matrix([shipped("matrices")])
    work.mkdir(parents=True, exist_ok=True)
    passed = [sweep(SETS[name], matrix, work) for name in options.only or SETS]
    if not options.keep:
        shutil.rmtree(work)
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
