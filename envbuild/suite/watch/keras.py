"""Watching Keras, of any generation and on any backend: `fit`, `train_on_batch`, and Keras 3's optimisers."""

from __future__ import annotations

import functools
import importlib
import sys
from collections import Counter
from typing import Any, Callable

from .events import Model, harmless, orders, report, report_update
from .hooks import Nesting, argument, own_classes, wrap

_training: set[int] = set()  # the models that are within a step. A strategy traces it in other threads
_applying = Nesting()
_steps: Counter[int] = Counter()


def is_watching() -> bool:
    return bool(_training)


def unwrapped(weight: Any) -> Any:
    """The backend's own variable."""
    return weight.value if isinstance(getattr(type(weight), "value", None), property) else weight


def _backend_watcher(weight: Any) -> Any:
    module = type(unwrapped(weight)).__module__
    name = next((name for name in ("torch", "jax") if module.startswith(name)), "tensorflow")
    return importlib.import_module(f"{__package__}.{name}")


def watch_fit(module: Any) -> None:
    """Every way of fitting makes a list of callbacks, so one is added to each list."""
    for callback_list in own_classes(module, "set_params"):
        if callback_list.__name__ == "CallbackList":
            wrap(callback_list, "__init__", functools.partial(_new_list, _callback_class(module.Callback)))


def _new_list(watcher: type, original: Callable[..., None], listed: Any, *arguments: Any, **keywords: Any) -> None:
    callbacks = argument(arguments, keywords, "callbacks") or []
    keywords.pop("callbacks", None)
    if not isinstance(callbacks, (list, tuple)):
        callbacks = [callbacks]
    original(listed, [*callbacks, watcher()], *arguments[1:], **keywords)


def _callback_class(base: Any) -> type:
    class Watcher(base):  # type: ignore[misc]
        def on_train_begin(self, logs: Any = None) -> None:
            _report_model(self.model)

        def on_batch_begin(self, batch: int, logs: Any = None) -> None:
            _training.add(id(self))

        def on_batch_end(self, batch: int, logs: Any = None) -> None:
            _training.discard(id(self))
            is_last = batch + 1 == (getattr(self, "params", None) or {}).get("steps")
            _report_step(self.model, (logs or {}).get("loss"), is_last)

    return Watcher


def watch_batches(module: Any) -> None:
    for model in own_classes(module, "train_on_batch"):
        wrap(model, "train_on_batch", _train_on_batch)


def _train_on_batch(original: Callable[..., Any], model: Any, *arguments: Any, **keywords: Any) -> Any:
    if _training:
        return original(model, *arguments, **keywords)
    _report_model(model)
    _training.add(id(model))
    try:
        logs = original(model, *arguments, **keywords)
    finally:
        _training.discard(id(model))
    if isinstance(logs, dict):
        _report_step(model, logs.get("loss"))
    else:
        _report_step(model, logs[0] if isinstance(logs, list) and logs else logs)
    return logs


def _report_model(model: Any) -> None:
    with harmless():
        if getattr(model, "built", False) and model.trainable_weights:
            count, trained = (sum(map(_size, weights)) for weights in (model.weights, model.trainable_weights))
            dtype = model.trainable_weights[0].dtype
            report("model", Model(count, trained, getattr(dtype, "name", dtype), type(model.optimizer).__name__))


def _size(weight: Any) -> int:
    return functools.reduce(lambda size, length: size * int(length), weight.shape, 1)


def _report_step(model: Any, loss: Any, is_last: bool = False) -> None:
    """Keras shows no gradients. One that is not finite stays in the weights, which are read after the last step."""
    with harmless():
        _steps[id(model)] += 1
        finite = _has_finite_weights(model) if is_last or _steps[id(model)] == orders().steps else None
        weight = (model.trainable_weights or model.weights)[0]
        place = _backend_watcher(weight).place_of(unwrapped(weight))
        value = None if loss is None else float(sys.modules["numpy"].mean(loss))
        report_update(id(model), place, value, finite, finite)


def _has_finite_weights(model: Any) -> bool:
    trained = set(map(id, model.trainable_weights))
    values = [value for weight, value in zip(model.weights, model.get_weights()) if id(weight) in trained]
    return all(sys.modules["numpy"].isfinite(value).all() for value in values)


def watch_optimisers(module: Any) -> None:
    """For a loop of the person's own."""
    wrap(module.BaseOptimizer, "__init__", _new_optimiser)


def _new_optimiser(original: Callable[..., None], optimiser: Any, *arguments: Any, **keywords: Any) -> None:
    original(optimiser, *arguments, **keywords)
    with harmless():
        wrap(type(optimiser), "apply", _apply)
        wrap(type(optimiser), "stateless_apply", _stateless_apply)


def _apply(original: Callable[..., Any], optimiser: Any, grads: Any, trainable_variables: Any = None) -> Any:
    weights = list(trainable_variables or getattr(optimiser, "_trainable_variables", ()))
    step = functools.partial(
        original, optimiser, grads, trainable_variables if trainable_variables is None else weights
    )
    if _training or _applying.depth or not weights:
        return step()
    backend = sys.modules["keras"].backend.backend()
    with _applying:
        if backend == "tensorflow":
            return _backend_watcher(weights[0]).watch_step(step, optimiser, list(zip(grads, weights)))
        result = step()
    if backend == "torch":
        with harmless():
            gradients = [gradient for gradient in grads if gradient is not None]
            _backend_watcher(weights[0]).report_step(list(map(unwrapped, weights)), gradients)
    return result


def _stateless_apply(
    original: Callable[..., Any], optimiser: Any, optimizer_variables: Any, grads: Any, trainable_variables: Any
) -> Any:
    if not _training and not _applying.depth and sys.modules["keras"].backend.backend() == "jax":
        importlib.import_module(f"{__package__}.jax").watch_step(trainable_variables, grads)
    with _applying:
        return original(optimiser, optimizer_variables, grads, trainable_variables)
