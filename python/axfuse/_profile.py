"""`axfuse.profile`."""

import math
import re
import tempfile
import warnings
from pathlib import Path
from typing import Any

import torch
from torch.profiler import ProfilerAction

from axfuse import _native, _trace
from axfuse._files import PathLike
from axfuse._peaks import peaks
from axfuse.trace import Trace

_ANNOTATION = re.compile(rb'("cat": "user_annotation",\s*"name": ")(.*?)(?=",\s*"pid": )')


class Recording:
    """What `axfuse.profile` returns."""

    def __init__(self, folder: Path, wait: int, warmup: int, active: int | None) -> None:
        self._folder = folder
        self._first_active = wait + warmup
        self._wait = wait
        self._last_active = math.inf if active is None else wait + warmup + active - 1
        self._trace: Trace | None = None

    @property
    def trace(self) -> Trace:
        """What was recorded. It is there once the `with` block has ended."""
        if self._trace is None:
            raise RuntimeError("there is no trace: the `with` block has not ended, or reached no active step")
        return self._trace

    def step(self) -> None:
        """Ends one step and starts the next."""
        self._profiler.step()

    def __enter__(self) -> Recording:
        # A second profiler would silently end the first.
        if _in_progress:
            raise RuntimeError("axfuse.profile is already recording")
        self._folder.mkdir(parents=True, exist_ok=True)
        self._scratch = tempfile.TemporaryDirectory(prefix="axfuse-")
        self._exported = Path(self._scratch.name, "kineto.json")
        self._profiler = torch.profiler.profile(
            schedule=self._action,
            on_trace_ready=self._export,
            record_shapes=True,
        )
        self._profiler.__enter__()
        _native.start_kernel_log()
        _in_progress.append(self)
        return self

    def __exit__(self, *error: Any) -> None:
        _in_progress.clear()
        launches = _native.stop_kernel_log()
        with self._scratch:
            self._profiler.__exit__(*error)
            if not self._exported.exists():
                warnings.warn(
                    f"axfuse.profile recorded nothing: wait and warmup take {self._first_active} calls of step(), "
                    f"and there were {self._profiler.step_num}",
                    stacklevel=2,
                )
                return
            self._trace = Trace(_trace.load_recording(self._exported, launches, *peaks(torch.get_num_threads())))
        self._trace.save_perfetto(self._folder / "trace_view.json")
        self._trace.save_kernel_details(self._folder / "kernel_details.csv")
        self._trace.save_statistics(self._folder / "op_statistic.csv")
        self._trace.save_report(self._folder / "report.html")

    def _export(self, profiler: torch.profiler.profile) -> None:
        profiler.export_chrome_trace(str(self._exported))
        # Before 2.14, PyTorch does not escape the quotes in an annotation's name, which makes its JSON invalid.
        text = self._exported.read_bytes()
        text = _ANNOTATION.sub(lambda match: match[1] + re.sub(rb'(?<!\\)"', rb'\\"', match[2]), text)
        self._exported.write_bytes(text)

    def _action(self, step: int) -> ProfilerAction:
        if step < self._first_active:
            return ProfilerAction.NONE if step < self._wait else ProfilerAction.WARMUP
        if step < self._last_active:
            return ProfilerAction.RECORD
        return ProfilerAction.RECORD_AND_SAVE if step == self._last_active else ProfilerAction.NONE


_in_progress: list[Recording] = []


def profile(
    folder: PathLike = "./profiling", *, wait: int = 0, warmup: int = 0, active: int | None = None
) -> Recording:
    """Records a `with` block, and writes `trace_view.json`, `kernel_details.csv`, `op_statistic.csv` and `report.html`.

    As in `torch.profiler.schedule`, the first `wait` steps are skipped, the next `warmup` ready the profiler, and the
    next `active` are recorded: by default, all the rest. `step()` ends a step. Under `torch.distributed`, each rank
    writes to a subfolder of its own.
    """
    for name, count, least in (("wait", wait, 0), ("warmup", warmup, 0), ("active", active, 1)):
        if count is not None and count < least:
            raise ValueError(f"{name} is {count} and must be at least {least}")
    path = Path(folder).absolute()
    if (
        torch.distributed.is_available()
        and torch.distributed.is_initialized()
        and torch.distributed.get_world_size() > 1
    ):
        path /= f"rank{torch.distributed.get_rank()}"
    return Recording(path, wait, warmup, active)
