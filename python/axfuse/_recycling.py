"""Reuses the memory of large results that their users have dropped.

The C library hands large blocks back to the system, and touching fresh pages costs several times as much as the kernel
that fills them. A result from here is an ordinary tensor over an ordinary, resizable storage.
"""

import collections
import weakref

import torch

from axfuse._torch_private import eager

_KEPT_BYTES = 256 << 20
# A block is let go after this many requests have not needed it.
_PATIENCE = 128


class _Block:
    def __init__(self, dtype: torch.dtype, elements: int) -> None:
        self.memory = eager.empty_strided((elements,), (1,), dtype)
        self.kind = dtype, elements
        self.last_request = 0
        self._storage = self.memory.untyped_storage()
        self._when_idle = self._state()

    def _state(self) -> tuple[int, ...]:
        # A storage that was resized, moved to shared memory or lent to NumPy never looks idle again.
        address, size, resizable = self._storage.data_ptr(), self._storage.nbytes(), self._storage.resizable()
        return *eager.count_references(self._storage), address, size, resizable

    def is_idle(self) -> bool:
        return self._state() == self._when_idle


class Recycler:
    def __init__(self) -> None:
        self._blocks: list[_Block] = []
        self._recent: collections.deque[tuple[tuple[torch.dtype, int], int]] = collections.deque(maxlen=_PATIENCE)
        self._requests = 0
        self._turn: list[None] = [None]

    def __call__(
        self, sizes: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, elements: int
    ) -> torch.Tensor:
        # Not a lock: a second thread, or the child of a fork, just allocates.
        try:
            token = self._turn.pop()
        except IndexError:
            return eager.empty_strided(sizes, strides, dtype)
        try:
            block = self._block_for(dtype, elements)
            if block is None:
                return eager.empty_strided(sizes, strides, dtype)
            return eager.reinterpret(block.memory, sizes, strides, 0)
        finally:
            self._turn.append(token)

    def _block_for(self, dtype: torch.dtype, elements: int) -> _Block | None:
        self._requests += 1
        kind = dtype, elements
        self._blocks = [block for block in self._blocks if self._requests - block.last_request < _PATIENCE]
        found = next((block for block in self._blocks if block.kind == kind and block.is_idle()), None)
        if found is None:
            # Sizes that never repeat would only pile up.
            previous = max((request for missed, request in self._recent if missed == kind), default=None)
            self._recent.append((kind, self._requests))
            if previous is None or not self._make_room(elements * dtype.itemsize, since=previous):
                return None
            found = _Block(dtype, elements)
            self._blocks.append(found)
        found.last_request = self._requests
        return found

    def _make_room(self, size: int, since: int) -> bool:
        """Lets go of blocks that no request has needed `since`, so that a finished workload does not block the next."""

        def fits(blocks: list[_Block]) -> bool:
            return sum(block.memory.nbytes for block in blocks) + size <= _KEPT_BYTES

        if not fits(self._blocks):
            recent = [block for block in self._blocks if block.last_request > since]
            self._blocks = recent if fits(recent) else self._blocks
        return fits(self._blocks)


_shared: weakref.WeakValueDictionary[None, Recycler] = weakref.WeakValueDictionary()


def shared_recycler() -> Recycler:
    """The one that all programs use. It goes, with its memory, when the last of them does."""
    return _shared.setdefault(None, Recycler())
