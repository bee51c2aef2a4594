"""Rewrites magnitudes of complex numbers, and products that end as pairs of reals, in real arithmetic that fuses."""

import functools
from collections.abc import Callable

import torch
from torch.fx import Graph, Node

from axfuse._editing import call_before
from axfuse._targets import Target

aten = torch.ops.aten

_COPIES = (aten.clone.default, aten.alias.default, aten.detach.default)


def split_complex_numbers(graph: Graph, target: Target) -> None:
    _split_products(graph, target)
    for magnitude in graph.find_nodes(op="call_function", target=aten.abs.default):
        (number,) = magnitude.all_input_nodes
        if number.meta["val"].is_complex() and target.is_native(magnitude.meta["val"]):
            call = functools.partial(call_before, magnitude)
            _replace(magnitude, call(aten.hypot.default, *_parts(number, call)))


def _split_products(graph: Graph, target: Target) -> None:
    for view in graph.find_nodes(op="call_function", target=aten.view_as_real.default):
        (product,) = view.all_input_nodes
        if not target.is_native(view.meta["val"]) or not _can_split(product):
            continue
        call, factors = functools.partial(call_before, product), product.all_input_nodes
        (a, b), (c, d) = _parts(factors[0], call), _parts(factors[-1], call)
        ac, bd, ad, bc = (call(aten.mul.Tensor, *pair) for pair in ((a, c), (b, d), (a, d), (b, c)))
        _replace(view, call(aten.stack.default, [call(aten.sub.Tensor, ac, bd), call(aten.add.Tensor, ad, bc)], -1))


def _can_split(product: Node) -> bool:
    def is_alike(factor: object) -> bool:
        own, given = product.meta["val"], factor.meta.get("val") if isinstance(factor, Node) else None
        return isinstance(given, torch.Tensor) and (given.dtype, given.device) == (own.dtype, own.device)

    return product.target is aten.mul.Tensor and len(product.users) == 1 and all(map(is_alike, product.args))


def _parts(node: Node, call: Callable[..., Node]) -> tuple[Node, Node]:
    """The real and the imaginary part."""
    while node.target in _COPIES:
        node = node.all_input_nodes[0]
    if node.meta["val"].is_conj():
        real, imaginary = _parts(call(aten._conj.default, node), call)
        return real, call(aten.neg.default, imaginary)
    is_view = node.target is aten.view_as_complex.default
    pairs = node.all_input_nodes[0] if is_view else call(aten.view_as_real.default, node)
    return call(aten.select.int, pairs, -1, 0), call(aten.select.int, pairs, -1, 1)


def _replace(old: Node, new: Node) -> None:
    """Also erases the complex values that only `old` needed."""
    new.meta = old.meta  # which has eager mode's strides
    old.replace_all_uses_with(new)
    steps, unused = (aten.mul.Tensor, aten.view_as_complex.default, *_COPIES), [old]
    while unused:
        sources = unused[-1].all_input_nodes
        new.graph.erase_node(unused.pop())
        unused += [source for source in sources if not source.users and source.target in steps]
