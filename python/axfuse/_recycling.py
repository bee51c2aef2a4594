"""Reuses the memory of large results that their users have dropped.

The C library hands large blocks back to the system, and touching fresh pages costs several times as much as the kernel
that fills them. A result from here is an ordinary tensor over an ordinary, resizable storage.
"""

import collections
import weakref

import torch

from axfuse._torch_private import eager

_KEPT_BYTES = 256 << 20
# A block is let go at the first sweep after this many requests have not needed it.
_PATIENCE = 128
_SWEEP_INTERVAL = 16

_Kind = tuple[torch.dtype, int]


class _Block:
    def __init__(self, dtype: torch.dtype, elements: int) -> None:
        self.memory = eager.empty_strided((elements,), (1,), dtype)
        self.last_request = 0
        self._storage = self.memory.untyped_storage()
        self.when_idle = self.state()

    def state(self) -> object:
        # A storage that was resized, moved to shared memory or lent to NumPy never looks idle again.
        storage = self._storage
        return eager.count_references(storage), storage.data_ptr(), storage.nbytes(), storage.resizable()


class Recycler:
    def __init__(self) -> None:
        self._blocks: dict[_Kind, list[_Block]] = {}
        self._recent: collections.deque[tuple[_Kind, int]] = collections.deque(maxlen=_PATIENCE)
        self._requests = 0
        self._turn: list[None] = [None]

    def __call__(
        self, sizes: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, elements: int
    ) -> tuple[torch.Tensor, bool]:
        """An uninitialised tensor, and whether its memory is fresh."""
        # Not a lock: a second thread, or the child of a fork, just allocates.
        try:
            token = self._turn.pop()
        except IndexError:
            return eager.empty_strided(sizes, strides, dtype), True
        try:
            self._requests += 1
            if self._requests % _SWEEP_INTERVAL == 0:
                self._blocks = self._needed_since(self._requests - _PATIENCE)
            for block in self._blocks.get((dtype, elements), ()):
                if block.state() == block.when_idle:
                    block.last_request = self._requests
                    return eager.reinterpret(block.memory, sizes, strides, 0), False
            if new := self._new_block(dtype, elements):
                return eager.reinterpret(new.memory, sizes, strides, 0), True
            return eager.empty_strided(sizes, strides, dtype), True
        finally:
            self._turn.append(token)

    def _needed_since(self, request: int) -> dict[_Kind, list[_Block]]:
        return {
            kind: needed
            for kind, blocks in self._blocks.items()
            if (needed := [block for block in blocks if block.last_request > request])
        }

    def _new_block(self, dtype: torch.dtype, elements: int) -> _Block | None:
        kind = dtype, elements
        # Sizes that never repeat would only pile up.
        previous = max((request for missed, request in self._recent if missed == kind), default=None)
        self._recent.append((kind, self._requests))
        if previous is None or not self._make_room(elements * dtype.itemsize, since=previous):
            return None
        block = _Block(dtype, elements)
        block.last_request = self._requests
        self._blocks.setdefault(kind, []).append(block)
        return block

    def _make_room(self, size: int, since: int) -> bool:
        """Lets go of blocks that no request has needed `since`, so that a finished workload does not block the next."""
        for kept in self._blocks, self._needed_since(since):
            if sum(block.memory.nbytes for blocks in kept.values() for block in blocks) + size <= _KEPT_BYTES:
                self._blocks = kept
                return True
        return False


_shared: weakref.WeakValueDictionary[None, Recycler] = weakref.WeakValueDictionary()


def shared_recycler() -> Recycler:
    """The one that all programs use. It goes, with its memory, when the last of them does."""
    return _shared.setdefault(None, Recycler())
