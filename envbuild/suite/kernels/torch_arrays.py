"""Inputs for torch kernels."""

from __future__ import annotations

from typing import Any

import torch

from ..kernel import Place, sample


def device(place: Place) -> Any:
    return torch.device("cpu") if place.gpu is None else torch.device("cuda", place.gpu)


def dtype(place: Place, precision: str = "float32") -> Any:
    return torch.float64 if place.reference else getattr(torch, precision, torch.float32)


def array(place: Place, *shape: int, seed: int = 0, precision: str = "float32") -> Any:
    data = torch.tensor(sample(torch.Size(shape).numel(), seed)).reshape(shape)
    return data.to(device(place), dtype(place, precision))
