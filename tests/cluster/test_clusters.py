"""Real schedulers and linters, which `make test-clusters` starts."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.making import HEADLINE, make
from tests.support.running import PINNED_BASE, result, shell

pytestmark = [pytest.mark.cluster, pytest.mark.engine]


def start(folder, *options):
    command = [sys.executable, "-m", "envbuild", "smoke", "--json", *map(str, options)]
    return subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, env={**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    )


def until(process, look):
    while not (found := look()):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.2)
    return found


def test_slurm_and_apptainer_bring_back_their_reports(folder):
    report = json.load(
        start(
            folder, "--on", "slurm:partition=test", "--on", "apptainer", "--device", "cpu", "--only", "matmul-float32"
        ).stdout
    )
    assert [[step["status"] for step in target["steps"]] for target in report["targets"]] == [["pass", "pass"]] * 2, (
        report["findings"]
    )
    on_gpu = json.load(start(folder, "--on", "slurm:gres=none").stdout)
    assert (on_gpu["verdict"], on_gpu["targets"][0]["steps"][0]["cause"]) == ("unknown", "no-gpu-access")


def test_an_interrupt_cancels_the_slurm_job(folder):
    process = start(folder, "--on", "slurm:begin=now+3600", "--device", "cpu")
    until(process, lambda: shell("squeue", "--noheader", "--states", "PENDING"))
    process.send_signal(signal.SIGTERM)
    process.wait()
    assert not shell("squeue", "--noheader", "--states", "PENDING")


def test_the_api_server_accepts_the_job_and_a_time_out_removes_it(folder):
    def jobs():
        return json.loads(shell("kubectl", "get", "jobs", "--output", "json"))["items"]

    node = {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "n", "labels": {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB"}},
    }
    shell("kubectl", "apply", "--filename", "-", input=json.dumps(node))
    process = start(folder, "--on", "kubernetes:count=2", "--image", "example.invalid/train:1", "--wait", "8")
    pod = until(process, jobs)[0]["spec"]["template"]["spec"]
    assert pod["containers"][0]["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert "NVIDIA-A100-SXM4-40GB" in str(pod["affinity"])
    assert json.load(process.stdout)["findings"][0]["cause"] == "timed-out"
    assert not jobs()


def test_compose_accepts_its_file(small):
    make(*HEADLINE, "--with", "compose")
    service = json.loads(shell("docker-compose", "config", "--format", "json", cwd="gpu-env"))["services"]["train"]
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert service["volumes"][0]["source"] == str(small)


def test_actionlint_and_bake_accept_their_files(small):
    shell("git", "init", "-q")
    Path("gpu-env").mkdir()
    config = (
        f'pypi_only = true\nbase_image = "{PINNED_BASE}"\n[matrix]\ngpu = ["v100", "h100"]\nframework = ["torch"]\n'
    )
    Path("gpu-env/envbuild.toml").write_text(config)
    shell("actionlint", result("make", "--ci", "github")["pipeline"])
    printed = json.loads(shell("docker-buildx", "bake", "--print", cwd="gpu-env"))
    assert {target["context"] for target in printed["target"].values()} == {"torch-v100", "torch-h100"}
