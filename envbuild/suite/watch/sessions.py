"""Watching the sessions of TensorFlow 1. A run is a step if what it fetches depends on an optimiser's operation."""

from __future__ import annotations

import math
import sys
from collections import deque
from typing import Any, Callable, NamedTuple, Sequence

from .events import CPU, GPU, Placement, harmless, report_update
from .hooks import argument, wrap


class SessionStep(NamedTuple):
    """Its tensors are added with the optimiser's own, since a graph is often frozen before it runs."""

    totals: Any  # the loss, and the sum of the gradients
    weights: Any  # the sum of those
    has_loss: bool
    devices: Sequence[str]  # that the weights and gradients ask for, the first weight's first


_steps: dict[Any, SessionStep] = {}  # by the optimiser's operation
_needed_by: dict[tuple[Any, ...], list[SessionStep]] = {}
_device_types: set[str] = set()  # that the last session has


def watch(module: Any) -> None:
    wrap(module.BaseSession, "__init__", _new_session)
    wrap(module.BaseSession, "run", _run)


def expect(operation: Any, step: SessionStep) -> None:
    _steps[getattr(operation, "op", operation)] = step
    _needed_by.clear()


def place_of(devices: Sequence[str]) -> Placement:
    """A session puts an operation on its GPU unless the graph asks for the CPU."""
    if "GPU" in _device_types and not all("CPU" in device.upper() for device in devices):
        return Placement(GPU)
    return Placement(CPU)


def _new_session(original: Callable[..., None], session: Any, *arguments: Any, **keywords: Any) -> None:
    original(session, *arguments, **keywords)
    with harmless():
        types = {device.device_type for device in session.list_devices()}
        _device_types.clear()
        _device_types.update(types)


def _run(original: Callable[..., Any], session: Any, *arguments: Any, **keywords: Any) -> Any:
    fetches, steps = argument(arguments, keywords, "fetches"), []
    if _steps:
        with harmless():
            steps = _steps_in(session.graph, fetches)
    if not steps:
        return original(session, *arguments, **keywords)
    keywords.pop("fetches", None)
    readings = {id(step): step.totals for step in steps if session.graph.is_fetchable(step.totals)}
    try:
        result, values = original(session, (fetches, readings), *arguments[1:], **keywords)
    except sys.modules["tensorflow"].errors.InvalidArgumentError:  # the loss may need a feed that its gradients do not
        result, values = original(session, fetches, *arguments[1:], **keywords), {}
    with harmless():
        for step in steps:
            _report(step, values.get(id(step)), lambda tensor: original(session, tensor))
    return result


def _report(step: SessionStep, totals: Any, evaluate: Callable[[Any], float]) -> None:
    loss = finite = weights_finite = None
    if totals is not None:
        loss = float(totals[0]) if step.has_loss else None
        finite = math.isfinite(totals[1])
        weights_finite = None if finite else math.isfinite(evaluate(step.weights))
    report_update(id(step), place_of(step.devices[:1]), loss, finite, weights_finite, place_of(step.devices))


def _steps_in(graph: Any, fetches: Any) -> list[SessionStep]:
    tf = sys.modules["tensorflow"]
    elements = [
        graph.as_graph_element(fetch) if isinstance(fetch, str) else fetch for fetch in tf.nest.flatten(fetches)
    ]
    kinds = (tf.Operation, tf.Tensor, tf.Variable)
    operations = tuple(getattr(element, "op", element) for element in elements if isinstance(element, kinds))
    if operations not in _needed_by:
        _needed_by[operations] = _search(operations)
    return _needed_by[operations]


def _search(operations: Sequence[Any]) -> list[SessionStep]:
    """It ends at the nearest step, since a large graph takes seconds to walk."""
    waiting, seen = deque(operations), set(operations)
    while waiting:
        operation = waiting.popleft()
        if operation in _steps:
            return [_steps[found] for found in (operation, *waiting) if found in _steps]
        for earlier in (*operation.control_inputs, *(tensor.op for tensor in operation.inputs)):
            if earlier not in seen:
                seen.add(earlier)
                waiting.append(earlier)
    return []
