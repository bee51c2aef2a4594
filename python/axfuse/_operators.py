"""Hands one ATen operator to the compiler's lowering rules."""

from typing import Any

import torch
from torch.fx import Graph
from torch.fx import Node as FxNode

from axfuse._editing import EXTRA_ARGUMENTS, is_result_used
from axfuse._native import Builder, lowered_operators
from axfuse._sizes import UnknownSizeError
from axfuse._torch_private import eager
from axfuse._values import Opaque, TensorValue, Values

_LOWERED = frozenset(lowered_operators())
# Tracing emits these. The other prims share names with ATen operators that mean something else.
_PRIMS = ("convert_element_type", "fma")

# Their results copy the whole storage that their first argument lies in.
_KEEP_STORAGE = ("select_scatter", "slice_scatter", "diagonal_scatter", "copy")

# A `_foreach_` operator is its namesake on each element, with other argument names.
_FOREACH_NAMESAKES = {"clamp_min": "maximum", "clamp_max": "minimum", "norm": "linalg_vector_norm"}
_FOREACH_ARGUMENTS = {"tensors1": "end", "weights": "weight", "scalar": "other", "scalars": "other"}


class NotLoweredError(Exception):
    """The operator is left to PyTorch; the message says why."""


def name_of(op: eager.OpOverload) -> str:
    return eager.schema_of(op).name.partition("::")[2]


def is_view(op: eager.OpOverload) -> bool:
    return op.is_view or name_of(op) in ("_unsafe_view", "unsafe_split", "unsafe_split_with_sizes")


class Operators:
    def __init__(self, builder: Builder, values: Values, graph: Graph) -> None:
        names = (name_of(node.target) for node in graph.nodes if isinstance(node.target, eager.OpOverload))
        self._addresses_storage = any(name.startswith("as_strided") for name in names)
        self._builder = builder
        self._values = values

    def lower(self, node: FxNode, op: eager.OpOverload, args: Any, kwargs: Any, wants_all: bool = False) -> Any:
        name = name_of(op)
        if op.namespace != ("prims" if name in _PRIMS else "aten"):
            raise NotLoweredError("no lowering")
        arguments = by_name(op, args, kwargs) | node.meta.get(EXTRA_ARGUMENTS, {})
        traced = node.meta.get("val")
        try:
            if name.startswith("_foreach_"):
                return self._lower_each(name.removeprefix("_foreach_"), arguments, traced)
            if not isinstance(traced, list | tuple):
                return self.lower_call(name, arguments, [traced], is_view(op))[0]
            wanted = [result if wants_all or is_result_used(node, k) else None for k, result in enumerate(traced)]
            return self.lower_call(name, arguments, wanted, is_view(op))
        except UnknownSizeError as error:
            raise NotLoweredError(str(error)) from None

    def lower_call(self, name: str, arguments: dict[str, Any], results: list[Any], view: bool = False) -> list[Any]:
        if name not in _LOWERED:
            raise NotLoweredError("no lowering")
        if self._addresses_storage and name in _KEEP_STORAGE:
            raise NotLoweredError("`as_strided` may read the storage around the result")
        if arguments.get("pin_memory"):
            raise NotLoweredError("the result is pinned")
        if view and not isinstance(arguments["self"], TensorValue):
            raise NotLoweredError("it views a tensor that kernels cannot read")
        base = (arguments["self"].base or arguments["self"]) if view else None
        types = [None if result is None else self._type_of(result, base) for result in results]
        plain = {key: self._for_lowering(value) for key, value in arguments.items()}
        if base is not None and name == "as_strided":
            plain |= self._whole_storage(base, arguments, results[0])
        nodes = self._builder.lower(name, plain, types, torch.get_default_dtype())
        if isinstance(nodes, str):
            raise NotLoweredError(nodes)
        return [node and TensorValue(node, result, base) for node, result in zip(nodes, results, strict=True)]

    def _for_lowering(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._for_lowering(item) for item in value]
        if not isinstance(value, Opaque):
            return value.node if isinstance(value, TensorValue) else value
        if (number := self._values.as_number(value)) is None:
            raise NotLoweredError("an argument is neither a number known in advance nor a tensor that kernels can read")
        return number

    def _type_of(self, result: Any, base: TensorValue | None) -> Any:
        if not self._values.is_native(result):
            raise NotLoweredError("the result is not a tensor that kernels can write")
        shape, strides = self._values.sizes.of_all(result.shape), self._values.sizes.of_all(result.stride())
        if base is not None:
            self._values.offset_from(base, result)
            if result.itemsize != base.traced.itemsize:
                raise NotLoweredError("the view changes the elements' width")
        elif 0 not in shape and any(stride == 0 and size != 1 for size, stride in zip(shape, strides, strict=True)):
            raise NotLoweredError("the result's elements overlap")
        return result.dtype, shape

    def _whole_storage(self, base: TensorValue, arguments: dict[str, Any], result: torch.Tensor) -> dict[str, Any]:
        if result.dtype != base.traced.dtype:
            raise NotLoweredError("the storage has another type")
        if arguments["storage_offset"] is not None and base.held is base.node:
            raise NotLoweredError("the offset counts from the start of a storage that PyTorch laid out")
        return {
            "self": base.node,
            "base_stride": self._values.sizes.of_all(base.traced.stride()),
            "storage_offset": self._values.offset_from(base, result),
        }

    def _lower_each(self, name: str, arguments: dict[str, Any], results: Any) -> list[Any]:
        renamed = _FOREACH_ARGUMENTS | ({"scalars": "value"} if name.startswith("addc") else {})
        if isinstance(arguments.get("scalars"), TensorValue):
            raise NotLoweredError("the scalars come in a tensor")
        lowered = []
        for k, result in enumerate(results):
            one = {renamed.get(key, key): v[k] if isinstance(v, list | tuple) else v for key, v in arguments.items()}
            if name in ("add", "sub"):
                one.setdefault("alpha", 1)
            lowered += self.lower_call(_FOREACH_NAMESAKES.get(name, name), one, [result])
        return lowered


def by_name(op: eager.OpOverload, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    parameters = eager.schema_of(op).arguments
    defaults = {parameter.name: parameter.default_value for parameter in parameters}
    return defaults | {parameter.name: value for parameter, value in zip(parameters, args, strict=False)} | kwargs
