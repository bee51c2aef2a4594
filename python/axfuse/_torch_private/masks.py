"""Draws dropout's masks several times faster than PyTorch does, from its own generator and with its own values."""

import functools
from typing import Any

import numpy
import torch

from axfuse._native import draw_mask

_WORDS = 624
# How the state of a CPU generator starts. It has `left - 1` unused words, from number `next` on.
_STATE = numpy.dtype([("seed", "u8"), ("left", "i4"), ("seeded", "i4"), ("next", "u8"), ("words", "u8", _WORDS)])
# Fewer elements do not repay copying the state.
_FEWEST = 2048


def bernoulli(like: torch.Tensor, probability: float, **keywords: Any) -> torch.Tensor:
    """As `aten.bernoulli.p`."""
    is_mask = like.is_cpu and like.dtype is torch.bool and like.is_contiguous() and like.numel() >= _FEWEST
    if is_mask and not keywords and 0 <= probability <= 1 and _draws_as_pytorch():
        mask = torch.empty_like(like)
        if _fill(mask, probability, torch.default_generator):
            return mask
    return torch.bernoulli(like, probability, **keywords)


def _fill(mask: torch.Tensor, probability: float, generator: torch.Generator) -> bool:
    """False if another thread has drawn meanwhile."""
    before = generator.get_state()
    after = before.clone()
    state = after.numpy()[: _STATE.itemsize].view(_STATE)[0]
    used = draw_mask(state["words"], _WORDS + 1 - int(state["left"]), mask, probability)
    state["left"], state["next"] = _WORDS + 1 - used, used
    if not generator.get_state().equal(before):
        return False
    generator.set_state(after)
    return True


@functools.cache
def _draws_as_pytorch() -> bool:
    """Some builds take their masks from another generator, and the state's layout may change."""
    ours, theirs = (torch.Generator().manual_seed(1) for _ in range(2))
    mask = torch.empty(_FEWEST + 1, dtype=torch.bool, device="cpu")
    if ours.get_state().numpy()[: _STATE.itemsize].view(_STATE)[["seed", "left"]].tolist() != [(1, 1)]:
        return False
    _fill(mask, 0.3, ours)
    return mask.equal(torch.bernoulli(mask, 0.3, generator=theirs)) and ours.get_state().equal(theirs.get_state())
