"""Bad data raises what eager mode raises, and changes nothing."""

import threading

import pytest
import torch
import torch.nn.functional as F
from support import assert_close
from torch import randint, randn

pytestmark = pytest.mark.cpu_only

BAD_INDEX = {
    "gather": lambda x, i: x.gather(0, i[:, None].expand(-1, 8)),
    "index_select": lambda x, i: x.index_select(0, i),
    "index_select/columns": lambda x, i: x.t().index_select(1, i),
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i],
    "index/unread": lambda x, i: x[i][:1] * 2,
    "index_add": lambda x, i: x.index_add(0, i, x.new_ones(len(i), 8)),
    "index_add/vector": lambda x, i: x[:, 0].index_add(0, i, x.new_ones(len(i))),
    "index_copy": lambda x, i: x.index_copy(0, i, x.new_ones(len(i), 8)),
    "index_put": lambda x, i: x.index_put((i,), x.new_ones(8), accumulate=True),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i[:, None], x.new_ones(len(i), 1), "amax"),
}


@pytest.mark.parametrize(("rows", "count"), [(50, 9), (40_000, 200_000)])
@pytest.mark.parametrize("name", BAD_INDEX)
def test_bad_index_names_operator_index_and_bound(name, rows, count):
    program, x, index = BAD_INDEX[name], randn(rows, 8), randint(rows, (count,))
    compiled = torch.compile(program, backend="axfuse")
    for bad in (rows, -rows - 1, 2**40):
        index[-2] = bad
        with pytest.raises((IndexError, RuntimeError)) as eager:
            program(x, index)
        message = (
            rf"^{name.split('/')[0]}: index {bad} is out of bounds for dimension \d with size {rows} \(test_errors"
        )
        with pytest.raises(eager.type, match=message):
            compiled(x, index)
    index[-2] = 0
    assert_close(compiled(x, index), program(x, index))


def test_bad_index_on_another_thread():
    compiled = torch.compile(BAD_INDEX["index"], backend="axfuse")
    x, caught = randn(100, 8), []
    compiled(x, randint(100, (100_000,)))

    def call():
        try:
            compiled(x, torch.full((100_000,), 100))
        except IndexError as error:
            caught.append(error)

    thread = threading.Thread(target=call)
    thread.start()
    thread.join()
    assert len(caught) == 1


def test_index_into_an_axis_that_is_empty_at_run_time():
    def program(x, keep, index):
        return x[keep].index_select(0, index).sum(0)

    compiled = torch.compile(program, backend="axfuse", fullgraph=True)
    x, nothing = randn(6, 4), torch.zeros(6, dtype=torch.bool)
    with pytest.raises((IndexError, RuntimeError)):
        compiled(x, nothing, torch.zeros(3, dtype=torch.long))
    assert_close(compiled(x, ~nothing, torch.zeros(3, dtype=torch.long)), 3 * x[0])


def test_indices_into_an_empty_tensor_are_checked_only_where_eager_checks_them():
    def program(no_rows, no_columns, index):
        return no_rows.index_add(0, index, no_rows.new_ones(2, 4)), no_columns[index]

    inputs = randn(0, 4), randn(3, 0), torch.tensor([5, 0])
    assert_close(torch.compile(program, backend="axfuse")(*inputs), program(*inputs))


@pytest.mark.parametrize("count", [5, 100_000])
def test_bad_index_leaves_the_callers_tensors_unchanged(count):
    def program(totals, steps, index, values):
        totals.index_add_(0, index, values)
        steps.add_(1)

    totals, steps, index = torch.zeros(30_000, 8), torch.zeros(3), randint(30_000, (count,))
    index[-1] = 30_000
    with pytest.raises(RuntimeError, match="index 30000"):
        torch.compile(program, backend="axfuse")(totals, steps, index, torch.ones(count, 8))
    assert not totals.any()
    assert not steps.any()


@pytest.mark.parametrize("divide", [torch.floor_divide, torch.remainder, torch.fmod])
def test_integer_division_by_zero(divide):
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        torch.compile(divide, backend="axfuse")(torch.arange(40), torch.arange(40) - 33)


X, MASK = torch.arange(12.0).view(4, 3), torch.ones(4, 3, dtype=torch.bool)
UNCHECKED_BY_TRACING = {
    "select_scatter": lambda: X.select_scatter(X[0], 0, 5),
    "slice_scatter": lambda: X.slice_scatter(X[:3], 0, 2, 4),
    "diagonal_scatter": lambda: X.diagonal_scatter(X[0, :2]),
    "mask_shape": lambda: X.index_put((MASK[:, :1],), torch.tensor(0.0)),
    "values_shape": lambda: X.index_put((torch.tensor([0, 1]),), X[0, :2]),
    "fill_overflow": lambda: X.half().masked_fill(MASK, torch.tensor(-1e9)),
    "norm_parameter_type": lambda: F.layer_norm(X, (3,), X[0].double()),
    "subtracting_bool": lambda: X - MASK,
    "integer_gelu": lambda: F.gelu(X.long()),
}


@pytest.mark.parametrize("name", UNCHECKED_BY_TRACING)
def test_mistakes_that_tracing_lets_through(name):
    with pytest.raises((IndexError, RuntimeError)) as eager:
        UNCHECKED_BY_TRACING[name]()
    with pytest.raises(eager.type) as compiled:
        torch.compile(UNCHECKED_BY_TRACING[name], backend="axfuse")()
    assert "InternalError" not in str(compiled.value)


@pytest.mark.parametrize(
    ("program", "bad", "error"),
    [
        (lambda x, n: x.select_scatter(x[0], 0, n), 4, IndexError),
        (lambda x, n: x + 10 // n, 0, ZeroDivisionError),
        (lambda x, n: x.char().clamp(min=n), 200, RuntimeError),
        (lambda x, n: F.pad(x, (-n, 4)), 5, RuntimeError),
    ],
)
def test_an_integer_that_goes_bad_in_a_later_call(program, bad, error):
    compiled = torch.compile(program, backend="axfuse", dynamic=True)
    assert_close(compiled(X, 2), program(X, 2))
    with pytest.raises(error):
        compiled(X, bad)


def test_class_out_of_range():
    with pytest.raises(IndexError, match="target 7 is out of bounds"):
        torch.compile(F.cross_entropy, backend="axfuse")(randn(3, 5), torch.tensor([1, -100, 7]))


def test_running_out_of_memory_is_an_exception():
    def program(x):
        wide = (x[:, None] + x).sin()
        return (wide * wide.t()).sum()

    compiled = torch.compile(program, backend="axfuse", dynamic=True)
    compiled(randn(500))
    with pytest.raises((MemoryError, RuntimeError)):
        compiled(torch.zeros(1 << 24))
    assert compiled(torch.zeros(9)) == 0
