"""Adds operators and arguments to a graph that has been traced."""

from typing import Any

from torch.fx import Node, map_arg

EXTRA_ARGUMENTS = "axfuse_arguments"
"""The key in a node's `meta` of arguments that its lowering rule takes beside the operator's own."""


def call_before(place: Node, op: Any, *args: Any) -> Node:
    """A new node with its traced value, and with the source line of `place`, which must give a tensor."""
    with place.graph.inserting_before(place), place.meta["val"].fake_mode:
        node = place.graph.call_function(op, args)
        node.meta = place.meta | {"val": op(*map_arg(args, lambda source: source.meta["val"]))}
    return node
