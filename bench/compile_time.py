#!/usr/bin/env python3
"""Time the first call of each model with every cache empty, beside tracing alone and Inductor.

    compile_time.py [--workloads FILE] [--only REGEX] [--backends aot_eager,axfuse,inductor]

Each figure comes from a fresh process. `own` is the backend's part, from ATen graph to callable.
"""

import argparse
import json
import os
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(function, spent):
    def wrapper(*args, **kwargs):
        start = time.perf_counter()
        try:
            return function(*args, **kwargs)
        finally:
            spent.append(time.perf_counter() - start)

    return wrapper


def first_call(build, backend):
    """Seconds for the whole first call, and for the backend's own part."""
    import torch
    import torch._dynamo

    program, inputs = build()
    own = []
    with torch.no_grad():
        program(*inputs)
        start = time.perf_counter()
        if backend == "axfuse":
            from axfuse import _backend

            _backend.compile_graph = timed(_backend.compile_graph, own)
        elif backend == "inductor":
            from torch._inductor import compile_fx

            compile_fx._compile_fx_inner = timed(compile_fx._compile_fx_inner, own)
        torch.compile(program, backend=backend)(*inputs)
    return time.perf_counter() - start, sum(own)


def in_fresh_process(workloads, name, backend):
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": cache, "AXFUSE_CACHE_DIR": cache}
        command = [sys.executable, __file__, "--workloads", workloads, "--child", name, backend]
        return json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", default=str(Path(__file__).with_name("models.py")))
    parser.add_argument("--only", default="", help="regular expression over workload names")
    parser.add_argument("--backends", default="aot_eager,axfuse,inductor")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    workloads = runpy.run_path(args.workloads)["WORKLOADS"]
    if args.child:
        print(json.dumps(first_call(workloads[args.child[0]], args.child[1])))
        return

    backends = args.backends.split(",")
    print(f"{'seconds: first call (own part)':36}" + "".join(f"{backend:>18}" for backend in backends))
    rows = []
    for name in filter(re.compile(args.only).search, workloads):
        rows.append({backend: in_fresh_process(args.workloads, name, backend) for backend in backends})
        print(f"{name:36}" + "".join(f"{total:10.2f} ({own:5.2f})" for total, own in rows[-1].values()), flush=True)
    for peer, part, label in (("aot_eager", 0, "first call"), ("inductor", 1, "own part")):
        if {"axfuse", peer} <= set(backends):
            ratio = statistics.geometric_mean(row["axfuse"][part] / row[peer][part] for row in rows)
            print(f"{label}, axfuse over {peer}: {ratio:.3f}")


if __name__ == "__main__":
    main()
