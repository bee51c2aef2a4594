"""A shorter way through a training graph than AOTAutograd's wrappers, which take longer than small kernels do.

It keeps AOTAutograd's autograd function, and leaves to that every call that is at all unusual.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._functorch._aot_autograd.descriptors import PlainAOTOutput, TangentAOTInput
from torch.fx import GraphModule, Node

from axfuse._gradient_layouts import GradientLayouts
from axfuse._native import Executable
from axfuse._torch_private import eager, frames


def entry_for(
    executables: Sequence[Executable],
    symbolic_axes: Mapping[int, set[int]],
    compile_again: Callable[[GraphModule], Executable],
) -> Callable[..., Any] | None:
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
    layouts = GradientLayouts(graph, list(tangents.values()), compile_again)
    apply = _with_short_backward(usual, executables, list(tangents), layouts).apply
    written = usual.metadata.mutated_graph_handled_indices_seen_by_autograd

    @frames.untraced
    def entry(*given: Any) -> Any:
        if written:
            eager.increment_versions([given[k] for k in written])
        return apply(*given)

    return frames.unwrapped(frames.marking(entry, symbolic_axes), saves_tensors=True)


def _tangents_of(graph: GraphModule) -> dict[int, Node] | None:
    """A backward graph's inputs for the gradients of the results, by their position. `None` unless it takes just
    sizes, saved tensors and then those."""
    tangents: dict[int, Node] = {}
    for node in graph.graph.find_nodes(op="placeholder"):
        role, traced = node.meta.get("desc"), node.meta.get("val")
        if not isinstance(role, TangentAOTInput):
            if tangents or not isinstance(traced, torch.Tensor | torch.SymInt):
                return None
        elif isinstance(role.output, PlainAOTOutput) and traced.layout == torch.strided:
            if not all(isinstance(stride, int) for stride in traced.stride()):
                return None
            tangents[role.output.idx] = node
        else:
            return None
    return tangents


def _with_short_backward(
    usual: Any, executables: Sequence[Executable], positions: Sequence[int], layouts: GradientLayouts
) -> Any:
    is_boxed = getattr(usual, "boxed_grads_call", False)
    is_deterministic = torch.are_deterministic_algorithms_enabled()

    @frames.untraced
    def backward(context: Any, *given: Any) -> Any:
        grads = [(given[0] if is_boxed else given)[k] for k in positions]
        is_unusual = (
            torch.is_grad_enabled()
            or eager.is_autocast_active()
            or torch._C._are_functorch_transforms_active()
            or torch.are_deterministic_algorithms_enabled() != is_deterministic
            or context._tensors_no_vc_check
            or getattr(context, "_external_objects", None)
            or not all(type(grad) is torch.Tensor and grad.layout == torch.strided for grad in grads)
        )
        executable = None if is_unusual else layouts.executable_for(grads, executables[1] if executables[1:] else None)
        if executable is None:
            del grads
            return usual.backward(context, *given)
        inputs = [*context.symints, *context.saved_tensors, *grads]
        del grads
        # The program then frees each after its last use.
        context.maybe_clear_saved_tensors()
        if is_boxed:
            given[0].clear()
        return tuple(executable(inputs))

    return type(usual)(usual.__name__, (usual,), {"backward": staticmethod(backward)})
