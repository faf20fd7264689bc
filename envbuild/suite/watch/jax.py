"""Watching JAX. Python sees a step only as it is traced, so `apply_updates` gets a callback that runs with each one."""

from __future__ import annotations

import functools
import math
import sys
from collections import Counter
from typing import Any, Callable

from .events import CPU, GPU, Model, Placement, harmless, report, report_update
from .hooks import Nesting, wrap

_applying = Nesting()
_last_loss: list[Any] = []
# Under vmap, a callback with arguments runs once for each member of the batch, and one with none runs once.
_begun: Counter[int] = Counter()
_reported: Counter[int] = Counter()
_values_come_first: dict[int, bool] = {}  # the compiler chooses the order of the two


def watch(jax: Any) -> None:
    wrap(jax._src.api, "value_and_grad", _value_and_grad)  # which `grad` calls
    jax.value_and_grad = jax._src.api.value_and_grad
    wrap(jax._src.xla_bridge, "backends", _backends)


def watch_updates(module: Any) -> None:
    wrap(module, "apply_updates", _apply_updates)


def _backends(original: Callable[[], Any]) -> Any:
    """A callback needs the CPU among the platforms. The first stays the default."""
    config = sys.modules["jax"].config
    if config.jax_platforms and "cpu" not in config.jax_platforms.split(","):
        config.update("jax_platforms", f"{config.jax_platforms},cpu")
    return original()


def _value_and_grad(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    differentiated = original(*arguments, **keywords)

    @functools.wraps(differentiated)
    def keeping_the_loss(*arguments: Any, **keywords: Any) -> Any:
        value, gradients = differentiated(*arguments, **keywords)
        _last_loss[:] = [value[0] if isinstance(value, tuple) else value]
        return value, gradients

    return keeping_the_loss


def _apply_updates(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    given = {**dict(zip(("params", "updates"), arguments)), **keywords}
    if not _applying.depth:
        watch_step(given.get("params", given.get("model")), given.get("updates"))
    with _applying:
        return original(*arguments, **keywords)


def watch_step(weights: Any, updates: Any) -> None:
    """The weights are those before the step, since a loss scaler may yet throw the step away."""
    with harmless():
        jax = sys.modules["jax"]
        pairs = _pair_up(weights, updates)
        if not pairs:
            return
        count = sum(weight.size for weight in jax.tree_util.tree_leaves(weights) if _holds_floats(weight))
        report("model", Model(count, count, str(pairs[0][0].dtype)))
        updates = [update for _, update in pairs]
        optimiser = hash(tuple(update.shape for update in updates))
        losses = [loss for loss in _last_loss if _is_usable(loss, updates)]
        _last_loss.clear()
        copies = jax.local_device_count() if _is_mapped() else 1  # pmap calls back on each device
        readings = _compiled_read()(*jax.lax.stop_gradient((pairs, losses)))
        jax.debug.callback(functools.partial(_begun.update, [optimiser]))
        jax.debug.callback(functools.partial(_stepped, optimiser, copies), readings)


def _is_mapped() -> bool:
    core = sys.modules["jax"]._src.core
    if hasattr(core, "nonempty_axis_env"):
        return bool(core.nonempty_axis_env())
    return bool(core.thread_local_state.trace_state.axis_env)


def _pair_up(weights: Any, updates: Any) -> list[tuple[Any, Any]]:
    """Each weight that has an update, with that update."""
    leaves, shape = sys.modules["jax"].tree_util.tree_flatten(updates, is_leaf=lambda node: node is None)
    return [pair for pair in zip(shape.flatten_up_to(weights), leaves) if all(map(_holds_floats, pair))]


def _holds_floats(leaf: Any) -> bool:
    jax = sys.modules["jax"]
    is_array = isinstance(leaf, (jax.Array, sys.modules["numpy"].ndarray))
    return is_array and bool(jax.numpy.issubdtype(leaf.dtype, jax.numpy.inexact))


def _is_usable(loss: Any, updates: list[Any]) -> bool:
    """A value from another trace has ended with it."""
    if not isinstance(loss, sys.modules["jax"].core.Tracer):
        return True
    traces = [value._trace for value in (loss, *updates) if hasattr(value, "_trace")]
    own, *others = (getattr(trace, "main", trace) for trace in traces)  # old releases make many for one `main`
    return any(own is other for other in others)


@functools.lru_cache(maxsize=None)
def _compiled_read() -> Any:
    return sys.modules["jax"].jit(_read)


def _read(pairs: list[tuple[Any, Any]], losses: list[Any]) -> Any:
    """Whether this runs on a GPU, the sum of the weights, that of the updates, and the loss if there is one."""
    jax = sys.modules["jax"]
    on_gpu = jax.lax.platform_dependent(cuda=lambda: 1.0, default=lambda: 0.0)  # tracing comes before that choice
    weights, updates = zip(*(_sum_both(*pair) for pair in pairs))
    return jax.numpy.stack([on_gpu, sum(weights), sum(updates), *(loss.sum(dtype="float32") for loss in losses)])


def _sum_both(weight: Any, update: Any) -> Any:
    """One reduction compiles in half the time of two, and the update need not be stored for it."""
    jax = sys.modules["jax"]
    arrays = tuple(array.real.astype("float32") for array in jax.numpy.broadcast_arrays(weight, update))
    zeros = (sys.modules["numpy"].float32(0),) * 2
    return jax.lax.reduce(arrays, zeros, lambda a, b: (a[0] + b[0], a[1] + b[1]), range(arrays[0].ndim))


def _stepped(optimiser: int, copies: int, readings: Any) -> None:
    with harmless():
        on_gpu, weights, updates, *loss = sys.modules["numpy"].asarray(readings).tolist()
        if _values_come_first.setdefault(optimiser, not _begun[optimiser]):
            steps = _begun[optimiser] // copies + 1
        else:
            steps = math.ceil(_begun[optimiser] / copies)
        if _reported[optimiser] < steps or not math.isfinite(weights + sum(loss)):
            _reported[optimiser] += 1
            finite = math.isfinite(weights)
            place = _place(sys.modules["jax"].local_devices(backend="gpu")) if on_gpu else Placement(CPU)
            report_update(optimiser, place, next(iter(loss), None), finite and math.isfinite(updates), finite)


def place_of(array: Any) -> Placement:
    return _place(list(array.sharding.addressable_devices))


def _place(devices: list[Any]) -> Placement:
    if devices[0].platform not in ("gpu", "cuda"):
        return Placement(devices[0].platform)
    peaks = [(device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in devices]
    return Placement(GPU, max(peaks) or None)
