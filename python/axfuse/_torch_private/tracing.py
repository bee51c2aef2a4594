"""What tracing needs: Dynamo, AOTAutograd and symbolic sizes."""

import collections
import contextlib
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import sympy
import torch
import torch._dynamo
import torch._dynamo.utils
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch._functorch._aot_autograd.descriptors import PlainAOTInput, PlainAOTOutput
from torch._guards import TracingContext
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

from axfuse._torch_private.partition import cut_forward_from_backward

__all__ = ["get_decompositions"]

aten = torch.ops.aten

DECOMPOSED = (aten._chunk_cat, aten._unsafe_masked_index, aten._unsafe_masked_index_put_accumulate)

LOG_SOFTMAX = aten._log_softmax.default
BAG_GRADIENT = aten._embedding_bag_backward.default
SEGMENT_GRADIENT = aten._segment_reduce_backward.default

FLOOR_DIVISIONS = (functions.FloorDiv,)
REMAINDERS = (functions.Mod, functions.PythonMod, sympy.Mod)
MINIMA = (functions.Min, sympy.Min)
MAXIMA = (functions.Max, sympy.Max)


def functional_program(program: ExportedProgram, decompositions: Mapping[Any, Callable[..., Any]]) -> ExportedProgram:
    """With composite operators traced through, as AOTAutograd does. Effects keep their order without tokens."""
    composites = {op: _get_decomp_for_cia(op) for op in _collect_all_valid_cia_ops()}
    return _remove_effect_tokens(program.run_decompositions({**composites, **decompositions}))


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether a traced tensor's strides are those of some order of its axes, with no gaps."""
    axes = [
        (_as_expression(size), _as_expression(stride))
        for size, stride in zip(tensor.shape, tensor.stride(), strict=True)
    ]
    axes, covered = [(size, stride) for size, stride in axes if size != 1], sympy.Integer(1)
    while inner := next((axis for axis in axes if _without_floors(axis[1] - covered) == 0), None):
        axes.remove(inner)
        covered *= inner[0]
    return not axes or covered == 0 or any(size == 0 for size, _ in axes)


def _as_expression(size: int | torch.SymInt) -> sympy.Expr:
    return sympy.Integer(size) if isinstance(size, int) else expression_of(size)


def _without_floors(expression: sympy.Expr) -> sympy.Expr:
    """Strides count an empty axis as having one element."""
    floored = lambda part: isinstance(part, MAXIMA) and len(part.args) == 2 and 1 in part.args  # noqa: E731
    return expression.replace(floored, lambda part: sympy.Mul(*part.args)).expand()


def _environment_of(size: torch.SymInt) -> ShapeEnv:
    assert size.node.shape_env is not None, "a traced size has none"
    return size.node.shape_env


def guards_of(size: torch.SymInt) -> list[sympy.Basic]:
    """All that the trace which `size` belongs to assumed of its sizes."""
    return [guard.expr for guard in _environment_of(size).guards]


def in_final_symbols(size: torch.SymInt, condition: sympy.Basic) -> sympy.Basic:
    """Without the symbols that the trace which `size` belongs to later found equal to others."""
    return _environment_of(size).replace(condition)


def declared_range(size: torch.SymInt, ranges: Mapping[sympy.Expr, Any]) -> tuple[int | None, int | None]:
    expression = expression_of(size)
    if expression not in ranges:
        return describe_expression(size, expression)[1:]
    low, high = (
        int(x) if isinstance(x, sympy.Integer) else None for x in (ranges[expression].lower, ranges[expression].upper)
    )
    return low, high


def expression_of(size: torch.SymInt | torch.SymBool) -> sympy.Expr:
    return size.node.expr


def describe_expression(size: torch.SymInt, expression: sympy.Expr) -> tuple[int | None, int | None, int | None]:
    """The traced value and the bounds of a part of `size`, each where it is known."""
    environment = _environment_of(size)
    bounds = environment.bound_sympy(expression)
    traced = expression.xreplace(environment.backed_var_to_val)
    hint, low, high = (int(x) if isinstance(x, sympy.Integer) else None for x in (traced, bounds.lower, bounds.upper))
    return hint, low, high


GraphCompiler = Callable[[GraphModule, Sequence[Any]], Callable[..., Any]]


def trace_through_autograd(
    module: GraphModule,
    example_inputs: Sequence[Any],
    compile_training: GraphCompiler,
    compile_inference: GraphCompiler,
    decompositions: Mapping[Any, Callable[..., Any]],
) -> Callable[..., Any]:
    """The compilers return callables that take their inputs as one list."""

    def boxed(compiler: GraphCompiler) -> GraphCompiler:
        def compile_boxed(graph: GraphModule, inputs: Sequence[Any]) -> Callable[..., Any]:
            compiled = compiler(graph, inputs)
            vars(compiled)["_boxed_call"] = True
            return compiled

        return compile_boxed

    backend = aot_autograd(
        fw_compiler=boxed(compile_training),
        inference_compiler=boxed(compile_inference),
        partition_fn=cut_forward_from_backward,
        decompositions=dict(decompositions),
        keep_inference_input_mutations=True,
    )
    return backend(module, example_inputs)


def needs_runtime_wrapper(module: GraphModule, example_inputs: Sequence[Any]) -> bool:
    """Whether AOTAutograd does more than pass values through around the forward graph now being compiled."""
    context = TracingContext.get()
    traced = context.fw_metadata
    inputs = [node.meta.get("desc") for node in module.graph.find_nodes(op="placeholder")]
    outputs = module.graph.output_node().meta.get("desc")
    return bool(
        traced is None
        or context.fakify_first_call
        or any(isinstance(given, list | tuple | dict) for given in example_inputs)
        or outputs is None
        or inputs != [PlainAOTInput(k) for k in range(len(example_inputs))]
        or list(outputs)[: traced.num_forward_returns] != [PlainAOTOutput(k) for k in range(traced.num_outputs)]
        or traced.tokens
        or traced.num_mutated_inp_runtime_indices
        or any(info.mutates_data and info.mutations_hidden_from_autograd for info in traced.input_info)
        or traced.num_outputs_aliased
        or traced.grad_enabled_mutation is not None
    )


def symbolic_axes_of_results() -> dict[int, set[int]]:
    """Of the forward graph now being compiled, by the position of each result that has any."""
    results = getattr(TracingContext.get().fw_metadata, "output_info", ())
    return {k: result.dynamic_dims for k, result in enumerate(results) if result.dynamic_dims}


def defines_sizes(node: Node) -> bool:
    return bool(node.meta.get("unbacked_bindings"))


@contextlib.contextmanager
def explaining() -> Iterator[dict[str, Sequence[traceback.FrameSummary]]]:
    """Compiles backward graphs at once and without limits. Afterwards the result maps the message of each of
    Dynamo's graph breaks to the user's stack, which is empty where Dynamo gave up on a whole function."""

    def messages() -> collections.Counter[str]:
        return torch._dynamo.utils.counters["graph_break"] + torch._dynamo.utils.counters["unimplemented"]

    found: dict[str, Sequence[traceback.FrameSummary]] = {}
    reasons = torch._dynamo.utils.graph_break_reasons
    earlier_messages, earlier_reasons = messages(), len(reasons)
    with (
        torch._functorch.config.patch(force_non_lazy_backward_lowering=True),
        torch._dynamo.config.patch(recompile_limit=torch._dynamo.config.accumulated_recompile_limit),
    ):
        yield found
    for message in messages() - earlier_messages:
        # A branch on a tensor is recorded under a short name.
        start = "generic_jump" if message.startswith("Data-dependent branching") else message
        found[message] = next((r.user_stack for r in reasons[earlier_reasons:] if r.reason.startswith(start)), ())
