import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO

from axfuse._native import Launch

class TraceError(RuntimeError): ...

class Event:
    name: str
    category: str
    start_ns: int
    duration_ns: int
    correlation: int | None
    process: str
    thread: str
    process_id: int | None
    thread_id: int | None
    rank: int | None
    call: Event | None
    host_range: Event | None
    type: str
    core: str
    operators: str
    locations: str
    input_shapes: str
    input_types: str
    output_shapes: str
    output_types: str
    bytes: float
    operations: float
    memory_share: float | None
    compute_share: float | None
    bound: str | None
    counters: dict[str, float]

class Run:
    format: str
    files: list[Path]
    notes: list[str]
    unpaired_markers: int
    def kernels(self) -> list[Event]: ...
    def host_ranges(self) -> list[Event]: ...
    def calls(self) -> list[Event]: ...
    def other_events(self) -> list[Event]: ...
    def write_perfetto(self, file: IO[bytes], /) -> None: ...
    def write_kernel_details(self, file: IO[bytes], /) -> None: ...
    def write_kernel_statistics(self, file: IO[bytes], /) -> None: ...
    def write_summary(self, file: IO[bytes], /) -> None: ...
    def write_advice(self, file: IO[bytes], /) -> None: ...
    def write_report_data(self, file: IO[bytes], /) -> None: ...
    def write_difference(self, after: Run, file: IO[bytes], /) -> None: ...

def load(path: str | os.PathLike[str], progress: Callable[[int, int], None] | None) -> Run: ...
def load_recording(
    path: str | os.PathLike[str],
    log: Iterable[Launch],
    bandwidths: Mapping[int, float],
    operations_per_second: float,
    /,
) -> Run: ...
