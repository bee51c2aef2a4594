"""`axfuse.profile`."""

import csv
import types

import axfuse
import pytest
import torch
import trace_files as files
from axfuse import _trace

pytestmark = pytest.mark.cpu_only


def gather_add(x, indices, y):
    return torch.gather(x, 1, indices) + y


def test_a_recording_describes_each_kernel(tmp_path):
    inputs = torch.randn(16, 10), torch.randint(10, (16, 5)), torch.randn(16, 5)
    fused = torch.compile(gather_add, backend="axfuse")
    with axfuse.profile(tmp_path / "out", wait=1, warmup=1, active=3) as run:
        for _ in range(7):
            fused(*inputs)
            run.step()
    names = {"trace_view.json", "kernel_details.csv", "op_statistic.csv", "report.html"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == names

    for trace in (run.trace, *(axfuse.trace.load(tmp_path / "out" / name) for name in ("", "kernel_details.csv"))):
        first, _, _ = trace.kernels
        assert (first.core, first.operators) == ("fused", "gather;add")
        assert first.locations == f"test_profile.py:{gather_add.__code__.co_firstlineno + 1}"
        reads = sorted(zip(first.input_types.split(";"), first.input_shapes.split(";"), strict=True))
        assert reads == [("float32", "16,10"), ("float32", "16,5"), ("int64", "16,5")]
        assert (first.output_shapes, first.bytes) == ("16,5", 16 * 5 * (4 + 8 + 4 + 4))
        assert first.operations > 0
        assert first.bound == "overhead"
    with (tmp_path / "out" / "op_statistic.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["Name"], row["Count"], row["Bound"]) == (first.name, "3", "overhead")


def test_fallbacks_and_eager_operators_stand_beside_the_kernels(tmp_path):
    fused = torch.compile(lambda x: (torch.sort(x)[0] * 2).exp(), backend="axfuse", dynamic=True)
    small, large = torch.randn(4, 8, requires_grad=True), torch.randn(6, 8, requires_grad=True)
    fused(small).sum().backward()
    with axfuse.profile(tmp_path, warmup=1) as run:
        fused(large)
        run.step()
        fused(small)
        fused(large).view(-1).sum()
    kernels = run.trace.kernels
    assert [k.core for k in kernels] == ["fallback", "fused", "fallback", "fused", "eager"]
    assert [k.name for k in kernels[::2]] == ["aten::sort", "aten::sort", "aten::sum"]
    assert [k.output_shapes for k in kernels[1::2]] == ["4,8", "6,8"]


def test_an_error_in_the_block_passes_and_the_files_are_written(tmp_path):
    def fail():
        with axfuse.profile(tmp_path):
            torch.ones(3)
            with axfuse.profile(tmp_path / "inner"):
                pass

    with pytest.raises(RuntimeError, match="already recording"):
        fail()
    assert [k.name for k in axfuse.trace.load(tmp_path).kernels] == ["aten::ones"]


def test_an_annotation_may_hold_quotes(tmp_path):
    with axfuse.profile(tmp_path) as run, torch.profiler.record_function('5" layer, {"a": 1}'):
        pass
    # From 2.14, PyTorch writes apostrophes in their place.
    assert '5" layer, {"a": 1}' in [one.name.replace("'", '"') for one in run.trace.host_ranges]


def test_too_few_steps(tmp_path):
    with pytest.warns(UserWarning, match="take 3 calls of step"), axfuse.profile(tmp_path, wait=1, warmup=2) as run:
        run.step()
    with pytest.raises(RuntimeError, match="no active step"):
        _ = run.trace
    with pytest.raises(ValueError, match="active is 0"):
        axfuse.profile(tmp_path, active=0)


def recording(path, events, launches):
    """On a machine that copies 10 GB/s from memory and 40 GB/s from its cache, and does 10 G operations a second."""
    blank = {"thread": 1, "operators": ["add"], "locations": [], "reads": [], "writes": []}
    log = [
        types.SimpleNamespace(name="autofused_add", bytes=moved, operations=done, **blank) for moved, done in launches
    ]
    return _trace.load_recording(files.chrome(path, events), log, {10**4: 40e9, 10**6: 10e9}, 10e9).kernels()


def test_shares_and_verdicts(tmp_path):
    cases = [(1000, 8e6, 1e6), (1000, 1e6, 9e6), (10, 1e4, 1e4), (10, 1e5, 0), (1000, 1e6, 0)]
    events = [files.event("cpu_op", "autofused_add", 2000 * k, time) for k, (time, _, _) in enumerate(cases)]
    kernels = recording(tmp_path / "run", events, [case[1:] for case in cases])
    assert [k.memory_share for k in kernels] == pytest.approx([0.8, 0.1, 0.025, 0.4, 0.1])
    assert [k.compute_share for k in kernels] == pytest.approx([0.1, 0.9, 0.1, 0, 0])
    assert [k.bound for k in kernels] == ["memory", "compute", "overhead", "memory", "memory"]


def test_an_operator_that_launches_a_fused_kernel_is_not_counted_too(tmp_path):
    events = [files.event("cpu_op", "aten::scatter_add", 0, 10), files.event("cpu_op", "autofused_add", 1, 5)]
    assert [k.name for k in recording(tmp_path / "run", events, [(8, 1)])] == ["autofused_add"]


def test_a_device_kernel_takes_its_launchs_details_but_not_the_hosts_peaks(tmp_path):
    events = [
        files.event("cpu_op", "autofused_add", 0, 10),
        files.event("cuda_driver", "cuLaunchKernel", 1, 1, correlation=1),
        files.event("kernel", "on_device", 20, 1, pid=0, correlation=1),
    ]
    assert [(k.name, k.bytes, k.bound) for k in recording(tmp_path / "run", events, [(8, 1)])] == [
        ("on_device", 8, None)
    ]
