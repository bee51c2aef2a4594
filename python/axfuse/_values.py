"""The values of an FX graph while it is handed over, and how they reach PyTorch when it needs them."""

import dataclasses
import functools
import struct
from collections.abc import Callable
from typing import Any

import torch
from torch.fx.node import map_aggregate

from axfuse._native import Builder, HostNumber, Node
from axfuse._sizes import Sizes
from axfuse._targets import Target
from axfuse._torch_private import eager

_AS_TYPE = torch.ops.aten.view.dtype


@dataclasses.dataclass(eq=False)
class TensorValue:
    """A tensor that kernels can read. It takes memory of its own only if PyTorch asks for it."""

    node: Node
    traced: torch.Tensor
    base: TensorValue | None = None
    """For a view, the tensor whose memory eager PyTorch would have it share."""
    held: Node | None = None


@dataclasses.dataclass
class Opaque:
    """An object that only PyTorch can use."""

    held: Node
    traced: object


class Values:
    def __init__(self, target: Target, builder: Builder, sizes: Sizes) -> None:
        self._target = target
        self._builder = builder
        self.sizes = sizes

    def is_native(self, traced: object) -> bool:
        return self._target.is_native(traced)

    def as_number(self, value: Opaque) -> HostNumber | None:
        """A 0-d CPU tensor as an argument of GPU kernels. Tracing makes one of each Python float that varies."""
        traced = value.traced
        if not (
            isinstance(traced, torch.Tensor) and traced.is_cpu and traced.dim() == 0 and self._target.is_plain(traced)
        ):
            return None
        # Read for each use, since an operator in between may change it.
        bits = self._builder.symbol(0, None)
        self._builder.external(_bits_of, (value.held,), {}, bits, ordered=True)
        return self._builder.host_number(bits, traced.dtype)

    def receive(self, traced: Any, add: Callable[[Any], Node]) -> Any:
        """The value of an object that PyTorch provides. `add` makes its node from its type."""
        if self.is_native(traced):
            self.sizes.define_for_tensor(traced)
            node = add((traced.dtype, self.sizes.of_all(traced.shape), self.sizes.of_all(traced.stride())))
            return TensorValue(node, traced, held=node)
        if isinstance(traced, torch.SymInt):
            self.sizes.define([traced])
            add(size := self.sizes.of(traced))
            return size
        return Opaque(add(None), traced)

    def for_pytorch(self, value: Any) -> Any:
        """`value` with each tensor replaced by the node of a real one, laid out and aliased as in eager mode."""
        return map_aggregate(value, self._hold)

    def offset_from(self, base: TensorValue, view: torch.Tensor) -> Any:
        return self.sizes.of(view.storage_offset() - base.traced.storage_offset())

    def _hold(self, value: Any) -> Any:
        if isinstance(value, TensorValue) and value.held is None:
            strides = self.sizes.of_all(value.traced.stride())
            if value.base is None:
                value.held = self._builder.materialize(value.node, strides)
            else:
                memory = self._hold(value.base)
                self._builder.mark_viewed(memory)
                shape, offset = self.sizes.of_all(value.traced.shape), self.offset_from(value.base, value.traced)
                geometry = (memory, tuple(shape), tuple(strides), offset)
                stored, seen = value.base.traced.dtype, value.traced.dtype
                view = functools.partial(self._builder.external, aliases=True)
                value.held, _ = view(eager.reinterpret, geometry, {}, (stored, shape, strides))
                if seen != stored:
                    value.held, _ = view(_AS_TYPE, (value.held, seen), {}, (seen, shape, strides))
        return value.held if isinstance(value, TensorValue | Opaque) else value


def _bits_of(tensor: torch.Tensor) -> int:
    number = tensor.item()
    return int(struct.unpack("q", struct.pack("d", number))[0] if isinstance(number, float) else number)
