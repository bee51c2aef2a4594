"""The table that the examples print."""

import statistics
import timeit

import torch

ROUNDS = 7


def microseconds(calls):
    """The median time of each call. They take turns, so that a drift in machine speed hits all alike."""
    for call in calls.values():
        call()
    repeats = {name: max(1, int(0.04 / timeit.timeit(call, number=1))) for name, call in calls.items()}
    rounds = [
        {name: timeit.timeit(call, number=repeats[name]) / repeats[name] for name, call in calls.items()}
        for _ in range(ROUNDS)
    ]
    return {name: 1e6 * statistics.median(times[name] for times in rounds) for name in calls}


def print_table(program, cases):
    """Times `program` on each named tuple of inputs, in eager mode, under Inductor and under axfuse."""
    print("\nTiming; Inductor takes a while to compile.")
    print(f"{'microseconds per call':24}{'eager':>12}{'inductor':>12}{'axfuse':>12}")
    for label, inputs in cases.items():
        torch.compiler.reset()
        versions = [program, *(torch.compile(program, backend=name, dynamic=False) for name in ("inductor", "axfuse"))]
        with torch.no_grad():
            times = microseconds({k: lambda f=f, inputs=inputs: f(*inputs) for k, f in enumerate(versions)})
        print(f"{label:24}" + "".join(f"{time:12.1f}" for time in times.values()), flush=True)
