"""Watching TensorFlow's optimisers: eagerly, in a `tf.function`, and in the graphs that sessions.py sees run."""

from __future__ import annotations

import importlib
import math
import sys
from typing import Any, Callable, Sequence

from . import keras, sessions
from .events import CPU, GPU, Model, Placement, harmless, orders, report, report_update
from .hooks import Nesting, argument, own_classes, wrap

_applying, _calling = Nesting(), Nesting()
_last_loss: list[Any] = []


class _Gauge:
    """A variable that a traced step writes to, and that is read when the function has returned. XLA can compile it."""

    def __init__(self, weights: Sequence[Any], has_loss: bool) -> None:
        self._weights, self._has_loss, self._steps = weights, has_loss, 0
        with _tf().init_scope():  # this class of variable is not mirrored by a distribution strategy
            self._variable = _part("ops.resource_variable_ops").ResourceVariable([0.0] * 3, trainable=False)

    def write(self, totals: Any) -> None:
        self._variable.assign(_tf().concat([totals, self._variable[2:] + 1], 0))

    def read(self) -> None:
        loss, gradients, steps = self._variable.numpy().tolist()
        new, self._steps = int(steps) - self._steps, int(steps)
        for _ in range(min(new, orders().steps)):
            _report(id(self), self._weights, loss if self._has_loss else None, gradients)


_gauges: list[_Gauge] = []


def _tf() -> Any:
    return sys.modules["tensorflow"]


def _part(name: str) -> Any:
    return importlib.import_module(f"tensorflow.python.{name}")


def watch_optimisers(module: Any) -> None:
    for optimiser in own_classes(module, "apply_gradients"):
        wrap(optimiser, "__init__", _new_optimiser)


def _new_optimiser(original: Callable[..., None], optimiser: Any, *arguments: Any, **keywords: Any) -> None:
    original(optimiser, *arguments, **keywords)
    with harmless():
        wrap(type(optimiser), "apply_gradients", _apply_gradients)


def watch_tapes(module: Any) -> None:
    wrap(module.GradientTape, "gradient", _tape_gradient)


def _tape_gradient(original: Callable[..., Any], tape: Any, *arguments: Any, **keywords: Any) -> Any:
    gradients = original(tape, *arguments, **keywords)
    _last_loss[:] = [argument(arguments, keywords, "target")]
    return gradients


def watch_graph_gradients(module: Any) -> None:
    wrap(module, "_GradientsHelper", _graph_gradients)


def _graph_gradients(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    gradients = original(*arguments, **keywords)
    _last_loss[:] = [argument(arguments, keywords, "ys")]
    return gradients


def watch_functions(module: Any) -> None:
    for function in own_classes(module, "get_concrete_function"):
        wrap(function, "__call__", _call_function)


def _call_function(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    with _calling:
        result = original(*arguments, **keywords)
    if _gauges and not _calling.depth and _tf().executing_eagerly():
        with harmless():
            for gauge in _gauges:
                gauge.read()
    return result


def _apply_gradients(original: Callable[..., Any], optimiser: Any, *arguments: Any, **keywords: Any) -> Any:
    pairs = list(argument(arguments, keywords, "grads_and_vars"))  # it is often a zip, which can be read only once
    keywords.pop("grads_and_vars", None)
    return watch_step(lambda: original(optimiser, pairs, *arguments[1:], **keywords), optimiser, pairs)


def watch_step(step: Callable[[], Any], optimiser: Any, pairs: Sequence[tuple[Any, Any]]) -> Any:
    """`pairs` holds each gradient with its weight."""
    if _applying.depth or keras.is_watching():
        return step()
    losses, _last_loss[:] = list(_last_loss), []
    with _applying:
        result = step()
    with harmless():
        gradients = [gradient for gradient, _ in pairs if gradient is not None]
        weights = [keras.unwrapped(weight) for _, weight in pairs]
        count = sum(weight.shape.num_elements() or 0 for weight in weights)
        report("model", Model(count, count, weights[0].dtype.base_dtype.name, type(optimiser).__name__))
        _follow(result, weights, gradients, [loss for loss in losses if _is_usable(loss)])
    return result


def _follow(step: Any, weights: Sequence[Any], gradients: Sequence[Any], losses: Sequence[Any]) -> None:
    tf = _tf()
    with tf.name_scope("envbuild"):
        loss = tf.reduce_mean(tf.cast(losses[0], tf.float32)) if losses else tf.zeros([])
        totals = tf.stack([loss, _total(gradients)])
        if tf.executing_eagerly():
            value, total = totals.numpy().tolist()
            _report(id(weights[0]), weights, value if losses else None, total)
        elif _part("framework.ops").executing_eagerly_outside_functions():
            _gauges.append(_Gauge(weights, bool(losses)))
            _gauges[-1].write(totals)
        else:
            devices = [tensor.device for tensor in (*weights, *gradients)]
            sessions.expect(step, sessions.SessionStep(totals, _total(weights), bool(losses), devices))


def _is_usable(loss: Any) -> bool:
    """A tensor of another function's graph cannot be read here."""
    tf = _tf()
    if not tf.is_tensor(loss):
        return False
    if hasattr(loss, "numpy"):
        return bool(tf.executing_eagerly())
    return not tf.executing_eagerly() and loss.graph is tf.compat.v1.get_default_graph()


def _total(tensors: Sequence[Any]) -> Any:
    tf = _tf()
    values = [tensor.values if isinstance(tensor, tf.IndexedSlices) else tensor for tensor in tensors]
    return tf.add_n([tf.reduce_sum(tf.cast(value, tf.float32)) for value in values])


def _report(optimiser: int, weights: Sequence[Any], loss: float | None, gradients: float) -> None:
    finite = math.isfinite(gradients)
    weights_finite = None if finite else math.isfinite(float(_total(weights)))
    report_update(optimiser, place_of(weights[0]), loss, finite, weights_finite)


def place_of(weight: Any) -> Placement:
    tf = _tf()
    if not _part("framework.ops").executing_eagerly_outside_functions():
        return sessions.place_of([weight.device])
    device = tf.DeviceSpec.from_string(weight.device)
    if device.device_type != "GPU":
        return Placement(CPU)
    if not hasattr(tf.config.experimental, "get_memory_info"):
        return Placement(GPU)
    return Placement(GPU, tf.config.experimental.get_memory_info(f"GPU:{device.device_index or 0}")["peak"])
