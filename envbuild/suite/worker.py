"""The process that touches the GPU. The runner replaces it after a crash, a hang or any failure.

It takes one JSON request a line on standard input and answers each on standard output. What the
libraries print goes to standard error, which the runner keeps for explaining failures.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
import traceback
from typing import Any

from .answer import Answer
from .driver import Driver, DriverError
from .kernel import Kernel, Place, Skip, Wrong, compare
from .report import FAIL, SKIP


def kernels_of(framework: str) -> Any:
    """A module with KERNELS, start, values, on_gpu and declared_targets. It may have built_with."""
    module = framework if "." in framework else f"{__package__}.kernels.{framework}"
    return importlib.import_module(module)


class Worker:
    def driver(self) -> Answer:
        driver = Driver()
        return Answer(driver=driver.describe(), gpus=driver.gpus())

    def launch(self, gpu: int) -> Answer:
        Driver().launch(gpu)
        return Answer()

    def start(self, framework: str, gpu: int | None, lacks: dict[str, str]) -> Answer:
        self._module = kernels_of(framework)
        self._place = Place(gpu, False, tuple(lacks.items()))
        version = self._module.start(self._place)
        offered = [kernel for kernel in self._module.KERNELS if gpu is not None or not kernel.gpu_only]
        self._kernels: dict[str, Kernel] = {kernel.name: kernel for kernel in offered}
        cuda = self._module.built_with() if hasattr(self._module, "built_with") else ""
        return Answer(version=version, cuda=cuda, kernels={kernel.name: kernel.slow for kernel in offered})

    def run(self, name: str) -> Answer:
        kernel, module = self._kernels[name], self._module
        outputs = kernel.run(self._place)
        if self._place.gpu is not None and not all(map(module.on_gpu, outputs)):
            raise Wrong("cpu-fallback", "its result was computed on the CPU")
        got = [module.values(output) for output in outputs]
        expected = [module.values(output) for output in kernel.run(Place(None, reference=True))]
        if len(got) != len(expected):
            raise Wrong("wrong-result", f"it gave {len(got)} arrays where the CPU gave {len(expected)}")
        return Answer(error=max(compare(a, b, kernel.precision) for a, b in zip(got, expected)))

    def answer(self, do: str, **arguments: object) -> Answer:
        try:
            answer: Answer = getattr(self, do)(**arguments)
            return answer
        except Skip as skip:
            return Answer(SKIP, str(skip))
        except DriverError as error:
            return Answer(FAIL, str(error), finding=error.finding)
        except Wrong as wrong:
            return Answer(FAIL, str(wrong), wrong.cause)
        except Exception as error:
            traceback.print_exc()
            lines = str(error).strip().splitlines()
            first_line = lines[0] if lines else ""
            return Answer(FAIL, f"{type(error).__name__}: {first_line[:400]}")


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    worker = Worker()
    for line in sys.stdin:
        answer = worker.answer(**json.loads(line))
        sys.stderr.flush()
        print(answer.line(), file=answers, flush=True)


if __name__ == "__main__":
    main()
