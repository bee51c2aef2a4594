"""Rewrites complex products that end as pairs of reals, as in rotary embeddings, in real arithmetic that fuses."""

import functools
from typing import Any

import torch
from torch.fx import Graph, Node

from axfuse._editing import call_before

aten = torch.ops.aten

_COPIES = (aten.clone.default, aten.alias.default, aten.detach.default)


def split_complex_products(graph: Graph) -> None:
    for view in graph.find_nodes(op="call_function", target=aten.view_as_real.default):
        (product,) = view.all_input_nodes
        if _is_product(product) and len(product.users) == 1:
            pairs = call_before(view, aten.stack.default, list(_parts(product, product)), -1)
            pairs.meta = view.meta  # which has eager mode's strides
            view.replace_all_uses_with(pairs)
            _erase_unused(view)


def _is_product(node: Node) -> bool:
    values: list[Any] = [arg.meta.get("val") if isinstance(arg, Node) else None for arg in (node, *node.args)]
    return node.target is aten.mul.Tensor and {getattr(value, "dtype", None) for value in values} in (
        {torch.complex64},
        {torch.complex128},
    )


def _parts(node: Node, user: Node) -> tuple[Node, Node]:
    """The real and the imaginary part, as `user` reads them."""
    call, sources = functools.partial(call_before, user), node.all_input_nodes
    if _is_product(node) and len(node.users) == 1:
        (a, b), (c, d) = _parts(sources[0], user), _parts(sources[-1], user)
        ac, bd, ad, bc = (call(aten.mul.Tensor, *factors) for factors in ((a, c), (b, d), (a, d), (b, c)))
        return call(aten.sub.Tensor, ac, bd), call(aten.add.Tensor, ad, bc)
    if node.target in _COPIES:
        return _parts(sources[0], user)
    if node.meta["val"].is_conj():
        real, imaginary = _parts(call(aten._conj.default, node), user)
        return real, call(aten.neg.default, imaginary)
    pairs = sources[0] if node.target is aten.view_as_complex.default else call(aten.view_as_real.default, node)
    return call(aten.select.int, pairs, -1, 0), call(aten.select.int, pairs, -1, 1)


def _erase_unused(node: Node) -> None:
    sources = node.all_input_nodes
    node.graph.erase_node(node)
    for source in sources:
        if not source.users and source.target in (aten.mul.Tensor, aten.view_as_complex.default, *_COPIES):
            _erase_unused(source)
