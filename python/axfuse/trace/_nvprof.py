"""Stand-ins for the nvprof functions of `torch.autograd.profiler`."""

import collections
import json
import warnings
from collections.abc import Hashable
from typing import Any

from torch.autograd.profiler_util import EventList, FunctionEvent, FunctionEventAvg

from axfuse._files import PathLike
from axfuse._trace import Event
from axfuse.trace._run import load

_SECOND = 10**9


class EnforceUnique:
    """Raises an error if a key is seen more than once."""

    def __init__(self) -> None:
        self.seen: set[tuple[Hashable, ...]] = set()

    def see(self, *key: Hashable) -> None:
        if key in self.seen:
            raise RuntimeError(f"duplicate key: {key}")
        self.seen.add(key)


class _Range(FunctionEvent):
    """PyTorch's table sums the kernels of host events only if they are legacy ones, whose kernels it expects to
    include their children's. Here a kernel is in one event alone, so the total has to add the children."""

    def __init__(self, name: str, source: Event, duration_ns: int, origin_ns: int) -> None:
        super().__init__(
            id=source.correlation or 0,
            name=name,
            trace_name=json.dumps(name)[1:-1],  # `export_chrome_trace` escapes nothing
            thread=source.thread_id or 0,
            start_us=(source.start_ns - origin_ns) / 1000,
            end_us=(source.start_ns + duration_ns - origin_ns) / 1000,
            node_id=0,
            stack=[],
            use_device="cuda",
            is_legacy=True,
        )
        self.device_ns = 0

    @property
    def device_time_total(self) -> float:
        return self.device_ns / 1000

    @property
    def self_device_time_total(self) -> float:
        return float(sum(kernel.duration for kernel in self.kernels))


class _Ranges(EventList):
    def key_averages(self, *groupings: Any, **named_groupings: Any) -> EventList:
        """By name. An nvprof trace has no shapes, stacks or overloads to group by."""
        averages: dict[str, FunctionEventAvg] = collections.defaultdict(FunctionEventAvg)
        for event in self:
            averages[event.key].add(event)
        return EventList(averages.values(), use_device="cuda")


def parse_nvprof_trace(path: PathLike) -> list[FunctionEvent]:
    """The trace's ranges in order of start, each with the kernels that it launched itself.

    Times are microseconds since the start of the second in which the trace begins. A kernel outside all ranges gets
    an event of its own, under its name and with the time of its launch.
    """
    trace = load(path)
    if trace.unpaired_markers:
        warnings.warn(f"{path}: left out markers without a partner: {trace.unpaired_markers}", stacklevel=2)
    strays = {kernel: kernel.call or kernel for kernel in trace.kernels if kernel.host_range is None}
    origin = min((event.start_ns for event in (*trace.host_ranges, *strays.values())), default=0) // _SECOND * _SECOND

    events = {source: _Range(source.name, source, source.duration_ns, origin) for source in trace.host_ranges}
    for kernel, launch in strays.items():
        events[kernel] = _Range(kernel.name, launch, launch.duration_ns if kernel.call else 0, origin)
    for kernel in trace.kernels:
        owner = events[kernel.host_range or kernel]
        owner.append_kernel(kernel.name, kernel.process_id, kernel.duration_ns / 1000)
        owner.device_ns += kernel.duration_ns
    for source in trace.host_ranges:
        if source.host_range:
            events[source].set_cpu_parent(events[source.host_range])
            events[source.host_range].append_cpu_child(events[source])
    for source in reversed(trace.host_ranges):
        if source.host_range:
            events[source.host_range].device_ns += events[source].device_ns
    return sorted(events.values(), key=lambda event: event.time_range.start)


def load_nvprof(path: PathLike) -> EventList:
    """`parse_nvprof_trace` as an `EventList`, ready for `table()` and `key_averages()`."""
    return _Ranges(parse_nvprof_trace(path), use_device="cuda")
