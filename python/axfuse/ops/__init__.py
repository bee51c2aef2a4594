"""Eager gathers, scatters, splits and concatenations that take the fastest route to eager PyTorch's answer."""

from axfuse.ops._functions import (
    cat,
    gather,
    index_add,
    index_add_,
    index_reduce,
    index_reduce_,
    index_select,
    scatter_add,
    scatter_add_,
    scatter_reduce,
    scatter_reduce_,
    split_with_sizes_copy,
)
from axfuse.ops._on_cpu import CpuFallbackWarning
from axfuse.ops._takeover import disable, enable, enabled
from axfuse.ops._which import Choice, which

__all__ = [
    "Choice",
    "CpuFallbackWarning",
    "cat",
    "disable",
    "enable",
    "enabled",
    "gather",
    "index_add",
    "index_add_",
    "index_reduce",
    "index_reduce_",
    "index_select",
    "scatter_add",
    "scatter_add_",
    "scatter_reduce",
    "scatter_reduce_",
    "split_with_sizes_copy",
    "which",
]
