#!/usr/bin/env python3
"""Time the large workloads with `axfuse.profile` on and off.

    trace_overhead.py [--only REGEX]

The three states take turns, and each figure is the median of single calls. The profiler is off in two of them, just
before a recording and just after, so their difference is the noise plus whatever a recording leaves behind. Writing the
files, which happens once when the block ends, is not timed.
"""

import argparse
import re
import statistics
import tempfile

import axfuse
import clocks
import torch
from blocks import WORKLOADS
from speed import make_step

ROUNDS = 11


def medians(step, folder):
    calls = max(3, int(clocks.ROUND_SECONDS / clocks.on_host(step, 3)))
    before, on, after = [], [], []

    def sample(times):
        clocks.on_host(step, calls)  # writing the files has emptied the caches
        times += [clocks.on_host(step, 1) for _ in range(calls)]

    for _ in range(ROUNDS):
        sample(before)
        with axfuse.profile(folder):
            sample(on)
        sample(after)
    return map(statistics.median, (before, on, after))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", default="", help="regular expression over workload names")
    only = parser.parse_args().only
    print(f"{'':44}{'off, us':>10}{'on':>9}{'off again':>11}")
    ratios = []
    for name, build in WORKLOADS.items():
        if not name.endswith("/large") or not re.search(only, name):
            continue
        torch.manual_seed(0)
        torch.compiler.reset()
        program, inputs = build()
        step, _ = make_step(torch.compile(program, backend="axfuse", dynamic=False), inputs)
        with torch.set_grad_enabled(any(t.requires_grad for t in inputs)), tempfile.TemporaryDirectory() as folder:
            step()
            before, on, after = medians(step, folder)
        ratios.append((on / before, after / before))
        print(f"{name:44}{1e6 * before:10.0f}{on / before - 1:+9.1%}{after / before - 1:+11.1%}", flush=True)
    on, after = (statistics.geometric_mean(column) - 1 for column in zip(*ratios, strict=True))
    print(f"{'geometric mean':54}{on:+9.1%}{after:+11.1%}")


if __name__ == "__main__":
    main()
