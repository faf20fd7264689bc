"""The project as a whole: its layers, its package, and its command line."""

import ast
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from envbuild import __version__
from envbuild.cli import COMMANDS, envbuild
from tests.support.running import PINNED_BASE, ROOT, needs_git, result, run, shell

# Imports point down this list, and never within a row.
LAYERS = [
    {"__main__"}, {"cli", "api"}, {"workflows"}, {"settle"}, {"image", "virtualenv"}, {"resolve", "runners"},
    {"render", "audit"}, {"folder", "machine"}, {"projects", "diagnose", "measure"}, {"stack"},
    {"matrix", "binaries", "world", "suite"}, {"core"},
]  # fmt: skip


def test_imports_point_down():
    rank = {name: row for row, names in enumerate(LAYERS) for name in names}
    for path in (ROOT / "envbuild").rglob("*.py"):
        own = path.relative_to(ROOT / "envbuild").with_suffix("").parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("envbuild."):
                other = node.module.split(".")[1]
                assert other == own or rank[other] > rank[own], f"{path} imports {node.module}"


def python_files(*folders):
    return {path for folder in folders for path in (ROOT / folder).rglob("*.py")}


def test_pytest_collects_every_test_file():
    """By default it passes over folders with such names as `venv` and `build`."""
    command = [sys.executable, "-m", "pytest", "--collect-only", "-qq", "-m", "", "-p", "no:cacheprovider"]
    command.append("--snapshot-warn-unused")  # no test runs, so none is used
    listing = subprocess.check_output(command, cwd=ROOT, text=True)
    collected = {ROOT / line.partition(":")[0] for line in listing.splitlines() if line.startswith("tests/")}
    assert {path for path in python_files("tests") if "\ndef test_" in path.read_text()} - collected == set()


def test_ruff_reads_every_python_file():
    listing = subprocess.check_output([sys.executable, "-m", "ruff", "check", "--show-files"], cwd=ROOT, text=True)
    assert python_files("envbuild", "tests", "tools") - set(map(Path, listing.splitlines())) == set()


@pytest.mark.index
@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=needs_git)])
def test_installed_outside_the_checkout_it_writes_the_headline_folder(source, tmp_path):
    copy, uv = tmp_path / "copy", [find_uv_bin(), "--system-certs"]
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".git", ".venv", ".scratch", "__pycache__", ".*_cache"))
    if source == "wheel":
        shell(*uv, "build", "--python", sys.executable, "--out-dir", tmp_path / "dist", copy)
        (package,) = (tmp_path / "dist").glob("*.whl")
    else:
        shell(
            "git init -q && git add . && git -c user.name=t -c user.email=t@example.invalid commit -qm all",
            shell=True,
            cwd=copy,
        )
        package = f"git+file://{copy}"
    shell(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    shell(*uv, "pip", "install", "--python", tmp_path / "venv", package)
    shutil.rmtree(copy)
    shell(
        tmp_path / "venv/bin/envbuild",
        "make",
        "--gpu",
        "a100",
        "--framework",
        "torch",
        "--base-image",
        PINNED_BASE,
        cwd=tmp_path,
    )
    assert "\ntorch==" in (tmp_path / "gpu-env/requirements.lock").read_text()
    assert (tmp_path / "gpu-env/smoke/suite/kernels/torch.py").exists()
    assert (tmp_path / "gpu-env/image/system.sh").exists()


def test_version_help_and_usage_errors():
    assert __version__ in run("--version").stdout
    for name in COMMANDS:
        assert f"envbuild {name}" in envbuild.get_command(None, name).help
    assert result("check", "--gpus")["exit"] == 2
    assert result("build", "nowhere")["exit"] == 2


def test_completion_offers_gpu_names():
    variables = {"_ENVBUILD_COMPLETE": "bash_complete", "COMP_WORDS": "envbuild check --gpu rtx-50", "COMP_CWORD": 3}
    assert "rtx-5090" in run(env=variables).stdout


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals_that_want_it(variables, coloured):
    arguments = ["check", "--gpu", "t4", "--framework", "torch"]
    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | variables
    subprocess.run([sys.executable, "-m", "envbuild", *arguments], stdout=theirs, env=environment, check=True)
    assert (b"\x1b[" in os.read(ours, 4096)) is coloured
    assert "\x1b[" not in run(*arguments).stdout


def test_a_fault_of_its_own_is_unknown_and_no_traceback():
    script = "import envbuild.cli as cli, envbuild.matrix.locate as r; r.Matrix = None; cli.main()"
    command = [sys.executable, "-c", script, "matrix", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, env={**os.environ, "ENVBUILD_DEBUG": ""})
    assert (done.returncode, done.stderr) == (3, "")
    assert '"internal-error"' in done.stdout


def test_a_pipe_that_closes_early_ends_it_quietly():
    done = subprocess.run(
        f"{sys.executable} -m envbuild matrix --all --json | head -c 1", shell=True, capture_output=True
    )
    assert (done.stdout, done.stderr) == (b"{", b"")


def test_progress_goes_to_standard_error(small):
    assert (
        "Resolving packages"
        in result("make", "--gpu", "t4", "--framework", "torch", "--base-image", PINNED_BASE)["stderr"]
    )


def test_make_loads_no_slow_library_before_uv_starts():
    loaded = shell(sys.executable, "-c", "import sys, envbuild.cli.make; print(*sys.modules)").split()
    assert {"requests", "jinja2", "rattler", "docker", "yaml", "importlib.metadata"}.isdisjoint(loaded)
