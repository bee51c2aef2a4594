"""Reads the traces of axfuse, PyTorch, nvprof, Nsight Systems and Ascend. Only the nvprof stand-ins import PyTorch."""

from axfuse._trace import Event, TraceError
from axfuse.trace._run import Trace, load
lazy from axfuse.trace._nvprof import EnforceUnique, load_nvprof, parse_nvprof_trace

__all__ = ["EnforceUnique", "Event", "Trace", "TraceError", "load", "load_nvprof", "parse_nvprof_trace"]
