import json
import os

import pytest

from envbuild.suite.main import EVENT, encode
from envbuild.workflows.fit import TrainingSetup
from tests.support.running import ROOT, shell

pytestmark = pytest.mark.framework


def python(*arguments):
    return shell(os.environ["ENVBUILD_TEST_PYTHON"], *arguments, cwd=ROOT)


def test_the_kernels_pass_on_the_cpu():
    lines = python(
        "-m", "envbuild.suite.main", "--events", encode({"framework": "torch", "device": "cpu"})
    ).splitlines()
    steps = json.loads(lines[-1].removeprefix(EVENT))["report"]["steps"]
    assert {step["name"]: step["detail"] for step in steps if step["status"] != "pass"} == {
        "matmul-tf32": "tf32 exists only on a GPU"
    }
    assert len(steps) >= 18


MEASURE = """
import json, sys, torch
from torch.optim import SGD, Adam
momentum = lambda weights, lr: SGD(weights, lr, momentum=0.9)
for dtype, make in (torch.float32, Adam), (torch.bfloat16, Adam), (torch.float32, SGD), (torch.float32, momentum):
    model = torch.nn.TransformerEncoderLayer(128, 4).to(dtype)
    optimiser = make(model.parameters(), lr=0.1)
    model(torch.ones(2, 2, 128, dtype=dtype)).sum().backward()
    optimiser.step()
    weights = list(model.parameters())
    held = weights + [w.grad for w in weights] + [t for state in optimiser.state.values() for t in state.values()]
    print(json.dumps([sum(w.numel() for w in weights), sum(t.numel() * t.element_size() for t in held)]))
"""


def test_fit_is_within_two_percent_of_torch():
    settings = [("fp32", "adam"), ("bf16", "adam"), ("fp32", "sgd"), ("fp32", "sgd-momentum")]
    for line, setting in zip(python("-c", MEASURE).splitlines(), settings, strict=True):
        count, measured = json.loads(line)
        assert TrainingSetup(count, *setting).floor == pytest.approx(measured, rel=0.02)
