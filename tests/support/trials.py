"""Running a trial in a Python that has real frameworks, without the kernels that come before it in `smoke`."""

import functools
import os
import shutil
from pathlib import Path

from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.locate import shipped
from envbuild.render.smoke_config import trial_rules
from envbuild.suite.trial.records import Trial
from envbuild.suite.trial.run import run_trial
from envbuild.suite.trial.shelter import TrialSetting
from envbuild.suite.trial.verdict import judge
from tests.support.running import FIXTURES, shell

RULES = trial_rules(Matrix([shipped("matrices")]))
# A step of SGD, with nothing more to import than torch.
STEPS = """
import torch
weight = torch.nn.Parameter(torch.ones(4))
optimiser = torch.optim.SGD([weight], lr=0.1)
def step():
    weight.pow(2).sum().backward()
    optimiser.step()
"""
# The same for tests/fixtures/stepping_torch.py.
STAND_IN_STEPS = """import torch
weight = torch.Weight()
optimiser = torch.optim.Optimizer([weight])
step = optimiser.step
"""


@functools.cache
def with_bytecode(modules):
    """Python cannot keep the bytecode that it compiles within a trial, which would make each one seconds slower."""
    shell(os.environ["ENVBUILD_TEST_PYTHON"], "-c", f"import sys; sys.dont_write_bytecode = False; import {modules}")


def trial(*command, python=None, seconds=300, **setting):
    """In the current folder, which gets the scripts of tests/fixtures/training."""
    shutil.copytree(FIXTURES / "training", ".", dirs_exist_ok=True)
    python = python or os.environ["ENVBUILD_TEST_PYTHON"]
    tried = run_trial(Trial(command), RULES, TrialSetting(Path.cwd(), str(python), seconds, **setting))
    assert not tried.trouble, tried.trouble
    return tried


def cause(tried, has_gpu=False):
    finding = judge(tried, has_gpu)
    return finding and finding.cause


def require_steps(tried, steps=3):
    training = tried.training
    assert cause(tried) is None, tried.log
    assert (training.steps, training.device) == (steps, "cpu")
    assert (training.loss_finite, training.gradients_finite) == (True, True)
    assert training.seconds > 0
    assert training.peak_memory > 10 << 20
