"""Gathers, scatters, splits and cats."""

import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DTYPES, assert_close, check, on_gpu, sample
from torch import randint, randn

REDUCTIONS = ("sum", "prod", "mean", "amax", "amin")
DISTRIBUTIONS = {
    "random": lambda bins, count: randint(bins, (count,)),
    "sorted": lambda bins, count: randint(bins, (count,)).sort().values,
    "skewed": lambda bins, count: (torch.rand(count) ** 8 * bins).long(),
    "equal": lambda bins, count: torch.full((count,), bins // 2),
}


def whole(*shape):
    """Sums of these are exact in any order."""
    return randint(-4, 5, shape).float()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_reduction_in_every_type(dtype):
    if dtype is torch.bool and on_gpu():
        pytest.skip("eager mode has no such kernel")
    reductions = [name for name in REDUCTIONS if name != "mean" or dtype is not torch.bool]

    def program(base, index, source):
        return [
            base.scatter_reduce(1, index, source, name, include_self=own)
            for name in reductions
            for own in (True, False)
        ]

    source = sample(dtype, 5, 12, 20)
    if dtype.is_floating_point:
        source[1, 2, 3] = torch.nan
    check(program, sample(dtype, 4, 7, 19), randint(6, (3, 9, 19)), source)


@pytest.mark.filterwarnings("ignore:index_reduce")
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_slices_along_any_axis(axis):
    def program(x, index, source):
        reduced = [x.index_reduce(axis, index, source, name, include_self=False) for name in REDUCTIONS[1:]]
        unique = index.new_tensor([4, 0, 2])
        written = x.index_copy(axis, unique, source.narrow(axis, 0, 3)), x.index_fill(axis, unique - 3, 2)
        return reduced, written, x.index_add(axis, index, source, alpha=2), x.index_select(axis, index.int())

    check(program, whole(6, 6, 6), randint(5, (9,)), whole(6, 6, 9).movedim(2, axis), exact=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64], ids=str)
def test_extremes_of_many_sources_for_few_elements(dtype):
    def program(x, index, source):
        return [x.index_reduce(0, index, source, name, include_self=name == "amin") for name in ("amin", "amax")]

    source = (randn(70_000) * 99).index_fill(0, torch.tensor(5), torch.nan if dtype.is_floating_point else 1)
    check(program, whole(3000).to(dtype), randint(2900, (70_000,)), source.to(dtype), exact=True)


def test_advanced_indexing():
    def program(x, i, j, values):
        reads = x[i, :, j], x[:, i, j], x[i[:, 0]], x[..., j], x[i, 2]
        return reads, x.index_put((i, j), values, accumulate=True), x.index_put((x > 0,), x.new_tensor(5.0))

    check(program, whole(5, 6, 7), randint(-5, 5, (4, 1)), randint(-6, 6, (3,)), whole(3, 7), exact=True)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.parametrize(
    ("bins", "count", "width"),
    [(3, 90_000, 1), (2_000_000, 90_000, 1), (9000, 40_000, 5), (9000, 20_000, 70), (300, 900, 1024)],
)
def test_gather_scale_scatter_is_one_pass(distribution, bins, count, width):
    def program(x, src, dst, weight):
        return torch.zeros_like(x).index_add(0, dst, x[src] * weight[:, None]).relu()

    torch.set_num_threads(5)
    inputs = whole(bins, width), randint(bins, (count,)), DISTRIBUTIONS[distribution](bins, count), whole(count)
    report = check(program, *inputs, exact=True)
    assert any({"index", "mul", "index_add"} <= set(kernel.operators) for kernel in report.kernels)


@pytest.mark.cpu_only
def test_a_routed_scatter_adds_in_eager_order():
    check(
        lambda x, dst, v: x.index_add(0, dst, v),
        randn(20_000, 40),
        randint(20_000, (100_000,)),
        randn(100_000, 40),
        exact=True,
    )


def test_a_scatter_into_copies_keeps_negative_zeros():
    compiled = torch.compile(lambda x, i, values: x.index_add(0, i, values), backend="axfuse")
    got = compiled(-torch.zeros(20), torch.zeros(600_000, dtype=torch.long), torch.ones(600_000))
    assert (got[0], got[1:].signbit().all()) == (600_000, True)


def test_gradients_of_indexing():
    def program(table, x, ids, columns):
        embedded = F.embedding(ids, table, padding_idx=3), F.embedding(ids, table, scale_grad_by_freq=True)
        return (
            embedded,
            x[ids - 20],
            x.gather(1, columns),
            x.index_select(1, columns[0]),
            x[2:9:3],
            x[:, 4],
            x.roll(2, 0),
        )

    inputs = (
        randn(50, 24, requires_grad=True),
        randn(50, 24, requires_grad=True),
        randint(50, (6, 31)),
        randint(24, (50, 9)),
    )
    check(program, *inputs)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("dynamic", [False, True])
def test_embedding_bag(mode, dynamic):
    def program(table, ids, offsets, weights):
        return (
            F.embedding_bag(ids, table, offsets[:-1], mode=mode),
            F.embedding_bag(
                ids, table, offsets, mode=mode, include_last_offset=True, padding_idx=None if mode == "max" else 2
            ),
            F.embedding_bag(ids.view(-1, 8), table, mode=mode),
            F.embedding_bag(ids, table, offsets[:-1], mode="sum", per_sample_weights=weights),
        )

    offsets = torch.cat([torch.tensor([0, 0]), randint(8000, (900,)).sort().values, torch.tensor([8000, 8000])])
    table = randn(20, 75)
    table[7, 3] = torch.nan
    check(program, table, randint(20, (8000,)), offsets, randn(8000), dynamic=dynamic)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        *((whole(6, 3), {"mode": mode}) for mode in ("sum", "mean", "max")),
        *((table, {"mode": "sum"}) for table in (whole(3, 6).t(), whole(6, 3).double().requires_grad_())),
        # Without padding, eager mode's gradient reads memory that nothing wrote.
        *((whole(6, 3).requires_grad_(), {"mode": mode, "padding_idx": 1}) for mode in ("sum", "mean")),
    ],
)
def test_embedding_bag_whose_closing_offset_is_short(table, options):
    def program(ids, table, offsets):
        return F.embedding_bag(ids, table, offsets, include_last_offset=True, **options)

    ids, offsets = torch.arange(6), torch.tensor([0, 2, 4])
    check(program, ids, table, offsets)
    check(lambda i, t, o: [program(i, laid, o) for laid in (t * 2, t.contiguous(), t[:, ::2])], ids, table, offsets)


@pytest.mark.parametrize("offsets", [[1, 3], [0, 9], [0, 4, 2], [0, -(2**40)]])
@pytest.mark.cpu_only
def test_embedding_bag_refuses_bad_offsets(offsets):
    with pytest.raises(RuntimeError, match="offsets"):
        torch.compile(F.embedding_bag, backend="axfuse")(randint(5, (6,)), randn(5, 3), torch.tensor(offsets))


def test_assembling_operators():
    def program(x, patch):
        pads = F.pad(x, (2, -1, 0, 3), value=7), F.pad(x, (2, 3, 1, 1), "reflect"), F.pad(x, (1, 2, 3, 0), "replicate")
        moved = x.roll((1, -4), (1, 2)), x.flip(0, 2), x.repeat(2, 1, 3), torch.stack(x.unbind(1), -1), x.cumsum(2)
        written = x.slice_scatter(patch, 1, 1, 7, 2), x.select_scatter(patch[:, 0], 1, -2)
        return pads, moved, written, torch.split_with_sizes_copy(x, [3, 0, 18], 2), torch.stack([x, -x], -1).flatten(-2)

    check(program, whole(4, 9, 21), whole(4, 3, 21), exact=True)


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_pooling_and_its_gradient(layout):
    def program(x, fixed):
        averages = (
            F.avg_pool2d(fixed, 3, 2, 1, True, False),
            F.avg_pool2d(fixed, 2),
            F.adaptive_avg_pool2d(fixed, (5, 2)),
        )
        return F.max_pool2d(x, 3, 2, 1, return_indices=True), F.max_pool2d(fixed, (5, 2), 1, (2, 1)), averages

    x = whole(2, 9, 15, 22).contiguous(memory_format=layout)
    check(program, x.clone().requires_grad_(), x)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_positions_of_maxima_among_ties_nans_and_infinities(dtype, dynamic):
    def program(x):
        windows = [(3, 2, 1), (2, 2, 0), ((4, 3), 1, (2, 1)), (2, 3, 0, 2, True), (3, 2, 1, 1, True)]
        return [F.max_pool2d(x, *window, return_indices=True) for window in windows]

    x = whole(2, 3, 18, 27).to(dtype)
    x[0, 0, 3:6, 4:9], x[0, 0, 0, 0], x[0, 1], x[0, 2, :, ::2] = torch.nan, torch.nan, -torch.inf, -torch.inf
    check(program, x, exact=True, dynamic=dynamic)


@pytest.mark.cpu_only
def test_overlapping_maxima_add_their_gradients_in_their_own_type():
    check(lambda x: F.max_pool2d(x, 3, 1, 1), torch.randn(2, 3, 18, 27).bfloat16().requires_grad_(), exact=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_uneven_and_large_windows(dynamic):
    def program(x):
        best, places = F.max_pool2d(x, 5, 3, 2, 2, return_indices=True)
        adaptive = F.adaptive_max_pool2d(x, (4, 30), return_indices=True), F.adaptive_avg_pool2d(x, (7, 5))
        return best, places, adaptive, F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2)

    x = whole(2, 3, 18, 22)
    x[0, 0, 3:5, 4:9], x[0, 1] = torch.nan, -torch.inf
    check(program, x, dynamic=dynamic)


def test_operators_that_count_along_an_axis():
    def program(x, lengths, source):
        segments = [torch.segment_reduce(x, name, lengths=lengths) for name in ("sum", "mean", "max", "min")]
        return segments, x.cummax(0), x.cummin(1), x.masked_scatter(x > 1, source)

    x = whole(40, 9)
    x[7, 2] = x[20, 2] = torch.nan
    check(program, x, torch.tensor([0, 11, 1, 0, 28]), whole(360))


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.integers(0, 40), min_size=1, max_size=12), st.integers(0, 2), st.randoms(use_true_random=False))
def test_split_then_cat_in_any_order(sizes, axis, random):
    order = random.sample(range(len(sizes)), len(sizes))

    def program(x):
        pieces = x.split(sizes, axis)
        return torch.cat([pieces[k] * k for k in order], axis).sum(-1)

    torch.compiler.reset()
    x = whole(5, 11, sum(sizes)).movedim(2, axis)
    assert_close(torch.compile(program, backend="axfuse")(x), program(x), exact=True)


@pytest.mark.cpu_only
def test_message_passing_allocates_nothing_of_edge_size():
    command = [sys.executable, "bench/peak_memory.py", "--backends", "axfuse", "--scales", "1"]
    (line,) = subprocess.check_output(command, text=True, cwd=f"{__file__.rpartition('/')[0]}/../..").splitlines()[1:]
    assert float(line.split()[-1]) <= 1.25


@pytest.mark.parametrize("dynamic", [False, True])
def test_bags_from_several_tables_of_odd_widths(dynamic):
    def program(ids, offsets, *tables):
        return torch.cat([F.embedding_bag(ids[k], table, offsets, mode="sum") for k, table in enumerate(tables)], 1)

    offsets = F.pad(randint(9000, (1500,)).sort().values, (1, 0))
    tables = (whole(70, width) for width in (9, 24, 48, 50))
    check(program, randint(70, (4, 9000)), offsets, *tables, exact=True, dynamic=dynamic)


@pytest.mark.parametrize("mode", ["sum", "mean"])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.cpu_only
def test_gradient_of_embedding_bag(mode, dynamic):
    def program(table, ids, offsets, weights):
        return (
            F.embedding_bag(ids, table, offsets, mode=mode, include_last_offset=True, padding_idx=2),
            F.embedding_bag(ids.view(-1, 8).int(), table, mode=mode),
            F.embedding_bag(ids, table, offsets[:-1], mode="sum", per_sample_weights=weights),
        )

    offsets = torch.cat([torch.tensor([0, 0]), randint(800, (90,)).sort().values, torch.tensor([800, 800])])
    check(program, randn(20, 75, requires_grad=True), randint(20, (800,)), offsets, randn(800), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradient_of_average_pooling(dynamic):
    def program(x):
        planes = F.avg_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1, True, False), F.avg_pool2d(x, (5, 2), (1, 3), (2, 0))
        return *planes, F.avg_pool3d(x, (2, 4, 3), (1, 2, 3), divisor_override=5)

    check(program, whole(2, 5, 15, 22).requires_grad_(), dynamic=dynamic)


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients_of_overlapping_slices(dynamic):
    def program(x):
        return x[:, 1:] * x[:, :-1], x[..., 2:] - x[..., :-2], x[1] * x[-1] + x[..., 3:4].sum(0), x[:, ::2] + 1

    check(program, whole(3, 11, 37).requires_grad_(), dynamic=dynamic)
