"""`axfuse.explain`."""

import inspect
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from axfuse._backend import compile_dynamo_graph
from axfuse._report import GraphBreak, Report
from axfuse._torch_private import tracing

_GENERAL_REMEDY = "Move this code out of the compiled function, or rewrite it with tensor operations."
# These compiles would otherwise use up the few that Dynamo allows a function. PyTorch 2.11 has no such option.
_APART: dict[str, Any] = dict.fromkeys(
    {"isolate_recompiles"} & inspect.signature(torch.compile).parameters.keys(), True
)


def explain(model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Report:
    """Compiles `model` for these arguments, calls it once, and reports what fused and what did not.

    If the call needs gradients, the report covers the backward graph too.
    """
    report = Report()

    # A backend of its own makes Dynamo trace anew, and leaves what it has cached for others alone.
    def reporting_backend(module: GraphModule, example_inputs: Sequence[Any]) -> Callable[..., Any]:
        return compile_dynamo_graph(module, example_inputs, {}, report)

    with tracing.explaining() as breaks:
        torch.compile(model, backend=reporting_backend, dynamic=False, **_APART)(*args, **kwargs)
    report.graph_breaks += [_graph_break(message, stack) for message, stack in breaks.items()]
    return report


def _graph_break(message: str, stack: Sequence[Any]) -> GraphBreak:
    explanation = re.search(r"Explanation: (.+)", message)
    reason = message.splitlines()[0] + (f": {explanation[1]}" if explanation else "")
    location = (
        f"{os.path.basename(stack[-1].filename)}:{stack[-1].lineno}"
        if stack
        else "the whole function runs in eager mode"
    )
    return GraphBreak(reason, " ".join(re.findall(r"Hint: (.+)", message)) or _GENERAL_REMEDY, location)
