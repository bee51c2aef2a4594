"""Generated matrix products, convolutions and attention, with weights that are frozen and that are not."""

import functools

import axfuse
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_as_accurate, assert_close, check, in_float64, strides_of

pytestmark = pytest.mark.cpu_only
EXTENTS = st.sampled_from([1, 2, 5, 7, 16, 24, 33, 50, 96, 200])
FLOATS = st.sampled_from([torch.float32, torch.float32, torch.float64, torch.bfloat16])


def assert_generated(function, *inputs, frozen=(), dynamic_shapes=None, other_inputs=()):
    """`frozen` are the last arguments, which the program keeps as weights."""
    program = axfuse.export(lambda *given: function(*given, *frozen), inputs, dynamic_shapes and (dynamic_shapes,))
    assert not program.report.fallbacks
    for given_inputs in (inputs, *other_inputs):
        got, want = program(*given_inputs), function(*given_inputs, *frozen)
        assert_as_accurate(got, want, functools.partial(function, *map(in_float64, (*given_inputs, *frozen))))
        assert strides_of(got) == strides_of(want)
    return program


def matrix(data, dtype, *shape):
    if data.draw(st.booleans()):
        return torch.randn(shape).to(dtype)
    return torch.randn(*shape[:-2], shape[-1], shape[-2]).to(dtype).mT


@settings(deadline=None, derandomize=True, max_examples=40)
@given(st.data(), st.sampled_from([(), (), (3,)]), EXTENTS, EXTENTS, EXTENTS, FLOATS, st.integers(0, 2))
def test_matrix_products(data, batch, m, k, n, dtype, frozen):
    a, b, bias = matrix(data, dtype, *batch, m, k), matrix(data, dtype, *batch, k, n), torch.randn(n).to(dtype)
    if frozen == 0:
        assert_generated(lambda a, b: (a @ b + bias).relu(), a, b)
    elif frozen == 1:
        assert_generated(lambda a, b: a.tanh() @ b, a, frozen=[b])
    else:
        assert_generated(lambda b, a: (a @ b).softmax(-1), b, frozen=[a])


@pytest.mark.parametrize("shape", [(16, 384, 1536), (700, 520, 1000), (3, 20_000, 40), (5000, 13, 3)])
def test_large_products(shape):
    m, k, n = shape
    assert_generated(F.linear, torch.randn(m, k), frozen=[torch.randn(n, k) / k**0.5, torch.randn(n)])


@pytest.mark.parametrize("rows", [3, 8, 24])
def test_few_rows_times_a_deep_weight_that_is_not_frozen(rows):
    x, weight = torch.randn(rows, 4100), torch.randn(200, 4100) / 64
    for function, right in [(F.linear, weight), (torch.mm, weight.t().contiguous())]:
        assert_generated(function, x, right)


@pytest.mark.parametrize("traced_terms", [50, 9000])
def test_symbolic_rows_terms_and_columns(traced_terms):
    auto = torch.export.Dim.DYNAMIC
    sizes = [(40, traced_terms, 60), (5, 4096, 9), (1, 1, 1), (0, 3, 5), (3, 0, 5), (13, 7, 301), (500, 129, 17)]
    first, *others = [(torch.randn(m, k), torch.randn(k, n)) for m, k, n in sizes]
    assert_generated(torch.mm, *first, dynamic_shapes=({0: auto, 1: auto},) * 2, other_inputs=others)


@settings(deadline=None, derandomize=True, max_examples=30)
@given(
    st.data(), st.integers(1, 3), st.sampled_from([(1, 3, 32), (1, 40, 24), (4, 2, 5), (20, 1, 1), (6, 1, 3)]), FLOATS
)
def test_convolutions(data, rank, channels, dtype):
    groups, inputs, outputs = channels
    taps, stride, dilation, padding = (
        data.draw(st.tuples(*[st.integers(low, high)] * rank)) for low, high in [(1, 3), (1, 2), (1, 2), (0, 2)]
    )
    sizes = data.draw(st.tuples(*[st.integers(5, 40 // rank)] * rank))
    x = torch.randn(data.draw(st.integers(1, 2)), groups * inputs, *sizes).to(dtype)
    weight, bias = torch.randn(groups * outputs, inputs, *taps).to(dtype), torch.randn(groups * outputs).to(dtype)

    def convolve(x, weight, bias):
        return F.hardswish((F.conv1d, F.conv2d, F.conv3d)[rank - 1](x, weight, bias, stride, padding, dilation, groups))

    if data.draw(st.booleans()):
        assert_generated(convolve, x, frozen=[weight, bias])
    else:
        assert_generated(convolve, x, weight, bias)


@settings(deadline=None, derandomize=True, max_examples=20)
@given(st.data(), st.integers(1, 2), st.sampled_from([(1, 3, 16), (2, 5, 3), (8, 1, 1)]))
def test_transposed_convolutions(data, rank, channels):
    groups, inputs, outputs = channels
    stride, phases, padding = (data.draw(st.tuples(*[st.integers(low, 3)] * rank)) for low in (1, 1, 0))
    extra = data.draw(st.integers(0, min(stride) - 1))
    x = torch.randn(2, groups * inputs, *[9, 12][:rank])
    weight = torch.randn(groups * inputs, outputs, *(s * count for s, count in zip(stride, phases, strict=True)))
    convolve = (F.conv_transpose1d, F.conv_transpose2d)[rank - 1]
    assert_generated(
        lambda x, w, b: convolve(x, w, b, stride, padding, extra, groups),
        x,
        frozen=[weight, torch.randn(groups * outputs)],
    )


@pytest.mark.parametrize(("rows", "keys", "key_heads"), [(1, 77, 4), (49, 49, 4), (300, 300, 2), (450, 200, 1)])
@pytest.mark.parametrize("masking", ["none", "causal", "mask"])
def test_attention(rows, keys, key_heads, masking):
    q, (k, v) = torch.randn(2, rows, 4, 24).transpose(1, 2), torch.randn(2, 2, key_heads, keys, 24)
    mask = torch.rand(2, 1, rows, keys) > 0.3
    mask[0, 0, 0] = False

    def attend(q, k, v, mask):
        given_mask = mask if masking == "mask" else None
        return F.scaled_dot_product_attention(q, k, v, given_mask, is_causal=masking == "causal", enable_gqa=True)

    assert_generated(attend, q, k, v, mask)


def test_special_values_stay_in_their_rows_and_columns():
    a, b = torch.randn(20, 300), torch.randn(300, 1000)
    a[3, 7], b[5, 999] = torch.inf, torch.nan
    assert_generated(torch.mm, a, frozen=[b])


def test_a_zero_alpha_ignores_the_factors():
    factors = torch.full((30, 50), torch.nan), torch.randn(50, 40)
    check(lambda bias, a, b: torch.addmm(bias, a, b, alpha=0), torch.randn(40), *factors, fallbacks=["addmm"])


def test_a_layer_with_its_bias_activation_and_residual_is_one_kernel():
    x, weight, bias = torch.randn(64, 256), torch.randn(256, 256) / 16, torch.randn(256)
    program = assert_generated(lambda x, w, b: F.gelu(F.linear(x, w, b)) + x, x, frozen=[weight, bias])
    assert len(program.report.kernels) == 1


def test_results_have_the_same_bits_on_any_number_of_threads():
    x, weight = torch.randn(100, 300), torch.randn(300, 500)
    program, results = axfuse.export(lambda x: (x @ weight).softmax(-1), (x,)), []
    for threads in (1, 2, 7):
        torch.set_num_threads(threads)
        results.append(program(x))
    assert_close(results[1:], results[:1] * 2, exact=True)


def test_compiled_code_sees_a_changed_weight():
    layer, x = torch.nn.Linear(256, 512).requires_grad_(False), torch.randn(32, 256)
    check(layer, x, cancels=False)
    compiled = torch.compile(layer, backend="axfuse")
    compiled(x)
    layer.weight.data.numpy()[:] = 1  # which no version counter sees
    assert_close(compiled(x), layer(x))


@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
def test_every_vector_width(vector_bytes):
    x, weight = torch.randn(1, 24, 9, 9), torch.randn(40, 24, 3, 3)
    compiled = torch.compile(F.conv2d, backend="axfuse", options={"vector_bytes": vector_bytes})
    assert_close(compiled(x, weight), F.conv2d(x, weight))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("groups", "outputs"), [(1, 2), (3, 1), (24, 2)])
def test_filters_that_run_along_rows(groups, outputs, dtype):
    def program(x, weight, bias):
        line = F.conv1d(x[:, :, 0], weight[:, :, 0], bias, padding=3, groups=groups)
        return line, F.conv2d(x, weight, bias, (2, 1), (1, 2), (1, 3), groups).relu()

    x, weight = torch.randn(2, groups, 9, 45).to(dtype), torch.randn(groups * outputs, 1, 3, 4).to(dtype)
    report = assert_generated(program, x, frozen=[weight, torch.randn(groups * outputs).to(dtype)]).report
    assert not any("contract" in kernel.listing for kernel in report.kernels)


def test_a_tiny_product_is_rounded_once():
    a, b = torch.randn(9, 20), torch.randn(20, 13)
    assert torch.compile(torch.mm, backend="axfuse")(a, b).equal((a.double() @ b.double()).float())


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize(
    ("shape", "taps", "steps"),
    [
        ((3, 19, 50), (4,), {"padding": 3}),
        ((2, 8, 40), (5,), {"padding": 1, "dilation": 3}),
        ((2, 20, 13, 21), (3, 3), {"padding": (1, 0)}),
        ((1, 1, 9, 30), (7, 7), {"padding": 3}),
        ((2, 9, 4, 5, 6), (1, 2, 3), {}),
    ],
)
def test_gradients_of_a_filter_for_each_channel(shape, taps, steps, channels_last):
    def program(x, weight, bias):
        return getattr(F, f"conv{len(taps)}d")(x, weight, bias, groups=shape[1], **steps).tanh()

    x = torch.randn(shape).movedim(1, -1).contiguous().movedim(-1, 1) if channels_last else torch.randn(shape)
    inputs = x, torch.randn(shape[1], 1, *taps) / 3, torch.randn(shape[1])
    check(
        program, *(t.requires_grad_() for t in inputs), cancels=True, fallbacks=None, options={"products": "generated"}
    )
    report = axfuse.explain(program, *inputs)
    assert all("as fast" in fallback.reason for fallback in report.fallbacks), "only where nothing has been measured"
