"""An exported program, and loading one."""

import functools
import os
import pathlib
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any

import numpy
import torch

from axfuse._export import encoding
from axfuse._export.signature import Signature
from axfuse._native import BoundProgram, FormatError, FrozenGraph
from axfuse._notes import report_of
from axfuse._recycling import shared_recycler
from axfuse._report import Fallback, Report
from axfuse._targets import Options, cpu_compiler
from axfuse._torch_private import eager


class Program(BoundProgram):
    """A compiled model with its own weights, from `axfuse.export` or `axfuse.load`. Call it as the original."""

    def __init__(
        self,
        frozen: FrozenGraph,
        calls: Sequence[encoding.Call],
        signature: Signature,
        fallbacks: Mapping[int, Fallback],
        traced_result: tuple[Sequence[Any], Any] | None = None,
    ) -> None:
        """`traced_result` is the flat result with its PyTorch tree, which may have types that a file cannot hold."""
        result, finish = signature.result, None
        if traced_result is not None and eager.tree_of(result) != traced_result[1]:
            result, finish = traced_result[0], traced_result[1].unflatten
        super().__init__(
            cpu_compiler(Options.vector_bytes), frozen, calls, result, finish, shared_recycler(), signature.is_flat()
        )
        self._frozen = frozen
        self._calls = calls
        self._signature = signature
        self._fallbacks = fallbacks

    @functools.cached_property
    def report(self) -> Report:
        """What fused and what is left to PyTorch, as `axfuse.explain` gives it."""
        return report_of(self._explanation, self._fallbacks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the graph and the weights to one file, which `axfuse.load` and the C++ library read."""
        calls = [encoding.encode_call(call) for call in self._calls]
        self._frozen.save(path, calls, encoding.encode_signature(self._signature))

    def __reduce__(self) -> tuple[Any, ...]:
        """Copies and pickles hold the saved file."""
        with tempfile.TemporaryDirectory() as folder:
            self.save(path := pathlib.Path(folder, "program.axf"))
            return _from_bytes, (path.read_bytes(),)

    def _call_in_general(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        given = self._signature.match(args, kwargs)
        arguments = tuple(slot.accept(value) for slot, value in given)
        if eager.is_autocast_active():
            with torch.autocast("cpu", enabled=False):
                result = self._run(arguments)
        else:
            result = self._run(arguments)
        for (_, value), tensor in zip(given, arguments, strict=True):
            was_written = isinstance(value, numpy.ndarray) and eager.version_of(tensor) > 0
            if was_written and not numpy.may_share_memory(value, tensor.numpy()):
                value[...] = tensor.numpy()
        arrays = [isinstance(value, numpy.ndarray) for slot, value in given if slot.dtype is not None]
        return eager.map_leaves(_as_array, result) if arrays and all(arrays) else result


def _from_bytes(saved: bytes) -> Program:
    with tempfile.NamedTemporaryFile() as file:
        pathlib.Path(file.name).write_bytes(saved)
        return load(file.name)


def _as_array(value: Any) -> Any:
    """NumPy has no bfloat16."""
    if not isinstance(value, torch.Tensor):
        return value
    return (value.float() if value.dtype == torch.bfloat16 else value).numpy(force=True)


def load(path: str | os.PathLike[str]) -> Program:
    """Reads a saved program, verifies it and compiles it for this processor. It runs nothing from the file."""
    frozen = FrozenGraph.load(path)
    try:
        calls = [encoding.decode_call(call) for call in frozen.calls]
        fallbacks = {
            k: Fallback(call.op, "it was saved so", "") for k, call in enumerate(frozen.calls) if "::" in call.op
        }
        return Program(frozen, calls, encoding.decode_signature(frozen.signature), fallbacks)
    except RecursionError:
        raise FormatError(f"{os.fspath(path)}: its values are nested too deeply") from None
    except (LookupError, TypeError, ValueError) as error:
        raise FormatError(f"{os.fspath(path)}: {error}") from None
