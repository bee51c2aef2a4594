"""The last route: PyTorch's CPU kernel, with the result copied back to the device."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.node import map_aggregate


class CpuFallbackWarning(UserWarning):
    """A device has no kernel for an operator, so its tensors were copied to the CPU and back."""


def run_on_cpu(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Makes the very same call on copies, so its errors, resizing and gradient are PyTorch's own."""
    target = args[0] if name.endswith("_") else kwargs.get("out")
    written = _tensors_in(target)
    tensors = _tensors_in((args, kwargs))
    devices = {tensor.device for tensor in tensors}
    if len(devices) > 1:
        raise RuntimeError(
            f"{name}: expected all tensors on one device, and got {', '.join(sorted(map(str, devices)))}"
        )
    (device,) = devices
    _warn_once(name.rstrip("_"), device.type)

    copies = _copies_of(tensors, written)
    cpu_args, cpu_kwargs = map_aggregate((args, kwargs), lambda value: copies.get(id(value), value))
    result = function(*cpu_args, **cpu_kwargs)
    if target is None:
        return result.to(device) if isinstance(result, torch.Tensor) else tuple(piece.to(device) for piece in result)
    for tensor in written:
        copy = copies[id(tensor)]
        (tensor if tensor.shape == copy.shape else tensor.resize_(copy.shape)).copy_(copy)
    return None if result is None else target


def _tensors_in(value: Any) -> list[torch.Tensor]:
    leaves: list[Any] = []
    map_aggregate(value, leaves.append)
    return [leaf for leaf in leaves if isinstance(leaf, torch.Tensor)]


def _copies_of(tensors: Sequence[torch.Tensor], written: Sequence[torch.Tensor]) -> dict[int, torch.Tensor]:
    """CPU copies by `id`. Those that share memory with a written one overlap as on the device, so that PyTorch can
    refuse them."""
    copies: dict[int, torch.Tensor] = {}
    for target in (tensor for tensor in written if tensor.numel() > 0 and id(tensor) not in copies):
        storage = target.untyped_storage()
        sharing = [t for t in tensors if t.untyped_storage() is storage and t.dtype == target.dtype and t.numel() > 0]
        if len(sharing) == 1 and target.is_contiguous():
            continue
        start = min(int(t.storage_offset()) for t in sharing)
        end = max(map(_end_of, sharing))
        memory = target.as_strided((end - start,), (1,), start).cpu()
        copies |= {id(t): memory.as_strided(t.shape, t.stride(), t.storage_offset() - start) for t in sharing}
    return copies | {id(tensor): tensor.cpu() for tensor in tensors if id(tensor) not in copies}


def _end_of(tensor: torch.Tensor) -> int:
    reach = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return int(tensor.storage_offset()) + reach + 1


@functools.cache
def _warn_once(op: str, device_type: str) -> None:
    message = f"{op} has no kernel on {device_type} for this call, so it runs on the CPU and its result is copied back"
    warnings.warn(message, CpuFallbackWarning, stacklevel=5)
