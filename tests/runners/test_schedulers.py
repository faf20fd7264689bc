"""What a healthy test cluster never does. The clients are scripts that stand in for those faults."""

import json
import os
import sys

import pytest

from envbuild.core.findings import as_json
from envbuild.runners import container
from envbuild.runners.job import Job
from envbuild.suite.main import EVENT
from envbuild.world.engine import find_engine
from tests.support.making import HEADLINE, make
from tests.support.running import result, run

FACTS = {"device": "gpu", "gpu_validated": True, "driver": None, "gpus": [], "frameworks": {}, "steps": [], "lock": "x"}
REPORT = EVENT + json.dumps({"report": as_json([], **FACTS)})
PRELUDE = """import json, os, sys
log = sys.argv[0] + ".calls"
print(*sys.argv[1:], file=open(log, "a"), flush=True)
calls = len(open(log).readlines())
"""


@pytest.fixture
def client(tmp_path, monkeypatch):
    """Installs a client, and gives a function that lists the arguments of its calls."""
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def install(name, code=""):
        (tmp_path / name).write_text(f"#!{sys.executable}\n{PRELUDE}REPORT = {REPORT!r}\n{code}")
        (tmp_path / name).chmod(0o755)
        return lambda: (tmp_path / f"{name}.calls").read_text().splitlines()

    return install


def test_a_busy_controller_does_not_end_a_job_on_another_cluster(client):
    submitted = client("sbatch", "print('12;far')")
    asked = client(
        "squeue",
        "assert 'SQUEUE_STATES' not in os.environ\nif calls == 1: sys.exit('Socket timed out')\n"
        "print(REPORT, file=open(open(log.replace('squeue.', 'sbatch.')).read().split()[-1], 'w'))\n"
        "print('CLUSTER: far')",
    )
    cancelled = client("scancel")
    assert result("smoke", "--on", "slurm", "--image", "a:1", env={"SQUEUE_STATES": "all"})["verdict"] == "ok"
    assert cancelled() == ["--clusters=far 12"]
    assert "--clusters=far" in asked()[1]
    assert "--time-min" in submitted()[0]


def test_a_job_whose_submission_gave_no_number_is_cancelled_by_name(client):
    submitted, cancelled = client("sbatch", "sys.exit('Socket timed out')"), client("scancel")
    assert result("smoke", "--on", "slurm", "--image", "a:1")["causes"] == ["no-scheduler"]
    assert cancelled()[0].replace("--name", "--job-name") in submitted()[0].split()


KUBECTL = """
status = {"phase": "Succeeded", "containerStatuses": [{"state": {"terminated": {}}}]}
if "pods" in sys.argv and calls == 2: sys.exit("etcdserver: leader changed")
print(REPORT if "logs" in sys.argv else json.dumps({"items": [{"metadata": {"name": "p"}, "status": status}]}))
"""


def test_an_api_server_that_fails_once_is_asked_again(client):
    calls = client("kubectl", KUBECTL)
    assert result("smoke", "--on", "kubernetes", "--image", "a:1")["verdict"] == "ok"
    assert [call.split()[0] for call in calls()] == ["create", "get", "get", "logs", "delete"]


def test_an_image_that_is_not_the_folders_validates_nothing(small, client):
    make(*HEADLINE)
    client("kubectl", KUBECTL)
    made = result("smoke", "--on", "kubernetes", "--image", "a:1")
    assert (made["exit"], made["causes"], made["gpu_validated"]) == (3, ["other-image"], False)


@pytest.mark.parametrize(
    ("shown", "accounted", "status"),
    [
        ("JobState=COMPLETED Reason=None ExitCode=0:0", "", 0),
        ("JobState=CANCELLED Reason=None ExitCode=0:0", "", 1),
        ("", "FAILED|4:0", 4),
        ("", "CANCELLED by 1000|0:15", 143),
        ("", "OUT_OF_MEMORY|0:125", 253),
        ("", "", 3),
    ],
)
def test_only_a_completed_slurm_job_is_exit_0(client, shown, accounted, status):
    for name, answer in {"sbatch": "12", "squeue": "", "scancel": "", "scontrol": shown, "sacct": accounted}.items():
        client(name, f"print({answer!r})")
    assert run("run", "--on", "slurm", "--image", "a:1", "--", "true").returncode == status


def test_a_log_that_fails_once_is_read_again(client):
    client("kubectl", 'if "logs" in sys.argv and calls == 4: sys.exit("unexpected EOF")' + KUBECTL)
    assert result("smoke", "--on", "kubernetes", "--image", "a:1")["verdict"] == "ok"


SPLIT_NODE = """
node = {"metadata": {"labels": {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-40GB"}}}
node["status"] = {"allocatable": {"cpu": "8", "nvidia.com/gpu": "0", "nvidia.com/mig-1g.5gb": "7"}}
if "nodes" in sys.argv: sys.exit(print(json.dumps({"items": [node]})))
if "create" in sys.argv: print(sys.stdin.read(), file=open(log, "a"))
"""


def test_a_job_can_ask_for_a_part_of_a_gpu_and_is_told_when_there_is_nothing_else(small, client):
    make(*HEADLINE)
    calls = client("kubectl", SPLIT_NODE + KUBECTL)
    assert "resource=nvidia.com/mig-1g.5gb" in run("smoke", "--on", "kubernetes", "--image", "a:1").stderr
    asked = run("smoke", "--on", "kubernetes:resource=nvidia.com/mig-1g.5gb", "--image", "a:1")
    assert "resource=" not in asked.stderr.replace("kubernetes:resource=", "")
    assert '"limits": {"nvidia.com/mig-1g.5gb": 1}' in "".join(calls())


IN_POD = ("run", "--on", "kubernetes", "--image", "a:1")


@pytest.mark.parametrize("options", [[], ["--detach"], ["-v", "volume=sets:/data:ro"], ["-v", "/tmp:/workspace/out"]])
def test_no_pod_starts_whose_files_would_go(client, tmp_path, options):
    client("kubectl", KUBECTL)
    done = run(*IN_POD, *options, "--", "python", "train.py")
    assert done.returncode == 2
    assert "--discard-files" in done.stderr
    assert not (tmp_path / "kubectl.calls").exists()


@pytest.mark.parametrize("options", [["--discard-files"], ["-v", "volume=runs:/out"]])
def test_a_pod_starts_once_its_files_have_a_place_or_may_go(client, options):
    calls = client("kubectl", KUBECTL)
    assert run(*IN_POD, *options, "--detach", "--", "python", "train.py").returncode == 0
    assert calls()[0].startswith("create")


RUNNING_POD = """
import time
status = {"phase": "Running", "containerStatuses": [{"state": {"running": {}}}]}
if "pods" in sys.argv: print(json.dumps({"items": [{"metadata": {"name": "p"}, "status": status}]}))
if "logs" in sys.argv and "UNREADABLE" in os.environ: sys.exit("connection refused")
if "logs" in sys.argv: print("step 1")
if "--follow" in sys.argv:
    while "delete" not in open(log).read(): time.sleep(0.05)
    print("saved")
"""


def test_a_stopped_pod_leaves_its_log_to_the_last_line(client):
    calls = client("kubectl", RUNNING_POD)
    name = run(*IN_POD, "-v", "volume=runs:/out", "--detach", "--", "true").stdout.strip()
    assert run("run", "--stop", name, env={"UNREADABLE": 1}).returncode == 3
    assert "delete" not in str(calls())
    assert run("run", "--stop", name).returncode == 0
    followed = run("run", "--follow", name)
    assert (followed.returncode, followed.stdout) == (143, "step 1\nsaved\n")


def test_under_wsl2_every_gpu_is_handed_over_and_cuda_chooses(client):
    client("docker", "print(json.dumps({'KernelVersion': '6.6.87.2-microsoft-standard-WSL2', 'ServerVersion': '28'}))")
    line = run("run", "--on", "docker", "--image", "a:1", "--gpus", "1", "--dry-run", "--", "true").stdout
    assert "--gpus all" in line
    assert "CUDA_VISIBLE_DEVICES=1" in line
    assert "device=1" not in line


def test_a_container_joins_the_group_that_the_devices_are_open_to(client, tmp_path, monkeypatch):
    client("docker", "print(json.dumps({'ServerVersion': '28'}))")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.setattr(container, "DEVICES", tmp_path)
    (device := tmp_path / "nvidiactl").touch()

    def flags(mode):
        device.chmod(mode)
        return " ".join(container.run_command(Job((), gpus="all"), find_engine("docker"), "name", []))

    assert f"--group-add {device.stat().st_gid} " in flags(0o660)
    assert "--group-add" not in flags(0o666)
