"""Writes to inputs."""

import pytest
import torch
from support import assert_close, check
from torch import randint, randn


def test_an_optimizer_step_is_one_kernel():
    def step(weight, grad, mean, square):
        mean.lerp_(grad, 0.1)
        square.mul_(0.999).addcmul_(grad, grad, value=0.001)
        weight.mul_(0.999).addcdiv_(mean, square.sqrt() + 1e-8, value=-0.01)

    check(step, randn(100_000), randn(100_000), randn(100_000), torch.rand(100_000), kernels=1)


def swap(a, b):
    kept = a.clone()
    a.copy_(b)
    b.copy_(kept)


def shift(a, b):
    a[:, 1:] = a[:, :-1].clone()
    return a + b


def snapshot(a, b):
    before = a.clone()
    a[3] = b[0]
    a[4] = a[3] + a[5]
    return before, a[2:6].sum(0)


def read_old_value_late(a, b):
    old = a * 2
    a.index_fill_(0, torch.tensor([1, 2], device=a.device), 7)
    return (a.sum(0) + old) * b


@pytest.mark.parametrize("size", [9, 400])
@pytest.mark.parametrize(
    "program",
    [swap, shift, snapshot, read_old_value_late, lambda a, b: a.copy_(a.t() + b), lambda a, b: a.sub_(a[0].clone())],
)
def test_hazards(program, size):
    check(program, randint(9, (size, size)).float(), randint(9, (size, size)).float(), exact=True)


@pytest.mark.parametrize("update", ["index_copy", "slice"])
@pytest.mark.cpu_only
def test_a_cache_update_touches_only_its_rows(update):
    def program(keys, position, key, query):
        if update == "slice":
            keys[:, :, 5:6] = key * 2
        else:
            keys.index_copy_(2, position, key * 2)
        return keys.median(2, keepdim=True).values * query

    inputs = randn(1, 4, 999, 16), torch.tensor([5]), randn(1, 4, 1, 16), randn(1, 4, 1, 16)
    report = check(program, *inputs, fallbacks=["median"])
    loops = [
        line for kernel in report.kernels for line in kernel.listing.splitlines() if line.startswith(("for", "tiles"))
    ]
    assert all(int(word) <= 64 for line in loops for word in line.replace("[", " ").split() if word.isdigit()), loops


@pytest.mark.parametrize("write", [lambda x, y: x.copy_(y.T * 2), lambda x, y: x[1:].copy_(y[:-1] * 2)])
def test_inputs_that_overlap_only_in_a_later_call(write):
    def program(x, y):
        write(x, y)

    compiled = torch.compile(program, backend="axfuse")
    compiled(randn(64, 64), randn(64, 64))
    got = randn(64, 64)
    want = got.clone()
    compiled(got, got[:])
    program(want, want[:])
    assert_close(got, want, exact=True)


def test_two_written_inputs_that_overlap_only_in_a_later_call_are_refused():
    def program(x, y):
        x.mul_(2)
        y.add_(1)

    compiled, pool = torch.compile(program, backend="axfuse"), torch.ones(9, 8)
    compiled(torch.ones(9, 8)[:8, :4], torch.ones(9, 8)[:8, 4:])
    with pytest.raises(RuntimeError, match="overlap"):
        compiled(pool[:8, :4], pool[1:, :4])
    compiled(pool[:8, :4], pool[:8, 4:])
    assert (pool[:8] == 2).all()


def test_a_write_bumps_the_version():
    x, state = randn(4, requires_grad=True), randn(4)
    product = (x * state).sum()
    torch.compile(lambda t: t.add_(1) * 2, backend="axfuse")(state)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.backward()


def test_a_write_to_a_strided_view_spares_its_neighbours():
    whole = randn(50, 60)
    want = whole.clone()
    want[1::2, 3:40:3].mul_(2)
    torch.compile(lambda t: t.mul_(2).sum(), backend="axfuse")(whole[1::2, 3:40:3])
    assert_close(whole, want, exact=True)


def test_returning_a_view_of_a_written_input_keeps_the_fusion():
    report = check(lambda x, y: x.copy_((x * y).relu() + 1).flatten(), randn(40, 30), randn(30))
    assert report.kernels[0].operators == ("mul", "relu", "add")
