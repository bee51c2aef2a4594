"""Rows too short to fill a vector, which move as blocks or share vectors."""

import pytest
import torch
from support import assert_same_run, check, sample

TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.uint8]
EVERY_WIDTH = pytest.mark.parametrize("options", [{"vector_bytes": n} for n in (16, 32, 64)], ids=str)


@EVERY_WIDTH
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_neighbouring_columns(dtype, options):
    def program(wide, three):
        stacks = [torch.stack([wide[:, k] + three[:, k % 3] for k in range(count)], 1) for count in (5, 9, 19)]
        return stacks, wide[:, 20] + wide[:, 17] + wide[:, 22], wide.flip(0)[:, :3].amax(1)

    check(program, sample(dtype, 103, 23), sample(dtype, 103, 3), exact=True, options=options)


@EVERY_WIDTH
@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_columns_read_backwards(dtype, options):
    def program(*tables):
        return [table.flip(0).t().contiguous() for table in tables], [table[:, -1].flip(0) for table in tables]

    check(program, *(sample(dtype, 103, width) for width in (2, 3, 4)), exact=True, options=options)


@EVERY_WIDTH
def test_conditions_on_types_of_mixed_widths(options):
    def program(x, wide, byte, ids):
        some = (x > 0) & ~(wide <= 0) | (ids < 0) ^ (byte > 4) & ~(x >= 1)
        return some, torch.where(some | x.isnan(), x, wide), (some & (ids == 1)).any(0), (~some).sum(1)

    inputs = [sample(dtype, 9, 203) for dtype in (torch.float32, torch.float64, torch.uint8, torch.int64)]
    inputs[0][:, ::5], inputs[1][:, ::3] = torch.nan, torch.nan
    check(program, *inputs, exact=True, options=options)


@EVERY_WIDTH
def test_columns_that_are_written_leave_their_neighbours(options):
    def program(x, y):
        for k in (1, 2, 3, 5):
            x[:, k] += y * k
        return x[:, 2] * x[:, 4] * x[:, 5]

    check(program, sample(torch.float32, 70, 7), sample(torch.float32, 70), exact=True, options=options)


@EVERY_WIDTH
@pytest.mark.parametrize("dtype", [*TYPES, torch.bool], ids=str)
@pytest.mark.parametrize(("height", "width"), [(2, 2), (3, 3), (10, 3), (9, 7)])
def test_small_matrices_with_broadcasts(height, width, dtype, options):
    def program(x, turned, row, column):
        return x * row + column, x + turned.mT, x.flip(1) + row.flip(2), x + (torch.arange(width) > 0)

    shapes = (height, width), (width, height), (1, width), (height, 1)
    check(program, *(sample(dtype, 37, *shape) for shape in shapes), exact=True, options=options)


@EVERY_WIDTH
@pytest.mark.parametrize(("rows", "width"), [(64, 8), (65, 5), (20_003, 6), (9001, 15)])
def test_bundles_of_rows(rows, width, options):
    def program(x, row, column):
        return x * row + column, (x + torch.arange(width)).bfloat16(), x > column

    shapes = (rows, width), (width,), (rows, 1)
    check(program, *(sample(torch.float32, *shape) for shape in shapes), exact=True, options=options)


def test_bundles_of_any_number_of_rows():
    def program(x, row):
        return x * row - x.amax(1, keepdim=True)

    compiled = torch.compile(program, backend="axfuse", dynamic=True)
    for rows in (5000, 2, 7, 8, 9, 30_001):
        assert_same_run(compiled, program, (sample(torch.float32, rows, 6), sample(torch.float32, 6)), exact=True)


@pytest.mark.cpu_only
def test_narrow_pieces_share_their_tiles():
    pieces = [sample(torch.float32, 30_001, width) for width in (3, 6, 17)]
    (kernel,) = check(lambda *pieces: torch.cat(pieces, 1), *pieces, exact=True).kernels
    assert kernel.listing.count("tiles:") == 1


@pytest.mark.parametrize("length", [12, 13])
def test_interleaved_slices(length):
    def program(x, y):
        woven = torch.zeros_like(x)
        woven[:, 1::2] = y[:, 1::2]
        woven[:, ::3] = x[:, ::3] * 2
        chosen = torch.where(x > 0, x, y)
        chosen[:, 4::4] = 5
        chosen[:, 3::4] = chosen[:, 1::4]
        return woven, chosen

    check(program, *(sample(torch.float32, 50, length).requires_grad_() for _ in range(2)), exact=True)


@EVERY_WIDTH
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.uint8], ids=str)
def test_narrow_transposes_with_partial_blocks(dtype, options):
    check(
        lambda x, y: (x + y.t(), y.t().contiguous()),
        sample(dtype, 203, 301),
        sample(dtype, 301, 203),
        exact=True,
        options=options,
    )


@EVERY_WIDTH
@pytest.mark.parametrize("entries", [2, 16, 27, 64, 65])
def test_small_tables(entries, options):
    def program(table, rows, index):
        return (
            table[index],
            table.int()[index],
            rows.gather(1, index % entries),
            rows.flip(1).gather(1, index % entries),
        )

    index = torch.randint(-entries, entries, (9, 53))
    check(
        program, sample(torch.float32, entries), sample(torch.float32, 9, entries), index, exact=True, options=options
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_rolled_rows(dynamic):
    def program(x):
        return x.roll((-3, 11), (1, 2)).flatten(1, 2), x.roll((1, 3, 0), (3, 0, 1)), x.transpose(1, 3).roll(2, 1)

    check(program, sample(torch.float32, 2, 7, 5, 40).requires_grad_(), dynamic=dynamic)
