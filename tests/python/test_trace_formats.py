"""Each reader gives the right events and links."""

import gzip
import json
from pathlib import Path

import pytest
import trace_files as files
from axfuse.trace import load
from trace_files import EPOCH, event

SHARED = Path(__file__).parents[3] / "shared" / "traces"
EXPECTED = json.loads((SHARED / "expected.json").read_text()) if SHARED.exists() else {}


def links(trace):
    return [(k.name, k.duration_ns, k.call and k.call.name, k.host_range and k.host_range.name) for k in trace.kernels]


def assert_survives_conversion(trace, path):
    def facts(run):
        lists = (run.kernels, run.host_ranges, run.calls, run.other_events)
        times = [sorted((one.start_ns, one.duration_ns, one.name) for one in events) for events in lists]
        work = sorted(str((k.input_shapes, k.bytes, k.counters, k.bound, k.rank)) for k in run.kernels)
        return times, work, sorted(links(run), key=str)

    trace.save_perfetto(path)
    assert json.loads(path.read_text())["traceEvents"]
    assert facts(load(path)) == facts(trace)


@pytest.mark.parametrize("name", EXPECTED)
def test_public_traces(name, tmp_path):
    trace, expected = load(SHARED / name), EXPECTED[name]
    summary = trace.summary()
    for figure in ("kernel_count", "kernel_total_ns", "host_range_count"):
        assert summary[figure] == expected[figure]
    if top := expected["top_kernel"]:
        assert summary["kernels"][0]["name"].startswith(top.get("demangled_prefix", top["name_prefix"]))
        assert (summary["kernels"][0]["count"], summary["kernels"][0]["total_ns"]) == (top["count"], top["total_ns"])
    assert_survives_conversion(trace, tmp_path / "converted.json")


@pytest.mark.parametrize("write", files.EVERY_FORMAT)
def test_conversion_keeps_events_and_links(write, tmp_path):
    trace = load(write(tmp_path / "trace"))
    assert_survives_conversion(trace, tmp_path / "converted.json")
    trace.save_kernel_details(tmp_path / "kernels.csv")
    again = load(tmp_path / "kernels.csv")
    for new, old in zip(again.kernels, trace.kernels, strict=True):
        for fact in ("name", "start_ns", "duration_ns", "input_shapes", "bytes", "bound"):
            assert getattr(new, fact) == getattr(old, fact)
        assert new.counters.items() >= old.counters.items()


def test_nvprof(tmp_path):
    trace = load(files.nvprof(tmp_path / "run.json"))
    assert trace.format == "nvprof"
    assert links(trace) == [
        ("void fill<float>(float*)", 1, "cudaLaunch", "inner"),
        ("gemm", 20, "cudaLaunchCooperativeKernelMultiDevice", "outer"),
        ("gemm", 300, "cudaLaunchCooperativeKernelMultiDevice", "outer"),
        ("gemm", 4000, "cuLaunchKernel", "worker"),
        ("gemm", 50000, None, None),
    ]
    assert [(one.name, one.start_ns - EPOCH) for one in trace.host_ranges] == [
        ("outer", 0),
        ("inner", 100),
        ("worker", 150),
    ]
    assert trace.unpaired_markers == 3
    assert [one.name for one in trace.other_events] == ["Memcpy DtoH"]
    assert trace.summary()["busy_ns"] == 1 + 301 + 4000 + 50000
    assert {one["name"]: one["self_ns"] for one in trace.summary()["host_ranges"]} == {
        "outer": 600,
        "inner": 400,
        "worker": 300,
    }


def test_nsight(tmp_path):
    trace = load(files.nsight(tmp_path / "run"))
    assert links(trace) == [
        ("saxpy(float *)", 30, "cudaLaunchKernel", "forward"),
        ("saxpy(float *)", 40, "cudaLaunchKernel", "backward"),
    ]
    assert trace.unpaired_markers == 1
    assert "CUDA graphs" in trace.notes[0]
    assert load(files.nsight(tmp_path / "bare", ranges=False)).host_ranges == []


def test_kineto(tmp_path):
    path = files.kineto(tmp_path / "run")
    path.write_bytes(gzip.compress(path.read_bytes()))
    trace = load(path)
    assert trace.format == "Kineto"
    assert links(trace) == [
        ("sgemm", 2250, "cudaLaunchKernel", "aten::mm"),
        ("triton_poi_fused", 1000, "cuLaunchKernel", "step"),
    ]
    product = trace.kernels[0]
    assert (product.start_ns, product.process, product.rank) == (EPOCH + 50500, "GPU 0", 5)
    assert (product.input_shapes, product.bytes, product.operations) == ("8,4;4,2", 4 * (32 + 8 + 16), 8 * 4 * 2)


def test_old_kineto(tmp_path):
    events = [
        event("Operator", "aten::add", 1, 9, pid=24572, tid="24572"),
        event("Runtime", "cudaLaunchKernel", 2, 1, pid="24572", tid=24572, correlation=4),
        event("Kernel", "_Z3addv", 5, 1, pid=0, tid="stream 7", correlation=4),
    ]
    assert links(load(files.chrome(tmp_path / "run", events))) == [("add()", 1000, "cudaLaunchKernel", "aten::add")]


def test_unfinished_chrome_events_are_counted(tmp_path):
    marks = [("E", 0), ("B", 1), ("B", 2), ("E", 5), ("X", 6)]
    events = [{"ph": phase, "cat": "cpu_op", "name": f"at {time}", "ts": time} for phase, time in marks]
    trace = load(files.chrome(tmp_path / "run", [*events, event("kernel", "lost", 7, -1)]))
    assert [(one.name, one.duration_ns) for one in trace.host_ranges] == [("at 2", 3000)]
    assert (trace.unpaired_markers, trace.kernels) == (3, [])
    assert trace.notes == ["Left out events that end before they start: 1"]


def test_ascend_timeline(tmp_path):
    trace = load(files.ascend_timeline(tmp_path / "run"))
    assert links(trace) == [("aclnnAdd_Add", 188148, "AscendCL@aclnnAdd", "aten::add")]
    assert trace.kernels[0].start_ns == 1704161511422904204


def test_ascend_database(tmp_path):
    trace = load(files.ascend_database(tmp_path / "run"))
    assert links(trace) == [("aclnnAdd_Add", 250, "launch", "aten::add")]
    (kernel,) = trace.kernels
    assert (kernel.counters, kernel.bound) == ({"aiv_mte2_ratio": 0.875, "aiv_vec_ratio": 0.25}, "memory")
    assert (kernel.input_shapes, kernel.bytes, kernel.rank) == ("4,8;4,8", 3 * 32 * 2, 3)
    assert [one.start_ns for one in trace.host_ranges] == [EPOCH]


@pytest.mark.parametrize("write", [files.kernel_details, files.op_summary])
def test_ascend_tables(write, tmp_path):
    product, broadcast, cast = load(write(tmp_path / "run")).kernels
    assert (product.start_ns, product.duration_ns, product.bound) == (1736413971558972912, 185504, "compute")
    assert (product.type, product.core, product.input_shapes, product.operations) == (
        "MatMul",
        "AI_CORE",
        "16,32;32,8",
        4096,
    )
    assert (broadcast.duration_ns, broadcast.counters, broadcast.bound, broadcast.input_shapes) == (
        1308680,
        {},
        None,
        "",
    )
    assert (cast.duration_ns, cast.memory_share, cast.bound) == (1000, 0.5, "memory")


def test_a_folder_of_ranks_is_one_run(tmp_path):
    for rank in (10, 2):
        files.kernels(
            tmp_path / f"rank{rank}.json", ("shared", rank), (f"only {rank}", 1), distributedInfo={"rank": rank}
        )
    (tmp_path / "rank2.json.gz").write_bytes(gzip.compress((tmp_path / "rank2.json").read_bytes()))
    (tmp_path / "config.json").write_text('{"layers": [1, 2]}')
    (tmp_path / "log.txt").write_text("duration: " + "1," * 10**5)
    trace = load(tmp_path)
    assert [(k.name, k.rank) for k in trace.kernels] == [("shared", 2), ("only 2", 2), ("shared", 10), ("only 10", 10)]
    assert [rank["kernel_total_ns"] for rank in trace.summary()["ranks"]] == [3000, 11000]
    assert trace.summary()["busy_ns"] == 11000
    assert trace.notes[0].endswith("config.json, log.txt, rank2.json.gz")
    assert_survives_conversion(trace, tmp_path / "merged.json")
    assert len(load(tmp_path).kernels) == 4


def test_a_converted_copy_does_not_count_twice(tmp_path):
    trace = load(files.kernels(tmp_path / ".recorded", ("only", 1)))
    for name in ("copy.perfetto.json", "trace_view.json"):
        trace.save_perfetto(tmp_path / name)
        assert len(load(tmp_path).kernels) == 1


def test_ranks_keep_their_links_and_share_a_clock(tmp_path):
    files.nsight(tmp_path / "a", session_start=EPOCH)
    files.nsight(tmp_path / "b", session_start=EPOCH + 7)
    found = [(k.rank, k.start_ns - EPOCH, k.call.rank, k.host_range.rank) for k in load(tmp_path).kernels]
    assert found == [(0, 100, 0, 0), (0, 200, 0, 0), (1, 107, 1, 1), (1, 207, 1, 1)]


def test_a_run_in_several_formats_counts_once(tmp_path):
    for rank in range(2):
        output = tmp_path / f"rank{rank}_ascend_pt" / "ASCEND_PROFILER_OUTPUT"
        raw = output.parent / "PROF_000001" / "mindstudio_profiler_output"
        for folder in (output, raw):
            folder.mkdir(parents=True)
            files.ascend_timeline(folder / "trace_view.json")
            (folder / "kernel_details.csv").write_text(files.KERNEL_DETAILS.replace("Cast7", "aclnnAdd_Add"))
        (output.parent / "profiler_info.json").write_text('{"rank_id": 0}')
    found = [(k.rank, k.host_range.name, k.input_shapes, k.memory_share) for k in load(tmp_path).kernels]
    assert found == [(0, "aten::add", "64", 0.5), (1, "aten::add", "64", 0.5)]
