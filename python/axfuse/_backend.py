"""The entry point that `torch.compile(backend="axfuse")` finds."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from axfuse._decompositions import decompositions
from axfuse._graph import CompiledGraph, compile_graph
from axfuse._native import Executable
from axfuse._report import Report
from axfuse._targets import Options
from axfuse._torch_private import eager, frames, tracing, training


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
    chosen = Options.parse(options)
    records, casts = torch.is_grad_enabled(), eager.is_autocast_active()
    executables: list[Executable] = []
    entries: list[Callable[[], Callable[..., Any] | None]] = []

    def compile_aten(graph: GraphModule, options: Options) -> CompiledGraph:
        compiled = compile_graph(graph, options)
        report.extend(compiled.report)
        executables.append(compiled.executable)
        return compiled

    def compile_again(graph: GraphModule) -> Executable:
        return compile_graph(graph, chosen.for_training()).executable

    def compile_training(graph: GraphModule, _inputs: Sequence[Any]) -> Executable:
        if not executables and records and not tracing.needs_runtime_wrapper(graph, example_inputs):
            axes = tracing.symbolic_axes_of_results()
            entries.append(functools.partial(training.entry_for, executables, axes, compile_again))
        return compile_aten(graph, chosen.for_training()).executable

    def compile_inference(graph: GraphModule, _inputs: Sequence[Any]) -> Executable:
        compiled = compile_aten(graph, chosen)
        # PyTorch's operators need the wrapper to switch autograd and autocast off; kernels ignore both.
        needs_switching = compiled.report.fallbacks and (records or casts)
        if not needs_switching and not tracing.needs_runtime_wrapper(graph, example_inputs):
            axes = tracing.symbolic_axes_of_results()
            entries.append(functools.partial(frames.inference_entry, compiled.executable, axes))
        return compiled.executable

    trains = records and any(getattr(given, "requires_grad", False) for given in example_inputs)
    wrapped = tracing.trace_through_autograd(
        module, example_inputs, compile_training, compile_inference, decompositions(trains)
    )
    frames.omit_profiler_range()
    frames.read_sizes_directly()
    return (entries[0]() if entries else None) or wrapped
