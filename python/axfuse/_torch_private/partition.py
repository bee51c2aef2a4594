"""Decides what the forward graph saves, and what the backward graph computes again."""

import dataclasses
import functools
import operator
from typing import Any
from unittest import mock

import torch
from torch._functorch import partitioners
from torch.fx import Graph, GraphModule, Node

from axfuse._editing import EXTRA_ARGUMENTS, call_before

aten = torch.ops.aten


def cut_forward_from_backward(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    """PyTorch's minimum cut, told what fuses here. Its own lists name what is left after Inductor's decompositions."""
    _note_epsilons(joint)
    _offer_to_recompute_norms(joint.graph)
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
        # It would save rows gathered for each edge of a graph because a dropout's draw comes before their use.
        torch._functorch.config.patch(ban_recompute_used_far_apart=False),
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


def _offer_to_recompute_norms(graph: Graph) -> None:
    """Has the gradient of an activation or a product compute a norm's result again from what the norm's own saves.

    The last bits may differ, so only smooth functions do.
    """
    smooth = (aten.gelu_backward.default, aten.silu_backward.default, aten.mish_backward.default, aten.mul.Tensor)
    for gradient in smooth:
        for node in graph.find_nodes(op="call_function", target=gradient):
            result: Any = node.args[1]
            is_first_result = isinstance(result, Node) and result.target is operator.getitem and result.args[1] == 0
            if is_first_result and node.meta.get("partitioner_tag") == "is_backward":
                node.update_arg(1, _normalized_again(result.args[0], node) or result)


def _normalized_again(norm: Any, user: Node) -> Node | None:
    call = functools.partial(call_before, user)
    is_grouped = norm.target is aten.native_group_norm.default
    if not is_grouped and norm.target is not aten.native_layer_norm.default:
        return None
    results = {user.args[1]: user for user in norm.users}
    x = norm.args[0].meta["val"]
    if len(results) != 3 or x.itemsize < 4 or (is_grouped and not isinstance(x.size(1), int)):
        return None
    mean, rstd = results[1], results[2]
    weight, bias = norm.args[1:3] if is_grouped else norm.args[2:4]
    if is_grouped:
        shape = [-1, x.size(1), *[1] * (x.dim() - 2)]
        repeats = [-1, -1, x.size(1) // norm.args[6]]
        spread = (call(aten.expand.default, call(aten.unsqueeze.default, t, 2), repeats) for t in (mean, rstd))
        mean, rstd = (call(aten.view.default, call(aten.clone.default, t), shape) for t in spread)
        weight, bias = (t and call(aten.view.default, t, shape) for t in (weight, bias))
    value = call(aten.mul.Tensor, call(aten.sub.Tensor, norm.args[0], mean), rstd)
    for op, parameter in [(aten.mul.Tensor, weight), (aten.add.Tensor, bias)]:
        value = call(op, value, parameter) if parameter else value
    return value


def _recompute_positions(forward: GraphModule, backward: GraphModule) -> None:
    """Has the backward compute saved values that come from `arange` alone, so that lowering sees what they are."""
    steps = (
        aten.arange,
        aten.add,
        aten.sub,
        aten.mul,
        aten.clamp,
        aten.floor,
        aten._to_copy,
        aten.unsqueeze,
        aten.view,
    )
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
