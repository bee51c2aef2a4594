"""What running needs. Unlike `tracing`, it imports nothing that `import torch` has not."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._C._dynamo import guards
from torch._ops import OpOverload
from torch.autograd import forward_ad
from torch.utils import _pytree
from torch.utils._python_dispatch import TorchDispatchMode

__all__ = ["OpOverload"]

empty_strided: Callable[..., torch.Tensor] = guards._empty_strided_cpu  # type: ignore[attr-defined]
empty_strided_cuda: Callable[..., torch.Tensor] = guards._empty_strided_cuda  # type: ignore[attr-defined]
increment_versions = torch._C._increment_version
PROFILER_STATE = vars(torch.autograd.profiler)
PROFILER_FLAG = "_is_profiler_enabled"

reinterpret: Callable[..., torch.Tensor] = guards._reinterpret_tensor  # type: ignore[attr-defined]
"""(tensor, sizes, strides, offset from the tensor's own) to a tensor over the same memory."""

map_leaves = _pytree.tree_map
leaves_of = _pytree.tree_leaves
tree_of = _pytree.tree_structure

SYMBOLIC_MATH = {
    name[1:]: function
    for name, function in vars(torch).items()
    if name.startswith("_sym_") and inspect.isfunction(function)
}
"""What tracing makes of `math` functions on sizes."""

INTERCEPTORS = [
    torch._C._len_torch_dispatch_stack,
    torch._C._are_functorch_transforms_active,
    torch._C._is_tracing,
]
"""Each returns something true while a mode, a transform or a tracer must see every operator."""

is_function_mode_active = torch._C._is_torch_function_mode_enabled
is_autocast_active = torch._C._is_any_autocast_enabled


def is_forward_autograd_active() -> bool:
    return forward_ad._current_level >= 0


def count_references(storage: torch.UntypedStorage) -> tuple[int, int]:
    """How many tensors and how many Python variables hold a storage, each give or take a constant."""
    return torch._C._storage_Use_Count(storage._cdata), sys.getrefcount(storage)


def version_of(tensor: torch.Tensor) -> int:
    return tensor._version


def schema_of(op: OpOverload) -> torch.FunctionSchema:
    return op._schema


def registered_operator(name: str) -> OpOverload | None:
    """By its full name, as in `aten::add.Tensor`. Those that only TorchScript has do not count."""
    if not torch._C._dispatch_has_kernel(name):
        return None
    namespace, _, rest = name.partition("::")
    base, _, overload = rest.partition(".")
    op: OpOverload = getattr(getattr(getattr(torch.ops, namespace), base), overload or "default")
    return op


def children_of(value: Any) -> Sequence[Any] | None:
    """The items of a list, a tuple or any other container that PyTorch knows."""
    if isinstance(value, list | tuple):
        return value
    node = _pytree.SUPPORTED_NODES.get(type(value))
    return node and node.flatten_fn(value)[0]


def fastest_entry(op: OpOverload) -> Callable[..., Any]:
    return op._op


def is_plain_memory(tensor: torch.Tensor) -> bool:
    """Whether the elements are just what a dense storage holds."""
    lazy = tensor.is_neg() or tensor.is_conj() or tensor._is_zerotensor()
    return tensor.layout == torch.strided and not tensor.is_nested and not lazy


def backend_keys() -> list[str]:
    """The dispatch keys of the CPU and, if one is registered, of the device from outside PyTorch."""
    return ["CPU", "PrivateUse1"] if hasattr(torch, torch._C._get_privateuse1_backend_name()) else ["CPU"]


def backend_key(device: torch.device) -> str:
    return torch._C._dispatch_key_for_device(device.type)


def present_kernel(op: OpOverload, key: str) -> Callable[..., Any]:
    """What the dispatcher runs for a backend now, whatever is registered over it later."""
    if not torch._C._dispatch_has_computed_kernel_for_dispatch_key(op.name(), key):
        return functools.partial(_missing_kernel, op, key)
    keys = torch.DispatchKeySet(getattr(torch.DispatchKey, key))
    return functools.partial(torch.library.get_kernel(op, key).call_boxed, keys)


def _missing_kernel(op: OpOverload, key: str, /, *args: Any, **kwargs: Any) -> None:
    raise NotImplementedError(f"{op} has no kernel for the {key} backend")


def unregister(library: torch.library.Library) -> None:
    library._destroy()


class Intercepting(TorchDispatchMode):
    """While it is entered, `kernels` stand in for their operators below autograd, on this thread alone."""

    def __init__(self, kernels: Mapping[OpOverload, Callable[..., Any]]) -> None:
        super().__init__()
        self._kernels = kernels

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # which would import it

    def __torch_dispatch__(
        self, op: OpOverload, types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        return self._kernels.get(op, op)(*args, **(kwargs or {}))
