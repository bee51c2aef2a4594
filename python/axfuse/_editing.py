"""Looks into a graph that has been traced, and adds operators and arguments to it."""

import operator
from typing import Any

from torch.fx import Node, map_arg

EXTRA_ARGUMENTS = "axfuse_arguments"
"""The key in a node's `meta` of arguments that its lowering rule takes beside the operator's own."""


def call_before(place: Node, op: Any, *args: Any, **keywords: Any) -> Node:
    """A new node with its traced value, and with the source line of `place`, which must give a tensor."""
    with place.graph.inserting_before(place), place.meta["val"].fake_mode:
        node = place.graph.call_function(op, args, keywords)
        node.meta = place.meta | {"val": op(*map_arg(args, lambda source: source.meta["val"]), **keywords)}
    return node


def is_result_used(node: Node, position: int) -> bool:
    return any(user.target is not operator.getitem or user.args[1] == position for user in node.users)
