#!/usr/bin/env python3
"""Time `axfuse trace summary` on generated traces, beside Python's `json.load` and PyTorch's nvprof reader.

    trace_speed.py kineto [--megabytes 500]
    trace_speed.py nvprof [--peer-seconds 60]

Each contender is a process of its own, on a file in the page cache. axfuse's time includes starting Python; the peers'
is that of the one call.
"""

import argparse
import contextlib
import json
import os
import random
import sqlite3
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NVPROF_KERNELS = (3125, 6250, 12_500, 125_000, 250_000, 500_000, 1_000_000)
OPERATORS = [f"aten::{name}" for name in ("add", "mul", "addmm", "relu", "sum", "copy_", "native_layer_norm", "gelu")]
KERNELS = [
    f"void at::native::vectorized_elementwise_kernel<4, at::native::Functor{k}<float>, std::array<char*, 3ul> >"
    f"(int, at::native::Functor{k}<float>, std::array<char*, 3ul>)"
    for k in range(200)
]

# An operator, its launch, its kernel and the arrow between those two, laid out as Kineto does.
STEP = """
  {{
    "ph": "X", "cat": "cpu_op", "name": "{operator}", "pid": 4242, "tid": 4242,
    "ts": {start}.125, "dur": 18.250,
    "args": {{
      "External id": {k},"Record function id": 0, "Concrete Inputs": ["", "", "1"], "Input type": ["float", "float", \
"Scalar"], "Input Strides": [[{size}, 1], [{size}, 1], []], \
"Input Dims": [[64, {size}], [64, {size}], []], "Ev Idx": {k}
    }}
  }},
  {{
    "ph": "X", "cat": "kernel", "name": "{kernel}", "pid": 0, "tid": 7,
    "ts": {device_start}.750, "dur": {duration:.3f},
    "args": {{
      "External id": {k}, "queued": 0, "device": 0, "context": 1, "stream": 7, "correlation": {k},
      "registers per thread": 16, "shared memory": 0, "blocks per SM": 0.009259, "warps per SM": 0.037037,
      "grid": [{size}, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": 25
    }}
  }},
  {{
    "ph": "f", "id": {k}, "pid": 0, "tid": 7, "ts": {device_start}.750,
    "cat": "ac2g", "name": "ac2g", "bp": "e"
  }},
  {{
    "ph": "X", "cat": "cuda_runtime", "name": "cudaLaunchKernel", "pid": 4242, "tid": 4242,
    "ts": {launch}.500, "dur": 5.125,
    "args": {{
      "External id": {k}, "cbid": 211, "correlation": {k}
    }}
  }},
  {{
    "ph": "s", "id": {k}, "pid": 4242, "tid": 4242, "ts": {launch}.500,
    "cat": "ac2g", "name": "ac2g"
  }},"""


def write_kineto(path, megabytes):
    """Returns the count of kernels."""
    rng = random.Random(0)
    written = kernels = 0
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "baseTimeNanoseconds": 1700000000000000000, "traceEvents": [')
        while written < megabytes * 10**6:
            kernels += 1
            start = 2413669096000 + 20 * kernels
            times = {"start": start, "launch": start + 4, "device_start": start + 9, "duration": rng.uniform(1, 15)}
            names = {"operator": rng.choice(OPERATORS), "kernel": rng.choice(KERNELS)}
            written += file.write(STEP.format(k=kernels, size=64 * rng.randint(1, 32), **times, **names))
        file.write('{"name": "Record Window End", "ph": "i", "s": "g", "pid": "", "tid": "", "ts": 0}]}')
    return kernels


def write_nvprof(path, kernels):
    """A range, a launch and a kernel for each operator, with the indexes that nvprof makes."""
    thread = struct.pack("<III", 4242, 77, 0)
    steps = [(k + 1, 1583978808645000000 + 20000 * k) for k in range(kernels)]
    tables = {
        "MARKER": (
            "flags timestamp id objectKind objectId name",
            (row for k, t in steps for row in ((2, t, k, 2, thread, 1 + k % 8), (4, t + 18000, k, 2, thread, 0))),
        ),
        "RUNTIME": (
            "cbid start end processId threadId correlationId",
            ((211, t + 4000, t + 9000, 4242, 77, k) for k, t in steps),
        ),
        "CONCURRENT_KERNEL": (
            "deviceId start end streamId correlationId name",
            ((0, t + 9000, t + 12000, 7, k, 9 + k % 200) for k, t in steps),
        ),
    }
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE StringTable (_id_ INTEGER PRIMARY KEY, value TEXT)")
        database.executemany("INSERT INTO StringTable VALUES (?, ?)", enumerate(["", *OPERATORS, *KERNELS]))
        for kind, (heading, rows) in tables.items():
            table, columns = f"CUPTI_ACTIVITY_KIND_{kind}", heading.split()
            database.execute(f"CREATE TABLE {table} (_id_ INTEGER PRIMARY KEY, {' INT, '.join(columns)} INT)")
            database.executemany(f"INSERT INTO {table} VALUES (NULL{', ?' * len(columns)})", rows)
            database.execute(f"CREATE INDEX INDEX_{table} ON {table} ({columns[1]})")


def run(*arguments):
    """The output, seconds and peak megabytes of a Python process."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return output, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def time_axfuse(path, kernels):
    runs = [run("-m", "axfuse", "trace", "summary", "--json", path) for _ in range(5)]
    assert all(json.loads(output)["kernel_count"] == kernels for output, _, _ in runs)
    return statistics.median(seconds for _, seconds, _ in runs), max(megabytes for _, _, megabytes in runs)


def time_peer(setup, call, path):
    clock = "time.perf_counter()"
    script = f"import sys, time; {setup}; start = {clock}; kept = {call}; print({clock} - start)"
    output, _, megabytes = run("-c", script, path)
    return float(output), megabytes


def kineto(folder, options):
    path = folder / "kineto.json"
    kernels = write_kineto(path, options.megabytes)
    ours, our_memory = time_axfuse(path, kernels)
    peer, peer_memory = sorted(time_peer("import json", "json.load(open(sys.argv[1]))", path) for _ in range(3))[1]
    print(f"{path.stat().st_size / 1e6:.0f} MB, {5 * kernels} events")
    print(f"axfuse     {ours:6.2f} s {our_memory:6.0f} MB\njson.load  {peer:6.2f} s {peer_memory:6.0f} MB")
    print(f"ratio      {peer / ours:6.1f}")


def nvprof(folder, options):
    print(f"{'kernels':>9}{'axfuse, s':>11}{'us each':>9}{'PyTorch, s':>12}{'ratio':>8}")
    peer = 0
    for kernels in NVPROF_KERNELS:
        path = folder / f"{kernels}.nvvp"
        write_nvprof(path, kernels)
        ours, _ = time_axfuse(path, kernels)
        line = f"{kernels:9}{ours:11.3f}{1e6 * ours / kernels:9.2f}"
        # Twice the size takes PyTorch four times as long.
        if 4 * peer < options.peer_seconds:
            peer, _ = time_peer("import torch", "torch.autograd.profiler.parse_nvprof_trace(sys.argv[1])", path)
            line += f"{peer:12.2f}{peer / ours:8.0f}"
        print(line, flush=True)
        path.unlink()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("format", choices=["kineto", "nvprof"])
    parser.add_argument("--megabytes", type=int, default=500)
    parser.add_argument("--peer-seconds", type=float, default=60)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        {"kineto": kineto, "nvprof": nvprof}[options.format](Path(folder), options)


if __name__ == "__main__":
    main()
