"""Summaries, differences and advice as text for a terminal."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

_Row = Mapping[str, Any]
_Columns = Mapping[str, Callable[[_Row], str]]
_NAME_WIDTH = 80


def printable(text: str) -> str:
    """A name from a trace must not move the cursor or break the line."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if nanoseconds >= size:
            return f"{nanoseconds / size:.2f} {unit}"
    return f"{nanoseconds:.0f} ns"


def _time(key: str) -> Callable[[_Row], str]:
    return lambda row: duration(row[key])


def _cell(key: str, form: str = "") -> Callable[[_Row], str]:
    return lambda row: "" if row.get(key) is None else format(row[key], form)


def _name(row: _Row) -> str:
    name = printable(row["name"][: _NAME_WIDTH + 1])
    return name if len(name) <= _NAME_WIDTH else name[: _NAME_WIDTH - 3] + "..."


def _table(rows: Sequence[_Row], columns: _Columns, top: int) -> list[str]:
    """The last column is the text. Those that no row fills are left out."""
    if not rows:
        return []
    filled = [[heading, *map(cell, rows[:top])] for heading, cell in columns.items()]
    *numbers, texts = [cells for cells in filled[:-1] if any(cells[1:])] + filled[-1:]
    aligned = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in numbers]
    lines = ["", *map("  ".join, zip(*aligned, texts, strict=True))]
    return lines + ([f"... and {len(rows) - top} more; see --top"] if len(rows) > top else [])


def summary_text(summary: _Row, top: int) -> str:
    files = summary["files"]
    lines = [
        f"{printable(files[0]) if len(files) == 1 else f'{len(files)} files'}: {summary['format']}",
        f"Kernels: {summary['kernel_count']}, {duration(summary['kernel_total_ns'])} in all, "
        f"running for {duration(summary['busy_ns'])} of {duration(summary['span_ns'])}",
        f"Host ranges: {summary['host_range_count']}",
    ]
    if summary["unpaired_marker_count"]:
        lines.append(f"Unpaired markers: {summary['unpaired_marker_count']}")
    lines += [f"Note: {printable(note)}" for note in summary["notes"]]

    times = {
        "share": _cell("share", ".1%"),
        "total": _time("total_ns"),
        "calls": _cell("count"),
        "mean": _time("mean_ns"),
    }
    pipes = {"memory": _cell("memory_share", ".0%"), "compute": _cell("compute_share", ".0%"), "bound": _cell("bound")}
    if len(summary["ranks"]) > 1:
        ranks = {"kernels": _cell("kernel_count"), "total": _time("kernel_total_ns"), "rank": _cell("rank")}
        lines += _table(summary["ranks"], ranks, top)
    lines += _table(summary["kernels"], {**times, **pipes, "kernel": _name}, top)
    lines += _table(summary["host_ranges"], {**times, "self": _time("self_ns"), "host range": _name}, top)
    lines += _table(summary["other_events"], {**times, "other event": _name}, top)
    return "\n".join(lines)


def change_text(change: _Row) -> str:
    if change["change_percent"] is not None:
        return f"{change['change_percent']:+.1f}%"
    return "new" if change.get("before_count") == 0 else "gone" if change.get("after_count") == 0 else "from zero"


def difference_text(difference: _Row, top: int) -> str:
    columns = {
        "before": _time("before_ns"),
        "after": _time("after_ns"),
        "calls": lambda row: f"{row['before_count']} -> {row['after_count']}",
        "each call": change_text,
        "kernel": _name,
    }
    total = f"Total: {duration(difference['before_ns'])} -> {duration(difference['after_ns'])}"
    return "\n".join([f"{total} ({change_text(difference)})", *_table(difference["kernels"], columns, top)])


def _chain(row: _Row) -> str:
    shown = 10
    names = [printable(name.removeprefix("aten::")) for name in row["operators"][:shown]]
    return " > ".join(names) + (f" > ... ({len(row['operators'])} in all)" if len(row["operators"]) > shown else "")


def advice_text(advice: _Row, top: int) -> str:
    if not advice["chains"]:
        return "No chain of unfused memory-bound operators repeats in this trace."
    heading = (
        f"Repeated chains of unfused memory-bound operators hold {advice['share']:.1%} of the time "
        f"({duration(advice['chain_total_ns'])} of {duration(advice['total_ns'])})."
    )
    columns = {"share": _cell("share", ".1%"), "total": _time("total_ns"), "times": _cell("count"), "chain": _chain}
    return "\n".join([heading, *_table(advice["chains"], columns, top)])


class ProgressLine:
    """Shows how far a read has come, once it has taken a while. A terminal gets one line, and a log a few."""

    def __init__(self, path: str, clock: Callable[[], float] = time.monotonic) -> None:
        self._label = f"Reading {printable(path)}"
        self._clock = clock
        self._in_place = sys.stderr.isatty()
        self._interval = 0.25 if self._in_place else 2.0
        self._last = clock()
        self._shown = False

    def __call__(self, done: int, total: int) -> None:
        now = self._clock()
        if now - self._last < self._interval:
            return
        self._last, self._shown = now, True
        line = f"{self._label}: {done / max(total, 1):.0%} of {total / 1e6:.0f} MB"
        print(line, end="\r" if self._in_place else "\n", file=sys.stderr, flush=True)

    def close(self) -> None:
        if self._shown and self._in_place:
            print("\x1b[K", end="", file=sys.stderr, flush=True)
