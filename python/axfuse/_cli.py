"""The `axfuse` command."""

import argparse
import contextlib
import io
import json
import os
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from axfuse.trace import Trace, TraceError, load
from axfuse.trace._terminal import ProgressLine, advice_text, change_text, difference_text, printable, summary_text
lazy from axfuse._info import facts  # it imports PyTorch

_SLOWER = 1
_FAILED = 2


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        status: int = options.run(options) or 0
        sys.stdout.flush()
    except BrokenPipeError:
        # Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    except (TraceError, OSError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) and error.filename else str(error)
        print(f"axfuse: {printable(cause)}", file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status


def _read(path: str) -> Trace:
    with contextlib.closing(ProgressLine(path)) as progress:
        return load(path, progress)


def _read_with_notes(path: str) -> Trace:
    """For the commands whose output has no place for them."""
    trace = _read(path)
    for note in trace.notes + [f"Unpaired markers: {trace.unpaired_markers}"] * bool(trace.unpaired_markers):
        print(f"axfuse: {printable(path)}: {printable(note)}", file=sys.stderr)
    return trace


def _show(document: dict[str, Any], as_text: Callable[[Any, int], str], options: argparse.Namespace) -> None:
    print(json.dumps(document, indent=2) if options.json else as_text(document, options.top))


def _summary(options: argparse.Namespace) -> None:
    if options.csv:
        sys.stdout.write(_read_with_notes(options.trace).statistics_csv())
    else:
        _show(_read(options.trace).summary(), summary_text, options)


def _advise(options: argparse.Namespace) -> None:
    _show(_read_with_notes(options.trace).advice(), advice_text, options)


def _output(options: argparse.Namespace, ending: str) -> str:
    output: str = options.output or Path(options.trace).resolve().name + ending
    return output


def _report(options: argparse.Namespace) -> None:
    output = _output(options, ".html")
    _read(options.trace).save_report(output)
    print(f"Wrote {printable(output)}")


def _convert(options: argparse.Namespace) -> None:
    output = _output(options, ".perfetto.json")
    trace = _read_with_notes(options.trace)
    (trace.save_kernel_details if output.endswith(".csv") else trace.save_perfetto)(output)
    print(f"Wrote {printable(output)}")


def _diff(options: argparse.Namespace) -> int:
    difference = _read_with_notes(options.before).difference(_read_with_notes(options.after))
    _show(difference, difference_text, options)
    if options.fail_above is None:
        return 0
    least = difference["after_ns"] * options.min_share / 100
    watched = [{**difference, "name": "the total"}, *(row for row in difference["kernels"] if row["after_ns"] >= least)]
    slower = [row for row in watched if (row["change_percent"] or 0) > options.fail_above]
    for row in slower[: options.top]:
        print(
            f"Slower by more than {options.fail_above:g}%: {change_text(row)} {printable(row['name'])}", file=sys.stderr
        )
    return _SLOWER if slower else 0


def _info(options: argparse.Namespace) -> None:
    for name, fact in facts().items():
        print(f"{name + ':':14}{fact}")


def percent(text: str) -> float:
    """argparse names this function and the next in its complaints."""
    value = float(text.removesuffix("%"))
    if not 0 <= value < float("inf"):
        raise ValueError(text)
    return value


def positive_integer(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="axfuse", description="An operator-fusion compiler for PyTorch.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser("info", help="print versions, CPU features, targets and the cache folder").set_defaults(
        run=_info
    )
    about = "read the traces of axfuse, PyTorch, nvprof, Nsight Systems and Ascend"
    actions = commands.add_parser("trace", help=about, description=about).add_subparsers(
        required=True, metavar="ACTION"
    )

    def action(name: str, run: Callable[[argparse.Namespace], int | None], job: str, *inputs: str) -> Any:
        command = actions.add_parser(name, help=job, description=job)
        command.set_defaults(run=run)
        for source in inputs:
            command.add_argument(source, metavar=source.upper(), help="a trace, or a folder of per-rank traces")
        return command

    def forms(command: argparse.ArgumentParser) -> Any:
        command.add_argument("--top", type=positive_integer, default=15, metavar="N", help="rows of a table (15)")
        choice = command.add_mutually_exclusive_group()
        choice.add_argument("--json", action="store_true", help="print all rows as JSON")
        return choice

    summary = action("summary", _summary, "print the time of each kernel and host range", "trace")
    forms(summary).add_argument("--csv", action="store_true", help="print all kernels as CSV")
    report = action("report", _report, "write an HTML page with timeline, kernels and roofline", "trace")
    report.add_argument("-o", "--output", metavar="FILE", help="TRACE.html in the current folder by default")
    convert = action("convert", _convert, "write JSON for Perfetto, or a row for each kernel to a .csv file", "trace")
    convert.add_argument("-o", "--output", metavar="FILE", help="TRACE.perfetto.json in the current folder by default")
    diff = action("diff", _diff, "compare two traces kernel by kernel", "before", "after")
    forms(diff)
    diff.add_argument(
        "--fail-above",
        type=percent,
        metavar="PERCENT",
        help="exit with 1 if the total, or a kernel's mean time, grew by more than this",
    )
    diff.add_argument(
        "--min-share",
        type=percent,
        default=0,
        metavar="PERCENT",
        help="let no kernel fail that has less than this share of AFTER's time",
    )
    forms(action("advise", _advise, "find repeated chains of unfused memory-bound operators", "trace"))
    return parser
