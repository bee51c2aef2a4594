"""Reads the traces of axfuse, PyTorch, nvprof, Nsight Systems and Ascend. Only the nvprof stand-ins import PyTorch."""

import importlib
from typing import TYPE_CHECKING, Any

from axfuse._trace import Event, TraceError
from axfuse.trace._run import Trace, load

if TYPE_CHECKING:
    from axfuse.trace._nvprof import EnforceUnique, load_nvprof, parse_nvprof_trace

__all__ = ["EnforceUnique", "Event", "Trace", "TraceError", "load", "load_nvprof", "parse_nvprof_trace"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'axfuse.trace' has no attribute {name!r}")
    return getattr(importlib.import_module("axfuse.trace._nvprof"), name)


def __dir__() -> list[str]:
    return __all__
