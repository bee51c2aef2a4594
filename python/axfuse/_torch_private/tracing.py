"""What tracing needs: Dynamo, AOTAutograd and symbolic sizes."""

import collections
import contextlib
import dataclasses
import functools
import operator
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from unittest import mock

import sympy
import torch
import torch._dynamo
import torch._dynamo.utils
from torch._decomp import get_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._export.utils import _collect_all_valid_cia_ops, _get_decomp_for_cia
from torch._functorch import partitioners
from torch._functorch._aot_autograd.descriptors import PlainAOTInput, PlainAOTOutput
from torch._guards import TracingContext
from torch.export import ExportedProgram
from torch.export._remove_effect_tokens_pass import _remove_effect_tokens
from torch.fx import GraphModule, Node
from torch.utils._sympy import functions

__all__ = ["get_decompositions"]

aten = torch.ops.aten

DECOMPOSED = (aten._chunk_cat, aten._unsafe_masked_index, aten._unsafe_masked_index_put_accumulate)

EXTRA_ARGUMENTS = "axfuse_arguments"
"""A key of a node's `meta`."""
LOG_SOFTMAX = aten._log_softmax.default
BAG_GRADIENT = aten._embedding_bag_backward.default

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


def guards_of(size: torch.SymInt) -> list[sympy.Basic]:
    """All that the trace which `size` belongs to assumed of its sizes."""
    return [guard.expr for guard in size.node.shape_env.guards]


def in_final_symbols(size: torch.SymInt, condition: sympy.Basic) -> sympy.Basic:
    """Without the symbols that the trace which `size` belongs to later found equal to others."""
    return size.node.shape_env.replace(condition)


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
    environment = size.node.shape_env
    bounds = environment.bound_sympy(expression)
    traced = expression.xreplace(environment.backed_var_to_val)
    hint, low, high = (int(x) if isinstance(x, sympy.Integer) else None for x in (traced, bounds.lower, bounds.upper))
    return hint, low, high


def cut_forward_from_backward(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's minimum cut, told what fuses here. Its own lists name what is left after Inductor's decompositions."""
    _note_epsilons(joint)
    usual = partitioners.get_default_op_list()
    views = [aten.detach, aten.transpose, aten.split_with_sizes]
    cheap = [*views, aten.index_select, aten.embedding, aten.flip, aten.masked_fill]
    consumers = [
        *(aten.index_add, aten.scatter_add, aten.scatter_reduce, aten.index_put, aten.cat, aten.stack),
        *(aten._softmax, aten._softmax_backward_data, aten._log_softmax_backward_data),
        *(aten.nll_loss_forward, aten.nll_loss_backward, aten.nll_loss2d_forward, aten.nll_loss2d_backward),
    ]
    ours = dataclasses.replace(
        usual,
        view_ops=usual.view_ops.union(views),
        recomputable_ops=usual.recomputable_ops.union(cheap),
        fusible_ops=usual.fusible_ops.union(cheap, consumers),
    )
    with (
        mock.patch.object(partitioners, "get_default_op_list", return_value=ours),
        # On a GPU this gives checkpointed dropout a generator of its own, and so other values than eager mode's.
        torch._functorch.config.patch(graphsafe_rng_functionalization=False),
    ):
        forward, backward = partitioners.min_cut_rematerialization_partition(joint, *args, **kwargs)
    _recompute_positions(forward, backward)
    return forward, backward


def _note_epsilons(joint: GraphModule) -> None:
    """Gives the backward of a norm its forward's `eps`, as an argument that only lowering sees."""
    for forward, backward, rstd in [
        (aten.native_layer_norm.default, aten.native_layer_norm_backward.default, 4),
        (aten.native_group_norm.default, aten.native_group_norm_backward.default, 3),
    ]:
        for node in joint.graph.find_nodes(op="call_function", target=backward):
            source = node.args[rstd]
            while source.target in (operator.getitem, aten.detach.default, aten.alias.default):
                source = source.args[0]
            if source.target is forward and isinstance(source.args[-1], float):
                node.meta[EXTRA_ARGUMENTS] = {"eps": source.args[-1]}


def _recompute_positions(forward: GraphModule, backward: GraphModule) -> None:
    """Has the backward compute saved values that come from `arange` alone, so that lowering sees what they are."""
    steps = (aten.arange, aten.add, aten.mul, aten._to_copy, aten.unsqueeze)
    positions: dict[str, Node] = {}
    for node in forward.graph.nodes:
        is_step = getattr(node.target, "overloadpacket", None) in steps
        if is_step and all(source.name in positions for source in node.all_input_nodes):
            positions[node.name] = node
    saved = [node for node in backward.graph.find_nodes(op="placeholder") if node.name in positions]

    @functools.cache
    def copy_of(node: Node) -> Node:
        return backward.graph.node_copy(node, copy_of)

    with backward.graph.inserting_before(next(node for node in backward.graph.nodes if node.op != "placeholder")):
        for node in saved:
            node.replace_all_uses_with(copy_of(positions[node.name]))
    backward.recompile()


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
        decompositions=decompositions,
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
        or traced.dynamic_outputs
        or traced.grad_enabled_mutation is not None
    )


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
