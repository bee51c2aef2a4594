"""Sends PyTorch's own calls of the operators through the routes."""

import contextlib
import threading
import warnings
from collections.abc import Iterator

import torch

from axfuse._torch_private import eager
from axfuse.ops._forms import OPERATORS, overload_of, replaced_kernels, routed


class _Takeover:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._library: torch.library.Library | None = None
        self._switched_on = False
        self._open_blocks = 0

    def update(self, switched_on: bool | None = None, blocks: int = 0) -> None:
        with self._lock:
            self._switched_on = self._switched_on if switched_on is None else switched_on
            self._open_blocks += blocks
            wanted = self._switched_on or self._open_blocks > 0
            if wanted and self._library is None:
                self._library = _register()
            elif not wanted and self._library is not None:
                eager.unregister(self._library)
                replaced_kernels.clear()
                self._library = None


def _register() -> torch.library.Library:
    library = torch.library.Library("aten", "IMPL")
    rows = [(op, schema, overload_of(schema)) for op in OPERATORS.values() for schema in op.schemas]
    for key in eager.backend_keys():
        own = {overload: eager.present_kernel(overload, key) for _, _, overload in rows}
        replaced_kernels.update({(overload, key): kernel for overload, kernel in own.items()})
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
            for op, schema, overload in rows:
                library.impl(overload, routed(op, schema, own.__getitem__), key, allow_override=True)
    return library


_takeover = _Takeover()


def enable() -> None:
    """Sends PyTorch's own calls of the operators through the routes, on all threads and in backward passes too.

    PyTorch's dispatcher must not change under a running call, so switch while no other thread is in these operators.
    """
    _takeover.update(switched_on=True)


def disable() -> None:
    """Undoes `enable`. PyTorch gets its kernels back once no `enabled` block is open."""
    _takeover.update(switched_on=False)


@contextlib.contextmanager
def enabled() -> Iterator[None]:
    """As `enable`, for the length of a block. Blocks nest."""
    _takeover.update(blocks=1)
    try:
        yield
    finally:
        _takeover.update(blocks=-1)
