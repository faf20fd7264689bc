"""What the watcher adds to a training's first three steps. It needs ENVBUILD_TEST_PYTHON, as .ci/run makes it."""

import os
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from envbuild.suite.trial.records import Trial, TrialRules
from envbuild.suite.trial.run import run_trial
from envbuild.suite.trial.shelter import TrialSetting
from tools.timing import Cost, in_turn, ratio

# Each has about 4 million parameters, and defines `step`.
MODELS = {
    "torch": """
import torch
model = torch.nn.Sequential(*(torch.nn.Linear(1024, 1024) for _ in range(4)))
optimiser, inputs = torch.optim.AdamW(model.parameters()), torch.ones(512, 1024)
def step():
    optimiser.zero_grad()
    model(inputs).square().mean().backward()
    optimiser.step()
""",
    "Keras": """
import keras, numpy
model = keras.Sequential([keras.Input((1024,)), *(keras.layers.Dense(1024) for _ in range(4))])
model.compile("adamw", "mse")
inputs = numpy.ones((512, 1024), "float32")
def step():
    model.train_on_batch(inputs, inputs)
""",
    "JAX": """
import functools, jax, optax
weights, optimiser, inputs = [jax.numpy.eye(1024)] * 4, optax.adamw(1e-3), jax.numpy.ones((512, 1024))
state = weights, optimiser.init(weights)
@jax.jit
def update(weights, state, inputs):
    gradients = jax.grad(lambda weights: (functools.reduce(jax.numpy.matmul, weights, inputs) ** 2).mean())(weights)
    updates, state = optimiser.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state
def step():
    global state
    state = jax.block_until_ready(update(*state, inputs))
""",
}
TIMED = """
for _ in range(3):
    step()
import os, sys, time
print("took", time.time() - float(sys.argv[1]), flush=True)
os._exit(0)
"""
COMMAND = ("sh", "-c", 'exec python train.py "$(date +%s.%N)"')


def watch(project: Path) -> Iterator[bool]:
    python = os.environ["ENVBUILD_TEST_PYTHON"]
    variables = {"PATH": f"{os.path.dirname(python)}:{os.environ['PATH']}", "PYTHONDONTWRITEBYTECODE": ""}
    project.mkdir()

    def unwatched() -> str:
        return subprocess.run(COMMAND, cwd=project, env=os.environ | variables, capture_output=True, text=True).stdout

    def watched() -> str:
        return run_trial(Trial(COMMAND, steps=4), TrialRules(), TrialSetting(project, python, 600, variables)).log

    for name, model in MODELS.items():
        (project / "train.py").write_text(model + TIMED)
        unwatched()  # which leaves the bytecode
        ours, bare = in_turn(11, partial(_took, watched), partial(_took, unwatched))
        yield ratio(f"three steps of {name}, in a trial / alone", ours, bare, most=1.05)


def _took(run: Callable[[], str]) -> Cost:
    return Cost(float(re.findall(r"took (\S+)", run())[0]), 0, 0)
