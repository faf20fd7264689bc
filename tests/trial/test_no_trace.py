"""A trial leaves the person's files, processes and trackers as they were, whatever means the machine has."""

import json
import os
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

from envbuild.suite.main import EVENT, encode
from envbuild.suite.trial import landlock, shelter
from envbuild.suite.trial.copies import Budget, copy_lightly
from tests.support.confinement import AS, contents, needs_confinement
from tests.support.index import wheel
from tests.support.projects import write
from tests.support.running import ROOT, shell
from tests.support.trials import RULES, STEPS, cause, trial, with_bytecode

pytestmark = needs_confinement
CARELESS = f"""{STEPS}
import os, pathlib, shutil, subprocess, sys
home, name, elsewhere = pathlib.Path.home(), sys.argv[1], sys.argv[2:]
assert (home / ".netrc").read_text() == "login" and os.environ["HF_TOKEN"] and open("data/rows").read() == "rows"
subprocess.run(["sh", "-c", 'setsid sh -c "sleep 600; :" "$0" &', name])
torch.save(weight, "out/last.pt")
shutil.rmtree("logs")
(home / ".cache/huggingface/hub/model").write_text("downloaded")
for folder in [home, home / ".cache/own", *elsewhere]:
    pathlib.Path(folder, "kept").write_text("lost")
while True:
    step()
"""


def suite(who, *command):
    config = {"device": "cpu", "trial": RULES.as_json(), "training": {"command": command, "project": os.getcwd()}}
    python = os.environ["ENVBUILD_TEST_PYTHON"]
    return [*AS[who], python, "-m", "envbuild.suite.main", "--events", encode(config)]


def is_running(name):
    return any(name in line for line in shell("ps", "-eo", "args", env={"COLUMNS": "999"}).splitlines())


@pytest.fixture
def machine(tmp_path, monkeypatch):
    with_bytecode("torch._dynamo")
    home = {"home/.netrc": "login", "home/kept": "kept", "home/.cache/own/kept": "kept", "scratch/kept": "kept"}
    project = {"project/train.py": CARELESS, "project/out/last.pt": "a week's work", "project/logs/old": ""}
    write({**home, **project, "set/rows": "rows"}, tmp_path)
    (tmp_path / "project/data").symlink_to("../set")
    monkeypatch.chdir(tmp_path / "project")
    for name in ("XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    for name, value in {"HOME": tmp_path / "home", "PYTHONPATH": ROOT, "HF_TOKEN": "a-token-of-mine"}.items():
        monkeypatch.setenv(name, str(value))
    return tmp_path


@pytest.mark.framework
@pytest.mark.parametrize("who", AS)
def test_only_the_model_cache_changes_and_no_process_is_left(who, machine):
    if who == "unconfined" and not landlock.version():
        pytest.xfail("this kernel has no Landlock")
    before, name = contents(machine, without=["huggingface"]), uuid.uuid4().hex
    elsewhere = [] if who == "unconfined" else [str(machine / "scratch")]
    lines = shell(*suite(who, "python", "train.py", name, *elsewhere)).splitlines()
    assert json.loads(lines[-1].removeprefix(EVENT))["report"]["training"]["steps"] == 3
    assert contents(machine, without=["huggingface"]) == before
    assert (machine / "home/.cache/huggingface/hub/model").read_text() == "downloaded"
    assert not is_running(name)


@pytest.mark.framework
def test_with_no_layers_a_write_by_a_full_path_is_refused_and_not_blamed(machine):
    done = subprocess.run(suite("unconfined", "sh", "-c", f"echo >{machine}/scratch/kept"), capture_output=True)
    assert done.returncode == 3
    assert b"no-training-step" in done.stdout
    assert (machine / "scratch/kept").read_text() == "kept"


@pytest.mark.framework
@pytest.mark.parametrize("who", ["root", "unconfined"])
def test_no_process_outlives_a_suite_that_is_killed(who, machine):
    name = uuid.uuid4().hex
    process = subprocess.Popen(suite(who, "sh", "-c", f'setsid sh -c "sleep 600; :" {name[:9]}""{name[9:]} & wait'))
    while not is_running(name) and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGKILL)
    process.wait()
    patience = time.monotonic() + 60
    while is_running(name) and time.monotonic() < patience:
        time.sleep(0.05)
    assert not is_running(name)


@pytest.mark.framework
def test_an_old_kernel_with_namespaces_alone_trains_in_a_copy(machine, monkeypatch):
    monkeypatch.setattr(shelter, "has_layers", lambda: False)
    monkeypatch.setattr(landlock, "version", lambda: 0)
    tried = trial("python", "train.py", uuid.uuid4().hex)
    assert tried.training.steps == 3, tried.log
    assert Path("out/last.pt").read_text() == "a week's work"
    assert (machine / "home/kept").read_text() == "kept"


TRACKED = f"""{STEPS}
import huggingface_hub, mlflow, sys, wandb
wandb.login(key="k" * 40)
wandb.init(project="mine", mode="online")
mlflow.set_tracking_uri(sys.argv[1])
mlflow.set_experiment("mine")
mlflow.MlflowClient(sys.argv[1]).create_experiment("other")
huggingface_hub.create_repo("mine")
while True:
    wandb.log(dict(loss=1))
    mlflow.log_metric("loss", 1)
    step()
"""


@pytest.mark.framework
def test_no_tracker_hears_of_it_although_the_network_is_there(index):
    variables = dict.fromkeys(("WANDB_BASE_URL", "MLFLOW_TRACKING_URI", "HF_ENDPOINT"), index.url)
    variables |= {"MLFLOW_DISABLE_TELEMETRY": "true", "WANDB_MODE": "online"}
    index.add("simple", wheel("reached", "1.0"))
    script = f"import urllib.request as u; u.urlopen('{index.url}/simple/reached/')\n{TRACKED}"
    tried = trial("python", "-c", script, index.url, variables=variables)
    assert cause(tried) is None, tried.log
    assert index.requests == ["/simple/reached/"]


def test_a_copy_holds_small_files_and_links_to_the_rest(tmp_path):
    write({"small": "1", "large": "12345", "deep/er/file": "1", "cache/hub/file": "1", ".git/HEAD": ""}, tmp_path / "a")
    copy_lightly(str(tmp_path / "a"), str(tmp_path / "b"), Budget(100, 4, 100), ["cache/hub"])
    links = {path.relative_to(tmp_path / "b").as_posix() for path in (tmp_path / "b").rglob("*") if path.is_symlink()}
    assert links == {"large", "cache/hub", ".git"}
    assert Path(tmp_path, "b/deep/er/file").read_text() == "1"
