"""Sends PyTorch's own calls of the operators through the routes."""

import contextlib
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator

import torch

from axfuse._native import EagerGates
from axfuse._torch_private import dispatcher, eager
from axfuse.ops._forms import KERNELS, OVERLOADS, replaced_kernels, routed


class _Takeover:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._undo: Callable[[], object] | None = None
        self._switched_on = False
        self._open_blocks = 0

    def update(self, switched_on: bool | None = None, blocks: int = 0) -> None:
        with self._lock:
            self._switched_on = self._switched_on if switched_on is None else switched_on
            self._open_blocks += blocks
            wanted = self._switched_on or self._open_blocks > 0
            if wanted and self._undo is None:
                # This also runs at exit, before PyTorch removes the kernels that the gates lead to.
                self._undo = weakref.finalize(self, _register().close)
            elif not wanted and self._undo is not None:
                self._undo()
                self._undo = None


def _register() -> contextlib.ExitStack:
    with contextlib.ExitStack() as undo:
        undo.callback(replaced_kernels.clear)
        interface = dispatcher.cpp_interface()
        gates = EagerGates(KERNELS, interface) if interface else None
        library = torch.library.Library("aten", "IMPL")
        undo.callback(eager.unregister, library)
        for key in eager.backend_keys():
            _register_entries(library, key)
        if gates:
            undo.callback(gates.remove)
            gates.install()
        return undo.pop_all()


def _register_entries(library: torch.library.Library, key: str) -> None:
    own = {overload: eager.present_kernel(overload, key) for overload in OVERLOADS.values()}
    replaced_kernels.update({(overload, key): kernel for overload, kernel in own.items()})
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for overload, entry in routed(own.__getitem__).items():
            library.impl(overload, entry, key, allow_override=True)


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
