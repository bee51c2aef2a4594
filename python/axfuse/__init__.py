"""An automatic operator-fusion compiler for PyTorch: `torch.compile(model, backend="axfuse")`."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from axfuse import ops, trace
    from axfuse._explain import explain
    from axfuse._export.lowering import export
    from axfuse._export.program import Program, load
    from axfuse._native import FormatError, InternalError, UnsavableError
    from axfuse._profile import profile
    from axfuse._report import Fallback, GraphBreak, Kernel, Refusal, Report

__all__ = [
    "Fallback",
    "FormatError",
    "GraphBreak",
    "InternalError",
    "Kernel",
    "Program",
    "Refusal",
    "Report",
    "UnsavableError",
    "explain",
    "export",
    "load",
    "ops",
    "profile",
    "trace",
]

# Names are imported on first use, so that nothing waits for a part of PyTorch that it does not need. With
# `lazy import`, Dynamo would find the placeholder in the module and not what it stands for.
_HOMES = {
    "explain": "_explain",
    "profile": "_profile",
    "export": "_export.lowering",
    **dict.fromkeys(["Program", "load"], "_export.program"),
    **dict.fromkeys(["FormatError", "InternalError", "UnsavableError"], "_native"),
    **dict.fromkeys(["Fallback", "GraphBreak", "Kernel", "Refusal", "Report"], "_report"),
}
_PACKAGES = ("ops", "trace")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return importlib.import_module(f"axfuse.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'axfuse' has no attribute {name!r}")
    return getattr(importlib.import_module(f"axfuse.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
