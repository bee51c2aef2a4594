"""`axfuse.export`: hands a captured graph to the compiler with its weights frozen."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node as FxNode

from axfuse._export.capture import Captured, capture
from axfuse._export.encoding import Call
from axfuse._export.program import Program
from axfuse._export.signature import Signature, Slot, nested, plain_result
from axfuse._graph import Walker
from axfuse._native import Builder, Node, Products
from axfuse._preparation import prepare
from axfuse._sizes import UnknownSizeError
from axfuse._targets import Options
from axfuse._torch_private import eager, tracing
from axfuse._values import TensorValue

aten = torch.ops.aten


def export(model: Any, example_inputs: Any = None, dynamic_shapes: Any = None) -> Program:
    """Compiles a module, a function or a `torch.export.ExportedProgram` for inference on the CPU.

    `example_inputs` is a tuple of positional arguments or a dict of keyword ones. `dynamic_shapes` is as for
    `torch.export.export`. The program keeps a copy of the weights as they are now.
    """
    return _Freezer(capture(model, example_inputs, dynamic_shapes)).freeze()


class _RecordingBuilder(Builder):
    """Remembers the calls that are left to PyTorch, so that they can be saved."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.calls: list[Call] = []

    def external(self, function: Any, arguments: Any, keywords: Any, *rest: Any, **flags: Any) -> tuple[Node, int]:
        self.calls.append((function, tuple(arguments), dict(keywords)))
        return super().external(function, arguments, keywords, *rest, **flags)


class _Freezer(Walker):
    _builder: _RecordingBuilder
    _IS_GUARDED = False
    _MAY_CALL_PYTHON = False

    def __init__(self, captured: Captured) -> None:
        options = Options(target="cpu", products=Products.ALWAYS)
        super().__init__(captured.module, options, prepare(captured.module.graph, options), {}, _RecordingBuilder)
        self._captured = captured
        self._state: list[torch.Tensor | None] = []
        self._leaves: list[Any] = []
        self._weights: dict[Any, TensorValue] = {}

    def freeze(self) -> Program:
        results = self.walk()
        spec = self._captured.call_spec
        positional, by_keyword = nested(spec.in_spec, iter(self._leaves))
        arguments = dict(zip(self._captured.names, positional, strict=False)) | by_keyword
        signature = Signature(arguments, len(positional), plain_result(spec.out_spec, results))
        frozen, numbers = self._builder.freeze(results, self._state)
        calls = [self._builder.calls[number] for number in numbers]
        fallbacks = {k: self.fallbacks[number] for k, number in enumerate(numbers) if number in self.fallbacks}
        return Program(frozen, calls, signature, fallbacks, (results, spec.out_spec))

    def _add_inputs(self, inputs: Sequence[FxNode]) -> None:
        for node in self._module.graph.nodes:
            for value in eager.leaves_of(node.meta.get("val")):
                if isinstance(value, torch.Tensor) and not value.is_cpu:
                    raise ValueError(f"axfuse.export runs on the CPU, and {node.name} is on {value.device}")
        self._values.sizes.define([node.meta.get("val") for node in inputs])
        for node in inputs:
            self._begin(node)
            add = self._add_weight if node in self._captured.state else self._add_argument
            self._environment[node] = add(node, node.meta.get("val"))
        self._assume_what_tracing_did([node for node in inputs if node not in self._captured.state])

    def _add_weight(self, node: FxNode, traced: Any) -> Any:
        value = self._captured.state[node]
        if not self._values.is_native(traced):
            return value.detach().clone() if isinstance(value, torch.Tensor) else value
        is_written = any(user.target is aten.copy_.default and user.args[0] is node for user in node.users)
        # Tied weights come as several inputs.
        identity = (value.data_ptr(), value.dtype, value.shape, value.stride(), node if is_written else None)
        if identity not in self._weights:
            if value.stride() != traced.stride():
                value = torch.empty_strided(traced.shape, traced.stride(), dtype=traced.dtype).copy_(value.detach())
            self._state.append(value.detach())
            add = functools.partial(self._builder.input, frozen=not is_written)
            self._weights[identity] = self._values.receive(traced, add)
        return self._weights[identity]

    def _add_argument(self, node: FxNode, traced: Any) -> Any:
        if not isinstance(traced, torch.Tensor | torch.SymInt):
            self._leaves.append(traced)
            return traced
        if isinstance(traced, torch.Tensor) and self._values.is_native(traced) and not tracing.is_dense(traced):
            raise ValueError(
                f"{node.name} was traced with gaps or overlaps in its memory; trace with a contiguous copy"
            )
        slot = Slot(node.name, None if isinstance(traced, torch.SymInt) else traced.dtype)
        if isinstance(traced, torch.Tensor) and not self._values.is_native(traced):
            slot = Slot(node.name, traced.dtype, [size if isinstance(size, int) else None for size in traced.shape])
        self._leaves.append(slot)
        self._state.append(None)
        return self._values.receive(traced, self._builder.input)

    def _assume_what_tracing_did(self, arguments: Sequence[FxNode]) -> None:
        sizes = self._values.sizes
        guards: Sequence[Any] = ()
        for node in arguments:
            self._begin(node)
            traced = node.meta.get("val")
            for axis, size in enumerate(traced.shape if isinstance(traced, torch.Tensor) else [traced]):
                if not isinstance(size, torch.SymInt):
                    continue
                guards = tracing.guards_of(size)
                low, high = tracing.declared_range(size, self._captured.ranges)
                # Tracing assumes two or more, and PyTorch's exported programs take fewer all the same.
                low = 0 if low is not None and low <= 2 and isinstance(traced, torch.Tensor) else low
                what = f"dimension {axis} has size" if isinstance(traced, torch.Tensor) else "it is"
                limits = " and ".join([f"at least {low}"] * bool(low) + [f"at most {high}"] * (high is not None))
                value = sizes.of(size)
                self._builder.assume(
                    value, sizes.clamped(value, low, high), f"{what} {{value}}, but must be {limits or 'at least 0'}"
                )
        for condition in guards:
            self._assume(condition, f"the sizes break {condition}, which tracing assumed")

    def _assume(self, condition: Any, complaint: str) -> bool:
        try:
            self._builder.assume(self._values.sizes.truth_of(condition), 1, complaint)
        except UnknownSizeError:
            return False
        return True

    def _add(self, node: FxNode, store_everything: bool) -> Any:
        if node.target is aten._assert_tensor_metadata.default:  # tracing has checked it
            return None
        if node.target is aten._assert_scalar.default and isinstance(node.args[0], FxNode):
            condition = node.args[0].meta.get("val")
            if isinstance(condition, torch.SymBool) and self._assume(
                tracing.expression_of(condition), str(node.args[1])
            ):
                return None
        if node.target in (aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims):
            self._assume_nothing_more_is_squeezed(node)
        return super()._add(node, store_everything)

    def _assume_nothing_more_is_squeezed(self, node: FxNode) -> None:
        shape = node.all_input_nodes[0].meta["val"].shape
        for axis in eager.leaves_of(node.args[1:]) if node.args[1:] else range(len(shape)):
            if shape and isinstance(shape[axis], torch.SymInt):
                self._assume(
                    sympy.Ne(tracing.expression_of(shape[axis]), 1),
                    f"dimension {axis} has size 1, and was traced as one that stays",
                )

    def _entry_of(self, op: eager.OpOverload) -> Callable[..., Any]:
        return op  # which has a name to be saved by

    def _results(self, values: Any) -> Any:
        """A view of a value that the caller does not otherwise get is computed straight into memory of its own."""
        tensors = [value for value in values if isinstance(value, TensorValue)]
        sharers = collections.Counter(value.base or value for value in tensors)
        own = {
            value: TensorValue(value.node, value.traced)
            for value in tensors
            if value.base and value.base.held is None and sharers[value.base] == 1 and tracing.is_dense(value.traced)
        }
        return list(
            super()._results([own.get(value, value) if isinstance(value, TensorValue) else value for value in values])
        )
