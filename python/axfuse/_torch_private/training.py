"""A shorter way through a training graph than AOTAutograd's wrappers, which take longer than small kernels do.

It keeps AOTAutograd's autograd function, and leaves to that every call that is at all unusual.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import PlainAOTOutput, TangentAOTInput
from torch.fx import GraphModule

from axfuse._native import Executable
from axfuse._torch_private import eager, frames


def entry_for(executables: Sequence[Executable], symbolic_axes: Mapping[int, set[int]]) -> Callable[..., Any] | None:
    """What Dynamo can call for a graph that needs no runtime wrapper, or `None`.

    `executables` has the forward graph's, and gets the backward graph's when that is compiled.
    """
    functions: list[Any] = torch.autograd.Function.__subclasses__()
    usual = next((function for function in functions if getattr(function, "compiled_fw", None) is executables[0]), None)
    graph = getattr(getattr(usual, "_lazy_backward_info", None), "bw_module", None)
    if usual is None or graph is None or torch._C._autograd._top_saved_tensors_default_hooks(True):
        return None
    gradients = graph.graph.output_node().args[0]
    inputs = usual.metadata.input_info
    if len(gradients) != len(inputs) or (tangents := _tangents_of(graph)) is None:
        return None
    # The wrapper detaches these, so that autograd does not run the graph that made them.
    if any(
        got is None and given.requires_grad and not given.is_leaf for got, given in zip(gradients, inputs, strict=True)
    ):
        return None
    apply = _with_short_backward(usual, executables, tangents).apply
    written = usual.metadata.mutated_graph_handled_indices_seen_by_autograd

    @frames.untraced
    def entry(*given: Any) -> Any:
        if written:
            eager.increment_versions([given[k] for k in written])
        return apply(*given)

    return frames.unwrapped(frames.marking(entry, symbolic_axes), saves_tensors=True)


def _tangents_of(graph: GraphModule) -> dict[int, tuple[int, ...]] | None:
    """The strides that a backward graph wants of its results' gradients, by position. `None` unless it takes just
    sizes, saved tensors and then those."""
    tangents: dict[int, tuple[int, ...]] = {}
    for node in graph.graph.find_nodes(op="placeholder"):
        role, traced = node.meta.get("desc"), node.meta.get("val")
        if not isinstance(role, TangentAOTInput):
            if tangents or not isinstance(traced, torch.Tensor | torch.SymInt):
                return None
        elif isinstance(role.output, PlainAOTOutput) and traced.layout == torch.strided:
            if not all(isinstance(stride, int) for stride in traced.stride()):
                return None
            tangents[role.output.idx] = traced.stride()
        else:
            return None
    return tangents


def _with_short_backward(usual: Any, executables: Sequence[Executable], tangents: dict[int, tuple[int, ...]]) -> Any:
    is_boxed = getattr(usual, "boxed_grads_call", False)
    is_deterministic = torch.are_deterministic_algorithms_enabled()

    @frames.untraced
    def backward(context: Any, *given: Any) -> Any:
        grads = given[0] if is_boxed else given
        if (
            len(executables) == 1
            or torch.is_grad_enabled()
            or eager.is_autocast_active()
            or torch._C._are_functorch_transforms_active()
            or torch.are_deterministic_algorithms_enabled() != is_deterministic
            or context._tensors_no_vc_check
            or getattr(context, "_external_objects", None)
            or not all(_is_laid_out(grads[k], strides) for k, strides in tangents.items())
        ):
            return usual.backward(context, *given)
        inputs = [*context.symints, *context.saved_tensors, *[grads[k] for k in tangents]]
        # The program then frees each after its last use.
        context.maybe_clear_saved_tensors()
        if is_boxed:
            given[0].clear()
        return tuple(executables[1](inputs))

    return type(usual)(usual.__name__, (usual,), {"backward": staticmethod(backward)})


def _is_laid_out(grad: Any, strides: tuple[int, ...]) -> bool:
    return type(grad) is torch.Tensor and grad.layout == torch.strided and grad.stride() == strides
