"""What the CUDA and the Ascend target both do: on the device with `--device`, and otherwise on the CPU."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, check, use_accelerator, whole
from torch import randint, randn


@pytest.fixture(autouse=True, params=["cuda", "ascend"])
def target(request, monkeypatch):
    use_accelerator(request.param, monkeypatch)
    return request.param


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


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
    "transpose": lambda x, y: (x + y).t().contiguous(),
}


@pytest.mark.parametrize("shape", [(64, 256), (131, 77), (67, 5003)], ids=str)
@pytest.mark.parametrize("name", ONE_KERNEL)
def test_common_patterns_are_one_kernel(name, shape, target):
    (kernel,) = check(ONE_KERNEL[name], randn(shape), randn(shape), kernels=1).kernels
    assert {"cuda": "threadIdx", "ascend": "tstore"}[target] in kernel.listing


@pytest.mark.parametrize(
    ("rows", "count", "width"), [(500, 3000, 64), (7, 600_001, 1), (30, 50_000, 12), (333, 1001, 13)]
)
def test_scatter_add_has_its_producer_fused(rows, count, width):
    def program(x, src, dst, weight):
        return torch.zeros_like(x).index_add(0, dst, x[src] * weight[:, None])

    report = check(program, whole(rows, width), *randint(rows, (2, count)), whole(count), exact=True)
    assert any({"index", "mul", "index_add"} <= set(kernel.operators) for kernel in report.kernels)


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize(("rows", "count", "width"), [(300, 2000, 72), (5, 1500, 1)])
def test_deterministic_scatters_keep_the_order_of_the_sources(rows, count, width):
    def program(x, index, each, values):
        return x.index_add(0, index, values), x.index_copy(0, index, values), x.scatter_add(0, each, values)

    inputs = randn(rows, width), randint(rows, (count,)), randint(rows, (count, width)), randn(count, width)
    got = torch.compile(program, backend="axfuse")(*inputs)
    assert_close([t.cpu() for t in got], program(*(t.cpu() for t in inputs)), exact=True)


@pytest.mark.parametrize("shape", [(70_001, 3), (3, 70_001), (1500, 132), (9, 40, 300)], ids=str)
def test_reductions_along_every_axis(shape):
    def program(x):
        along = [(x.sum(axis), x.argmax(axis), x - x.amin(axis, True)) for axis in range(x.dim())]
        return along, x.sum()

    check(program, whole(*shape), exact=True)


def test_unaligned_tensors_and_sizes():
    def program(x):
        return (x * 2).softmax(1), x.t().contiguous(), x.sum(0)

    compiled, pool = torch.compile(program, backend="axfuse", dynamic=True), whole(50_000)
    for start, rows, width in [(0, 128, 256), (1, 128, 256), (0, 127, 255), (2, 12, 6), (0, 4, 9000)]:
        x = pool[start : start + rows * width].view(rows, width)
        assert_close(compiled(x), program(x))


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
