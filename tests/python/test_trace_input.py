"""Damaged, foreign and re-saved files."""

import contextlib
import csv
import gzip
import io
import os
import re
import sqlite3

import pytest
import trace_files as files
from axfuse.trace import TraceError, load
from trace_files import KERNEL_DETAILS, event


def assert_refused(path, cause):
    with pytest.raises(TraceError, match=f"^{re.escape(str(path))}: .*{cause}") as error:
        load(path)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (gzip.compress(b""), "empty"),
        (bytes(range(256)) * 9, "not a trace"),
        (b"[INFO] training\n", "not a trace"),
        (b'<?xml version="1.0"?><session/>', "Visual Profiler"),
        (b'{"model": {"traceEvents": []}}', 'no "traceEvents"'),
        (b"[]", "no trace events"),
        (b'{"traceEvents": [{"name": "5" layer"}]}', "quote that is not escaped"),
        (b'[{"id": 1}]', "no trace events"),
        (b"a,b\n1,2\n", "not a trace"),
        (b"Name,Size(KB),Allocation Time(us),Duration(us)\nadd,1,2,3\n", "not a trace"),
        (KERNEL_DETAILS.encode("utf-16"), "UTF-16"),
        (b'{"traceEvents": [{"ph": "X"} {"ph": "X"}]}', "malformed"),
        (b'{"traceEvents": [{"ph": "X"},]}', "malformed"),
        (b'{"traceEvents": []}{"traceEvents": []}', "follows"),
        (b'[{"ph": "M"}][{"ph": "M"}]', "follows"),
        (b'[{"ph": "X", "name": "a\\nb", "ts": "soon", "dur": 1}]', "'soon', which is not a time"),
        (b'[{"ph": "X", "ts": 1, "dur": 1e300}]', "not a time"),
        (b'[{"ph": "X", "ts": 4e15, "dur": 4e15}]', "out of range"),
        (b'[{"ph": "X", "ts": 0, "dur": 4e15}, {"ph": "X", "ts": 0, "dur": 4e15}]', "out of range"),
        (b'[{"ph": "X", "args": ' + b"[" * 10**6, "limit of 128 levels"),
        (b"Name,Duration(us),Duration (us)\nadd,1,2\n", "two columns"),
        (b"Name,Duration(us)\r\n\r\nadd,fast\r\n", "row 3: .*'fast'"),
        (b"Name,Duration(us)\nadd,1,5\n", "row 2 has 3 cells"),
        (b"Name;Duration(us)\nadd;1,234\n", "row 2: '1,234' is ambiguous"),
        (b"Name,Duration(us)\nadd,1\nTotal,1\n", "row 3 .* a total"),
        (b'{"loss": 2}\n{"loss": 1}\n', "not a trace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_errors_name_file_and_cause(content, cause, tmp_path):
    (tmp_path / "bad").write_bytes(content)
    assert_refused(tmp_path / "bad", cause)


def test_what_is_no_file(tmp_path):
    assert_refused(tmp_path / os.fsdecode(b"missing\xff"), "No such file")
    assert_refused(tmp_path, "holds no trace")
    os.mkfifo(tmp_path / "pipe")
    assert_refused(tmp_path / "pipe", "not a regular file")


def test_foreign_databases(tmp_path):
    assert_refused(files.database(tmp_path / "shop", orders=["id", (1,)]), "SQLite database without")
    path = files.database(tmp_path / "odd", StringTable=["_id_ value"], CUPTI_ACTIVITY_KIND_KERNEL=["name start"])
    assert_refused(path, "CUPTI_ACTIVITY_KIND_KERNEL has no column 'end'")
    path.write_bytes(gzip.compress(path.read_bytes()))
    assert_refused(path, "unpack it first")


@pytest.mark.parametrize("write", files.EVERY_FORMAT)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_truncated_files(write, pack, tmp_path):
    whole = pack(write(tmp_path / "whole").read_bytes())
    for size in (len(whole) // 2, len(whole) - 9):
        (tmp_path / "cut").write_bytes(whole[:size])
        assert_refused(tmp_path / "cut", "(truncated|unpack it first)")


def test_a_damaged_rank_is_not_passed_over(tmp_path):
    files.kineto(tmp_path / "rank0.json")
    (tmp_path / "rank1.json").write_bytes((tmp_path / "rank0.json").read_bytes()[:500])
    with pytest.raises(TraceError, match=r"rank1\.json: the file is truncated"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("start", "filler", "cause"),
    [
        (b"[", b'{"ph": "i", "name": "' + b"x" * 2**20 + b'"},', "200 times its size"),
        (b'[{"name": "', b"x" * 2**20, "one event is longer"),
        (b'{"weights": "', b"x" * 2**20, "within the limit"),
        (b"Name,Duration(us)\n", b"x" * 2**20, "row 2 is past the limit"),
    ],
    ids=["unpacked size", "event", "envelope", "row"],
)
def test_limits_stop_the_read_early(start, filler, cause, tmp_path):
    path = tmp_path / "large.gz"
    path.write_bytes(gzip.compress(start) + gzip.compress(filler) * 4000)
    reports = []
    with pytest.raises(TraceError, match=cause):
        load(path, lambda done, total: reports.append(done / total))
    assert max(reports, default=0) < 0.1


def test_a_name_that_demangles_to_terabytes_stays_as_it_is(tmp_path):
    name = "_Z1f1AIiiE" + "".join(f"S_IS{k}_S{k}_E" for k in "0123456789ABCDEFGHIJKLMNOPQRSTUVWXY")
    long_name = "_Z1200" + "k" * 1200 + "v"
    trace = load(files.kernels(tmp_path / "run", (name, 1), (long_name, 1), ("_Z", 1)))
    assert [k.name for k in trace.kernels] == [name, "k" * 1200 + "()", "_Z"]


def test_databases_open_read_only(tmp_path):
    path = files.nvprof(tmp_path / "what? 100% #1.nvvp")
    with contextlib.closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    before = path.read_bytes()
    assert len(load(path).kernels) == 5
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_text_that_is_not_utf8_is_escaped(tmp_path):
    (tmp_path / "run.csv").write_bytes(b"Name,Duration(us)\ncaf\xe9,1\n")
    assert load(tmp_path / "run.csv").summary()["kernels"][0]["name"] == "caf\\xe9"


def resaved(delimiter=",", number=lambda cell: cell, **options):
    rows = csv.reader(io.StringIO(KERNEL_DETAILS))
    text = io.StringIO()
    is_number = re.compile(r"[\d.]+").fullmatch
    csv.writer(text, delimiter=delimiter, **options).writerows(
        [number(c) if is_number(c) else c for c in row] for row in rows
    )
    return text.getvalue()


def grouped(cell):
    whole, point, fraction = cell.partition(".")
    return f"{int(whole):,}{point}{fraction}"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + resaved(),
        resaved(lineterminator="\r"),
        resaved(quoting=csv.QUOTE_ALL).rstrip(),
        resaved("\t"),
        "sep=;\n" + resaved(";", lambda cell: cell.replace(".", ",")),
        resaved(",", lambda cell: cell.replace(".", ",")),
        resaved(",", grouped),
        resaved(";", lambda cell: grouped(cell).translate(str.maketrans(".,", ",."))),
        resaved(";", lambda cell: grouped(cell).translate(str.maketrans(".,", ",\u202f"))),
        "Step 19, by duration\n,,,\n\n" + KERNEL_DETAILS.replace("\n", ",,\n,,,\n"),
        KERNEL_DETAILS.replace("Duration(us)", " DURATION (\u00b5s) ").replace("aic_mac_ratio", "Aic Mac Ratio"),
    ],
    ids=range(11),
)
def test_a_table_saved_by_a_spreadsheet(text, tmp_path):
    def facts(path):
        return [(k.name, k.start_ns, k.duration_ns, k.input_shapes, k.counters) for k in load(path).kernels]

    (tmp_path / "saved.csv").write_bytes(text.encode())
    assert facts(tmp_path / "saved.csv") == facts(files.kernel_details(tmp_path / "original.csv"))


def test_other_cells_settle_an_ambiguous_number(tmp_path):
    for other, nanoseconds in (("0,5", 1234), ("0.5", 1234000)):
        (tmp_path / "run.csv").write_text(f"Name;Duration(us)\nadd;1,234\nmul;{other}\n")
        assert load(tmp_path / "run.csv").kernels[0].duration_ns == nanoseconds


def test_progress_reaches_the_end_and_can_stop_the_read(tmp_path):
    path = files.chrome(tmp_path / "run", [event("kernel", "k" * 1000, k, 1) for k in range(5000)])
    reports = []
    assert len(load(path, lambda *report: reports.append(report)).kernels) == 5000
    assert len(reports) > 4
    assert reports == sorted(reports)
    assert reports[-1] == (path.stat().st_size,) * 2

    def interrupt(done, total):
        if done > total // 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load(path, interrupt)
