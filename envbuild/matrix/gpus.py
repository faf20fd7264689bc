"""Finding a GPU by its name, as people type it or a tool prints it, or by the cloud instance type that has it."""

import re
from collections.abc import Iterator
from functools import cached_property

from envbuild.core.arch import Capability
from envbuild.core.errors import BadInput, EnvbuildError, Unknown
from envbuild.matrix.overlays import Layers
from envbuild.matrix.records.gpus import Architecture, Gpu, Instance, Models, Naming, Uncovered

_MEMORY = re.compile(r"(?<![a-z\d])(\d+)\s*gi?b?\b")
# The gigabytes of a MIG instance, and of a virtual GPU.
_MIG = re.compile(r"\b(?:\dc\.)?\dg\.(\d+)gb")
_VIRTUAL = re.compile(r"\w-(\d+)[abcq]\b")
_CAPABILITY = re.compile(r"(?:sm|compute)[_-]?(\d{2,3})[af]?|(\d{1,2}\.\d)[af]?")
_WORD = re.compile(r"[a-z]+|\d+")
_LAPTOP = "laptop"


class Gpus:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers
        rows = layers.rows(Architecture, "capability", "gpus")
        self.architectures = {row.capability: row for row in reversed(rows)}
        self._naming = layers.one(Naming, "names", "gpus")
        self.typical = self._naming.typical
        self.family_words = self._naming.vendors + self._naming.loose + self._naming.lines
        self.lines = self._naming.lines
        self._uncovered = layers.rows(Uncovered, "uncovered", "gpus")
        self._groups = layers.rows(Models, "models", "gpus")
        self._optional = frozenset(self._naming.loose + self._naming.strict)
        for (where, _), group in zip(layers.tables("models", "gpus"), self._groups, strict=True):
            if group.capability not in self.architectures:
                raise BadInput(f"{where}: key `capability` has no row of its own.", "Add it under `capability`.")

    @cached_property
    def models(self) -> list[Gpu]:
        return list(dict.fromkeys(gpu for _, gpu in self._named()))

    def of_capability(self, capability: Capability) -> Gpu:
        arch = self.architectures[capability]
        return Gpu(capability.sm, arch, cpu=arch.cpu)

    def find(self, typed: str, suggest: bool = True) -> Gpu:
        name = typed.strip().lower()
        if match := _CAPABILITY.fullmatch(name):
            return self._by_capability(typed, match[1] or match[2])
        if gpu := self._model(typed, name) or self._wrapped(typed, name) or self._of_instance(name):
            return gpu
        if suggest:
            raise self._no_such_gpu(typed, self._words(name))
        raise BadInput(typed)

    def _model(self, typed: str, name: str) -> Gpu | None:
        name = name.replace("_", " ")
        words, stated = self._words(name), _MEMORY.findall(name)
        found = self._matches(words)
        if not found and _LAPTOP in words:  # the chip is the same; its memory is not known
            chip = [word for word in words if word != _LAPTOP]
            found = [gpu._replace(memory=()) for gpu in self._matches(chip)]
        if not found and words and words[-1].isdigit():  # as in a100-80
            *model, memory = words
            stated = [memory]
            found = [gpu for gpu in self._matches(model) if memory in map(str, gpu.memory)]
        if not found:
            return None
        if len({gpu.capability for gpu in found}) > 1:
            choices = "\n".join(f"--gpu {gpu.slug}  ({gpu.capability.sm})" for gpu in found)
            raise BadInput(f"{typed!r} could be any of several GPUs.", f"Say which:\n{choices}")
        if part := _MIG.search(name) or _VIRTUAL.search(name):
            return found[0]._replace(memory=(int(part[1]),))
        sizes = [size for size in found[0].memory if str(size) in stated]
        return found[0]._replace(memory=tuple(sizes) or found[0].memory)

    def _wrapped(self, typed: str, name: str) -> Gpu | None:
        """In a line that a tool printed, or with a count."""
        for pattern in self._naming.wrappers:
            match = re.fullmatch(pattern, name)
            if match and (gpu := self._model(typed, match[1].strip())):
                is_one_of_several = name[match.end(1) :].startswith("/")
                return gpu._replace(memory=()) if is_one_of_several else gpu
        return None

    @cached_property
    def instances(self) -> list[Instance]:
        return self._layers.rows(Instance, "instance", "instances")

    def _of_instance(self, name: str) -> Gpu | None:
        for row in self.instances:
            if re.fullmatch(row.pattern, name) and (gpu := self._model(row.gpu, row.gpu.lower())):
                return gpu._replace(memory=tuple(row.memory), cpu=row.cpu or gpu.cpu)
        return None

    def _by_capability(self, typed: str, number: str) -> Gpu:
        known = (c for c in self.architectures if number in (str(c), c.sm[3:]))
        if capability := next(known, None):
            return self.of_capability(capability)
        raise self._not_covered(typed, number) or Unknown(
            "unknown-gpu",
            f"The matrix has no GPU of compute capability {typed.strip()}.",
            f"It has {', '.join(c.sm for c in sorted(self.architectures))}.",
        )

    def _words(self, name: str) -> list[str]:
        name = _MEMORY.sub(" ", _MIG.sub(" ", name.replace("_", " ")))
        for pattern in self._naming.laptop:
            name = re.sub(pattern, f" {_LAPTOP} ", name)
        # Once for `a100-sxm4`, and again for `teslav100` or `4070tisuper` once those are taken apart.
        name = re.sub("|".join(self._naming.noise), " ", name)
        joined = "|".join((*self.family_words, "super", _LAPTOP))
        name = re.sub("|".join(self._naming.noise), " ", re.sub(f"({joined})", r" \1 ", name))
        words = _WORD.findall(name)
        if _LAPTOP in words:
            return [*(word for word in words if word != _LAPTOP), _LAPTOP]
        return words

    def _matches(self, words: list[str]) -> list[Gpu]:
        """The models that fit best: on every word, then on the words given, then on the strict ones."""
        core = [word for word in words if word not in self._optional]
        said = self._optional.intersection(words)
        hint = max(core, key=len, default=None)
        if not hint:
            return []
        fitting = []
        for name, gpu in self._named(hint):
            parts = _WORD.findall(name.lower())
            if _same_model([part for part in parts if part not in self._optional], core):
                fitting.append((self._optional.intersection(parts), gpu))
        exact = [gpu for has, gpu in fitting if said and said == has]
        partial = [gpu for has, gpu in fitting if said <= has]
        mixed_up = [gpu for has, gpu in fitting if said.difference(self._naming.loose) <= has]
        found = exact or partial or mixed_up
        return list({gpu.name: gpu for gpu in reversed(found)}.values())[::-1]

    def _named(self, containing: str = "") -> Iterator[tuple[str, Gpu]]:
        for group in self._groups:
            arch = self.architectures[group.capability]
            for names, memory in group.memory.items():
                if containing in names.lower():
                    gpu = Gpu(names.split("|")[0], arch, group.kind, tuple(memory), group.listed, group.cpu)
                    yield from ((name, gpu) for name in names.split("|"))

    def _not_covered(self, typed: str, name: str) -> Unknown | None:
        for row in self._uncovered:
            if re.search(row.pattern, name):
                return Unknown("not-covered", f"{typed!r} is {row.what}, which is not covered.", row.instead)
        return None

    def _no_such_gpu(self, typed: str, words: list[str]) -> EnvbuildError:
        import difflib

        if refusal := self._not_covered(typed, typed.lower()):
            return refusal
        slugs = {gpu.slug.replace("-", ""): gpu.slug for gpu in self.models}
        for slug in list(slugs.values()):
            core = [word for word in slug.split("-") if word not in self._optional]
            slugs["".join(core)] = slug
        close = dict.fromkeys(slugs[key] for key in difflib.get_close_matches("".join(words), slugs, 4))
        fix = "Give its compute capability as --gpu sm_XX; `nvidia-smi --query-gpu=compute_cap --format=csv` shows it."
        if close:
            fix = f"Did you mean {' or '.join(close)}?\n{fix}"
        if any(vendor in typed.lower() for vendor in self._naming.vendors):
            return Unknown("unknown-gpu", f"The matrix does not have the GPU {typed!r}.", fix)
        return BadInput(f"{typed!r} is not a GPU name that envbuild knows.", fix)


def _same_model(known: list[str], given: list[str]) -> bool:
    """Words may come in any order, but a letter's place counts: a 2000M is no M2000."""

    def code(words: list[str]) -> list[str]:
        return [word for word in words if len(word) == 1 or word.isdigit()]

    return sorted(known) == sorted(given) and code(known) == code(given)
