import pytest

from envbuild.stack.choose import choose
from envbuild.stack.plan import default_base
from envbuild.stack.request import Request, read_request
from envbuild.stack.requirements import supply


def plan(matrix, gpus, framework, **options):
    return choose(read_request(Request(tuple(gpus.split()), (framework,), **options), matrix), matrix).plan


@pytest.mark.parametrize(
    ("gpus", "framework", "options", "requirement"),
    [
        ("v100", "torch", {"pypi_only": True}, "torch==2.10.0"),
        ("a100", "torch", {"pypi_only": True, "driver": "470"}, "torch==2.0.1"),
        ("a100", "torch", {"driver": "470"}, "torch==2.7.1+cu118"),
        ("gtx1080", "torch", {}, "torch==2.14.1+cu126"),
        ("v100 5090", "torch", {}, "torch==2.10.0"),
        ("k80", "torch", {}, "torch==2.3.1+cu118"),
        ("4090", "torch==2.0.1", {}, "torch==2.0.1+cu118"),
        ("a100", "torch", {"python": "3.9"}, "torch==2.8.0"),
        ("t4", "torch==2.5.1+cu124", {}, "torch==2.5.1"),
        ("v100", "tf==1.15", {}, "tensorflow-gpu==1.15.5"),
        ("3090", "tf", {"driver": "455.23.04"}, "tensorflow==2.14.1"),
        ("a100", "jax<0.7", {}, "jax[cuda12]==0.6.2"),
        ("rubin", "jax==0.12.1", {}, "jax[cuda13]==0.12.1"),
    ],
)
def test_the_newest_stack_that_runs(matrix, gpus, framework, options, requirement):
    assert plan(matrix, gpus, framework, **options).stack.requirement == requirement


def test_it_says_why_nothing_newer(matrix):
    newer, default = plan(matrix, "gtx1080", "torch").passed_over
    assert newer.startswith("2.15.0 to")
    assert "no code for the GTX 1080" in newer
    assert "2.14.1 (built for CUDA 13.0)" in default


def test_jax_for_a_v100_holds_cudnn_and_says_why(matrix):
    chosen = plan(matrix, "v100", "jax")
    assert "nvidia-cudnn-cu12==9.10.2.21" in supply(chosen.wanted, chosen.stack, matrix).constraints
    assert [limit.reason for limit in chosen.held] == ["later releases have no code for the V100 (sm_70)"]


def test_cuda_10_comes_from_conda_with_a_word_on_ptxas(matrix):
    chosen = plan(matrix, "v100", "tf==2.2")
    assert len(chosen.stack.conda.packages) == 2
    assert "No ptxas" in chosen.notes[0]


def test_the_platform_comes_from_the_gpu(matrix):
    assert plan(matrix, "gb200", "torch").summary().as_json()["platform"] == "linux/arm64"


def test_an_old_wheel_keeps_off_a_new_base(matrix, monkeypatch):
    monkeypatch.setattr(matrix, "bases", matrix.bases[::-1])
    assert "trixie" in default_base(plan(matrix, "t4", "torch"), "", matrix).image
    assert "bookworm" in default_base(plan(matrix, "t4", "torch==1.12"), "", matrix).image
    assert "bookworm" in default_base(plan(matrix, "t4", "torch"), "13", matrix).image
