"""What the extension calls in Python."""

import types
from collections.abc import Sequence

import numpy
import torch

from axfuse._torch_private import eager
from axfuse._torch_private.eager import (
    INTERCEPTORS,
    PROFILER_FLAG,
    PROFILER_STATE,
    empty_strided,
    empty_strided_cuda,
    increment_versions,
)

__all__ = [
    "INTERCEPTORS",
    "PROFILER_FLAG",
    "PROFILER_STATE",
    "empty_strided",
    "empty_strided_cuda",
    "increment_versions",
]

# The extension reads these, and `INTERCEPTORS`, as lists.
# Tests for what a tensor's memory does not show. PyTorch 2.11 has named tensors, and 2.13 has none.
LAZINESS_TESTS = [getattr(torch.Tensor, name) for name in ("is_neg", "has_names") if hasattr(torch.Tensor, name)]
# Tests for whether PyTorch looks at a call before it runs the kernel.
OBSERVERS = [eager.is_function_mode_active, eager.is_autocast_active, eager.is_forward_autograd_active]


def conformed(tensor: torch.Tensor, dtype: torch.dtype, strides: Sequence[int]) -> torch.Tensor:
    copy = torch.empty_strided(tensor.shape, strides, dtype=dtype, device=tensor.device)
    # Along a broadcast axis all positions are one element, which may be written only once.
    first = tuple(slice(0, 1) if stride == 0 else slice(None) for stride in strides)
    copy[first].copy_(tensor.detach()[first])
    return copy


def may_overlap(a: torch.Tensor, b: torch.Tensor) -> bool:
    def addresses(t: torch.Tensor) -> numpy.ndarray:
        """An array that is never read, so the memory may be a device's."""
        strides = tuple(stride * t.itemsize for stride in t.stride())
        layout = {
            "data": (t.data_ptr(), True),
            "shape": tuple(t.shape),
            "strides": strides,
            "typestr": f"V{t.itemsize}",
        }
        return numpy.asarray(types.SimpleNamespace(__array_interface__=layout | {"version": 3}))

    return a.numel() > 0 and b.numel() > 0 and bool(numpy.shares_memory(addresses(a), addresses(b)))
