"""Times generated products beside PyTorch's libraries, in GFLOP/s. The rule for using them comes from here.

`generated` is `torch.compile` with no weight prepared in advance. `auto` says what the default chooses.
"""

import argparse
import functools
import itertools
import re

import axfuse
import torch
import torch.nn.functional as F
from clocks import median_seconds, on_host
from torch import randn
from torch.utils.flop_counter import FlopCounterMode


def rows():
    for m, (k, n) in itertools.product((1, 4, 8, 20, 64, 300, 4096), [(64, 64), (384, 1536), (2048, 2048)]):
        yield f"linear/{m}x{k}x{n}", F.linear, [(m, k), (n, k)]
        yield f"mm/{m}x{k}x{n}", torch.mm, [(m, k), (k, n)]
    for m, k, n in [(384, 2048, 1536), (2048, 256, 2048), (64, 4096, 64)]:
        yield f"gradient/{m}x{k}x{n}", lambda a, b: a.T @ b, [(k, m), (k, n)]
    for m, k, n in [(30_000, 64, 16), (30_000, 64, 1), (64, 30_000, 64)]:
        yield f"mm/{m}x{k}x{n}", torch.mm, [(m, k), (k, n)]
    for batch, m, k, n in [(2048, 27, 32, 27), (192, 49, 32, 49), (64, 1, 64, 512), (8, 512, 512, 512)]:
        yield f"bmm/{batch}x{m}x{k}x{n}", torch.bmm, [(batch, m, k), (batch, k, n)]
    for (batch, m, n), causal in itertools.product(
        [(1, 1, 1024), (1, 64, 64), (8, 128, 128), (1, 512, 512), (1, 2048, 2048)], (False, True)
    ):
        attend = functools.partial(F.scaled_dot_product_attention, is_causal=causal)
        yield f"attention/{batch}x{m}x{n}{'/causal' * causal}", attend, [(batch, 12, m, 64), *[(batch, 12, n, 64)] * 2]
    for batch, (side, channels), (taps, groups) in itertools.product(
        (1, 8), [(56, 64), (7, 512)], [(1, 1), (3, 1), (3, 16), (3, 0)]
    ):
        convolve = functools.partial(F.conv2d, padding=taps // 2, groups=groups or channels)
        shapes = [(batch, channels, side, side), (channels, channels // (groups or channels), taps, taps)]
        yield f"conv/{batch}x{channels}x{side}/{taps}x{taps}/{groups or channels}", convolve, shapes
    yield (
        "transposed/1x64x56/4x4",
        functools.partial(F.conv_transpose2d, stride=2, padding=1),
        [(1, 64, 56, 56), (64, 32, 4, 4)],
    )
    yield "conv1d/1x80x3000", functools.partial(F.conv1d, padding=1), [(1, 80, 3000), (384, 80, 3)]
    yield "conv/1x16x256/3x3/to3", functools.partial(F.conv2d, padding=1), [(1, 16, 256, 256), (3, 16, 3, 3)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over the rows' names")
    parser.add_argument("--dtype", default="float32")
    options = parser.parse_args()
    print(f"{'GFLOP/s':36}{'pytorch':>10}{'generated':>10}{'ratio':>7}  auto")
    for name, function, shapes in rows():
        if not re.search(options.only, name):
            continue
        torch.compiler.reset()
        inputs = [randn(shape).to(getattr(torch, options.dtype)) for shape in shapes]
        with FlopCounterMode(display=False) as counter:
            function(*(t.to("meta") for t in inputs))

        def call(*given, function=function):
            return function(*given)

        compiled = {
            use: torch.compile(call, backend="axfuse", options={"products": use}) for use in ("pytorch", "generated")
        }
        steps = {use: functools.partial(step, *inputs) for use, step in compiled.items()}
        # In 16 bits, the libraries round between their steps.
        want = function(*(t.to(torch.promote_types(t.dtype, torch.float32)) for t in inputs)).to(inputs[0].dtype)
        tolerance = 1e-4 if want.itemsize > 2 else 2e-2
        torch.testing.assert_close(
            steps["generated"](), want, rtol=tolerance, atol=tolerance * want.abs().mean().item()
        )
        library, ours = (
            counter.get_total_flops() / seconds / 1e9 for seconds in median_seconds(steps, on_host, 0.005).values()
        )
        auto = "pytorch" if axfuse.explain(call, *inputs).fallbacks else "generated"
        print(f"{name:36}{library:10.1f}{ours:10.1f}{ours / library:7.2f}  {auto}", flush=True)


if __name__ == "__main__":
    main()
