"""How a program's arguments and results nest."""

import collections
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy
import torch

from axfuse._torch_private import eager


@dataclasses.dataclass(frozen=True)
class Slot:
    """An argument that the graph takes: a tensor, or with no type an integer."""

    name: str
    dtype: torch.dtype | None
    shape: list[int | None] | None = None
    """Only for a type that kernels lack. They check the sizes of the others."""

    def accept(self, value: Any) -> Any:
        if self.dtype is None:
            if not isinstance(value, int | numpy.integer):
                raise TypeError(f"input {self.name} must be an integer and is {type(value).__name__}")
            return int(value)
        if isinstance(value, numpy.ndarray):
            with torch.inference_mode(False):  # so that it counts the writes to it
                value = torch.from_numpy(value if _is_shareable(value) else value.astype(value.dtype.newbyteorder("=")))
        if not isinstance(value, torch.Tensor):
            raise TypeError(f"input {self.name} must be a tensor or an array and is {type(value).__name__}")
        if value.dtype != self.dtype:
            raise TypeError(f"input {self.name} has type {value.dtype}, but must have {self.dtype}")
        if not value.is_cpu:
            raise TypeError(f"input {self.name} is on {value.device}, but must be on the CPU")
        if self.shape is not None and not _fits(value.shape, self.shape):
            raise RuntimeError(f"input {self.name} has sizes {list(value.shape)}, but must have {self.shape}")
        if self.shape is None and (value.layout != torch.strided or value.is_nested):
            raise TypeError(f"input {self.name} must be a dense tensor")
        return (value.detach() if value.requires_grad else value).resolve_neg()


def _is_shareable(array: numpy.ndarray) -> bool:
    plain_strides = all(stride >= 0 and stride % array.itemsize == 0 for stride in array.strides)
    return plain_strides and array.flags.writeable and array.flags.aligned and array.dtype.isnative


def _fits(sizes: Sequence[int], wanted: Sequence[int | None]) -> bool:
    return len(sizes) == len(wanted) and all(want in (None, size) for size, want in zip(sizes, wanted, strict=True))


@dataclasses.dataclass(frozen=True)
class Signature:
    arguments: dict[str, Any]
    """By name: lists and dicts of slots, and of the constants that the graph was traced for."""
    positional: int
    result: Any
    """Tuples, lists and dicts of the graph's outputs and of constants."""

    def is_flat(self) -> bool:
        slots = all(isinstance(slot, Slot) and slot.shape is None for slot in self.arguments.values())
        return slots and self.positional == len(self.arguments)

    def match(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[tuple[Slot, Any]]:
        """What a call gives for each slot, in the graph's order."""
        given = dict(zip(self.arguments, args, strict=False)) | dict(kwargs)
        if (
            len(args) > self.positional
            or len(given) != len(args) + len(kwargs)
            or given.keys() != self.arguments.keys()
        ):
            got = [f"{len(args)} positional"] * bool(args) + list(kwargs)
            raise TypeError(f"the program takes ({', '.join(self.arguments)}) and got ({', '.join(got)})")
        return [pair for name, template in self.arguments.items() for pair in _match(template, given[name], name)]


def _match(template: Any, value: Any, where: str) -> Iterator[tuple[Slot, Any]]:
    if isinstance(template, Slot):
        yield template, value
    elif isinstance(template, dict):
        if not isinstance(value, Mapping) or value.keys() != template.keys():
            raise TypeError(f"input {where} must be a dict with the keys {list(template)}")
        for key, item in template.items():
            yield from _match(item, value[key], f"{where}[{key!r}]")
    elif isinstance(template, list):
        items = eager.children_of(value)
        if items is None or len(items) != len(template):
            raise TypeError(f"input {where} must hold {len(template)} items")
        for k, item in enumerate(items):
            yield from _match(template[k], item, f"{where}[{k}]")
    elif type(value) is not type(template) or (value != template and value == value):
        raise ValueError(f"input {where} is {value!r}, but the program was exported for {template!r}")


def nested(spec: Any, leaves: Iterator[Any], tuples: bool = False) -> Any:
    """The leaves in the lists and dicts, and perhaps tuples, that come closest to a PyTorch tree's types."""
    if spec.is_leaf():
        return next(leaves)
    items = [nested(spec.child(k), leaves, tuples) for k in range(spec.num_children)]
    if isinstance(spec.type, type) and issubclass(spec.type, Mapping):
        keys = spec.context[1] if spec.type is collections.defaultdict else spec.context
        if isinstance(keys, list) and len(keys) == len(items):
            return dict(zip(keys, items, strict=True))
    return tuple(items) if tuples and spec.type is not list else items


def plain_result(spec: Any, results: Sequence[Any]) -> Any:
    return nested(spec, iter(results), tuples=True)
