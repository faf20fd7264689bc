"""Training jobs on a real two-node Slurm, under Apptainer and against a real Kubernetes API server.

The small image's torch is a stand-in, so a real one is mounted over it.
"""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest
import yaml

from tests.support.running import result, run, shell
from tests.support.training import ECHO, ODD, as_kubernetes_expands, envbuild, read_until, started
from tests.support.trials import STEPS

pytestmark = [pytest.mark.cluster, pytest.mark.engine, pytest.mark.framework]
SLURM = ("run", "--on", "slurm", "--gpus", "none")
DATA_PARALLEL = """
import sys, time, torch, torch.distributed as dist
dist.init_process_group("gloo")
rank = dist.get_rank()
torch.manual_seed(rank)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
optimiser = torch.optim.SGD(model.parameters(), 0.2)
for step in range(60):  # the ranks want 2 and 4, so only shared gradients lead to 3
    optimiser.zero_grad()
    (model(torch.ones(1, 1)) - 2 * (rank + 1)).square().sum().backward()
    optimiser.step()
print(f"rank {rank} learnt {model.module.weight.item():.2f} with {sys.argv[1:]}\\n", end="", flush=True)
if "fail" in sys.argv:
    sys.exit(3) if rank else time.sleep(600)
dist.barrier()
dist.destroy_process_group()
"""


@pytest.fixture(autouse=True)
def project(folder, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
    Path("ddp.py").write_text(DATA_PARALLEL)
    Path("saved").unlink(missing_ok=True)


@pytest.fixture
def real_torch(monkeypatch):
    packages = shell(os.environ["ENVBUILD_TEST_PYTHON"], "-c", "import site; print(site.getsitepackages()[0])").strip()
    flags = f"{os.environ['ENVBUILD_APPTAINER_FLAGS']} --bind {packages}:/real:ro --env PYTHONPATH=/real"
    monkeypatch.setenv("ENVBUILD_APPTAINER_FLAGS", flags)
    return packages


def test_a_wrong_option_is_refused_before_the_conversion(tmp_path):
    done = run(*SLURM, "--memory", "9t", "--", "true", env={"XDG_CACHE_HOME": tmp_path})
    assert done.returncode == 3
    assert "sbatch failed" in done.stderr
    assert not list(tmp_path.rglob("*.sif"))


@pytest.mark.parametrize("on", ["apptainer", "slurm"])
def test_arguments_variables_files_and_status(on):
    options = ["run", "--on", on, "--gpus", "none", "--env", "ODD=$(id) 'a'", "--"]
    done = run(*options, *ECHO, *ODD)
    assert json.loads(done.stdout.splitlines()[-1]) == ODD, done.stderr
    line = "printenv ODD HF_TOKEN OTHER; echo $PWD; touch saved ~/kept; exit 42"
    done = run(*options, "sh", "-c", line, env={"HF_TOKEN": "a $b", "OTHER": "1"})
    lines = [line for line in done.stdout.splitlines() if not line.startswith("srun:")]
    assert (done.returncode, lines) == (42, ["$(id) 'a'", "a $b", "/workspace"])
    assert Path("saved").exists()
    assert Path("cache/envbuild/home/kept").exists()


@pytest.mark.parametrize("on", ["apptainer", "slurm"])
def test_a_job_that_is_stopped_saves_its_work(on):
    with started(envbuild("run", "--on", on, "--gpus", "none", "--", "python", "train.py", "saved")) as process:
        read_until(process.stdout.fileno(), "training")
        time.sleep(2)  # Apptainer itself can drop a signal that comes just as it starts
        process.send_signal(signal.SIGTERM)
        assert process.wait(60)
    while shell("squeue", "--noheader"):
        time.sleep(0.2)
    assert Path("saved").read_text() == "SIGTERM"


def test_two_nodes_train_together(real_torch):
    done = run(*SLURM, "--nodes", 2, "--", "python", "ddp.py", "--n", "$HOME")
    assert done.returncode == 0, done.stdout + done.stderr
    for rank in (0, 1):
        assert f"rank {rank} learnt 3.00 with ['--n', '$HOME']" in done.stdout


def test_one_failed_rank_ends_the_job(real_torch):
    done = run(*SLURM, "--nodes", 2, "--", "ddp.py", "fail")
    assert done.returncode
    assert "rank 1 learnt" in done.stdout
    assert "FAILED" in done.stderr


def test_smoke_sums_across_nodes(real_torch):
    smoked = result("smoke", "--on", "slurm", "--nodes", 2, "--device", "cpu")
    assert smoked["causes"] == ["no-gpu-validated"], smoked["text"]
    assert [step["detail"] for step in smoked["targets"][0]["steps"]] == ["2 processes on 2 nodes"]


def test_a_detached_job_that_is_cancelled_in_the_queue_is_no_success():
    name = run("run", "--on", "slurm:begin=now+3600,gres=none", "--detach", "--", "true").stdout.strip()
    assert run("run", "--stop", name).returncode == 0
    followed = run("run", "--follow", name)
    assert followed.returncode == 1
    assert "CANCELLED" in followed.stderr


def test_the_printed_script_can_be_submitted_as_it_is():
    comment = """a "b" \\ #c"""
    script = run("run", "--on", f"slurm:gres=none,comment={comment}", "--dry-run", "--", "touch", "saved").stdout
    number = shell("sbatch", "--parsable", "--wait", input=script).strip()
    assert Path("saved").exists()
    assert f"Comment={comment}" in shell("scontrol", "show", "job", number)


def pods_of(name, count):
    while True:
        pods = json.loads(shell("kubectl", "get", "pods", "--selector", f"job-name={name}", "-o", "json"))["items"]
        if len(pods) == count:
            return pods
        time.sleep(0.2)


def end_pod(pod, code):
    """As its kubelet would."""
    ended = {"name": "job", "state": {"terminated": {"exitCode": code}}}
    status = {"status": {"phase": "Failed" if code else "Succeeded", "containerStatuses": [ended]}}
    shell("kubectl", "patch", "pod", pod["metadata"]["name"], "--subresource=status", "--patch", json.dumps(status))


KUBERNETES = ("run", "--on", "kubernetes", "--image", "example.invalid/train:1", "--gpus", "none", "--nodes", 2)


def test_the_pods_of_a_job_train_together(real_torch):
    options = ["--on", "kubernetes:env-secret=keys,rdma=rdma/hca", "--mount", "volume=data:/data", "--gpus", "all"]
    printed = run(*KUBERNETES, *options, "--dry-run", "--", "true").stdout
    assert [document["kind"] for document in yaml.safe_load_all(printed)] == ["Job", "Service"]
    shell("kubectl", "create", "--dry-run=server", "--filename", "-", input=printed)

    name = run(*KUBERNETES, "--discard-files", "--detach", "--", "python", "ddp.py", "$(NNODES)").stdout.strip()
    assert json.loads(shell("kubectl", "get", "service", name, "-o", "json"))["spec"]["clusterIP"] == "None"
    pods = pods_of(name, 2)
    names = {f"{pod['spec']['hostname']}.{pod['spec']['subdomain']}" for pod in pods}
    image = shell("make", "-s", "-C", "gpu-env", "image").strip()
    containers = []
    for pod in pods:
        (container,) = pod["spec"]["containers"]
        index = pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]
        variables = {one["name"]: one.get("value", index) for one in container["env"]}
        flags = ["--rm", "--network=host", *(f"--add-host={one}:127.0.0.1" for one in names)]
        flags += [f"--env={key}={value}" for key, value in {**variables, "PYTHONPATH": "/real"}.items()]
        flags += [f"--volume={real_torch}:/real:ro", f"--volume={Path('ddp.py').resolve()}:/workspace/ddp.py:ro"]
        words = [as_kubernetes_expands(word, variables) for word in container["args"]]
        containers.append(subprocess.Popen(["docker", "run", *flags, image, *words], stdout=subprocess.PIPE, text=True))
    for pod, process in zip(pods, containers, strict=True):
        assert "learnt 3.00 with ['$(NNODES)']" in process.communicate()[0]
        end_pod(pod, process.returncode)
    assert run("run", "--follow", name).returncode == 0
    assert run("run", "--stop", name).returncode == 0
    assert name not in shell("kubectl", "get", "jobs,services")


def test_a_failed_pod_and_a_deleted_job_are_no_success():
    failing, deleted = (run(*KUBERNETES, "--discard-files", "--detach", "--", "true").stdout.strip() for _ in range(2))
    end_pod(pods_of(failing, 2)[1], 42)
    assert run("run", "--follow", failing).returncode == 42
    shell("kubectl", "delete", "job", failing, deleted)
    assert run("run", "--follow", deleted).returncode == 3


@pytest.mark.parametrize("target", ["slurm", "apptainer"])
def test_a_trial_keeps_a_checkpoint(target, real_torch):
    Path("saved").write_text("a week's work")
    script = f"{STEPS}open('saved', 'w').close()\nwhile True: step()"
    options = ["--on", target, "--device", "cpu", "--only", "first-steps", "--json"]
    smoked = json.loads(run("smoke", *options, "--", "python", "-c", script).stdout)
    assert (smoked["verdict"], smoked["training"]["steps"]) == ("warn", 3), smoked["findings"]
    assert Path("saved").read_text() == "a week's work"


LIGHTNING = """
import lightning, torch
class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
    def training_step(self, batch):
        return self.weight.square().sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)
trainer = lightning.Trainer(max_steps=2, devices=2, strategy="ddp", logger=False, enable_checkpointing=False)
trainer.fit(Task(), torch.utils.data.DataLoader(torch.ones(8)))
print(f"\\nrank {trainer.global_rank} of {trainer.world_size} took {trainer.global_step}\\n", end="", flush=True)
"""


def test_lightning_starts_two_processes_within_one_task(real_torch):
    Path("fit.py").write_text(LIGHTNING)
    done = run(*SLURM, "--", "python", "fit.py")
    assert "rank 0 of 2 took 2" in done.stdout, done.stdout
    assert "rank 1 of 2 took 2" in done.stdout


def test_a_sif_that_build_wrote_trains(real_torch, tmp_path):
    assert result("build", "--apt-mirror", "base", "--no-audit", "--output", tmp_path / "env.sif")["exit"] == 0
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/none", "ENVBUILD_ENGINE": "docker"}
    done = run(*SLURM, "--image", tmp_path / "env.sif", "--nodes", 2, "--", "python", "ddp.py", env=no_engine)
    assert "rank 1 learnt 3.00" in done.stdout, done.stdout + done.stderr
    assert result("build", "--apt-mirror", "base", "--no-audit", "--output", tmp_path / "env.sif")["exit"] == 0
