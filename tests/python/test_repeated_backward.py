"""After its first call, a training graph skips most of AOTAutograd's Python. It must behave as it did on that call."""

import copy
import itertools
import sys

import pytest
import torch
import torch.nn.functional as F
from support import assert_close, whole
from torch import nn
from torch.utils.checkpoint import checkpoint


def program(x, y):
    return (x * y).relu(), (x > 0).sum(), (x * x).sum(0)


@pytest.fixture
def inputs():
    return whole(5, 7).requires_grad_(), whole(5, 7).requires_grad_()


@pytest.fixture
def warm(inputs):
    compiled = torch.compile(program, backend="axfuse", dynamic=False)
    torch.autograd.grad(compiled(*inputs)[0], inputs, whole(5, 7))
    return compiled


def functions_run_by(step):
    names = set()
    sys.setprofile(lambda frame, event, _: event == "call" and names.add(frame.f_code.co_name))
    try:
        step()
    finally:
        sys.setprofile(None)
    return names


@pytest.mark.skipif(torch.__version__ < "2.12", reason="its autograd function hides the forward program in a wrapper")
def test_the_wrappers_are_skipped(warm, inputs):
    def step(function):
        return lambda: torch.autograd.grad(function(*inputs)[0], inputs, whole(5, 7))

    usual = torch.compile(program, backend="aot_eager", dynamic=False)
    step(usual)()
    assert {"_fn", "_backward_impl"} <= functions_run_by(step(usual)) - functions_run_by(step(warm))


GRADIENTS = {
    "plain": lambda: whole(5, 7),
    "transposed": lambda: whole(7, 5).t(),
    "expanded": lambda: whole(1, 1).expand(5, 7),
    "negation pending": lambda: whole(5, 7)._neg_view(),
    "zero tensor": lambda: torch._efficientzerotensor((5, 7), device=torch.get_default_device()),
}


@pytest.mark.parametrize("kind", GRADIENTS)
def test_gradients_of_any_layout(inputs, kind):
    compiled, grad = torch.compile(program, backend="axfuse"), GRADIENTS[kind]()
    for _ in range(2):
        got, want = (torch.autograd.grad(f(*inputs)[0], inputs, grad) for f in (compiled, program))
        assert_close(got, [t + torch.zeros(5, 7) for t in want], exact=True)


@pytest.mark.skipif(torch.__version__ < "2.12", reason="all its calls go through AOTAutograd")
@pytest.mark.parametrize("kind", ["transposed", "expanded"])
def test_a_gradient_in_another_layout_is_not_copied(warm, inputs, kind):
    result, grad = warm(*inputs)[0], GRADIENTS[kind]()
    with torch.profiler.profile() as profile:
        torch.autograd.grad(result, inputs, grad)
    assert "aten::copy_" not in {event.name for event in profile.events()}


def test_a_backward_that_views_returns_or_hands_on_gradients_of_many_layouts():
    def program(x, weight, shift):
        return (x @ weight).view(4, 3, 2).permute(2, 0, 1) + shift

    compiled = torch.compile(program, backend="axfuse", options={"products": "pytorch"})
    inputs = [whole(*shape).requires_grad_() for shape in [(4, 5), (5, 6), (2, 4, 3)]]
    dense = [whole(2, 4, 3).permute(order).contiguous() for order in itertools.permutations(range(3))]
    grads = [t.permute([t.shape.index(size) for size in (2, 4, 3)]) for t in dense]
    for grad in [whole(2, 1, 3).expand(2, 4, 3), whole(2, 8, 4)[:, ::2, 1:], *grads] * 2:
        assert_close(*(torch.autograd.grad(f(*inputs), inputs, grad) for f in (compiled, program)), exact=True)


def test_a_retained_graph_runs_again_and_a_freed_one_does_not(warm, inputs):
    result, grad = warm(*inputs)[0], whole(5, 7)
    first = torch.autograd.grad(result, inputs, grad, retain_graph=True)
    assert_close(torch.autograd.grad(result, inputs, grad), first, exact=True)
    with pytest.raises(RuntimeError, match="second time"):
        torch.autograd.grad(result, inputs, grad)


def test_a_second_derivative_is_an_error_and_not_zero(warm, inputs):
    first, _ = torch.autograd.grad(warm(*inputs)[0], inputs, whole(5, 7), create_graph=True)
    with pytest.raises(RuntimeError, match="double backward"):
        first.sum().backward()


def test_changing_a_saved_input_is_an_error(warm, inputs):
    result = warm(*inputs)[0]
    inputs[0].detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward(whole(5, 7))


@pytest.mark.parametrize("reentrant", [False, True])
def test_inside_a_checkpoint(warm, inputs, reentrant):
    grad = whole(5, 7)
    checkpoint(warm, *inputs, use_reentrant=reentrant)[0].backward(grad)
    assert_close([t.grad for t in inputs], torch.autograd.grad(program(*inputs)[0], inputs, grad), exact=True)


def test_under_compiled_autograd(warm, inputs):
    grad = whole(5, 7)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="eager")):
        warm(*inputs)[0].backward(grad)
    assert_close([t.grad for t in inputs], torch.autograd.grad(program(*inputs)[0], inputs, grad), exact=True)


def test_an_input_that_gets_no_gradient_is_not_followed():
    compiled = torch.compile(lambda x, y: x * y.detach(), backend="axfuse")
    x, y = whole(5).requires_grad_(), whole(5).requires_grad_().exp()
    y.sum().backward()
    for _ in range(2):
        compiled(x, y).backward(torch.ones(5))
    assert_close(x.grad, 2 * y.detach())


def test_steps_of_a_model_with_buffers_and_fallbacks():
    model = nn.Sequential(
        nn.Conv1d(4, 16, 3), nn.BatchNorm1d(16), nn.Dropout(), nn.Flatten(), nn.Linear(112, 3)
    ).double()

    def train(wrap):
        own = copy.deepcopy(model)
        call, optimizer = wrap(own), torch.optim.SGD(own.parameters(), 0.1)
        torch.manual_seed(1)
        for _ in range(3):
            version = own[1].num_batches_tracked._version
            F.cross_entropy(call(torch.randn(6, 4, 9, dtype=torch.float64)), torch.arange(6) % 3).backward()
            optimizer.step()
            assert own[1].num_batches_tracked._version > version
        return own.state_dict()

    torch.testing.assert_close(train(lambda own: torch.compile(own, backend="axfuse")), train(lambda own: own))
