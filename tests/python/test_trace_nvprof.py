"""The stand-ins for PyTorch's nvprof functions, and PyTorch's own beside them."""

import json

import axfuse.trace as ours
import pytest
import torch
import trace_files as files
from torch.autograd import profiler as theirs
from torch.autograd.profiler_util import EventList, FunctionEvent


@pytest.fixture(params=["fresh", "after fused kernels"])
def _state(request):
    if request.param != "fresh":
        x = torch.randn(8, 8)
        torch.testing.assert_close(torch.compile(lambda x: (x + 1).relu(), backend="axfuse")(x), (x + 1).relu())


@pytest.mark.usefixtures("_state")
@pytest.mark.parametrize("kernels", [True, False])
def test_minimal_database(kernels, tmp_path):
    path = str(files.minimal_nvprof(tmp_path / "run", kernels))
    trace = ours.load(path)
    assert [one.duration_ns for one in trace.host_ranges + trace.kernels] == [4000, 3000] + [100, 300] * kernels

    for read in (ours.parse_nvprof_trace, ours.load_nvprof):
        add, mm = events = read(path)
        assert all(isinstance(one, FunctionEvent) for one in events)
        assert [(one.id, one.name, one.time_range.start, one.cpu_time) for one in events] == [
            (1, "aten::add", 1.0, 4.0),
            (2, "aten::mm", 6.0, 3.0),
        ]
        assert add.kernels + mm.kernels == [("add_kernel", 0, 0.1), ("matmul(float*, int)", 0, 0.3)] * kernels
    assert isinstance(events, EventList)
    for table in (events.table(), events.key_averages().table(sort_by="self_device_time_total")):
        assert "Self CPU time total: 7.000us" in table
        assert ("Self CUDA time total: 0.400us" in table) == kernels

    for read in (theirs.parse_nvprof_trace, theirs.load_nvprof):
        add, mm = read(path)
        assert (add.cpu_time, mm.cpu_time) == (4000.0, 3000.0)
        assert [kernel.duration for kernel in add.kernels + mm.kernels] == [100, 300] * kernels


@pytest.mark.usefixtures("_state")
@pytest.mark.parametrize("module", [ours, theirs])
def test_a_repeated_key_is_an_error(module, tmp_path):
    unique = module.EnforceUnique()
    unique.see(1, 2)
    unique.see(2, 1)
    with pytest.raises(RuntimeError, match=r"duplicate key: \(1, 2\)"):
        unique.see(1, 2)
    for repeat in ((2, 1, 7000), (2, 0, 9500)):
        with pytest.raises(RuntimeError, match=r"duplicate key: \D*2"):
            module.parse_nvprof_trace(str(files.minimal_nvprof(tmp_path / str(repeat), markers=[repeat])))


def test_each_kernel_counts_once(tmp_path):
    with pytest.warns(UserWarning, match="without a partner: 3"):
        events = ours.load_nvprof(files.nvprof(tmp_path / "run"))
    assert [(one.name, len(one.kernels)) for one in events] == [("outer", 2), ("inner", 1), ("worker", 1), ("gemm", 1)]
    outer = events.key_averages()[0]
    assert (outer.self_device_time_total, outer.device_time_total) == pytest.approx((0.320, 0.321))
    assert (outer.self_cpu_time_total, outer.cpu_time_total) == pytest.approx((0.6, 1.0))
    assert "Self CUDA time total: 54.321us" in events.table()
    events.export_chrome_trace(tmp_path / "chrome.json")
    assert json.loads((tmp_path / "chrome.json").read_text())[0]["name"] == "outer"


def test_a_file_without_markers_has_its_kernels(tmp_path):
    path = files.database(
        tmp_path / "run",
        StringTable=["_id_ value", (1, "gemm")],
        CUPTI_ACTIVITY_KIND_KERNEL=["start end name", (5, 2005, 1)],
    )
    assert [one.kernels for one in ours.parse_nvprof_trace(path)] == [[("gemm", 0, 2.0)]]
