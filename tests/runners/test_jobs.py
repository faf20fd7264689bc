"""What `run` would start, from its dry runs, and what it refuses. No engine or scheduler is needed."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from envbuild import api
from envbuild.folder.job_variables import job_variables
from envbuild.folder.pins import Pin
from envbuild.folder.run_settings import Mount, read_run_settings
from envbuild.stack.request import Request
from envbuild.workflows.smoke_nodes import MARK, AllReduce
from tests.support.making import HEADLINE, contents, make
from tests.support.projects import write
from tests.support.running import run, shell
from tests.support.training import ECHO, ODD, as_kubernetes_expands

TOKEN = "correct-horse-battery"


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_TOKEN", TOKEN)


def script(command, on, **options):
    text = api.run(command, on=on, image="registry.example.com/team/train:1", dry_run=True, **options)["script"]
    assert TOKEN not in text
    return text


def pod(command, on="kubernetes", **options):
    return next(yaml.safe_load_all(script(command, on, **options)))["spec"]["template"]["spec"]


@pytest.mark.parametrize(
    ("text", "mount"),
    [
        ("/data", Mount("/data", "/data")),
        ("/data:ro", Mount("/data", "/data", True)),
        ("a:b:/in/../data:rw", Mount("a:b", "/data")),
        ("volume=sets:/data:ro", Mount("sets", "/data", True, True)),
    ],
)
def test_mounts(text, mount):
    assert read_run_settings({"mounts": text}, "here").mounts == (mount,)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mounts": "data"}, "absolute path"),
        ({"mounts": "/data:in"}, "absolute path"),
        ({"mounts": "/data:/"}, "cannot be made"),
        ({"mounts": "/nowhere", "on": "slurm"}, "does not exist"),
        ({"mounts": "volume=a:/a", "on": "apptainer"}, "no volumes"),
        ({"ports": 70000}, "not a port"),
        ({"gpus": "some"}, "cannot be"),
        ({"gpus": "0,1", "on": "slurm"}, "picks the GPUs"),
        ({"memory": "64"}, "cannot be"),
        ({"env": f"MY_TOKEN={TOKEN}"}, "credential"),
        ({"env": "HF_TOKEN", "on": "kubernetes"}, "stored in the Job"),
        ({"nodes": 2}, "one machine"),
        ({"detach": True, "on": "apptainer"}, "detached"),
        ({"on": "slurm:output=a"}, "itself"),
        ({"mount": "/data"}, "takes no"),
    ],
)
def test_bad_input_is_refused_before_anything_starts(options, words):
    with pytest.raises(api.BadInput, match=words) as refusal:
        api.run(["true"], image="a:1", **options)
    assert TOKEN not in str(refusal.value.finding)


@pytest.mark.parametrize("words", [["python", "train.py"], ["python"], ["--follow", "../a"], ["--on", "slurm"]])
def test_a_slip_on_the_command_line(words):
    done = run("run", *words)
    assert (done.returncode, done.stdout) == (2, "")
    assert re.search("two dashes|--detach", done.stderr)


def test_on_the_host_arguments_and_status_are_the_commands():
    assert json.loads(run("run", "--on", "host", "--", *ECHO, *ODD).stdout) == ODD
    failed = api.run(["sh", "-c", "kill $$"], on="host")
    assert (failed["status"], failed["verdict"]) == (143, "fail")


def test_a_stale_lock_is_named(small):
    Path("r.txt").write_text("filelock\n")
    make(*HEADLINE, "-r", "r.txt")
    dry = ["run", "--on", "slurm:sif=a.sif", "--dry-run", "--", "true"]
    assert "r.txt" not in run(*dry).stderr
    Path("r.txt").write_text("filelock\nnumpy\n")
    done = run(*dry)
    assert done.returncode == 0
    assert "r.txt" in done.stderr
    assert f"source={small},destination=/workspace" in done.stdout


def test_a_batch_script_keeps_arguments_and_hands_variables_over(tmp_path, monkeypatch):
    """srun and Apptainer stand in here; the cluster tests have the real ones."""
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    for name, text in {"srun": 'shift 4; exec "$@"', "apptainer": f'exec {sys.executable} -c "{show}" "$@"'}.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    text = script(ODD, 'slurm:gres=gpu:a100:2,comment=a "b"', env="ODD=$(id) 'a'")
    assert {"--cpus-per-task=8", "--mem=32G", '--comment="a \\"b\\""'} <= set(re.findall("#SBATCH (.*)", text))
    arguments, variables = json.loads(shell("bash", "-c", text, env={**os.environ, "SLURM_PROCID": "1", "OTHER": "1"}))
    assert arguments[-len(ODD) :] == ODD
    assert {"--nv", "--no-eval"} <= set(arguments)
    handed = [variables.get(f"APPTAINERENV_{name}") for name in ("ODD", "HF_TOKEN", "SLURM_PROCID", "OTHER")]
    assert handed == ["$(id) 'a'", TOKEN, "1", None]


def test_pyxis():
    text = script(["true"], "slurm:runtime=pyxis", gpus="none")
    assert "--container-image=registry.example.com#team/train:1" in text
    assert "NVIDIA_VISIBLE_DEVICES=void" in text
    assert "gres" not in text
    assert "apptainer" not in text
    shell("bash", "-n", "-c", text)


def test_a_pod_keeps_arguments_and_status():
    odd = [*ODD, "$$(a)", "$$$", "$(NNODES)"]
    (container,) = pod([*ECHO, *odd])["containers"]
    command = [as_kubernetes_expands(word, {"NNODES": "2", "id": "x"}) for word in container["args"]]
    variables = {**os.environ, "PATH": f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}"}
    assert json.loads(shell(*command, env=variables)) == odd
    assert subprocess.run([*command[:4], "sh", "-c", "exit 3"], env=variables).returncode == 3


@pytest.fixture
def in_pod(tmp_path, monkeypatch):
    """Runs a line of shell as a pod would. Its folders are under `tmp_path`, with a claim at workspace/claim."""
    write(dict.fromkeys(["workspace/train.py", "workspace/edited", "workspace/claim/earlier", "home/a"], ""), tmp_path)
    monkeypatch.setattr("envbuild.runners.container.WORKSPACE", str(tmp_path / "workspace"))
    monkeypatch.setattr("envbuild.runners.container.HOME", str(tmp_path / "home"))
    monkeypatch.setattr("envbuild.runners.kubernetes.unique_name", lambda: "job")
    monkeypatch.setenv("PATH", f"{os.path.dirname(sys.executable)}{os.pathsep}{os.environ['PATH']}")

    def start(line):
        mounts = [f"volume=runs:{tmp_path}/workspace/claim", f"/elsewhere:{tmp_path}/workspace/logs"]
        (container,) = pod(["sh", "-c", line], mounts=mounts)["containers"]
        command = [as_kubernetes_expands(word, {}) for word in container["args"]]
        return subprocess.run(command, cwd=tmp_path / "workspace").returncode

    return start


def test_what_a_pod_writes_outside_its_claim_is_saved_there(in_pod, tmp_path, monkeypatch):
    monkeypatch.setenv("JOB_COMPLETION_INDEX", "1")
    files = "logs/best.ckpt edited claim/direct __pycache__/a.pyc ../home/results ../home/.cache/model"
    assert in_pod(f"mkdir logs __pycache__ ../home/.cache; echo 1 | tee {files}; exit 5") == 5
    saved = {f"job-1{tmp_path}/{name}" for name in ("workspace/logs/best.ckpt", "workspace/edited", "home/results")}
    assert set(contents(tmp_path / "workspace/claim")) == {"earlier", "direct", *saved}


def test_a_pod_whose_files_cannot_be_saved_is_no_success(in_pod):
    assert in_pod("touch best.ckpt claim/job") == 1


def test_what_a_pod_asks_for():
    (container,) = pod(["true"], "kubernetes:count=2,rdma=rdma/hca,env-secret=keys", env="HF_TOKEN")["containers"]
    assert container["resources"] == {
        "limits": {"nvidia.com/gpu": 2, "rdma/hca": 1},
        "requests": {"cpu": 8, "memory": "32Gi"},
    }
    assert container["envFrom"] == [{"secretRef": {"name": "keys"}}]
    (container,) = pod(["true"], gpus="none")["containers"]
    assert {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"} in container["env"]


@pytest.mark.parametrize(("nccl", "value"), [("2.21.5", None), ("2.25.1", "0"), ("2.26.2", "0"), ("2.27.3", None)])
def test_the_setting_that_some_nccl_releases_need(matrix, nccl, value):
    pins = {"nvidia-nccl-cu12": Pin("nvidia-nccl-cu12", nccl)}
    assert job_variables(Request(), pins, matrix, "/h").get("NCCL_CUMEM_HOST_ENABLE") == value


def summed(rank, node, total=3.0):
    return {"rank": rank, "processes": 2, "node": node, "least": total, "most": total, "seconds": 1, "lock": None}


@pytest.mark.parametrize(
    ("events", "status", "verdict"),
    [
        ([summed(0, 0), summed(1, 1)], 0, "ok"),
        ([summed(0, 0), summed(1, 1)], 1, "unknown"),
        ([summed(0, 0), summed(1, 0)], 0, "unknown"),
        ([summed(0, 0)], 0, "unknown"),
        ([], 0, "unknown"),
        ([summed(0, 0), summed(1, 1, 2.0)], 0, "fail"),
        ([{"error": "RuntimeError: it broke"}], 1, "fail"),
    ],
)
def test_an_all_reduce_is_ok_only_if_every_node_has_the_sum(matrix, events, status, verdict):
    reader = AllReduce("torch", 2, "gpu", matrix)
    assert all(reader.read(MARK + json.dumps(event)) for event in [{"version": "2"}, *events])
    report = reader.report(status, "")
    assert (report.verdict, report.gpu_validated) == (verdict, False)


@pytest.mark.parametrize("on", ["apptainer", "slurm"])
def test_under_apptainer_each_user_keeps_their_name(on, monkeypatch):
    monkeypatch.setattr("envbuild.runners.person.user_name", lambda: "LAB\\ann")
    assert " --env USER=LAB_ann " in script(["true"], on)


def test_jax_is_told_to_skip_its_cuda_check_only_in_a_job_with_no_gpu(matrix):
    pins = {"jax": Pin("jax", "0.7.0")}
    for has_gpu in (True, False):
        variables = job_variables(Request(), pins, matrix, "/home/dev", has_gpu)
        assert ("JAX_SKIP_CUDA_CONSTRAINTS_CHECK" in variables) != has_gpu
