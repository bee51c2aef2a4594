#!/usr/bin/env python3
"""Time the large workloads with symbolic sizes beside static ones, in turns.

symbolic.py [--workloads FILE] [--only REGEX]
"""

import argparse
import re
import runpy
import statistics
from pathlib import Path

import clocks
import torch
from speed import make_step


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", default=Path(__file__).with_name("blocks.py"))
    parser.add_argument("--only", default="large|bf16", help="regular expression over workload names")
    args = parser.parse_args()
    workloads = runpy.run_path(str(args.workloads))["WORKLOADS"]
    print(f"{'microseconds per call':44}{'static':>12}{'symbolic':>12}{'ratio':>8}")
    ratios = []
    for name in filter(re.compile(args.only).search, workloads):
        torch.compiler.reset()
        program, inputs = workloads[name]()
        with torch.set_grad_enabled(any(t.requires_grad for t in inputs)):
            steps = {}
            for dynamic in (False, True):
                # Other options make Dynamo keep the two apart.
                options = {"target": "cpu"} if dynamic else None
                compiled = torch.compile(program, backend="axfuse", dynamic=dynamic, options=options)
                steps[dynamic], _ = make_step(compiled, inputs)
                steps[dynamic]()
            static, symbolic = clocks.median_seconds(steps, clocks.on_host).values()
        ratios.append(symbolic / static)
        print(f"{name:44}{static * 1e6:12.1f}{symbolic * 1e6:12.1f}{ratios[-1]:8.2f}", flush=True)
    print(f"geomean {statistics.geometric_mean(ratios):.3f}")


if __name__ == "__main__":
    main()
