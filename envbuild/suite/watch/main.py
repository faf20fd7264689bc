"""Setting the watcher up in a process. A framework's part is loaded only when that framework is."""

from __future__ import annotations

import importlib
import os
import sys
from typing import Any, Callable

from . import endings, trackers
from .events import FOLDER, harmless, orders, report
from .hooks import after_import

_TENSORFLOW = "tensorflow|tensorflow_core"
_KERAS = f"keras|tf_keras|{_TENSORFLOW}"
_IN_KERAS = r"(\.python\.keras|\.src)?"
# The packages, a pattern for the module within them, and the watcher's function for it.
_HOOKS = (
    ("torch", "", "torch.watch"),
    ("jax", "", "jax.watch"),
    ("optax|equinox", "", "jax.watch_updates"),
    (_KERAS, rf"{_IN_KERAS}\.callbacks(\.callbacks|\.callback_list)?", "keras.watch_fit"),
    (_KERAS, rf"{_IN_KERAS}\.(engine\.training(_v1)?|backend\.\w+\.trainer)", "keras.watch_batches"),
    ("keras", r"\.src\.optimizers\.base_optimizer", "keras.watch_optimisers"),
    (_KERAS, rf"{_IN_KERAS}\.optimizer\w+(\.\w+)?\.optimizer(_v2)?", "tensorflow.watch_optimisers"),
    (
        _TENSORFLOW,
        r"\.python(\.keras\.optimizer_v2\.optimizer_v2|\.training\.optimizer)",
        "tensorflow.watch_optimisers",
    ),
    (_TENSORFLOW, r"\.python\.eager\.backprop", "tensorflow.watch_tapes"),
    (_TENSORFLOW, r"\.python\.ops\.gradients_util", "tensorflow.watch_graph_gradients"),
    (_TENSORFLOW, r"\.python\.eager\.(def_function|(\.?polymorphic_function){2})", "tensorflow.watch_functions"),
    (_TENSORFLOW, r"\.python\.client\.session", "sessions.watch"),
)


def start() -> None:
    if FOLDER not in os.environ:
        return
    with harmless():
        for folder, copy in orders().moved:  # an editable package's .pth file names the folder itself
            sys.path[:] = [
                copy + path[len(folder) :] if f"{path}/".startswith(f"{folder}/") else path for path in sys.path
            ]
        for packages, module, function in _HOOKS:
            after_import(packages, module, _lazily(function))
        trackers.hold_back(orders().trackers)
        endings.watch()
        report("process", os.getpid())


def _lazily(path: str) -> Callable[[Any], None]:
    part, _, function = path.partition(".")
    return lambda module: getattr(importlib.import_module(f"{__package__}.{part}"), function)(module)
