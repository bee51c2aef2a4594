"""`axfuse.trace.load` and what it returns."""

import functools
import io
import json
from collections.abc import Callable
from typing import IO, Any

from axfuse import _trace
from axfuse._files import PathLike, replacing
from axfuse._pages import write_page
from axfuse._trace import Event

_Writer = Callable[[IO[bytes]], None]


class Trace:
    """One run. Each list of events is in order of start; a folder's files follow one another."""

    def __init__(self, run: _trace.Run) -> None:
        self._run = run
        self.format = run.format
        self.files = run.files
        self.notes = run.notes
        self.unpaired_markers = run.unpaired_markers

    def __repr__(self) -> str:
        return f"<{self.format} trace of {', '.join(map(str, self.files)) or 'this process'}>"

    @functools.cached_property
    def kernels(self) -> list[Event]:
        return self._run.kernels()

    @functools.cached_property
    def host_ranges(self) -> list[Event]:
        """Operators and annotations."""
        return self._run.host_ranges()

    @functools.cached_property
    def calls(self) -> list[Event]:
        """Calls of the device's runtime or driver."""
        return self._run.calls()

    @functools.cached_property
    def other_events(self) -> list[Event]:
        """Copies, graph launches, communication and whatever else has a duration."""
        return self._run.other_events()

    def summary(self) -> dict[str, Any]:
        """What `axfuse trace summary --json` prints."""
        return _parsed(self._run.write_summary)

    def advice(self) -> dict[str, Any]:
        """What `axfuse trace advise --json` prints."""
        return _parsed(self._run.write_advice)

    def difference(self, after: Trace) -> dict[str, Any]:
        """What `axfuse trace diff --json` prints."""
        return _parsed(functools.partial(self._run.write_difference, after._run))

    def statistics_csv(self) -> str:
        """What `axfuse trace summary --csv` prints."""
        return _written(self._run.write_kernel_statistics).decode()

    def save_perfetto(self, path: PathLike) -> None:
        self._save(path, self._run.write_perfetto)

    def save_kernel_details(self, path: PathLike) -> None:
        self._save(path, self._run.write_kernel_details)

    def save_statistics(self, path: PathLike) -> None:
        self._save(path, self._run.write_kernel_statistics)

    def save_report(self, path: PathLike) -> None:
        self._save(path, lambda file: write_page(file, "report", self._run.write_report_data))

    def _save(self, path: PathLike, write: _Writer) -> None:
        with replacing(path, self.files) as file:
            write(file)


def load(path: PathLike, progress: Callable[[int, int], None] | None = None) -> Trace:
    """Reads a trace, or a folder of per-rank traces as one run. `progress` is told the bytes read and their total."""
    return Trace(_trace.load(path, progress))


def _written(write: _Writer) -> bytes:
    buffer = io.BytesIO()
    write(buffer)
    return buffer.getvalue()


def _parsed(write: _Writer) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(_written(write))
    return document
