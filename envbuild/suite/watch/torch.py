"""Watching torch: each `Optimizer.step`, the loss of the backward pass before it, and a gradient scaler's skips."""

from __future__ import annotations

import gc
import math
import sys
from typing import Any, Callable, Sequence

from .events import GPU, Model, Placement, harmless, report, report_update
from .hooks import Nesting, argument, wrap

_stepping = Nesting()


class _SinceLastStep:
    loss: Any = None
    unscaled: Any = None  # the loss that a gradient scaler was given
    is_scaled = False  # and no step has followed


_seen = _SinceLastStep()
_capturing: list[Any] = []  # the CUDA graph that is being recorded, if any
_STEPS_OF_A_GRAPH = "_envbuild_steps"


def watch(torch: Any) -> None:
    """A subclass's `step` is wrapped when its first instance is made."""
    wrap(torch.optim.Optimizer, "__init__", _new_optimiser)
    wrap(torch.optim.Optimizer, "__setstate__", _new_optimiser)
    wrap(torch.autograd, "backward", _backward)
    for module in ("torch.amp", "torch.cuda.amp"):
        scaler = getattr(sys.modules.get(module), "GradScaler", None)
        if scaler:
            wrap(scaler, "scale", _scale)
            wrap(scaler, "update", _update_scale)
    graph = getattr(sys.modules.get("torch.cuda"), "CUDAGraph", None)
    if graph:
        wrap(graph, "capture_begin", _begin_capture)
        wrap(graph, "capture_end", _end_capture)
        wrap(graph, "replay", _replay)


def _begin_capture(original: Callable[..., None], graph: Any, *arguments: Any, **keywords: Any) -> None:
    """Reading a value would spoil the capture. A recorded step is taken each time that its graph is replayed."""
    original(graph, *arguments, **keywords)
    setattr(graph, _STEPS_OF_A_GRAPH, [])
    _capturing[:] = [graph]


def _end_capture(original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    _capturing.clear()
    original(*arguments, **keywords)


def _replay(original: Callable[..., None], graph: Any) -> None:
    original(graph)
    for parameters, gradients, loss in getattr(graph, _STEPS_OF_A_GRAPH, ()):
        with harmless():
            _seen.loss = loss
            report_step(parameters, gradients)


def _new_optimiser(original: Callable[..., None], optimiser: Any, *arguments: Any, **keywords: Any) -> None:
    original(optimiser, *arguments, **keywords)
    with harmless():
        wrap(type(optimiser), "step", _step)
        parameters = _parameters(optimiser)
        name = type(optimiser).__name__
        if name == "SGD" and optimiser.defaults.get("momentum"):
            name += "-momentum"
        _report_model(parameters, name)


def _parameters(optimiser: Any) -> list[Any]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def _report_model(parameters: Sequence[Any], optimiser: str = "") -> None:
    if parameters:
        largest = max(parameters, key=lambda parameter: parameter.numel())
        count = sum(parameter.numel() for parameter in parameters)
        trained = sum(parameter.numel() for parameter in parameters if parameter.requires_grad)
        report("model", Model(count, trained, str(largest.dtype).rpartition(".")[2], optimiser))


def report_all_parameters() -> None:
    """An optimiser knows nothing of frozen weights, and memory may run out before there is one."""
    parameter = sys.modules["torch"].nn.Parameter
    _report_model([value for value in gc.get_objects() if issubclass(type(value), parameter) and not _is_meta(value)])


def _is_meta(tensor: Any) -> bool:
    return bool(getattr(tensor, "is_meta", False))


def _backward(original: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
    loss = argument(arguments, keywords, "tensors")
    if _is_scalar(loss):
        _seen.loss = loss.detach()
    original(*arguments, **keywords)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, sys.modules["torch"].Tensor) and value.numel() == 1


def _scale(original: Callable[..., Any], scaler: Any, *arguments: Any, **keywords: Any) -> Any:
    loss = argument(arguments, keywords, "outputs")
    if _is_scalar(loss) and scaler.is_enabled():
        _seen.unscaled, _seen.is_scaled = loss.detach(), True
    return original(scaler, *arguments, **keywords)


def _update_scale(original: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    if _seen.is_scaled:
        with harmless():
            _report("scaler", _seen.unscaled, gradients_finite=False, weights_finite=True)
    return original(*arguments, **keywords)


def _step(original: Callable[..., Any], optimiser: Any, *arguments: Any, **keywords: Any) -> Any:
    if _stepping.depth:
        return original(optimiser, *arguments, **keywords)
    before = _uncompiled(_gradients)(optimiser)
    with _stepping:
        result = original(optimiser, *arguments, **keywords)
    _uncompiled(_after_step)(optimiser, before)
    return result


def _uncompiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch.compile would trace the watcher with a step that it was given."""
    dynamo = sys.modules.get("torch._dynamo")
    return dynamo.disable(function) if dynamo else function


def _gradients(optimiser: Any) -> list[Any]:
    with harmless():
        return [parameter.grad for parameter in _parameters(optimiser) if parameter.grad is not None]
    return []


def _after_step(optimiser: Any, before: list[Any]) -> None:
    """A closure computes the gradients within the step, and some optimisers drop them there."""
    with harmless():
        report_step(_parameters(optimiser), _gradients(optimiser) or before)


def report_step(parameters: Sequence[Any], gradients: Sequence[Any]) -> None:
    if not gradients:  # then nothing was trained
        return
    if _capturing:
        getattr(_capturing[0], _STEPS_OF_A_GRAPH).append((parameters, gradients, _seen.loss))
        _seen.is_scaled = False
        return
    finite = _are_finite(gradients)
    _report(id(parameters[0]), parameters[0], finite, None if finite else _are_finite(parameters))


def _report(optimiser: object, parameter: Any, gradients_finite: bool, weights_finite: bool | None) -> None:
    loss = _seen.loss if _seen.unscaled is None else _seen.unscaled
    _seen.loss, _seen.unscaled, _seen.is_scaled = None, None, False
    value, computed_on = (None, None) if loss is None else (float(_plain(loss)), place_of(loss))
    report_update(optimiser, place_of(parameter), value, gradients_finite, weights_finite, computed_on)


def _plain(tensor: Any) -> Any:
    """The numbers that this process holds."""
    if hasattr(tensor, "to_local"):
        tensor = tensor.to_local()
    if tensor.is_sparse:
        return tensor._values()
    return tensor.detach()


def _are_finite(tensors: Sequence[Any]) -> bool:
    """One pass over each, and one wait for each device. A sum in half precision could overflow by itself."""
    torch = sys.modules["torch"]
    sums: dict[object, list[Any]] = {}
    for tensor in map(_plain, tensors):
        total = tensor.sum(dtype=torch.float32) if tensor.element_size() < 4 else tensor.sum()
        sums.setdefault((total.device, total.dtype), []).append(total)
    return all(math.isfinite(abs(torch.stack(totals).sum().item())) for totals in sums.values())


def place_of(tensor: Any) -> Placement:
    if tensor.device.type != "cuda":
        return Placement(tensor.device.type)
    return Placement(GPU, sys.modules["torch"].cuda.max_memory_reserved(tensor.device))
