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
    # Eager mode draws in memory order, and `bernoulli` in row-major order.
    strides = torch.empty_like(x).stride()
    order = sorted(range(x.dim()), key=lambda axis: -strides[axis])
    drawn = aten.bernoulli.p(x.new_empty([x.size(axis) for axis in order], dtype=torch.bool), 1 - probability)
    keep = drawn.permute([order.index(axis) for axis in range(x.dim())])
    return x * torch.where(keep, x.new_ones(()) / (1 - probability), 0), keep


@functools.cache
def decompositions() -> dict[private.OpOverload, Callable[..., Any]]:
    rearranging = [aten.rot90, aten.block_diag, aten.im2col, aten._chunk_cat, aten.mvlgamma]
    unchecked = [aten._unsafe_masked_index, aten._unsafe_masked_index_put_accumulate]
    return private.get_decompositions([*rearranging, *unchecked]) | {aten.native_dropout.default: _dropout}
