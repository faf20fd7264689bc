"""`make --mend -- COMMAND`, on small wheels that really fail once training has begun. torch is a stand-in."""

import json
import platform
import sys
from pathlib import Path

import pytest

from envbuild.core.errors import BadInput
from envbuild.folder.command import read_command
from tests.support.confinement import needs_confinement
from tests.support.index import wheel
from tests.support.making import pins
from tests.support.projects import commit, config, said, settled
from tests.support.running import FIXTURES, PINNED_BASE, needs_git, run, summarised
from tests.support.trials import STAND_IN_STEPS

pytestmark = [needs_git, needs_confinement, pytest.mark.usefixtures("dated")]
COMMAND = ["python", "go.py", "--note", "a 'b' $c"]


@pytest.fixture(autouse=True)
def stepping_torch(index, dated):
    if platform.machine() != "x86_64" or sys.version_info >= (3, 15):
        pytest.xfail("torch 2.10 has no CUDA wheel for this machine")
    files = {"torch/__init__.py": (FIXTURES / "stepping_torch.py").read_text()}
    index.add("simple", wheel("torch", "2.10.0", files=files), on="2026-01-21")


def module(name, version, text):
    return wheel(name, version, files={f"{name}/__init__.py": text})


def make(*options, command=COMMAND, **more):
    request = ["--gpu", "a100", "--driver", "580", "--pypi-only", "--base-image", PINNED_BASE]
    python = "{}.{}".format(*sys.version_info)
    done = run("make", *request, "--python", python, "--json", *options, "--", *command, **more)
    return summarised(done.stdout, done.returncode, done.stderr)


def project(script, requirements=""):
    text = f"{STAND_IN_STEPS}{script}\nwhile True: step()\n"
    commit("2026-03-01", {"go.py": text, "train.py": "", "requirements.txt": f"torch\n{requirements}"})


def test_what_fails_only_in_training_is_mended_and_the_command_is_kept(index):
    board = "def start():\n    if not __import__('importlib.util').util.find_spec('tqdm'):\n"
    board += "        raise RuntimeError('Bars require `tqdm`. Please install it.')"
    index.add("simple", module("layers", "1.0", f"Dense = 1\n{board}"), on="2025-06-01")
    index.add("simple", module("layers", "2.0", board), on="2026-02-01")
    project("import layers\n__import__('yaml')\nlayers.start()\nlayers.Dense\nopen('saved', 'w')", "layers")
    made = make("--mend")
    assert made["verdict"] == "ok", made["text"]
    assert "The training ran here: 3 steps on the CPU" in said(made)
    assert (pins()["layers"], config()["packages"]) == ("1.0", ["pyyaml", "tqdm"])
    assert config()["command"] == json.loads(Path("gpu-env/run/command.json").read_text()) == COMMAND
    assert settled()["entry"] == ["../go.py"]
    assert not Path("saved").exists()
    assert run("make", "--locked").returncode == 0

    assert run("install", "--venv", ".venv", "--no-check", "--no-audit").returncode == 0
    smoked = run("smoke", "--venv", ".venv", "--device", "cpu", "--only", "first-steps", "--json")
    assert json.loads(smoked.stdout)["training"]["steps"] == 3
    smoked = run("smoke", "--venv", ".venv", "--device", "cpu", "--only", "import:*", "--json")
    assert json.loads(smoked.stdout)["training"] is None


@pytest.mark.parametrize(
    ("script", "verdict", "cause"),
    [
        ("1 / 0", "fail", "training-failed"),
        ("open('rows')", "fail", "missing-data"),
        ("exit()", "unknown", "no-training-step"),
    ],
)
def test_what_no_release_can_mend_changes_none(script, verdict, cause):
    project(script)
    made = make("--mend")
    assert (made["verdict"], made["causes"]) == (verdict, [cause])
    assert made["stderr"].count("Trying the first steps") == 1


def test_only_a_typed_command_gets_the_persons_token():
    project("import os\nprint('token:', os.environ.get('HF_TOKEN') and 'seen')\nexit()")
    token = {"HF_TOKEN": "mine"}
    assert "token: seen" in make("--mend", env=token)["text"]
    saved = make("--mend", command=[], env=token)
    assert "token: None" in saved["text"]
    assert "type it after --mend" in saved["text"]


def test_a_command_is_saved_from_the_root_and_leaves_the_image_as_it_was():
    commit("2026-03-01", {"sub/go.py": "import torch", "requirements.txt": "torch"})
    image = make("--project", "..", "--entry", "go.py", command=[], cwd="sub")["image"]
    assert make("--project", "..", command=["python", "go.py"], cwd="sub")["image"] == image
    assert config()["command"] == ["sh", "-c", "cd ./sub && python go.py"]


@pytest.mark.parametrize(
    "line",
    ["t.py --hf-token abc123", "t.py hub.api_key=abcdefghij0123456789ab", "WANDB_PASSWORD=x t.py", "t.py s3://a:b@c/d"],
)
def test_a_credential_is_not_saved(line):
    with pytest.raises(BadInput, match="credential"):
        read_command(line, "The command")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (
            "python t.py --eos-token 'a b' --monitor_key loss",
            ("python", "t.py", "--eos-token", "a b", "--monitor_key", "loss"),
        ),
        ("python t.py --token $HF_TOKEN", ("sh", "-c", "python t.py --token $HF_TOKEN")),
    ],
)
def test_a_line_is_read_as_it_would_be_typed(line, words):
    assert read_command(line, "The command") == words
