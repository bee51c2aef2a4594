"""A device registered from Python, whose memory is the CPU's. Registration lasts for the process."""

import ctypes
import types

import torch
from torch.utils._pytree import tree_map_only
from torch.utils.backend_registration import _DummyBackendModule, _setup_privateuseone_for_python_backend
from torch.utils.dlpack import DLDeviceType

aten = torch.ops.aten
_library = torch.library.Library("aten", "IMPL")


def _on_cpu(t):
    if t.is_cpu:
        return t
    return t.untyped_storage().memory.view(t.dtype).as_strided(t.shape, t.stride(), t.storage_offset())


def _on_device(t):
    """The same memory, by way of a DLPack capsule whose device is rewritten."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    capsule = torch.to_dlpack(t)
    tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    ctypes.c_int32.from_address(tensor + ctypes.sizeof(ctypes.c_void_p)).value = DLDeviceType.kDLExtDev
    return torch.from_dlpack(capsule)


def _empty_strided(sizes, strides, dtype=None, **_):
    layout = torch.empty_strided(sizes, strides, dtype=dtype)
    memory = torch.zeros(max(layout.untyped_storage().nbytes(), 8), dtype=torch.uint8)
    flat = _on_device(memory.view(layout.dtype))
    flat.untyped_storage().memory = memory
    return _as_strided(flat, sizes, strides)


def _as_strided(t, sizes, strides, offset=None):
    shift = 0 if offset is None else offset - t.storage_offset()
    return torch._C._dynamo.guards._reinterpret_tensor(t, tuple(sizes), tuple(strides), shift)


def _empty(sizes, dtype=None, memory_format=None, **_):
    return _empty_strided(sizes, torch.empty(sizes, memory_format=memory_format).stride(), dtype)


def _resize(t, sizes, **_):
    if t.shape != tuple(sizes):
        t.data = _empty(sizes, t.dtype)
    return t


def _copy_from(source, target, non_blocking=False):
    _on_cpu(target).copy_(_on_cpu(source))
    return target


def add_kernel(op, calls):
    """Gives the device an operator, and appends its name to `calls` each time that it runs."""

    def kernel(*args, **kwargs):
        calls.append(op.name().removeprefix("aten::").partition(".")[0].rstrip("_"))
        target = args[0] if op.name().partition(".")[0].endswith("_") else kwargs.get("out")
        if torch.is_tensor(out := kwargs.get("out")) and out.numel() == 0:
            kwargs["out"] = torch.empty(0, dtype=out.dtype)
        result = op(*tree_map_only(torch.Tensor, _on_cpu, args), **tree_map_only(torch.Tensor, _on_cpu, kwargs))
        if target is None:
            return tree_map_only(torch.Tensor, lambda t: _copy_from(t, _empty(t.shape, t.dtype)), result)
        if result is None:  # the dispatcher does not count the versions of tensors in a list
            return torch.autograd.graph.increment_version(target)
        return _copy_from(result.clone(), _resize(target, result.shape))

    _library.impl(op, kernel, "PrivateUse1")


def register(name, cann_version=""):
    module = _DummyBackendModule()
    module.utils = types.SimpleNamespace(get_cann_version=lambda: cann_version)
    _setup_privateuseone_for_python_backend(name, module)
    for op, kernel in [
        (aten.empty_strided.default, _empty_strided),
        (aten.empty.memory_format, _empty),
        (aten.resize_.default, _resize),
        (aten.as_strided.default, _as_strided),
        (
            aten.view.default,
            lambda t, sizes: _as_strided(t, _on_cpu(t).view(sizes).shape, _on_cpu(t).view(sizes).stride()),
        ),
        (aten._reshape_alias.default, _as_strided),
        (aten._copy_from.default, _copy_from),
    ]:
        _library.impl(op, kernel, "PrivateUse1")
    for op in (aten.fill_.Scalar, aten.zero_.default, aten.add.Tensor, aten.add_.Tensor):
        add_kernel(op, [])
    return module
