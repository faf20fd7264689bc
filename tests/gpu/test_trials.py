"""`smoke -- COMMAND` on a real GPU. This Python needs torch, JAX and the libraries that the scripts import."""

import shutil
import subprocess
import sys

import pytest

from tests.support.confinement import AS
from tests.support.running import FIXTURES, summarised

pytestmark = pytest.mark.gpu
GIB = 1 << 30


def smoke(framework, way, launcher=("python",), before=()):
    shutil.copytree(FIXTURES / "gpu", ".", dirs_exist_ok=True)
    command = [sys.executable, "-m", "envbuild", "smoke", "--host", "--only", "first-steps", "--timeout", "20"]
    command += ["--json", "--", *launcher, f"with_{framework}.py", way]
    done = subprocess.run([*before, *command], capture_output=True, text=True)
    return summarised(done.stdout, done.returncode, done.stderr)


def require_steps(smoked, device="gpu"):
    assert smoked["verdict"] == "ok", smoked["text"]
    training = smoked["training"]
    assert (training["steps"], training["device"]) == (3, device)
    assert (training["loss_finite"], training["gradients_finite"]) == (True, True)
    assert 0 < training["peak_memory"] < training["gpu_memory"]


@pytest.fixture(autouse=True)
def shared_gpu(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")


@pytest.mark.parametrize(
    ("framework", "way"),
    [
        *(("torch", way) for way in ("lora-bf16", "lora-fp16", "compiled", "lightning")),
        *(("torch", way) for way in ("plain", "graph", "workers", "loss-on-cpu")),
        *(("jax", way) for way in ("jit", "eager", "pmap", "scan", "nnx", "only-cuda")),
        *(("keras", way) for way in ("torch", "jax")),
    ],
)
def test_steps_on_the_gpu_are_ok(framework, way):
    require_steps(smoke(framework, way))


@pytest.mark.parametrize("way", ["ddp", "fsdp"])
def test_a_rank_with_nccl(way):
    require_steps(smoke("torch", way, ("torchrun", "--standalone")))


@pytest.mark.parametrize("way", ["scaler", "fused-scaler"])
def test_steps_that_overflow_half_precision_are_skipped(way):
    smoked = smoke("torch", way)
    require_steps(smoked)
    assert smoked["training"]["skipped"] > 0


def test_weights_on_the_cpu_are_ok_if_the_gpu_computes():
    require_steps(smoke("torch", "offloaded"), device="cpu")


@pytest.mark.parametrize("framework", ["torch", "jax"])
def test_the_peak_holds_what_the_program_allocated(framework):
    assert 2 * GIB <= smoke(framework, "two-gib")["training"]["peak_memory"] < 2.5 * GIB


@pytest.mark.parametrize("person", ["user", "unconfined"])
def test_each_shelter_lets_the_gpu_in(person):
    require_steps(smoke("torch", "plain", before=AS[person]))


@pytest.mark.parametrize(
    ("framework", "way", "cause"),
    [
        ("torch", "cpu", "cpu-fallback"),
        ("torch", "hidden", "cpu-fallback"),
        ("jax", "only-cpu", "cpu-fallback"),
        ("jax", "put-on-cpu", "cpu-fallback"),
        ("torch", "nan", "not-finite"),
        ("torch", "graph-nan", "not-finite"),
        ("jax", "nan", "not-finite"),
        ("torch", "too-large", "out-of-memory"),
        ("jax", "too-large", "out-of-memory"),
        ("torch", "bad-label", "program-bug"),
    ],
)
def test_a_fault_is_named(framework, way, cause):
    smoked = smoke(framework, way)
    assert (smoked["verdict"], smoked["causes"][:1]) == ("fail", [cause]), smoked["text"]
