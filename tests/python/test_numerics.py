"""Types, rounding and special values, at each vector width."""

import math

import numpy
import pytest
import torch
import torch.nn.functional as F
from support import DTYPES, FLOATS, INTEGERS, assert_close, assert_same_run, check, on_gpu, sample, whole
from torch import randn
from ulp import BOUNDS, worst_error

WIDTHS = [16, 32, 64]
SPECIAL = torch.tensor([0.0, -0.0, 1.0, -2.5, 1e-40, 6e-8, 65519.0, 65520.0, 3e38, math.inf, -math.inf, math.nan])


def compiled(function, vector_bytes=64):
    return torch.compile(function, backend="axfuse", options={"vector_bytes": vector_bytes})


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_type_promotion(dtype):
    def program(x, scalar, *others):
        return [(x * y, x + y, x < y, torch.where(x > 0, x, y)) for y in others], x * scalar, x + 2, x * 0.5, x == 1.0

    others = [sample(other, 19) for other in DTYPES]
    check(program, sample(dtype, 3, 19), torch.tensor(1.25, dtype=torch.float64), *others, exact=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_divisions_round_where_eager_does(dtype):
    def program(a, b):
        return [a.div(by, rounding_mode=mode) for by in (b, b[:1], 0.224, 1e-3) for mode in (None, "trunc")]

    divisors = (torch.rand(2000) + 0.1).to(dtype)
    check(program, divisors * torch.randint(1, 9, (2000,)), divisors, exact=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integers_divided_by_constants(dtype):
    def program(x):
        divisors = 1, 2, 7, 64, limits.max // 2 + 1, limits.max
        return [(x % by, x // by, x.div(by, rounding_mode="trunc")) for by in divisors], x.bfloat16().float()

    limits = torch.iinfo(dtype)
    ends = torch.tensor([limits.min, limits.min + 1, limits.max], dtype=dtype)
    check(program, torch.cat([ends, torch.arange(-200, 200).to(dtype)]), exact=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_reductions_over_any_axes(dtype):
    def program(x):
        sums = [(x.sum(axes), x.amax(axes), x.any(axes)) for axes in ([0], [1], [2], [0, 2], [0, 1, 2])]
        return sums, x.cumsum(1), x.max(2) if dtype is torch.bool else (x.argmax(1), x.argmin())

    # On a GPU, eager mode keeps the running sum of 16-bit floats in 16 bits.
    check(program, sample(dtype, 37, 50, 21), cancels=on_gpu() and dtype in (torch.float16, torch.bfloat16))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_moments(dtype):
    check(lambda x: (x.mean(0), x.var(0), x.std(1, correction=0), torch.var_mean(x)), sample(dtype, 3000, 37) + 5)


@pytest.mark.parametrize("vector_bytes", WIDTHS)
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_16_bit_value_and_every_tie_converts_exactly(dtype, vector_bytes):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    assert_close(compiled(lambda x: x.float(), vector_bytes)(every), every.float(), exact=True)
    ties = (every[:-1].float() + every[1:].float()) / 2
    near = torch.cat([ties, ties.nextafter(ties * 2), ties.nextafter(ties * 0), SPECIAL.to(ties)])
    got, want = compiled(lambda x: x.to(dtype), vector_bytes)(near), near.to(dtype)
    assert torch.equal(got.isnan(), want.isnan())
    assert torch.equal(got.view(torch.int16)[~want.isnan()], want.view(torch.int16)[~want.isnan()])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_special_values(dtype):
    def program(a, b):
        exact = a + b, a * b, a / b, torch.maximum(a, b), a.clamp(min=b), a % b, a // b, 1 / a.relu(), 1 / -a, a.sign()
        return exact, (
            a.exp(),
            a.log(),
            a.tanh(),
            a.erf(),
            a.sigmoid(),
            a.sqrt(),
            a.rsqrt(),
            a.expm1(),
            a.log1p(),
            a**2.25,
            a**-0.25,
        )

    special = SPECIAL.to(torch.get_default_device(), dtype)
    a, b = special[:, None], special[[0, 2, 3, 9, 10, 11]]
    got, want = compiled(program)(a, b), program(a, b)
    for ours, theirs in zip([*got[0], *got[1]], [*want[0], *want[1]], strict=True):
        torch.testing.assert_close(ours, theirs, equal_nan=True)


@pytest.mark.parametrize("vector_bytes", WIDTHS)
@pytest.mark.parametrize("name", BOUNDS)
@pytest.mark.cpu_only
def test_math_functions_keep_their_error_bound(name, vector_bytes):
    assert worst_error(name, vector_bytes, stride=4099) <= BOUNDS[name]


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", WIDTHS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_running_sums_of_one_long_row(vector_bytes, dynamic):
    def program(x):
        return x.cumsum(0), x.flip(0).cumsum(0), (x > 0).cumsum(0), x.clamp(-99, 99).int().cumsum(0, dtype=torch.int8)

    x = torch.randint(-9000, 9000, (10_007,)) / 64
    x[-40], x[-20] = math.inf, -math.inf
    check(program, x, exact=True, dynamic=dynamic, options={"vector_bytes": vector_bytes})


@pytest.mark.parametrize("rows", [2, 3, 100])
def test_running_sums_follow_a_flattened_transpose(rows):
    check(lambda x: x.t().flatten().exp2().cumsum(0), whole(rows, 1000).clamp(-3, 3), exact=True)


def test_whole_powers_of_two_are_exact():
    check(lambda x: 2**x, torch.arange(-149.0, 129.0), exact=True)


@pytest.mark.parametrize("axis", [0, 1, None])
def test_long_sums_do_not_drift(axis):
    x = torch.full((2, 3_000_000) if axis == 1 else (3_000_000, 2), 0.1)
    torch.testing.assert_close(compiled(lambda t: t.sum(axis))(x), x.double().sum(axis).float(), rtol=1e-6, atol=0)


@pytest.mark.cpu_only
def test_the_same_bits_at_every_thread_count():
    def program(x, rows, few):
        scattered = x.new_zeros(5000, 48).index_add(0, rows, x), x.new_zeros(7, 48).index_add(0, few, x)
        return x.sum(), x.sum(0), x.var(0), x.softmax(0), x.cumsum(0), *scattered

    inputs = randn(60_000, 48), torch.randint(5000, (60_000,)), torch.randint(7, (60_000,))
    fast = compiled(program)
    results = []
    for threads in (1, 2, 7, 64):
        torch.set_num_threads(threads)
        results.append(fast(*inputs))
    for other in results[1:]:
        assert_close(other, results[0], exact=True)


@pytest.mark.parametrize("vector_bytes", WIDTHS)
def test_cosine_is_exact_at_the_ends_of_a_window(vector_bytes):
    assert compiled(lambda t: t.cos(), vector_bytes)(torch.arange(3) * math.pi).tolist() == [1, -1, 1]


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", WIDTHS)
def test_a_sine_does_not_depend_on_its_neighbours(vector_bytes):
    sine = compiled(lambda x: x.sin(), vector_bytes)
    x = torch.cat([torch.tensor([-0.0]), randn(999) * 100])
    beside_large = torch.stack([x, torch.full_like(x, 1e20)], 1).flatten()
    assert torch.equal(sine(beside_large)[::2], sine(x))
    assert sine(x)[0].signbit()


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", WIDTHS)
def test_gelu_and_mish_keep_their_digits(vector_bytes):
    x = torch.cat([torch.linspace(-30, 30, 600_001), SPECIAL, -SPECIAL])
    gelu, mish = compiled(lambda x: (F.gelu(x), F.mish(x)), vector_bytes)(x)
    torch.testing.assert_close(mish.double(), F.mish(x.double()), rtol=5e-7, atol=1e-44, equal_nan=True)
    true = x.double() * torch.special.ndtr(x.double())
    assert torch.equal(gelu.isnan(), true.isnan())
    assert ((gelu - true).abs() <= 2e-7 * x.abs() + 1e-45)[x.isfinite()].all()
    assert not gelu[x.isfinite() & (x < -6)].any()


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", WIDTHS)
def test_the_slope_of_gelu_keeps_its_digits(vector_bytes):
    def slope(x):
        return torch.ops.aten.gelu_backward(torch.ones_like(x), x)

    x = torch.cat([torch.linspace(-30, 30, 600_001), SPECIAL, -SPECIAL])
    got = compiled(slope, vector_bytes)(x)
    torch.testing.assert_close(got.double(), slope(x.double()), rtol=0, atol=1.5e-7, equal_nan=True)
    far = x.isfinite() & (x.abs() > 6.25)
    assert torch.equal(got[far], (x[far] > 0).float())


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", WIDTHS)
def test_nans_of_any_payload_stay_nans_in_bfloat16(vector_bytes):
    bits = torch.tensor([0x7F800001, 0x7F808000, 0x7FFFFFFF, 0x7FFF8000], dtype=torch.int32).repeat(41)
    x = torch.cat([bits, bits | -(2**31)]).view(torch.float32)
    assert compiled(lambda x: x.bfloat16(), vector_bytes)(x).isnan().all()
    scaled = compiled(lambda ones, x: (ones.float() * x[:, None]).bfloat16(), vector_bytes)
    assert scaled(torch.ones(len(x), 100, dtype=torch.bfloat16), x).isnan().all()


@pytest.mark.parametrize("width", [2, 9, 70, 400])
def test_softmax_of_rows_with_nans_and_infinities(width):
    def program(x):
        return x.softmax(1), x.log_softmax(1), x.logsumexp(1), torch.ops.aten._safe_softmax(x, 1), x.t().softmax(0)

    x = randn(3, 3, 2, width)
    x[:, :, 1] = -math.inf
    ends = torch.tensor([math.nan, math.inf, -math.inf]).to(x)
    x[..., 0], x[..., -1] = ends[:, None, None], ends[:, None]
    check(program, x.view(-1, width))


@pytest.mark.cpu_only
@pytest.mark.parametrize("vector_bytes", WIDTHS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64, torch.int32], ids=str)
def test_a_total_does_not_depend_on_the_rows_around_it(dtype, vector_bytes):
    def program(x):
        return x.sum(1), (x * x).sum(1), x.amax(1), x.argmin(1)

    totals = compiled(program, vector_bytes)
    x = (randn(43, 100) * 9).to(dtype)
    assert_same_run(totals, program, (x,), cancels=dtype.is_floating_point)
    assert_close(list(totals(x.roll(5, 0))), [t.roll(5) for t in totals(x)], exact=True)


@pytest.mark.cpu_only
def test_inlined_functions_do_not_count_on_subnormals():
    def program(x):
        return x.log1p(), x.log(), x**0.375, (x * 2e-37).exp(), (x * 2e-37).expm1()

    x = torch.tensor([1e-30, 0.5, 1e38, 2e38, 3.4e38])
    torch.set_flush_denormal(True)
    try:
        torch.testing.assert_close(compiled(program, 64)(x), program(x), rtol=1e-6, atol=0)
    finally:
        torch.set_flush_denormal(False)


@pytest.mark.parametrize("vector_bytes", WIDTHS)
@pytest.mark.cpu_only
def test_the_short_forms_of_exp_give_the_same_bits(vector_bytes):
    x = torch.arange(-(2**31), 2**31, 4099).int().view(torch.float32)
    exp = compiled(lambda t: t.exp(), vector_bytes)
    got = compiled(lambda t: (1 + t.exp(), (-t.abs()).exp(), (t * t * -0.5).exp()), vector_bytes)(x)
    assert_close(got, (1 + exp(x), exp(-x.abs()), exp(x * x * -0.5)), exact=True)


@pytest.mark.parametrize("vector_bytes", WIDTHS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.cpu_only
def test_float_remainders_are_exact(dtype, vector_bytes):
    b = randn(60_000, dtype=dtype) * 2.0 ** torch.randint(-140, 40, (60_000,))
    near_multiples = b * torch.logspace(0, 18, 60_000, dtype=dtype).round()
    a = near_multiples.nextafter(near_multiples * torch.randint(3, (60_000,)))
    want = torch.from_numpy(numpy.fmod(a.numpy(), b.numpy()))
    got = compiled(torch.fmod, vector_bytes)(a, b)
    assert_close((got, got.signbit()), (want, want.signbit()), exact=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_division_of_small_and_large_numbers(dtype):
    def program(a, b):
        return a // b, a % b, a.fmod(b), a.div(b, rounding_mode="trunc"), a // 7, a % 7

    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    edges = [n + step for n in (0, 99, 2**24, 2**31, -(2**31), 2**53, low, high) for step in (-2, -1, 0, 1)]
    numbers = torch.tensor([n for n in edges if low < n <= high], dtype=dtype)
    a, b = torch.meshgrid(numbers, numbers[numbers != 0], indexing="ij")
    check(program, a.repeat_interleave(35), b.repeat_interleave(35), exact=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_conversions_between_floats_and_wide_integers(dtype):
    magnitudes = torch.logspace(-1, 18, 3001, dtype=dtype)
    x = torch.cat([magnitudes, -magnitudes, torch.tensor([2.0**31, -(2.0**31)] * 40, dtype=dtype)])
    check(lambda x, n: (x.long(), n.to(dtype), (n + 1).to(dtype)), x, x.long(), exact=True)
    check(lambda x: x.to(torch.uint8), torch.linspace(0, 255.9, 1001, dtype=dtype), exact=True)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("width", [16, 77, 640])
def test_bfloat16_keeps_the_order_of_its_lanes(width, dynamic):
    """Alone, these let a vector hold its elements in pairs; mixed with other types or with positions, they do not."""
    programs = [
        lambda x, y: (x * y + x, (x.float() * y.float()).sum(-1)),
        lambda x, y: torch.where(x > y, x.float(), y.double()).bfloat16(),
        lambda x, y: torch.where(x > y, x, y[:, :1]),
        lambda x, y: (x + y, x.float() - 1, y.float().sum(0)),
        lambda x, y: x * y + torch.arange(x.size(1), device=x.device),
    ]
    for program in programs:
        check(program, whole(9, width).bfloat16(), whole(9, width).bfloat16(), exact=True, dynamic=dynamic)


@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("dtype", [torch.bool, torch.bfloat16, torch.float32, torch.int64], ids=str)
@pytest.mark.cpu_only
def test_transposes_of_whole_and_partial_blocks(dtype, vector_bytes):
    def program(*matrices):
        return [(x.t().contiguous(), (x.t() * x.t() + x.t()).cumsum(0).t().contiguous()) for x in matrices]

    matrices = [sample(dtype, *shape) for shape in [(64, 48), (43, 29), (70, 6)]]
    for dynamic in (False, True):
        check(program, *matrices, exact=True, dynamic=dynamic, options={"vector_bytes": vector_bytes})
