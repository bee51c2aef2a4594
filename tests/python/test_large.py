"""Kernels large enough to write past the cache."""

import pytest
import torch
import torch.nn.functional as F
from support import assert_same_run, check, whole
from torch import randn

PROGRAMS = {
    "reread": lambda x: (y := x + 1, y - y.amax(-1, keepdim=True)),
    "transposed": lambda x: x.mT.contiguous(),
    "rows_off_the_line": lambda x: x[..., 1:] * x[0, 0, 1:],
    "pieces": lambda x: torch.cat([x[..., 100:] * 2, x[..., :100]], -1),
    "pieces_along_other_axes": lambda x: torch.stack([x, x.mT]),
    "long_pieces": lambda x: torch.cat([x.flatten(1)[:, 3:].relu(), x.flatten(1)[:, 7:1500] + 1], 1),
    "padded": lambda x: F.pad(x, (1, 2, 3, 0)),
    "transposed_sum": lambda x: (x + x.flip(0)).mT.contiguous(),
    "transposed_off_the_line": lambda x: x[:, 1:, 3:].mT.contiguous(),
    "interleaved": lambda x: (torch.stack([x, x + 1, x * 2], -1), torch.stack([x, -x], -1).bfloat16()),
    "narrow_rows_off_the_line": lambda x: torch.stack([(x[..., 1:] + k).bfloat16() for k in range(3)]) * x[0, 0, 1:],
    "narrow_types": lambda x: (x.bfloat16(), x > 0, x.double()),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_streamed_results(name):
    check(PROGRAMS[name], randn(25, 512, 512), exact=True)


@pytest.mark.parametrize("name", PROGRAMS)
def test_symbolic_sizes_cross_the_threshold(name):
    compiled = torch.compile(PROGRAMS[name], backend="axfuse", dynamic=True)
    for shape in [(25, 512, 512), (3, 130, 130), (26, 515, 515)]:
        assert_same_run(compiled, PROGRAMS[name], (randn(shape),), exact=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize(("dtype", "megabytes"), [(torch.float64, 25), (torch.uint8, 37)])
def test_streamed_rows_that_start_inside_cache_lines(dtype, megabytes):
    rows = (megabytes << 20) // (2051 * dtype.itemsize)
    x = torch.randint(100, (rows, 2051), dtype=dtype)
    (kernel,) = check(lambda x: x.roll(700, 1), x, exact=True).kernels
    assert "stream" in kernel.listing


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64], ids=str)
def test_formulas_stream_rows_that_start_inside_cache_lines(dtype, vector_bytes):
    x = randn((25 << 20) // (1001 * dtype.itemsize), 1001).to(dtype)
    report = check(lambda x, y: x * y, x, x[0].clone(), exact=True, options={"vector_bytes": vector_bytes})
    assert "stream" in report.kernels[0].listing


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
@pytest.mark.parametrize("width", [601, 5000])
def test_long_pieces_are_streamed_without_a_copy(width, dtype, vector_bytes):
    def program(x, y):
        return torch.cat([x * 2, x[:, :3], y], 1)

    x, y = randn(2, (13 << 20) // (width * dtype.itemsize), width).to(dtype).unbind()
    (kernel,) = check(program, x.clone(), y.clone(), exact=True, options={"vector_bytes": vector_bytes}).kernels
    assert kernel.listing.count("streams if") == 2
    assert "scratch" not in kernel.listing


@pytest.mark.cpu_only
@pytest.mark.parametrize("width", [7, 50, 197])
def test_short_rows_off_the_line_are_streamed_by_a_copy(width):
    x = randn((37 << 20) // (4 * width), width)
    (kernel,) = check(lambda x, y: x * y, x, x[0].clone(), exact=True).kernels
    assert "scratch" in kernel.listing
    assert "prefetch" in kernel.listing


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("shape", "axis"), [((9001, 20), 0), ((3001, 200), 0), ((1003, 777), 1), ((7, 300, 65), 1)])
def test_running_sums_are_stored_in_their_own_type(shape, axis, dynamic):
    (kernel,) = check(lambda x: x.cumsum(axis), whole(*shape), exact=True, dynamic=dynamic).kernels
    assert "store.float64" not in kernel.listing


def test_a_running_sum_that_is_updated_or_written_back():
    def program(x, y):
        total = x.cumsum(0)
        total[3:9] = 0
        y.copy_(y.cumsum(1))
        return total, x.double().cumsum(1).float() + y

    check(program, whole(300, 200), whole(300, 200), exact=True)


def test_two_streamed_results_whose_rows_start_at_different_places_in_their_lines():
    check(lambda x: (y := x * 2, y.transpose(0, 1).contiguous()), randn(24, 256, 1001), exact=True)


def test_a_streamed_result_of_one_element_for_each_tile():
    def program(x, centres):
        return (x[:, None] - centres).square().sum(2).amin(1) + 1

    x, centres = whole(2_250_000, 8), whole(512, 8)
    assert torch.equal(torch.compile(program, backend="axfuse")(x, centres)[::1009], program(x[::1009], centres))
