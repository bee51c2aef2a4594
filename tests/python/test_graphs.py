"""What real graphs hold besides arithmetic."""

import axfuse
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, assert_same_run, check
from torch import nn, randint, randn


@torch.library.custom_op("axfuse_test::strides_of", mutates_args=())
def strides_of(x: torch.Tensor) -> torch.Tensor:
    return torch.tensor(x.stride(), device=x.device)


strides_of.register_fake(lambda x: x.new_empty(x.dim(), dtype=torch.int64))


@torch.library.custom_op("axfuse_test::column_major", mutates_args=())
def column_major(x: torch.Tensor) -> torch.Tensor:
    return x.t().contiguous().t()


column_major.register_fake(lambda x: x.new_empty(x.shape))


@torch.library.custom_op("axfuse_test::double_", mutates_args=("x",))
def double_(x: torch.Tensor) -> None:
    x.mul_(2)


def test_outputs_may_be_none_repeated_inputs_or_views():
    def program(x):
        y = x * 2
        return None, y, y, x, x.t(), y[1:], y.view(-1), y + 0, x.clone(), 3

    check(program, randn(4, 5), exact=True)


def test_equal_outputs_get_memory_of_their_own():
    check(lambda x: (x.sin(), x.sin(), x.new_zeros(3), x.new_zeros(3)), randn(9))


def test_graph_without_work():
    check(lambda x: x.view(-1), randn(2, 3), kernels=0)


def test_a_reduction_that_is_wholly_overwritten():
    check(lambda x: F.pad(x.amax([2], True)[::2].fill_(1), (2, 1), value=1), randn(1, 7, 4099, 2), exact=True)


def test_creation_and_copies():
    def program(x):
        here = {"device": x.device}
        counted = torch.arange(2, 17, 3, **here) + torch.full((5,), 2.5, **here) + torch.arange(0, 1, 0.2, **here)
        made = torch.eye(3, 5, **here).tril(1), torch.linspace(-1, 1, 7, **here), x.new_ones(2).clone()
        return (x + counted).to(torch.float64), made

    check(program, randn(5))


def test_as_strided_over_an_intermediate():
    check(lambda x: (x.t() * 2).as_strided((3, 3), (2, 5), 1) + 1, randn(4, 6), exact=True)


def test_as_strided_past_the_view_that_came_in():
    pool = randn(40)
    got = torch.compile(lambda x: x.as_strided((4, 4), (8, 1)) * 2, backend="axfuse")(pool[3:9])
    assert_close(got, pool[3:9].as_strided((4, 4), (8, 1)) * 2, exact=True)


def test_as_strided_after_a_write_to_a_view():
    def program(x):
        x[0] = 5
        return x.as_strided((3,), (1,), 0) + 1

    assert torch.compile(program, backend="axfuse")(torch.arange(10.0)[3:8]).tolist() == [1, 2, 3]


def test_tensor_constants():
    check(lambda x: x * x.new_tensor([1.0, 2.0, 3.0]) + torch.tensor(4, device=x.device), randn(2, 3), exact=True)


def test_zero_dimensional_and_empty_inputs():
    def program(scale, x, nothing):
        return x * scale, scale + 1, nothing * 2, nothing.sum(0), nothing.mean(0), nothing.softmax(1)

    check(program, torch.tensor(1.5, dtype=torch.float64), randn(7), randn(0, 3))


def test_inputs_with_gaps_and_broadcast_strides():
    check(lambda a, b: (a * b).sum(0), randn(20, 33)[1::2, 2::3], randn(11).expand(10, 11))


def test_channels_last_is_kept():
    x = randn(2, 19, 6, 7).contiguous(memory_format=torch.channels_last)
    check(lambda x, y: (torch.cat([x.relu(), x * y], 1), F.group_norm(x, 1), F.group_norm(x, 19)), x, randn(19, 1, 1))


def test_cat_with_a_one_dimensional_empty_tensor():
    check(lambda empty, x: torch.cat([empty, x, x + 1], -2), torch.empty(0), randn(2, 3, 4), exact=True)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_batch_norm_and_its_statistics(training, layout):
    def program(x, weight, bias, mean, variance):
        return F.batch_norm(x, mean, variance, weight, bias, training).tanh()

    x = (randn(6, 20, 17, 19) + 2).contiguous(memory_format=layout).requires_grad_()
    inputs = x, randn(20, requires_grad=True), randn(20, requires_grad=True), randn(20), torch.rand(20) + 0.5
    check(program, *inputs, cancels=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_cond_compiles_both_branches(sign):
    report = check(lambda x: torch.cond(x.sum() > 0, torch.sin, lambda t: t.exp() * 2, (x,)) + 1, torch.rand(9) * sign)
    assert {"sin", "exp"} <= {name for kernel in report.kernels for name in kernel.operators}


def test_custom_operator_sees_eager_strides():
    check(lambda x: strides_of((x.t() + 1)[::2]) + 0, randn(5, 8), fallbacks=["strides_of"])


def test_operator_whose_strides_were_traced_wrongly():
    x = randn(5, 8)
    assert_close(torch.compile(lambda x: column_major(x)[1:] * 2, backend="axfuse")(x), x[1:] * 2, exact=True)


def test_custom_operator_that_mutates():
    def program(x):
        before = x + 1
        double_(x)
        return before * x

    check(program, randn(6), exact=True, fallbacks=None)


def test_sparse_tensors():
    dense = randn(6, 4)
    sparse = randn(5, 6).relu().to_sparse()
    program = lambda s, d: torch.sparse.mm(s, d.exp()).relu()  # noqa: E731
    assert_close(torch.compile(program, backend="axfuse")(sparse, dense), program(sparse, dense))


def test_sparse_gradients():
    table = nn.Embedding(20, 4, sparse=True)
    ids = randint(20, (7,))
    program = lambda ids: table(ids).tanh().sum()  # noqa: E731
    (got,), (want,) = (
        torch.autograd.grad(f(ids), table.weight) for f in (torch.compile(program, backend="axfuse"), program)
    )
    assert got.is_sparse
    assert_close(got.to_dense(), want.to_dense())


@pytest.mark.parametrize(
    ("real", "word"), [(torch.float64, torch.int64), (torch.float32, torch.int32), (torch.bfloat16, torch.int16)]
)
def test_views_of_the_bits_fuse_and_alias(real, word):
    def program(x, y):
        y[1:].view(word).bitwise_and_(-16)
        doubled = x * 2
        return (x.view(word) + 1).view(real) - x, doubled, doubled.view(word).t()[1:], x[2].view(word).flip(0)

    check(program, randn(5, 37).to(real), randn(9).to(real), exact=True)


def test_strides_over_a_view_of_the_bits():
    x = randn(6, 8)
    check(lambda x: x.exp().view(torch.int32).as_strided((3, 2), (8, 2)) >> 12, x, fallbacks=["as_strided"])


def test_other_types_and_lazy_views_run_in_pytorch():
    def program(z, x):
        return (z * x.exp()).abs() + z.conj().imag, x.view(torch.int16) + 1

    check(program, randn(6, dtype=torch.complex64, requires_grad=True), randn(6, requires_grad=True), fallbacks=None)


def test_other_devices_run_in_pytorch():
    got = torch.compile(lambda x: (x * 2).sum(0), backend="axfuse")(torch.empty(3, 4, device="meta"))
    assert (got.device.type, got.shape) == ("meta", (4,))


def test_default_dtype_float64():
    torch.set_default_dtype(torch.float64)
    try:
        check(lambda n: (n / 3, n > 16777216.5), torch.tensor([1, 16777217]), exact=True)
    finally:
        torch.set_default_dtype(torch.float32)


def test_inference_mode():
    def program(x, state):
        return state.add_(x).exp()

    with torch.inference_mode():
        assert_same_run(torch.compile(program, backend="axfuse"), program, (randn(5), randn(5)))


def test_a_long_chain_compiles():
    def program(x):
        for k in range(400):
            x = x * 0.99 + k % 3
        return x

    check(program, randn(100), exact=True, kernels=1)


def test_a_stencil_does_not_grow_exponentially():
    def program(x):
        for _ in range(40):
            x = (x[1:] + x[:-1]) * 0.5
        return x

    report = check(program, randn(200), exact=True)
    assert sum(len(kernel.listing.splitlines()) for kernel in report.kernels) < 1000


def test_a_compiler_fault_names_the_node(monkeypatch):
    def broken(*_):
        raise axfuse.InternalError("broken rule")

    monkeypatch.setattr("axfuse._operators.Operators.lower", broken)
    with pytest.raises(Exception, match=r"broken rule\s+while lowering .*aten\.sin.*test_graphs\.py:\d+"):
        torch.compile(lambda x: x.sin(), backend="axfuse")(randn(3))


def test_options_are_checked():
    assert torch.compile(lambda x: x + 1, backend="axfuse", mode="max-autotune")(torch.ones(1)) == 2
    with pytest.raises(Exception, match="no option 'fast'"):
        torch.compile(lambda x: x + 2, backend="axfuse", options={"fast": True})(randn(3))
