"""The entry point that `torch.compile(backend="axfuse")` finds."""

import functools
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import platformdirs
import torch
from torch.fx import GraphModule

from axfuse import _torch_private as private
from axfuse._decompositions import decompositions
from axfuse._graph import CompiledGraph, compile_graph
from axfuse._native import Compiler, Executable
from axfuse._report import Report

_WIDEST_VECTOR = 64


@functools.cache
def compiler_for(vector_bytes: int, /) -> Compiler:
    folder = os.environ.get("AXFUSE_CACHE_DIR", platformdirs.user_cache_dir("axfuse"))
    return Compiler(private, vector_bytes, folder)


def backend(
    module: GraphModule,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """Compiles one of Dynamo's graphs. Every `mode` gives the same code, so programs written for Inductor run."""
    del mode
    return compile_dynamo_graph(module, example_inputs, options or {}, Report())


def compile_dynamo_graph(
    module: GraphModule, example_inputs: Sequence[Any], options: Mapping[str, Any], report: Report
) -> Callable[..., Any]:
    compiler = _compiler_with(options)
    direct: list[Executable] = []

    def compile_aten(graph: GraphModule) -> CompiledGraph:
        compiled = compile_graph(graph, compiler)
        report.extend(compiled.report)
        return compiled

    def compile_training(graph: GraphModule, _inputs: Sequence[Any]) -> Executable:
        return compile_aten(graph).executable

    def compile_inference(graph: GraphModule, _inputs: Sequence[Any]) -> Executable:
        compiled = compile_aten(graph)
        # PyTorch's operators need the wrapper to switch autograd and autocast off; kernels ignore both.
        if not compiled.report.fallbacks and not private.needs_runtime_wrapper(graph, example_inputs):
            direct.append(compiled.executable)
        return compiled.executable

    training = torch.is_grad_enabled() and any(getattr(given, "requires_grad", False) for given in example_inputs)
    wrapped = private.trace_through_autograd(
        module, example_inputs, compile_training, compile_inference, decompositions(training)
    )
    return direct[0].run_direct if direct else wrapped


def _compiler_with(options: Mapping[str, Any]) -> Compiler:
    if unknown := sorted(set(options) - {"vector_bytes"}):
        raise ValueError(f"axfuse has no option {unknown[0]!r}; its only option is 'vector_bytes'")
    vector_bytes = options.get("vector_bytes", _WIDEST_VECTOR)
    if vector_bytes not in (16, 32, 64):
        raise ValueError(f"vector_bytes is {vector_bytes!r} and must be 16, 32 or 64")
    return compiler_for(vector_bytes)
