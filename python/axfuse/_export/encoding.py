"""The Python side of a saved program as JSON: its signature, and the calls that it leaves to PyTorch."""

import json
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from axfuse._export.signature import Signature, Slot
from axfuse._native import ForeignCall, Node, Size, UnsavableError
from axfuse._torch_private import eager

Call = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

_ARITHMETIC = (
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "neg",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
    "and_",
    "or_",
)
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(operator, name) for name in (*_ARITHMETIC, "pow", "abs", "getitem")},
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc", "sqrt")},
    **eager.SYMBOLIC_MATH,
    "round": round,
    **{
        name: getattr(torch, name)
        for name in ("sym_float", "sym_int", "sym_not", "sym_min", "sym_max", "sym_ite", "sym_sum")
    },
}
_NAMES = {function: name for name, function in _FUNCTIONS.items()}
_TORCH_CONSTANTS = (torch.dtype, torch.layout, torch.memory_format)
# A file's operators compute on tensors. These of PyTorch's own would reach the file system.
_REFUSED = ("aten::from_file", "aten::save")


def _encode(value: Any, sizes: list[Any]) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, list):
        return [_encode(item, sizes) for item in value]
    if isinstance(value, tuple | dict):
        kind, items = ("tuple", value) if isinstance(value, tuple) else ("dict", map(list, value.items()))
        return {kind: _encode(list(items), sizes)}
    if isinstance(value, Size):
        sizes.append(value)
        return {"size": len(sizes) - 1}
    if isinstance(value, Node):
        return {"operand": None}
    if isinstance(value, Slot):
        return {"slot": _encode([value.name, value.dtype, value.shape], sizes)}
    if isinstance(value, float | complex | torch.device):
        return {type(value).__name__: str(value)}
    if isinstance(value, _TORCH_CONSTANTS):
        return {"torch": str(value).removeprefix("torch.")}
    raise UnsavableError(f"a {value.dtype} weight" if isinstance(value, torch.Tensor) else f"a {type(value).__name__}")


def _decode(call: ForeignCall) -> Any:
    def torch_constant(name: str) -> Any:
        if not isinstance(constant := vars(torch).get(name), _TORCH_CONSTANTS):
            raise ValueError(f"{name} is no constant of PyTorch")
        return constant

    readers: dict[str, Callable[[Any], Any]] = {
        "tuple": tuple,
        "dict": dict,
        "size": call.sizes.__getitem__,
        "operand": lambda _: Node(),
        "slot": lambda fields: Slot(*fields),
        "float": float,
        "complex": complex,
        "device": torch.device,
        "torch": torch_constant,
    }

    def read(tagged: dict[str, Any]) -> Any:
        ((tag, content),) = tagged.items()
        return readers[tag](content)

    return json.loads(call.arguments, object_hook=read)


def _foreign(op: str, content: Any) -> ForeignCall:
    sizes: list[Any] = []
    try:
        return ForeignCall(op, json.dumps(_encode(content, sizes)), sizes)
    except UnsavableError as error:
        raise UnsavableError(f"the program cannot be saved: {op or 'its signature'} holds {error}") from None


def encode_signature(signature: Signature) -> ForeignCall:
    return _foreign("", [signature.arguments, signature.positional, signature.result])


def decode_signature(call: ForeignCall) -> Signature:
    arguments, positional, result = _decode(call)
    return Signature(dict(arguments), int(positional), result)


def encode_call(call: Call) -> ForeignCall:
    function, args, kwargs = call
    if function in (eager.reinterpret, _checked_view):
        base, shape, strides, offset = args
        # The C++ library reads the sizes alone, so plain integers become sizes too.
        shape, strides, (offset,) = (
            [Size(n) if isinstance(n, int) else n for n in x] for x in (shape, strides, [offset])
        )
        return _foreign("view", [(base, shape, strides, offset), {}])
    name = function.name() if isinstance(function, eager.OpOverload) else _NAMES.get(function)
    if name is None:
        raise UnsavableError(
            f"the program cannot be saved: it calls {getattr(function, '__name__', function)} in Python"
        )
    return _foreign(name, [args, kwargs])


def decode_call(call: ForeignCall) -> Call:
    args, kwargs = _decode(call)
    return _function_named(call.op), tuple(args), dict(kwargs)


def _checked_view(base: torch.Tensor, shape: Sequence[int], strides: Sequence[int], offset: int) -> torch.Tensor:
    return base.as_strided(shape, strides, base.storage_offset() + offset)


def _function_named(name: str) -> Callable[..., Any]:
    if "::" not in name:
        return _checked_view if name == "view" else _FUNCTIONS[name]
    op = None if name.partition(".")[0] in _REFUSED else eager.registered_operator(name)
    if op is None:
        raise LookupError(f"it needs the operator {name}, which is not available; import the package that defines it")
    return op
