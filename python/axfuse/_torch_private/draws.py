"""Draws masks and uniform values faster than PyTorch does, from its own generator and with its own values."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy
import torch

from axfuse._native import draw_fractions, draw_mask

_WORDS = 624
# How the state of a CPU generator starts. It has `left - 1` unused words, from number `next` on.
_STATE = numpy.dtype([("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _WORDS)])
# Fewer elements do not repay copying the state.
_FEWEST = 3000

_Draw = Callable[..., int]


def bernoulli(like: torch.Tensor, probability: float, **keywords: Any) -> torch.Tensor:
    """As `aten.bernoulli.p`."""
    fits = like.is_cpu and not like.is_complex() and like.is_contiguous() and like.numel() >= _FEWEST
    if fits and not keywords and 0 <= probability <= 1 and _draws_masks_as_pytorch():
        mask = torch.empty_like(like, dtype=torch.bool)
        if _fill(draw_mask, torch.default_generator, mask, probability):
            return mask.to(like.dtype)
    return torch.bernoulli(like, probability, **keywords)


def rand(size: Sequence[int], **keywords: Any) -> torch.Tensor:
    """As `aten.rand.default`."""
    return _uniform(torch.empty(size, **keywords)) if math.prod(size) >= _FEWEST else torch.rand(size, **keywords)


def rand_like(like: torch.Tensor, **keywords: Any) -> torch.Tensor:
    """As `aten.rand_like.default`."""
    return (
        _uniform(torch.empty_like(like, **keywords)) if like.numel() >= _FEWEST else torch.rand_like(like, **keywords)
    )


def _uniform(result: torch.Tensor) -> torch.Tensor:
    fits = result.is_cpu and result.dtype is torch.float32 and result.is_contiguous() and _draws_fractions_as_pytorch()
    return result if fits and _fill(draw_fractions, torch.default_generator, result) else result.uniform_()


def _fill(draw: _Draw, generator: torch.Generator, results: torch.Tensor, *parameters: float) -> bool:
    """False if another thread has drawn meanwhile."""
    after = generator.get_state()
    before = (memory := after.numpy()).tobytes()
    state = memory[: _STATE.itemsize].view(_STATE)[0]
    used = draw(state["words"], _WORDS + 1 - int(state["left"]), results, *parameters)
    state["left"], state["next"] = _WORDS + 1 - used, used
    if generator.get_state().numpy().tobytes() != before:
        return False
    generator.set_state(after)
    return True


@functools.cache
def _draws_masks_as_pytorch() -> bool:
    return _agrees(draw_mask, torch.Tensor.bernoulli_, torch.bool, 0.3)


@functools.cache
def _draws_fractions_as_pytorch() -> bool:
    return _agrees(draw_fractions, torch.Tensor.uniform_, torch.float32)


def _agrees(draw: _Draw, in_pytorch: Callable[..., torch.Tensor], dtype: torch.dtype, *parameters: float) -> bool:
    """Some builds draw from another generator, and the state's layout may change."""
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    got, want = torch.empty(2, _FEWEST + 1, dtype=dtype, device="cpu")
    if ours.get_state().numpy()[: _STATE.itemsize].view(_STATE)[["seed", "left"]].tolist() != [(1, 1)]:
        return False
    _fill(draw, ours, got, *parameters)
    return got.equal(in_pytorch(want, *parameters, generator=theirs)) and ours.get_state().equal(theirs.get_state())
