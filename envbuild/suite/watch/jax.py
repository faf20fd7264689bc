"""Watching JAX. Python sees a step only as it is traced, so `apply_updates` gets a callback that runs with each one."""

from __future__ import annotations

import functools
import math
import sys
from collections import Counter
from typing import Any, Callable

from .events import GPU, Model, Placement, harmless, report, report_update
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
        weights, updates = _arrays(weights), _arrays(updates)
        if not updates:
            return
        count = sum(weight.size for weight in weights)
        report("model", Model(count, count, str(weights[0].dtype)))
        optimiser = hash(tuple(update.shape for update in updates))
        losses = [loss for loss in _last_loss if _is_usable(loss, updates)]
        _last_loss.clear()
        copies = jax.local_device_count() if _is_mapped() else 1  # pmap calls back on each device
        totals = _totals()(*jax.lax.stop_gradient((weights, updates, losses)))
        jax.debug.callback(functools.partial(_begun.update, [optimiser]))
        jax.debug.callback(functools.partial(_stepped, optimiser, copies, _device_of(weights[0])), totals)


def _is_mapped() -> bool:
    core = sys.modules["jax"]._src.core
    if hasattr(core, "nonempty_axis_env"):
        return bool(core.nonempty_axis_env())
    return bool(core.thread_local_state.trace_state.axis_env)


def _arrays(tree: Any) -> list[Any]:
    jax = sys.modules["jax"]
    leaves = [leaf for leaf in jax.tree_util.tree_leaves(tree) if isinstance(leaf, jax.Array)]
    return [leaf for leaf in leaves if jax.numpy.issubdtype(leaf.dtype, jax.numpy.inexact)]


def _is_usable(loss: Any, updates: list[Any]) -> bool:
    """A value from another trace has ended with it."""
    if not isinstance(loss, sys.modules["jax"].core.Tracer):
        return True
    traces = [value._trace for value in (loss, *updates) if hasattr(value, "_trace")]
    own, *others = (getattr(trace, "main", trace) for trace in traces)  # old releases make many for one `main`
    return any(own is other for other in others)


@functools.lru_cache(maxsize=None)
def _totals() -> Any:
    jax = sys.modules["jax"]

    def total(arrays: list[Any]) -> Any:
        return sum(jax.numpy.sum(array.real, dtype="float32") for array in arrays)

    return jax.jit(lambda *groups: jax.numpy.stack([total(arrays) for arrays in groups if arrays]))


def _stepped(optimiser: int, copies: int, device: Any, totals: Any) -> None:
    with harmless():
        weights, updates, *loss = sys.modules["numpy"].asarray(totals).tolist()
        if _values_come_first.setdefault(optimiser, not _begun[optimiser]):
            steps = _begun[optimiser] // copies + 1
        else:
            steps = math.ceil(_begun[optimiser] / copies)
        if _reported[optimiser] < steps or not math.isfinite(weights + sum(loss)):
            _reported[optimiser] += 1
            finite = math.isfinite(weights)
            report_update(optimiser, _place(device), next(iter(loss), None), finite and math.isfinite(updates), finite)


def _device_of(array: Any) -> Any:
    """A traced value has none yet, and goes to the default one."""
    jax = sys.modules["jax"]
    if not isinstance(array, jax.core.Tracer):
        return next(iter(array.sharding.addressable_devices))
    chosen = jax.config.jax_default_device
    if chosen is None or isinstance(chosen, str):
        return jax.local_devices(backend=chosen)[0]
    return chosen


def _place(device: Any) -> Placement:
    if device.platform not in ("gpu", "cuda"):
        return Placement(device.platform)
    return Placement(GPU, (device.memory_stats() or {}).get("peak_bytes_in_use"))


def place_of(array: Any) -> Placement:
    return _place(_device_of(array))
