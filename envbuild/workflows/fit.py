"""The least GPU memory that training needs: weights, gradients and optimiser state."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envbuild.core.errors import BadInput
from envbuild.core.findings import FAIL, UNKNOWN, WARN, Finding
from envbuild.machine.gpus import with_memory
from envbuild.matrix.catalogue import Matrix
from envbuild.matrix.records.gpus import Gpu
from envbuild.stack.grid import typical_gpus
from envbuild.suite.watch.events import Model

GIB = 1 << 30
_ON_TOP = "Activations and CUDA itself come on top, so this can rule a run out and never promise one."
# Bytes for each weight: frozen, and trained.
# Mixed precision keeps 32-bit weights; adapters on a quantised model are 16-bit.
PRECISIONS = {"fp32": (4, 4), "mixed": (4, 4), "fp16": (2, 2), "bf16": (2, 2), "int8": (1, 2), "int4": (0.5, 2)}
_OF_A_DTYPE = {"float16": "fp16", "bfloat16": "bf16", "int8": "int8", "uint8": "int8"}
# State for each trained weight: in tensors like the weight, and in bytes.
OPTIMISERS = {
    "adam": (2, 0),
    "adamw": (2, 0),
    "adam8bit": (0, 2),
    "sgd": (0, 0),
    "sgd-momentum": (1, 0),
    "rmsprop": (1, 0),
    "lion": (1, 0),
    "adafactor": (0, 0),
}
# What each kind of sharding divides among the GPUs.
SHARDING = {
    "none": (),
    "zero1": ("optimiser",),
    "zero2": ("optimiser", "gradients"),
    "zero3": ("optimiser", "gradients", "weights"),
}
SHARDING["fsdp"] = SHARDING["zero3"]


class TrainingSetup(NamedTuple):
    params: float
    precision: str = "fp32"
    optimizer: str = "adam"
    lora: float = 0  # the adapters' parameters
    shard: str = "none"
    gpus: int = 1

    def parts(self) -> dict[str, int]:
        """Bytes on each GPU."""
        frozen, size = PRECISIONS[self.precision]
        tensors, extra = OPTIMISERS[self.optimizer]
        trained = self.lora or self.params
        frozen_weights = self.params * frozen if self.lora else 0
        whole = {
            "weights": trained * size + frozen_weights,
            "gradients": trained * size,
            "optimiser": trained * (tensors * size + extra),
        }
        for part in SHARDING[self.shard]:
            whole[part] /= self.gpus
        return {part: round(size) for part, size in whole.items()}

    @property
    def floor(self) -> int:
        return sum(self.parts().values())


class Fit(NamedTuple):
    findings: list[Finding]
    training: TrainingSetup
    gpus: tuple[Gpu, ...]


def fit_model(
    params: str, lora: str, names: tuple[str, ...], memory: float | None, settings: TrainingSetup, matrix: Matrix
) -> Fit:
    """`params` and `lora` are counts as a person writes them. They complete `settings`."""
    training = settings._replace(params=read_count(params, "--params"))
    if memory and not names:
        raise BadInput("--memory describes a GPU, and none is named.", "Add --gpu, such as --gpu t4.")
    if lora:
        training = training._replace(lora=read_count(lora, "--lora", training.params))
    gpus = with_memory(names, memory, matrix)
    return Fit(_judge(training, gpus, typical_gpus(matrix)), training, gpus)


def memory_of_model(model: Model, gpu_memory: int | None, matrix: Matrix) -> str:
    """The floor for a model that a trial saw, and what would lower it."""
    name = model.optimiser.lower()
    known = [optimiser for optimiser in OPTIMISERS if optimiser in name.replace("w8bit", "8bit")]
    optimiser = max(known, key=len, default="adam")
    adapters = model.trained if model.trained < model.parameters else 0
    precision = _OF_A_DTYPE.get(model.precision, "fp32")
    if PRECISIONS[precision][0] < 2 and not adapters:
        precision = "bf16"
    training = TrainingSetup(model.parameters, precision, optimiser, adapters)
    options = f"--params {model.parameters} --precision {precision} --optimizer {optimiser}"
    if adapters:
        options += f" --lora {adapters}"
    lines = [f"The model has {model.parameters:,} parameters. As `envbuild fit {options}` says:"]
    if not gpu_memory:
        return f"{lines[0]} its weights, gradients and optimiser state need {gib(training.floor)}."
    gpus = typical_gpus(matrix)
    (finding,) = _judge(training, (gpus[0]._replace(name="GPU", memory=(round(gpu_memory / GIB, 1),)),), gpus)
    return "\n".join(filter(None, [*lines, finding.message, finding.fix]))


def read_count(text: str, option: str, whole: float = 0) -> float:
    """`760M`, `1.5B`, `7e9`, `123,000,000`, or a percentage of `whole`."""
    grouped = re.sub(r"(?<=\d)[,_ ](?=\d{3}(?:[,_ ]\d{3})*$)", "", text.strip().lower())
    match = re.fullmatch(r"(\d{1,15}(?:\.\d+)?(?:e\d\d?)?)\s*(k|m|b|g|t|million|billion|%)?", grouped)
    scale = {"": 1, "k": 1e3, "m": 1e6, "b": 1e9, "g": 1e9, "t": 1e12, "%": whole / 100}
    count = float(match[1]) * scale[(match[2] or "")[:1]] if match else 0
    if not 1 <= count < 1e16:
        raise BadInput(f"{option} {text!r} is not a number of parameters.", "Write it as 760M, 1.5B or 123000000.")
    return count


def _judge(training: TrainingSetup, gpus: tuple[Gpu, ...], models: list[Gpu]) -> list[Finding]:
    if PRECISIONS[training.precision][0] < 2 and not training.lora:
        raise BadInput(f"{training.precision} weights cannot be trained themselves.", "Add --lora, such as --lora 1%.")
    floor = f"Weights, gradients and optimiser state need {gib(training.floor)}"
    if not gpus:
        return [Finding("memory-floor", WARN, f"{floor} on each GPU. {_ON_TOP}", _larger(training, models))]
    return [_on_gpu(training, gpu, floor, models) for gpu in gpus]


def _on_gpu(training: TrainingSetup, gpu: Gpu, floor: str, models: list[Gpu]) -> Finding:
    if not gpu.memory:
        return Finding("unknown-memory", UNKNOWN, f"{floor}, and the memory of {gpu} is not known.", "Give --memory.")
    if enough := [size for size in gpu.memory if size * GIB >= training.floor]:
        smaller = "" if enough[0] == gpu.memory[0] else f" and not the {gpu.memory[0]:g} GB one"
        return Finding("memory-floor", WARN, f"{floor}, which fits the {enough[0]:g} GB {gpu.name}{smaller}. {_ON_TOP}")
    cheaper = list(_cheaper(training, max(gpu.memory) * GIB))
    fix = ["These would bring the floor within it:", *cheaper] if cheaper else []
    message = f"{floor} before any activations, and the {gpu.name} has {max(gpu.memory):g} GB."
    return Finding("out-of-memory", FAIL, message, "\n".join([*fix, _larger(training, models)]).strip())


def _cheaper(training: TrainingSetup, room: float) -> Iterator[str]:
    adapters = training.lora or training.params / 100
    lora = "" if training.lora else " --lora 1%"
    changes = {
        "--optimizer adam8bit": training._replace(optimizer="adam8bit"),
        "--optimizer adafactor": training._replace(optimizer="adafactor"),
        "--precision bf16": training._replace(precision="bf16"),
        f"--precision bf16{lora}": training._replace(precision="bf16", lora=adapters),
        f"--precision int4{lora}": training._replace(precision="int4", lora=adapters),
    }
    for power in range(1, 13):
        spread = training._replace(shard="fsdp", gpus=2**power)
        if spread.floor <= room:
            changes[f"--shard fsdp --gpus {spread.gpus}"] = spread
            break
    for options, changed in changes.items():
        if changed.floor <= room:
            yield f"  {options}: {gib(changed.floor)}"


def _larger(training: TrainingSetup, models: list[Gpu]) -> str:
    sizes = {(size, gpu.name) for gpu in models for size in gpu.memory if size * GIB >= training.floor}
    if not sizes:
        return ""
    listed = ", ".join(f"{name} ({size:g} GB)" for size, name in sorted(sizes)[:5])
    return f"GPUs that hold the floor: {listed}."


def gib(size: float) -> str:
    return f"{size / GIB:.2f} GiB"
