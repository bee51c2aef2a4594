"""The operators that are traced as simpler ones. Each is listed by name: PyTorch's whole tables lose range checks
and accuracy, and split attention from its backward."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import statically_known_true

from axfuse._torch_private import tracing

aten = torch.ops.aten

_SUM, _MEAN = 0, 1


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


def _log_softmax(x: torch.Tensor, axis: int, half_to_float: bool) -> Any:
    """In parts, so that the backward can recompute the result from two values for each row, and need not save it."""
    if x.device.type not in ("cpu", "cuda") or half_to_float or statically_known_true(x.numel() == 0):
        return NotImplemented
    wide = x.clone(memory_format=torch.contiguous_format).to(torch.promote_types(x.dtype, torch.float32))
    shifted = wide - wide.amax(axis, keepdim=True)
    return (shifted - shifted.exp().sum(axis, keepdim=True).log()).to(x.dtype)


def _group_norm(x: torch.Tensor, *rest: Any) -> Any:
    """From PyTorch 2.14, tracing predicts a row-major result where eager mode keeps the channels last."""
    layout = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.dim())
    if x.device.type != "cpu" or layout is None or x.is_contiguous() or not x.is_contiguous(memory_format=layout):
        return NotImplemented
    y, mean, inverse_std = aten.native_group_norm(x.contiguous(), *rest)
    return y.contiguous(memory_format=layout), mean, inverse_std


def _starts_passed(starts: torch.Tensor, count: int) -> torch.Tensor:
    """For each of `count` positions, how many of the `starts` are at or before it."""
    starts = starts.long()
    return starts.new_zeros(count + 1).index_add(0, starts, torch.ones_like(starts)).cumsum(0)[:count]


def _segment_gradient(
    grad: torch.Tensor, _output: torch.Tensor, data: torch.Tensor, reduce: str, *, axis: int = 0, **given: Any
) -> Any:
    """Of a sum or a mean over runs of rows, as a gather that fuses."""
    if not grad.is_cpu or axis != 0 or reduce not in ("sum", "mean") or statically_known_true(grad.numel() == 0):
        return NotImplemented
    if (offsets := given.get("offsets")) is None:
        offsets = torch.constant_pad_nd(given["lengths"].cumsum(0), (1, 0))
    count, per_row = data.size(0), (-1, *[1] * (grad.dim() - 1))
    segment = _starts_passed(offsets.clamp(0, count), count) - 1
    if reduce == "mean":
        grad = grad / offsets.diff().view(per_row)
    is_covered = (segment >= 0) & (segment < grad.size(0))
    return torch.where(is_covered.view(per_row), grad.index_select(0, segment.clamp(0, grad.size(0) - 1)), 0)


def _bag_gradient(grad: torch.Tensor, indices: torch.Tensor, offsets: torch.Tensor, *rest: Any) -> Any:
    """From the offsets alone, so that the forward need not keep PyTorch's record of the bags."""
    record, _, _, rows, scales, mode, sparse, weights = rest[:8]
    padding = rest[8] if len(rest) > 8 else -1
    if not grad.is_cpu or grad.itemsize < 4 or scales or sparse or mode not in (_SUM, _MEAN):
        return NotImplemented
    count, bags = indices.size(0), grad.size(0)
    if statically_known_true(bags == 0) or statically_known_true(count == 0):
        return NotImplemented
    bag = _starts_passed(offsets[1:bags], count)
    if mode == _MEAN:
        sizes = bag.new_zeros(bags).index_add(0, bag, (indices != padding).long())
        grad = grad * sizes.clamp(min=1).to(grad.dtype).reciprocal()[:, None]
    terms = grad.index_select(0, bag)
    if weights is not None:
        terms = terms * weights[:, None]
    if mode == _SUM and offsets.size(0) > bags and statically_known_true(record.numel() == 0):
        # The forward kernel that keeps no record stops at a closing offset that is short of the indices.
        terms = torch.where(torch.arange(count, device=grad.device)[:, None] < offsets[bags], terms, 0)
    return aten.embedding_dense_backward(terms, indices, rows, padding, False)


@functools.cache
def decompositions(training: bool) -> dict[Any, Callable[..., Any]]:
    rearranging = [aten.rot90, aten.block_diag, aten.im2col, aten.mvlgamma]
    table = tracing.get_decompositions([*rearranging, *tracing.DECOMPOSED])
    table |= {aten.native_dropout.default: _dropout, aten.native_group_norm.default: _group_norm}
    if training:
        table[tracing.LOG_SOFTMAX] = _log_softmax
        table[tracing.BAG_GRADIENT] = _bag_gradient
        table[tracing.SEGMENT_GRADIENT] = _segment_gradient
    return table
