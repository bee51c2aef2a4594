"""The `axfuse` command."""

import csv
import io
import itertools
import json
import subprocess
import sys

import pytest
import trace_files as files
from axfuse._cli import main
from axfuse._files import replacing
from axfuse.trace import load
from axfuse.trace._terminal import ProgressLine
from trace_files import event


@pytest.fixture
def command(capsys):
    def run(*arguments, status=0):
        assert main(["trace", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_reading_loads_neither_pytorch_nor_the_compiler(tmp_path):
    arguments = ["-X", "importtime", "-m", "axfuse", "trace", "summary", "--json", files.nvprof(tmp_path / "run")]
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True)
    summary = json.loads(done.stdout)
    assert (summary["kernel_count"], summary["kernel_total_ns"], summary["host_range_count"]) == (5, 54321, 3)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "axfuse._trace" in imported
    assert not imported & {"torch", "axfuse._native"}


def test_summary(command, tmp_path):
    path = files.nvprof(tmp_path / "run")
    table = command("summary", path, "--top", 1).out
    assert "Unpaired markers: 3" in table
    assert "100.0% 54.32 us 4 13.58 us gemm ... and 1 more" in " ".join(table.split())
    top, _ = csv.DictReader(io.StringIO(command("summary", path, "--csv").out))
    assert [top[key] for key in ("Name", "Count", "Total Time(us)", "Min Time(us)")] == ["gemm", "4", "54.320", "0.020"]


def test_names_stay_text(command, tmp_path):
    names = ["=1+1", "@SUM(A1)", "-2;=3", "'+4", 'a,"b"\nc', "\x1b[2Jclear", "\u6838"]
    path = files.kernels(tmp_path / "run", *((name, 10 - k) for k, name in enumerate(names)))
    assert "\x1b" not in command("summary", path).out
    cells = [row["Name"] for row in csv.DictReader(io.StringIO(command("summary", path, "--csv").out))]
    assert cells == ["'" + name for name in names[:4]] + names[4:]
    for output in (tmp_path / "out.csv", tmp_path / "out.json"):
        command("convert", path, "-o", output)
        assert [kernel.name for kernel in load(output).kernels] == names


def test_errors_are_one_line(command, tmp_path):
    path = files.kineto(tmp_path / "run.json")
    before = path.read_bytes()
    (tmp_path / "link").symlink_to(path)
    assert command("summary", tmp_path / "no\nfile", status=2).err.endswith("no\\nfile: No such file or directory\n")
    assert "link: this is an input" in command("convert", path, "-o", tmp_path / "link", status=2).err
    assert "run.json: this is an input" in command("report", tmp_path, "-o", path, status=2).err
    assert "not a regular file" in command("report", path, "-o", tmp_path, status=2).err
    assert "out.html: No such file" in command("report", path, "-o", tmp_path / "no" / "out.html", status=2).err
    assert (path.read_bytes(), len(list(tmp_path.iterdir()))) == (before, 2)


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    def write_half():
        with replacing(tmp_path / "out") as file:
            file.write(b"half")
            raise KeyboardInterrupt

    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_perfetto_gets_only_nested_slices_on_a_thread(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    spans = [(0, 10), (2, 3), (5, 10), (6, 20), (30, 1)]
    command("convert", files.chrome(tmp_path / "run", [event("cpu_op", "range", *span) for span in spans]))
    slices = [
        one for one in json.loads((tmp_path / "run.perfetto.json").read_text())["traceEvents"] if one["ph"] == "X"
    ]
    lanes = [[(one["ts"], one["dur"]) for one in lane] for _, lane in itertools.groupby(slices, lambda one: one["tid"])]
    assert lanes == [[(0, 10), (2, 3), (30, 1)], [(5, 10)], [(6, 20)]]


def test_diff(command, tmp_path):
    before = files.kernels(tmp_path / "a", ("gemm", 1000), ("autofused_add_0a1b2c", 10), ("old", 50))
    after = files.kernels(tmp_path / "b", ("gemm", 900), *[("autofused_add_ffffff", 12)] * 2, ("new", 1))
    difference = json.loads(command("diff", before, after, "--json").out)
    assert (difference["before_ns"], difference["after_ns"]) == (1060000, 925000)
    changes = [(one["name"], one["change_percent"]) for one in difference["kernels"]]
    assert changes == [("gemm", -10), ("old", None), ("autofused_add", 20), ("new", None)]
    assert "gone  old" in command("diff", before, after).out
    assert "+20.0% autofused_add" in command("diff", before, after, "--fail-above", 19, status=1).err
    command("diff", before, after, "--fail-above", "20%")
    command("diff", before, after, "--fail-above", 19, "--min-share", 5)
    added = files.kernels(tmp_path / "c", ("gemm", 1000), ("extra", 500))
    assert "the total" in command("diff", before, added, "--fail-above", 19, status=1).err
    assert "no kernels or operators" in command("diff", before, files.kernels(tmp_path / "d"), status=2).err
    with pytest.raises(SystemExit):
        command("diff", before, after, "--fail-above", "nan")


def chains(path):
    return [(chain["operators"], chain["count"], chain["total_ns"]) for chain in load(path).advice()["chains"]]


def test_advice_finds_chains_between_other_work(command, tmp_path):
    add = "void at::native::(anonymous namespace)::elementwise_kernel<4, AddFunctor<float> >(int)"
    layer = [("ampere_sgemm_relu", 14), (add, 2), ("softmax_warp_forward", 4), ("triton_poi_fused_add", 5)]
    path = files.kernels(tmp_path / "run", *layer * 3, ("Cast", 20), ("Sqrt", 5))
    assert chains(path) == [(["elementwise_kernel", "softmax_warp_forward"], 3, 18000)]
    assert "hold 18.0% of the time" in command("advise", path).out
    assert "No chain" in command("advise", files.kernels(tmp_path / "once", *layer)).out


def test_advice_finds_the_loop_in_a_long_run(tmp_path):
    names = ["Sub", *["Mul", "Add", "Sqrt"] * 4, "MatMul", *["ReduceSum"] * 8]
    assert chains(files.kernels(tmp_path / "run", *((name, 1) for name in names))) == [
        (["Mul", "Add", "Sqrt"], 4, 12000)
    ]


def test_a_clamp_is_elementwise_whatever_its_name_says(tmp_path):
    names = ["aten::mul", "aten::clamp_min", "aten::clamp_max", "aten::add"]
    path = files.kernels(tmp_path / "run", *((name, 1) for name in [*names, "MatMul"] * 2))
    assert chains(path) == [(["mul", "clamp_min", "clamp_max", "add"], 2, 8000)]


def test_advice_uses_the_outermost_operators_of_a_cpu_trace(tmp_path):
    step = [("forward", 0, 50), ("aten::linear", 1, 9), ("aten::copy_", 2, 1), ("aten::relu", 10, 5)]
    step += [("aten::clamp_min", 11, 3), ("aten::view", 16, 1), ("aten::to", 20, 8), ("aten::_to_copy", 21, 6)]
    events = [event("cpu_op", name, 100 * k + start, time) for k in range(2) for name, start, time in step]
    assert chains(files.chrome(tmp_path / "run", events)) == [(["aten::relu", "aten::_to_copy"], 2, 22000)]


def test_only_long_reads_show_progress(capsys):
    progress = ProgressLine("run.json", clock=iter([0, 1, 3, 4]).__next__)
    for done in (1, 2, 3):
        progress(done * 10**8, 4 * 10**8)
    assert capsys.readouterr().err == "Reading run.json: 50% of 400 MB\n"


def test_info(capsys, monkeypatch):
    monkeypatch.setenv("AXFUSE_CACHE_DIR", "/somewhere")
    assert main(["info"]) == 0
    assert "Cache folder: /somewhere" in capsys.readouterr().out
