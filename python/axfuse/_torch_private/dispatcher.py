"""What the extension needs to register C++ kernels. The stable C interface cannot: it passes no `Scalar`, loses the
types of errors, and has no way to a replaced kernel."""

import ctypes
import functools
import os

import torch

NEWEST_CHECKED = (2, 16)
"""Raise it once `tests/python/dispatcher_layouts.cpp` compiles with a release's headers."""

# A name spells out its function's parameters, so one that is found still takes those that the extension passes.
_SYMBOLS = {
    "singleton": "_ZN3c1010Dispatcher13realSingletonEv",
    "find": "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_",
    "kernel": "_ZNK3c104impl13OperatorEntry25computeDispatchTableEntryERKNS_10DispatcherENS_11DispatchKeyE",
    "add": (
        "_ZN3c1010Dispatcher12registerImplENS_12OperatorNameESt8optionalINS_11DispatchKeyEENS_14KernelFunctionE"
        "S2_INS_4impl12CppSignatureEESt10unique_ptrINS_14FunctionSchemaESt14default_deleteISA_EE"
        "NSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE"
    ),
    "redispatch_cat": "_ZN2at4_ops3cat10redispatchEN3c1014DispatchKeySetERKNS2_8IListRefINS_6TensorEEEl",
    "redispatch_cat_out": "_ZN2at4_ops7cat_out10redispatchEN3c1014DispatchKeySetERKNS2_8IListRefINS_6TensorEEElRS5_",
}


@functools.cache
def cpp_interface() -> dict[str, str | int] | None:
    """Symbols and dispatch keys by their roles, or `None` if this PyTorch may have other layouts."""
    release = tuple(map(int, torch.__version__.split(".")[:2]))
    library = ctypes.CDLL("libtorch_cpu.so", os.RTLD_NOLOAD)
    if release > NEWEST_CHECKED or not all(hasattr(library, symbol) for symbol in _SYMBOLS.values()):
        return None
    # Only a random generator has this key.
    spare = torch._C._dispatch_key_parse("CustomRNGKeyId")
    return {
        **_SYMBOLS,
        "cpu_key": torch.DispatchKey.CPU.value,
        "spare_key": spare.value,
        "spare_keys": torch.DispatchKeySet(spare).raw_repr(),
    }
