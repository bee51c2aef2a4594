"""From a module or function to a functional ATen graph whose inputs and outputs are known."""

import dataclasses
import inspect
import operator
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import Graph, GraphModule, Node

from axfuse._decompositions import decompositions
from axfuse._operators import is_view
from axfuse._torch_private import eager, tracing

aten = torch.ops.aten


@dataclasses.dataclass
class Captured:
    module: GraphModule
    """Writes to inputs close its graph, and it returns the user's results alone."""
    state: dict[Node, Any]
    """The values of the inputs that callers do not pass."""
    names: list[str]
    """Of the arguments, the positional ones first."""
    call_spec: Any
    ranges: Mapping[Any, Any]


def capture(model: Any, example_inputs: Any, dynamic_shapes: Any) -> Captured:
    with torch.no_grad(), warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # PyTorch's exporter warns of its own deprecated calls
        program = model if isinstance(model, ExportedProgram) else trace(model, example_inputs, dynamic_shapes)
        program = tracing.functional_program(program, decompositions(False))
    graph, signature = program.graph, program.graph_signature
    stored = {**program.state_dict, **program.constants}
    state: dict[Node, Any] = {}
    by_target = {}
    for node, spec in zip(graph.find_nodes(op="placeholder"), signature.input_specs, strict=True):
        by_target[spec.kind == InputKind.USER_INPUT, spec.target or node.name] = node
        state |= {} if spec.kind == InputKind.USER_INPUT else {node: stored[str(spec.target)]}
    _close_with_writes(graph, signature.output_specs, by_target)
    for node in graph.find_nodes(op="call_function", target=aten.index.Tensor):
        _index_by_positions(graph, node)
    _copy_returned_weights(graph, state)
    call = program.module_call_graph[0].signature
    assert call is not None
    names = call.forward_arg_names or [f"args_{k}" for k in range(call.in_spec.child(0).num_children)]
    return Captured(program.graph_module, state, names, program.call_spec, program.range_constraints)


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.forward = function


def trace(model: Any, example_inputs: Any, dynamic_shapes: Any) -> ExportedProgram:
    if not callable(model):
        raise TypeError(
            f"axfuse.export takes a module, a function or an ExportedProgram, and got {type(model).__name__}"
        )
    if example_inputs is None:
        raise TypeError("axfuse.export needs example inputs")
    given = example_inputs if isinstance(example_inputs, tuple | list | Mapping) else (example_inputs,)
    given = eager.map_leaves(_as_example, dict(given) if isinstance(given, Mapping) else tuple(given))
    args, kwargs = ((), given) if isinstance(given, dict) else (given, {})
    if inspect.isbuiltin(builtin := model):  # it has no signature
        model, dynamic_shapes = (lambda *args: builtin(*args)), dynamic_shapes and (dynamic_shapes,)
    module = model if isinstance(model, torch.nn.Module) else _Function(model)
    # What may be passed by position is traced so, which lets calls do either.
    bound = inspect.signature(module.forward).bind(*args, **kwargs)
    return torch.export.export(module, bound.args, bound.kwargs, dynamic_shapes=dynamic_shapes)


def _as_example(value: Any) -> Any:
    """A dense copy. Tracing would take one tensor passed twice, or a broadcast one, for a promise about every call."""
    tensor = torch.from_numpy(value.copy("K")) if isinstance(value, numpy.ndarray) else value
    return tensor.detach().clone() if isinstance(tensor, torch.Tensor) else value


def _close_with_writes(graph: Graph, specs: list[Any], inputs: Mapping[tuple[bool, str], Node]) -> None:
    """The keys of `inputs` tell arguments from buffers, which may have the same names."""
    output = graph.output_node()
    values: list[tuple[Any, Any]] = list(zip(output.args[0], specs, strict=True))  # type: ignore[arg-type]
    writes: dict[Node, Node] = {}
    with graph.inserting_before(output):
        for value, spec in values:
            if spec.kind != OutputKind.USER_OUTPUT:
                is_argument = spec.kind == OutputKind.USER_INPUT_MUTATION
                write = graph.call_function(aten.copy_.default, (inputs[is_argument, spec.target], value))
                # Eager mode returns the written argument itself.
                writes |= {value: write} if is_argument else {}
    output.args = (tuple(writes.get(value, value) for value, spec in values if spec.kind == OutputKind.USER_OUTPUT),)


def _copy_returned_weights(graph: Graph, state: Mapping[Node, Any]) -> None:
    """A caller who writes to a result must not change the program."""
    output = first_write = graph.output_node()
    while first_write.prev.target is aten.copy_.default:
        first_write = first_write.prev
    for result in output.all_input_nodes:
        base = result
        while base.target is operator.getitem or (isinstance(base.target, eager.OpOverload) and is_view(base.target)):
            base = base.all_input_nodes[0]
        if base in state:
            with graph.inserting_before(first_write), result.meta["val"].fake_mode:
                copy = graph.call_function(aten.clone.default, (result,))
                copy.meta["val"] = result.meta["val"].clone()
            output.replace_input_with(result, copy)


def _index_by_positions(graph: Graph, node: Node) -> None:
    """Makes `x[mask]` a `nonzero`, which needs no PyTorch, and a gather, which fuses."""
    indices: list[Any] = list(node.args[1])  # type: ignore[arg-type]
    given = [index for index in indices if index is not None]
    mask = given[0].meta["val"]
    if len(given) != 1 or mask.dtype != torch.bool or mask.dim() == 0:
        return
    axis = indices.index(given[0])
    covered = node.all_input_nodes[0].meta["val"].shape[axis : axis + mask.dim()]
    if list(map(str, covered)) != list(map(str, mask.shape)):
        return
    count = node.meta["val"].shape[axis]
    with graph.inserting_before(node), mask.fake_mode:
        positions = graph.call_function(aten.nonzero.default, (given[0],))
        positions.meta = node.meta | {"val": torch.empty_strided((count, mask.dim()), (1, count), dtype=torch.int64)}
        columns = [graph.call_function(aten.select.int, (positions, 1, k)) for k in range(mask.dim())]
        for column in columns:
            column.meta["val"] = torch.empty(count, dtype=torch.int64)
    node.meta.pop("unbacked_bindings", None)
    node.update_arg(1, [*indices[:axis], *columns])
