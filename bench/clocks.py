"""Times functions that take turns, on the host or on a GPU."""

import math
import statistics
import time

import torch

ROUNDS = 7
ROUND_SECONDS = 0.04
CALLS_PER_GRAPH = 10


def on_host(step, calls):
    start = time.perf_counter()
    for _ in range(calls):
        step()
    return (time.perf_counter() - start) / calls


def on_gpu(step, calls):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    torch.cuda.synchronize()
    start.record()
    for _ in range(calls):
        step()
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000 / calls


def median_seconds(steps, clock, round_seconds=ROUND_SECONDS, rounds=ROUNDS):
    def calls_in_round(step):
        # The first calls fault their memory in, and would make the rounds far too short.
        clock(step, 2)
        return max(1, int(round_seconds / clock(step, 2)))

    calls = {name: calls_in_round(step) for name, step in steps.items()}
    samples = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            step()
            samples[name].append(clock(step, calls[name]))
    return {name: statistics.median(times) for name, times in samples.items()}


def captured(step):
    """A CUDA graph of several calls, or None if the step waits for the device and so cannot be captured."""
    torch.cuda.set_sync_debug_mode("error")
    try:
        step()
    except RuntimeError:
        return None
    finally:
        torch.cuda.set_sync_debug_mode("default")
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for _ in range(CALLS_PER_GRAPH):
        step()
    graph.capture_end()
    return graph


def median_replayed_seconds(steps):
    graphs = {name: graph.replay for name, step in steps.items() if (graph := captured(step))}
    times = median_seconds(graphs, on_gpu, ROUND_SECONDS / 10)
    return {name: times.get(name, math.inf) / CALLS_PER_GRAPH for name in steps}


def use_gpu():
    """Moves to a stream that can be captured. Returns the bytes per second that a large copy reads and writes."""
    torch.cuda.set_stream(torch.cuda.Stream())
    source, target = torch.randn(2, 1 << 27, device="cuda")
    return 2 * source.nbytes / median_seconds({"copy": lambda: target.copy_(source)}, on_gpu)["copy"]
