"""An automatic operator-fusion compiler for PyTorch: `torch.compile(model, backend="axfuse")`."""

from axfuse._explain import explain
from axfuse._native import InternalError
from axfuse._report import Fallback, GraphBreak, Kernel, Refusal, Report

__all__ = ["Fallback", "GraphBreak", "InternalError", "Kernel", "Refusal", "Report", "explain"]
