"""Edits a traced graph once, before any of its versions is walked."""

import functools
import operator

import torch
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from axfuse._complex import split_complex_numbers
from axfuse._editing import EXTRA_ARGUMENTS, call_before
from axfuse._targets import Options, Target, target_for
from axfuse._torch_private import tracing

aten = torch.ops.aten


def prepare(graph: Graph, options: Options) -> Target:
    """Returns the target that the graph is now ready for."""
    target = target_for(graph, options)
    split_complex_numbers(graph, target)
    _note_gaps_in_bags(graph)
    _divide_sizes_in_kernels(graph)
    return target


def _note_gaps_in_bags(graph: Graph) -> None:
    """Eager mode picks its kernel by the layout of the table and the weights, and the compiler's nodes have none."""
    for op in (aten._embedding_bag.default, aten._embedding_bag_forward_only.default):
        for bag in graph.find_nodes(op="call_function", target=op):
            floats = (value for source in bag.all_input_nodes if _is_float_tensor(value := source.meta.get("val")))
            bag.meta[EXTRA_ARGUMENTS] = {"has_gaps": not all(statically_known_true(t.stride(-1) == 1) for t in floats)}


def _divide_sizes_in_kernels(graph: Graph) -> None:
    """Resampling multiplies positions by a ratio of sizes. As a 0-d tensor, that needs no call to PyTorch."""
    if not (ratios := graph.find_nodes(op="call_function", target=operator.truediv)):
        return
    tensors = (value for node in graph.nodes if _is_float_tensor(value := node.meta.get("val")))
    sizes = {tracing.expression_of(size) for t in tensors for size in t.shape if isinstance(size, torch.SymInt)}

    def is_size(term: object) -> bool:
        """Other integers may not fit in float64. With aligned corners, the sizes are one less."""
        value = term.meta.get("val") if isinstance(term, Node) else term
        if isinstance(value, torch.SymInt):
            return not sizes.isdisjoint(tracing.expression_of(value) + more for more in (0, 1))
        return isinstance(value, int) and value.bit_length() < 32

    for ratio in ratios:
        if not all(map(is_size, ratio.args)):
            continue
        for user in list(ratio.users):
            if user.target is aten.mul.Tensor and user.args[1] is ratio and _is_wide_on_cpu(traced := user.meta["val"]):
                call, wide = functools.partial(call_before, user), {"dtype": torch.float64, "device": traced.device}
                quotient = call(aten.div.Tensor, *(call(aten.scalar_tensor.default, n, **wide) for n in ratio.args))
                user.update_arg(1, call(aten._to_copy.default, quotient, dtype=traced.dtype))


def _is_wide_on_cpu(traced: torch.Tensor) -> bool:
    return traced.is_cpu and traced.dtype in (torch.float32, torch.float64)


def _is_float_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()
