"""The CUDA target: on the GPU with `--device cuda`, and otherwise in the emulation of `tests/cuda`."""

import ctypes
import importlib.metadata
import os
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
from axfuse import _backend, _graph, _targets
from support import BUILD, DTYPES, assert_close, assert_same_run, check, on_gpu, sample
from torch import randint, randn

ROOT = Path(__file__).parents[2]
EMULATOR = os.environ.get("AXFUSE_CUDA_EMULATOR", str(BUILD / "libcuda_emulator.so"))


@pytest.fixture(autouse=True)
def _emulated_without_a_gpu(monkeypatch):
    if not on_gpu():
        monkeypatch.setenv("AXFUSE_CUDA_EMULATOR", EMULATOR)


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def whole(*shape):
    """Sums of these are exact in any order."""
    return randint(-4, 5, shape).float()


def unit_axis_reshapes(x, y):
    rows, width = x.shape
    scaled = (x.reshape(rows, 1, width) * y.reshape(1, rows, width, 1).squeeze((0, 3))[:, None]).sigmoid()
    return scaled.reshape(1, rows, width) / scaled.reshape(rows, width, 1).sum(1, keepdim=True).reshape(rows, 1)


def split_in_48(x, _):
    sizes = [x.numel() // 100 + k % 7 for k in range(47)]
    return torch.split_with_sizes_copy(x.view(-1), [*sizes, x.numel() - sum(sizes)])


ONE_KERNEL = {
    "gather_add": lambda x, y: x.gather(1, (y.abs() * 1000).long() % x.size(1)) + y,
    "add_compare": lambda x, y: x + y >= 0.5,
    "multiply_sum": lambda x, y: (x * y).abs().sum(1),
    "unit_axis_reshapes": unit_axis_reshapes,
    "softmax": lambda x, y: (x + y).softmax(-1),
    "rms_norm": lambda x, y: F.rms_norm(x, x.shape[1:], y[0]),
    "split": split_in_48,
    "pairs": lambda x, y: x.view(-1)[:2000].view(-1, 1, 4).sum(2) / y.view(-1)[:4400].view(-1, 4).amax(1),
    "rows_and_columns": lambda x, y: x[:9, :70].sum(1, True) * y[:9, :70].amax(0),
    "scatter_in_rows": lambda x, y: x[:, :60].scatter_reduce(1, (y[:, :200].abs() * 1000).long() % 60, x, "amax"),
    "transpose": lambda x, y: (x + y).t().contiguous(),
}


@pytest.mark.parametrize("shape", [(64, 256), (131, 77), (67, 5003)], ids=str)
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_common_patterns_are_one_kernel(name, shape):
    (kernel,) = check(ONE_KERNEL[name], randn(shape), randn(shape), kernels=1).kernels
    assert "threadIdx" in kernel.listing


@pytest.mark.parametrize(
    ("rows", "count", "width"), [(500, 3000, 64), (7, 600_001, 1), (30, 50_000, 12), (333, 1001, 13)]
)
def test_scatter_add_has_its_producer_fused(rows, count, width):
    def program(x, src, dst, weight):
        return torch.zeros_like(x).index_add(0, dst, x[src] * weight[:, None])

    report = check(program, whole(rows, width), *randint(rows, (2, count)), whole(count), exact=True)
    assert any({"index", "mul", "index_add"} <= set(kernel.operators) for kernel in report.kernels)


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


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize(("rows", "count", "width"), [(300, 2000, 72), (5, 1500, 1)])
def test_deterministic_scatters_keep_the_order_of_the_sources(rows, count, width):
    def program(x, index, each, values):
        return x.index_add(0, index, values), x.index_copy(0, index, values), x.scatter_add(0, each, values)

    inputs = randn(rows, width), randint(rows, (count,)), randint(rows, (count, width)), randn(count, width)
    got = torch.compile(program, backend="axfuse")(*inputs)
    assert_close([t.cpu() for t in got], program(*(t.cpu() for t in inputs)), exact=True)


@pytest.mark.parametrize("shape", [(70_001, 3), (3, 70_001), (1500, 132), (9, 40, 300)], ids=str)
def test_reductions_and_scans_along_every_axis(shape):
    def program(x):
        along = [(x.sum(axis), x.argmax(axis), x - x.amin(axis, True)) for axis in range(x.dim())]
        return along, x.sum(), [x.cumsum(axis) for axis in range(x.dim()) if x.size(axis) < 4000]

    check(program, whole(*shape), exact=True)


def test_unaligned_tensors_and_sizes_take_a_general_kernel():
    def program(x):
        return (x * 2).softmax(1), x.t().contiguous(), x.sum(0)

    compiled, pool = torch.compile(program, backend="axfuse", dynamic=True), whole(50_000)
    for start, rows, width in [(0, 128, 256), (1, 128, 256), (0, 127, 255), (2, 12, 6), (0, 4, 9000)]:
        x = pool[start : start + rows * width].view(rows, width)
        assert_close(compiled(x), program(x))


def test_code_does_not_grow_with_the_number_of_like_pieces():
    def lines(count):
        sizes = [33 + 2 * k for k in range(count)]
        report = check(lambda x: [p + 1 for p in x.split(sizes, 1)], randn(3, sum(sizes)), kernels=1)
        return len(report.kernels[0].listing.splitlines())

    assert lines(120) <= 2 * lines(12)


def test_an_input_is_written_after_reads_of_its_aliases():
    def program(x):
        bits = x.view(torch.int16).flip(0) + 1
        x.fill_(3)
        return bits

    check(program, randn(256), exact=True, fallbacks=None)


def test_a_scatter_to_few_destinations_keeps_a_negative_zero():
    compiled = torch.compile(lambda x, i, values: x.index_add(0, i, values), backend="axfuse")
    got = compiled(torch.tensor([0, -0.0]), torch.zeros(600_000, dtype=torch.long), torch.ones(600_000))
    assert (got[0], got[1].signbit()) == (600_000, True)


def test_gradients():
    def program(x, gain, labels):
        return F.cross_entropy(F.gelu(F.layer_norm(x, gain.shape, gain)) + F.rms_norm(x, gain.shape, gain), labels)

    inputs = randn(700, 96, requires_grad=True), randn(96, requires_grad=True), randint(96, (700,))
    check(program, *inputs, cancels=True)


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
    ctypes.CDLL(libraries["libnvrtc-builtins.so.13.0"])
    compilers = [_targets.cuda_compiler(None, "", str(libraries["libnvrtc.so.13"]), sm, False) for sm in (80, 90)]
    before = [compiler.compiled_count for compiler in compilers]

    def compile_for_all(graph, options):
        for compiler in compilers:
            with monkeypatch.context() as patch:
                target = _targets.Target(torch.device("cpu"), compiler)
                patch.setattr(_graph, "target_for", lambda *_, chosen=target: chosen)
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
