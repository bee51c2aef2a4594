"""The CUDA target: on the GPU with `--device cuda`, and otherwise in the emulation of `tests/cuda`."""

import ctypes
import importlib.metadata
import math
import runpy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import axfuse
import fuzz
import pytest
import torch
import torch.nn.functional as F
from axfuse import _backend, _graph, _preparation, _targets
from support import DTYPES, assert_close, assert_same_run, check, on_gpu, sample, use_accelerator, whole
from torch import randint, randn

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def _for_cuda(monkeypatch):
    use_accelerator("cuda", monkeypatch)


def test_a_scatter_within_rows_is_one_kernel():
    def program(x, y):
        return x[:, :60].scatter_reduce(1, (y[:, :200].abs() * 1000).long() % 60, x, "amax")

    check(program, randn(67, 5003), randn(67, 5003), kernels=1)


@pytest.mark.parametrize("shape", [(70_001, 3), (1500, 132), (9, 40, 300)], ids=str)
def test_scans_along_every_axis(shape):
    check(lambda x: [x.cumsum(axis) for axis in range(x.dim()) if x.size(axis) < 4000], whole(*shape), exact=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_atomics_of_every_type(dtype):
    def program(base, index, source):
        return [base.scatter_reduce(0, index, source, name) for name in ("sum", "amax", "amin")]

    base, source = (whole(n, 3).to(dtype) if dtype.is_floating_point else sample(dtype, n, 3) for n in (2001, 9000))
    if dtype.is_floating_point:
        base[:9, 0], base[:9, 1], source[:9, 0], source[:9, 1] = torch.nan, -torch.nan, torch.nan, -torch.nan
    index = randint(2001, (9000, 3))
    want = program(base.cpu(), index.cpu(), source.cpu())
    assert_close([t.cpu() for t in torch.compile(program, backend="axfuse")(base, index, source)], want, exact=True)


def test_code_does_not_grow_with_the_number_of_like_pieces():
    def lines(count):
        sizes = [33 + 2 * k for k in range(count)]
        report = check(lambda x: [p + 1 for p in x.split(sizes, 1)], randn(3, sum(sizes)), kernels=1)
        return len(report.kernels[0].listing.splitlines())

    assert lines(120) <= 2 * lines(12)


AMONG_BORDERS = {
    "padded_stencil": lambda x: (y := F.pad(x * 2, (1, 2, 3, 0), value=-7))[:, 3:, 1:] - y[:, :-3, :-1],
    "rolled_stencil": lambda x: x.roll(1, 1) + x.roll(-3, 2) - x.roll((2, 5), (0, 2)) * x,
    "pooled": lambda x: F.max_pool2d(x, 3, 2, 1) + F.avg_pool2d(x, 3, 2, 1, divisor_override=4),
    "slice_among_zeros": lambda x: torch.zeros_like(x).slice_scatter(x[:, 2:-1], 1, 1, -2) + x,
    "strided_slice_among_ones": lambda x: torch.ones_like(x).slice_scatter(x[..., 1::3], 2, 1, None, 3) * x,
    "row_among_zeros": lambda x: torch.zeros_like(x).select_scatter(x[:, 0], 1, 4) - x,
}


@pytest.mark.parametrize("name", AMONG_BORDERS)
def test_values_among_borders_are_read_where_they_are(name):
    (kernel,) = check(AMONG_BORDERS[name], whole(5, 70, 131), exact=True).kernels
    assert kernel.listing.count("INLINE void part") == 1
    assert "__sync" not in kernel.listing


@pytest.mark.parametrize("name", AMONG_BORDERS)
def test_borders_with_symbolic_sizes_and_gradients(name):
    compiled = torch.compile(AMONG_BORDERS[name], backend="axfuse", dynamic=True)
    for shape in [(3, 24, 40), (2, 7, 9)]:
        x = torch.randperm(math.prod(shape)).view(shape).float()
        assert_same_run(compiled, AMONG_BORDERS[name], (x.requires_grad_(),))


@pytest.mark.parametrize(
    ("program", "kernels"),
    [
        (lambda x: (x - x.amax(0)) * (x.sum(0) + x.square().sum(0)).exp2().clamp(max=2), 3),
        (lambda x: x.sum() * x.amax() + x[:, 1:].amin(), 2),
    ],
    ids=["columns", "all"],
)
def test_partial_results_are_merged_where_they_are_used(program, kernels):
    check(program, whole(9000, 50), kernels=kernels)


def test_a_scatter_checks_its_indices_as_it_reads_them():
    def program(x, source, target):
        return torch.zeros_like(x).index_add(0, target, x[source])

    fill, scatter = check(program, whole(20_000, 3), *randint(20_000, (2, 30_000)), exact=True).kernels
    assert (fill.listing.count("fail("), scatter.listing.count("fail(")) == (0, 2)


@pytest.mark.parametrize("use", ["x[index][:1] * 2", "x[index][::2].sum(0)", "x[index][:, :0].sum()"])
def test_a_bad_index_is_found_where_no_kernel_reads_it(use):
    script = (
        "import sys, torch\n"
        "x, index = torch.zeros(50, 8, device=sys.argv[1]), torch.tensor([3, 50, 7], device=sys.argv[1])\n"
        f"torch.compile(lambda x, index: {use}, backend='axfuse')(x, index).cpu()\n"
    )
    command = [sys.executable, "-c", script, str(torch.get_default_device())]
    assert "index 50 is out of bounds" in subprocess.run(command, capture_output=True, text=True).stdout


def test_a_bad_index_is_reported_with_its_line(tmp_path):
    script = tmp_path / '100% "é\\ ??.py'
    script.write_text(
        "import sys, torch\n"
        "x, index = torch.zeros(50, 8, device=sys.argv[1]), torch.tensor([3, 2**40, 7], device=sys.argv[1])\n"
        "torch.compile(lambda x, index: x.index_add(0, index, x[:3]), backend='axfuse')(x, index).cpu()\n"
    )
    result = subprocess.run([sys.executable, script, str(torch.get_default_device())], capture_output=True, text=True)
    assert f"index {2**40} is out of bounds for dimension 0 with size 50 ({script.name}:3)" in result.stdout
    assert "device-side assert triggered" in result.stderr


def test_random_programs():
    assert not list(filter(None, map(fuzz.failure_of, range(1000, 1040))))


def test_known_faults():
    options = ["--device", "cuda", "--jobs", "8"] if on_gpu() else []
    command = [sys.executable, ROOT / "bench/agree.py", "--only", "^(?!raises_)", *options]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout.endswith("49 passed, 0 failed\n"), result.stdout


@pytest.mark.cpu_only
@pytest.mark.parametrize(("file", "table"), [("faults.py", "CASES"), ("blocks.py", "WORKLOADS")])
def test_nvrtc_compiles_for_both_architectures(file, table, monkeypatch):
    libraries = {path.name: path.locate() for path in importlib.metadata.files("nvidia-cuda-nvrtc")}
    ctypes.CDLL(next(path for name, path in libraries.items() if name.startswith("libnvrtc-builtins.so.")))
    compilers = [_targets.cuda_compiler(None, "", str(libraries["libnvrtc.so.13"]), sm, False) for sm in (80, 90)]
    before = [compiler.compiled_count for compiler in compilers]

    def compile_for_all(graph, options):
        for compiler in compilers:
            with monkeypatch.context() as patch:
                target = _targets.Target(torch.device("cpu"), compiler)
                patch.setattr(_preparation, "target_for", lambda *_, chosen=target: chosen)
                _graph.compile_graph(graph, options)
        return _graph.compile_graph(graph, _targets.Options(target="cpu"))

    monkeypatch.setattr(_backend, "compile_graph", compile_for_all)
    monkeypatch.syspath_prepend(ROOT / "bench")
    cases = runpy.run_path(ROOT / "bench" / file)[table]
    for name, build in cases.items():
        program, inputs = build()
        if name.startswith("raises_"):
            with pytest.raises((IndexError, RuntimeError), match=r"\(faults.py:\d+\)$"):
                axfuse.explain(program, *inputs)
        else:
            axfuse.explain(program, *inputs)
    assert all(compiler.compiled_count - old >= len(cases) for compiler, old in zip(compilers, before, strict=True))


class TestOnTheDevice:
    @pytest.fixture(autouse=True)
    def _needs_a_gpu(self):
        if not on_gpu():
            pytest.skip("it needs `--device cuda`")

    @staticmethod
    def program(x, index):
        return torch.zeros_like(x).index_add(0, index, x - x.amax(0)).relu() + x.sum()

    def test_kernels_run_on_the_current_stream(self):
        compiled, x, index = torch.compile(self.program, backend="axfuse"), whole(9000, 64), randint(9000, (9000,))
        want, late = compiled(x, index), torch.zeros_like(x)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(200_000_000)
            got = compiled(late.copy_(x), index)
        torch.cuda.synchronize()
        assert_close(got, want, exact=True)

    @pytest.mark.parametrize("start", [0, 1])
    def test_a_cuda_graph_replays_after_the_function_is_dropped(self, start):
        pool, index = whole(9000 * 64 + 1), randint(9000, (9000,))
        compiled, graph = torch.compile(self.program, backend="axfuse"), torch.cuda.CUDAGraph()
        compiled(whole(9000, 64), index)
        x = pool[start : start + 9000 * 64].view(9000, 64)
        with torch.cuda.graph(graph):
            got = compiled(x, index)
        del compiled
        torch.compiler.reset()
        for _ in range(3):
            x.copy_(whole(9000, 64))
            graph.replay()
            assert_close(got, self.program(x, index), exact=True)

    def test_threads_that_have_not_used_cuda(self):
        inputs = [(whole(900, 64), randint(900, (900,))) for _ in range(8)]
        compiled = torch.compile(self.program, backend="axfuse")
        with ThreadPoolExecutor(4) as pool:
            got = list(pool.map(compiled, *zip(*inputs, strict=True)))
        assert_close(got, [self.program(*pair) for pair in inputs], exact=True)

    def test_intermediate_values_go_back_to_the_allocator(self):
        compiled, x, index = torch.compile(self.program, backend="axfuse"), whole(9000, 64), randint(9000, (9000,))
        compiled(x, index)
        before = torch.cuda.memory_allocated()
        compiled(x, index)
        assert torch.cuda.memory_allocated() == before

    @pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
    def test_numbers_in_cpu_tensors_fuse(self, dtype):
        def program(x, scale, shift):
            return (x * scale + shift) / scale

        compiled, x = torch.compile(program, backend="axfuse"), sample(dtype, 1000)
        for numbers in [(0.1, 3), (-1e30, -(2**40))]:
            inputs = x, *(torch.tensor(number, device="cpu") for number in numbers)
            assert_close(compiled(*inputs), program(*inputs), exact=True)
        report = axfuse.explain(program, *inputs)
        assert (len(report.kernels), report.fallbacks) == (1, [])

    def test_tensors_that_move_between_devices(self):
        assert_same_run(
            torch.compile(moved := lambda x: ((x * 2).cpu() + 1).cuda() * x, backend="axfuse"), moved, (randn(9),)
        )

    def test_a_zero_divisor_that_is_masked_out_does_not_stop_the_device(self):
        check(lambda a, b: torch.where(b != 0, a // b, 0), torch.arange(40), torch.arange(40) % 3, exact=True)

    def test_the_cpu_target_leaves_gpu_tensors_to_pytorch(self):
        with torch.profiler.profile() as profile:
            torch.compile(lambda x: x.sin() + 1, backend="axfuse", options={"target": "cpu"})(randn(9))
        assert not [event for event in profile.events() if event.name.startswith("autofused")]
