"""The operators that are traced as simpler ones. Each is listed by name: PyTorch's whole tables lose range checks
and accuracy, and split attention from its backward."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from axfuse import _torch_private as private

aten = torch.ops.aten


def _dropout(x: torch.Tensor, probability: float, train: bool | None) -> Any:
    """Draws the mask as eager mode does, so that a seed gives the same values, and leaves the arithmetic to fuse."""
    if x.device.type != "cpu" or train is False or not x.is_floating_point():
        return NotImplemented
    keep = aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), 1 - probability)
    scale = 0 if probability == 1 else 1 / (1 - probability)
    return x * (keep.to(x.dtype) * scale), keep


@functools.cache
def decompositions() -> dict[private.OpOverload, Callable[..., Any]]:
    return {aten.native_dropout.default: _dropout}
