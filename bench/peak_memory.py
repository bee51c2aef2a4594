#!/usr/bin/env python3
"""Measure the time and peak memory of `message_passing/large`, and of the same with more edges.

    peak_memory.py [--backends eager,axfuse] [--scales 1,10]

The peak is the growth of the resident set during the first call at full size, in a fresh process, as a multiple of the
output's size. Compiling happens before, in a call on another thread, whose workspace goes with it.
"""

import argparse
import ctypes
import re
import subprocess
import sys
import threading
import time
import timeit
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

M_MMAP_THRESHOLD = -3


def resident_bytes(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def measure(backend, scale):
    import torch
    from blocks import message_passing

    program, inputs = message_passing(50_000, 400_000 * scale, 64)
    if backend != "eager":
        program = torch.compile(program, backend=backend)
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 64 << 10)  # freed blocks leave the resident set at once
    with ThreadPoolExecutor(1) as pool:
        output_bytes, thread = pool.submit(lambda: (program(*inputs).nbytes, threading.get_native_id())).result()
    while Path(f"/proc/self/task/{thread}").exists():
        time.sleep(0.01)
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = resident_bytes("VmRSS")
    output = program(*inputs)
    peak = max(resident_bytes("VmHWM"), resident_bytes("VmRSS")) - before
    del output
    libc.mallopt(M_MMAP_THRESHOLD, 32 << 20)
    seconds = min(timeit.repeat(lambda: program(*inputs), number=1, repeat=5))
    print(f"{backend:10}{len(inputs[1]):10}{seconds * 1e3:10.1f}{peak / output_bytes:16.2f}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--backends", default="eager,axfuse")
    parser.add_argument("--scales", default="1,10", help="multiples of 400,000 edges")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.child:
        measure(args.backends, int(args.scales))
        return
    print(f"{'':10}{'edges':>10}{'ms':>10}{'peak / output':>16}", flush=True)
    for backend in args.backends.split(","):
        for scale in args.scales.split(","):
            subprocess.check_call([sys.executable, __file__, "--child", "--backends", backend, "--scales", scale])


if __name__ == "__main__":
    main()
