"""Each way in which real TensorFlow, Keras and JAX take a step. tests/full/test_trials.py has other releases."""

import pytest

from tests.support.confinement import needs_confinement
from tests.support.trials import cause, require_steps, trial, with_bytecode

pytestmark = [pytest.mark.framework, needs_confinement]


def slow(way):
    return pytest.param(way, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def compiled():
    with_bytecode("tensorflow, keras, optax")


@pytest.mark.parametrize("way", ["session", slow("eager"), "xla", "fit", slow("batches")])
def test_tensorflow(way):
    require_steps(trial("python", "with_tensorflow.py", way))


@pytest.mark.parametrize("way", ["session", "function"])
def test_tensorflow_with_gradients_that_are_not_finite(way):
    assert cause(trial("python", "with_tensorflow.py", way, "broken")) == "not-finite"


@pytest.mark.parametrize("way", ["jit", "scan", "pmap", slow("mesh"), slow("shard-map")])
def test_jax_counts_each_step_once(way):
    require_steps(trial("python", "with_jax.py", way), steps=2)


def test_jax_with_a_loss_that_is_not_finite():
    assert cause(trial("python", "with_jax.py", "jit", "broken")) == "not-finite"
