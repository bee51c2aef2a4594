"""Versions of a backward graph for gradients that are not laid out as tracing guessed.

The gradient of a sum is one number that is spread out, and that of a transposed result is often not transposed. Copying
such a one into the guessed layout can take longer than the whole backward pass.
"""

import copy
from collections.abc import Callable, Sequence

import torch
from torch.fx import GraphModule, Node

from axfuse._native import Executable

_VERSION_LIMIT = 3

type _Strides = tuple[tuple[int, ...], ...]


class GradientLayouts:
    def __init__(
        self, module: GraphModule, gradients: Sequence[Node], compile_again: Callable[[GraphModule], Executable]
    ) -> None:
        self._module = module
        self._names = [node.name for node in gradients]
        self._compile = compile_again
        traced = [node.meta["val"] for node in gradients]
        self._guessed: _Strides = tuple(t.stride() for t in traced)
        self._may_vary = all(not t.is_complex() and all(isinstance(size, int) for size in t.shape) for t in traced)
        self._versions: dict[_Strides, Executable] = {}

    def executable_for(self, gradients: Sequence[torch.Tensor], usual: Executable | None) -> Executable | None:
        """`usual` for the guessed layout, and `None` where the gradients must be copied into that."""
        strides = tuple([gradient.stride() for gradient in gradients])
        if strides == self._guessed:
            return usual
        if strides not in self._versions and self._may_vary and len(self._versions) < _VERSION_LIMIT:
            self._versions[strides] = self._compile(self._taking(strides))
        return self._versions.get(strides)

    def _taking(self, strides: _Strides) -> GraphModule:
        """The graph after a copy into the guessed layout, which its views rely on and which mostly fuses away."""
        graph = copy.deepcopy(self._module.graph)
        inputs = {node.name: node for node in graph.find_nodes(op="placeholder")}
        start = next(node for node in graph.nodes if node.op != "placeholder")
        for name, given, guessed in zip(self._names, strides, self._guessed, strict=True):
            if given == guessed:
                continue
            node, traced = inputs[name], inputs[name].meta["val"]
            with graph.inserting_before(start), traced.fake_mode:
                laid_out = graph.call_function(torch.ops.aten.clone.default)
                laid_out.meta["val"] = traced
                node.meta["val"] = traced.new_empty_strided(traced.shape, given)
            node.replace_all_uses_with(laid_out)
            laid_out.args = (node,)
        return GraphModule(self._module, graph)
