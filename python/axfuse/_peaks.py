"""Measures the best rates of this machine, with PyTorch's threads."""

import functools
import timeit
from collections.abc import Callable

import torch
from torch.fx.experimental.proxy_tensor import make_fx

from axfuse._graph import compile_graph
from axfuse._native import Products
from axfuse._targets import Options

_COPY_BYTES = (2**20, 2**22, 2**24, 2**26, 2**28)
_MATRIX_SIZE = 768


def _best_seconds(call: Callable[[], object], runs: int) -> float:
    return min(timeit.repeat(call, number=1, repeat=runs))


@functools.cache
def peaks(threads: int) -> tuple[dict[int, float], float]:
    """Bytes a second by the bytes that a copy reads and writes, and float32 multiply-adds a second.

    `threads` is PyTorch's present count, and keys the cache.
    """
    source, target = torch.ones(2, _COPY_BYTES[-1] // 8, dtype=torch.float32, device="cpu")
    bandwidths: dict[int, float] = {}
    for moved in reversed(_COPY_BYTES):
        # Unlike `copy_`, which may call `memcpy` on one thread, this is a plain parallel loop.
        copy = functools.partial(torch.neg, source[: moved // 8], out=target[: moved // 8])
        rate = moved / _best_seconds(copy, runs=max(3, _COPY_BYTES[-2] // moved))
        # A cache is no slower than what is behind it, but on a busy machine a short copy waits for its threads.
        bandwidths[moved] = max([rate, *bandwidths.values()])
    return bandwidths, _multiply_adds_a_second()


def _multiply_adds_a_second() -> float:
    """PyTorch's BLAS reaches only half of some processors' peak, so a generated product runs too."""
    matrix = torch.ones(_MATRIX_SIZE, _MATRIX_SIZE, dtype=torch.float32, device="cpu")
    with torch.autocast("cpu", enabled=False):
        graph = make_fx(lambda x: [x @ x], tracing_mode="fake")(matrix)
        generated = compile_graph(graph, Options(target="cpu", products=Products.ALWAYS)).executable
        products = (lambda: matrix @ matrix), (lambda: generated([matrix]))
        return _MATRIX_SIZE**3 / min(_best_seconds(product, runs=5) for product in products)
