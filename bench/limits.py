#!/usr/bin/env python3
"""Time the large workloads beside the least time that this machine allows.

    limits.py [--workloads FILE ...] [--only REGEX] [--need SHARE]

A row's limit is the longer of two times. One is that of a copy which moves as many bytes as the row's inputs and
results hold, timed in turns with the row. The other is that of the kernels' arithmetic, counted in simple instructions,
at the multiply-add rate of a large matrix product. A row that mostly reads, or that writes past the cache, can beat the
copy; it counts as 100%. Rows whose addresses depend on their data are marked, and left out of the mean.
"""

import argparse
import re
import runpy
import statistics
import sys
from pathlib import Path

import axfuse
import clocks
import torch
from axfuse import _native
from axfuse._peaks import peaks
from speed import make_step
from torch.utils._pytree import tree_leaves


def moved_bytes(inputs, results, written):
    """Training also reads a gradient as large as the output."""
    tensors = [t for t in tree_leaves(results) if torch.is_tensor(t)]
    upstream = tensors[:1] if any(t.requires_grad for t in inputs) else []
    return sum(min(t.nbytes, t.untyped_storage().nbytes()) for t in (*inputs, *tensors, *upstream, *written))


def arithmetic_of(step):
    with torch.profiler.profile():
        _native.start_kernel_log()
        step()
        return sum(launch.operations for launch in _native.stop_kernel_log())


def follows_indices(program, inputs):
    kernels = axfuse.explain(program, *inputs).kernels
    has_indices = any(t.dtype in (torch.int32, torch.int64) for t in inputs)
    return has_indices and any("= bound." in kernel.listing for kernel in kernels)


def measure(build):
    """Seconds for the row, for the copy and for the arithmetic, and whether the row's addresses depend on its data."""
    torch.manual_seed(0)
    torch.compiler.reset()
    program, given = build()
    with torch.set_grad_enabled(any(t.requires_grad for t in given)):
        step, inputs = make_step(torch.compile(program, backend="axfuse", dynamic=False), given)
        results = step()
        written = [own for own, original in zip(inputs, given, strict=True) if not own.equal(original)]
        source, target = torch.ones(2, moved_bytes(inputs, results, written) // 8)
        del results
        steps = {"row": step, "copy": lambda: torch.neg(source, out=target)}
        seconds, copying = clocks.median_seconds(steps, clocks.on_host).values()
        _, rate = peaks(torch.get_num_threads())
        return seconds, copying, arithmetic_of(step) / rate, follows_indices(program, inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", default=[Path(__file__).with_name("blocks.py")])
    parser.add_argument("--only", default="large|bf16", help="regular expression over workload names")
    parser.add_argument("--need", type=float, default=0, help="fail below this geometric mean, such as 0.8")
    args = parser.parse_args()
    workloads = {name: build for path in args.workloads for name, build in runpy.run_path(path)["WORKLOADS"].items()}
    print(f"{'microseconds per call':44}{'axfuse':>12}{'copy':>12}{'arithmetic':>12}{'share':>8}")
    shares = {}
    for name in filter(re.compile(args.only).search, workloads):
        *times, indexed = measure(workloads[name])
        share = max(times[1:]) / times[0]
        cells = "".join(f"{seconds * 1e6:12.1f}" for seconds in times)
        print(f"{name:44}{cells}{share:8.0%}{'  follows indices' * indexed}", flush=True)
        shares |= {} if indexed else {name: min(share, 1)}
    mean = statistics.geometric_mean(shares.values()) if shares else 1
    print(f"geomean {mean:.0%} over {len(shares)} rows; furthest: {', '.join(sorted(shares, key=shares.get)[:5])}")
    return int(mean < args.need)


if __name__ == "__main__":
    sys.exit(main())
