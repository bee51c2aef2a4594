"""Edits a traced graph once, before any of its versions is walked."""

import torch
from torch.fx import Graph
from torch.fx.experimental.symbolic_shapes import statically_known_true

from axfuse._complex import split_complex_numbers
from axfuse._editing import EXTRA_ARGUMENTS
from axfuse._targets import Options, Target, target_for

aten = torch.ops.aten


def prepare(graph: Graph, options: Options) -> Target:
    """Returns the target that the graph is now ready for."""
    target = target_for(graph, options)
    split_complex_numbers(graph, target)
    _note_gaps_in_bags(graph)
    return target


def _note_gaps_in_bags(graph: Graph) -> None:
    """Eager mode picks its kernel by the layout of the table and the weights, and the compiler's nodes have none."""
    for op in (aten._embedding_bag.default, aten._embedding_bag_forward_only.default):
        for bag in graph.find_nodes(op="call_function", target=op):
            floats = (value for source in bag.all_input_nodes if _is_float_tensor(value := source.meta.get("val")))
            bag.meta[EXTRA_ARGUMENTS] = {"has_gaps": not all(statically_known_true(t.stride(-1) == 1) for t in floats)}


def _is_float_tensor(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()
