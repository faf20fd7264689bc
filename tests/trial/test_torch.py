"""Each way in which real torch takes a step."""

import os
import shlex
from pathlib import Path

import pytest

from envbuild.suite.trial.verdict import judge
from tests.support.confinement import needs_confinement
from tests.support.trials import STEPS, cause, require_steps, trial, with_bytecode

pytestmark = [pytest.mark.framework, needs_confinement]


@pytest.fixture(autouse=True)
def compiled():
    with_bytecode("torch._dynamo")


def test_a_plain_loop_under_a_shell_that_replaces_the_path_and_under_hydra():
    tried = trial("sh", "-c", "PYTHONPATH=. python with_torch.py hydra | cat")
    require_steps(tried)
    assert tried.training.model == (5, 5, "float32", "SGD-momentum")
    assert not Path("outputs").exists()


@pytest.mark.parametrize("way", ["lightning", "trainer"])
def test_a_library_that_runs_the_loop(way):
    require_steps(trial("python", "with_torch.py", way))


def test_accumulated_batches_are_one_step_and_a_short_run_may_end():
    require_steps(trial("python", "with_torch.py", "accelerate"), steps=2)


def test_ranks_under_a_console_script():
    require_steps(trial("torchrun", "--standalone", "--nproc_per_node=2", "with_torch.py", "ranks"))


@pytest.mark.parametrize(("way", "said"), [("nan-loss", "loss is not finite"), ("nan-gradient", "gradients are not")])
def test_what_is_not_finite_fails(way, said):
    finding = judge(trial("python", "with_torch.py", way), has_gpu=False)
    assert (finding.cause, finding.severity) == ("not-finite", "fail")
    assert said in finding.message
    assert "step 2" in finding.message


@pytest.mark.slow
def test_a_step_that_a_scaler_skips_is_no_fault_and_the_cpu_beside_a_gpu_is_one():
    tried = trial("python", "with_torch.py", "scaler")
    require_steps(tried)
    assert tried.training.skipped == 1
    assert cause(tried, has_gpu=True) == "cpu-fallback"


def test_a_script_that_asks_for_cuda_is_unproven_on_the_cpu():
    tried = trial("python", "-c", "import torch; torch.ones(1).cuda()", variables={"CUDA_VISIBLE_DEVICES": "-1"})
    assert judge(tried, has_gpu=False)[:2] == ("training-unproven", "warn")
    assert judge(tried, has_gpu=True)[:2] == ("training-failed", "fail")


# torch computes on the CPU, and tells whoever asks that its tensors are on a GPU.
ON_A_STAND_IN = """
import torch
weight = torch.nn.Parameter(torch.ones(4))
optimiser = torch.optim.SGD([weight], lr=0.1, foreach=False)
torch.Tensor.device = property(lambda tensor: torch.device("cpu" if {offloaded} and tensor is weight else "cuda:1"))
torch.cuda.max_memory_reserved = lambda device: device.index << 30
while True:
    weight.grad = torch.ones(4)
    torch.autograd.backward(weight.sum(), torch.tensor(1.0))
    optimiser.step()
"""


@pytest.mark.parametrize(("offloaded", "device"), [(False, "gpu"), (True, "cpu")])
def test_the_device_and_the_memory_are_those_that_torch_reports(offloaded, device):
    tried = trial("python", "-c", ON_A_STAND_IN.format(offloaded=offloaded))
    assert cause(tried, has_gpu=True) is None, tried.log
    assert (tried.training.device, tried.training.peak_memory) == (device, 1 << 30)


# Nothing is recorded, so the step runs once on the CPU. Reading a value meanwhile raises, as in a real capture.
IN_A_GRAPH = f"""{STEPS}
native, item = torch._C._CUDAGraph, torch.Tensor.item
native.replay = lambda *_: None
torch.cuda.CUDAGraph._tracker = None
native.capture_begin = lambda *_, **__: setattr(torch.Tensor, "item", None)
native.capture_end = lambda *_: setattr(torch.Tensor, "item", item)
graph = native.__new__(torch.cuda.CUDAGraph)
graph.capture_begin()
step()
graph.capture_end()
graph.replay()
graph.replay()
"""


def test_a_step_in_a_cuda_graph_counts_each_time_that_it_is_replayed():
    require_steps(trial("python", "-c", IN_A_GRAPH), steps=2)


def test_a_sitecustomize_of_the_persons_own_still_runs():
    Path("own").mkdir()
    Path("own/sitecustomize.py").write_text("MINE = 'it ran'")
    script = shlex.quote("import sitecustomize; print(sitecustomize.MINE)")
    tried = trial("sh", "-c", f"python -c {script}", variables={"PYTHONPATH": os.path.abspath("own")})
    assert tried.log == "it ran\n"
    assert tried.was_watched
