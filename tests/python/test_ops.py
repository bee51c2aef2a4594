"""`axfuse.ops` on the CPU."""

import functools
import inspect
import itertools
import pathlib
import subprocess
import sys
import threading

import axfuse
import pytest
import torch
from axfuse import ops
from axfuse._targets import Options, cpu_compiler
from axfuse.ops._forms import OPERATORS, OVERLOADS, overridden
from eager_cases import (
    assert_first_open_route_runs,
    assert_keeps_promises,
    assert_refuses_mistakes,
    calls_of,
    forms_of,
    is_plain_sum,
    kernels_run,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DTYPES, assert_close, assert_same_run, sample

pytestmark = [pytest.mark.cpu_only, pytest.mark.filterwarnings("ignore:index_reduce")]
SCATTERS = [name for name in OPERATORS if "in_place" in forms_of(name)]


@pytest.fixture
def _kernels_always():
    with overridden(kernels_fit_all=True):
        yield


@pytest.mark.parametrize("name", OPERATORS)
def test_table_has_pytorchs_schemas(name):
    for form, schema in OPERATORS[name].schemas.items():
        op = OVERLOADS[name, form]
        assert str(op._schema) == schema
        function = getattr(ops, op.name().removeprefix("aten::").partition(".")[0])
        parameters = inspect.signature(function).parameters
        for position, argument in enumerate(op._schema.arguments):
            ours = parameters[{"self": "input"}.get(argument.name, argument.name)]
            assert list(parameters).index(ours.name) == position
            assert (ours.kind is ours.KEYWORD_ONLY) == argument.kwarg_only
            assert not argument.has_default_value() or ours.default == argument.default_value


def test_manual_lists_the_table():
    manual = (pathlib.Path(__file__).parents[2] / "docs" / "eager.md").read_text()
    for op in OPERATORS.values():
        forms = ", ".join({"out": "`out=`", "in_place": "in place"}.get(form, form) for form in forms_of(op.name))
        assert f"| `{op.name}` | {forms} | {', '.join(f'`{route.name}`' for route in op.routes)} |" in manual
        for route in op.routes:
            assert f"| `{route.name}` | {route.summary} |" in manual


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", OPERATORS)
def test_every_form_and_reduction_on_every_route(name, dtype):
    routes = [route.name for route in OPERATORS[name].routes]
    for call, form, first in itertools.product(calls_of(name, dtype), forms_of(name), range(len(routes))):
        with overridden(routes[:first], kernels_fit_all=True):
            try:
                getattr(torch, name)(*call[0], **call[1])
            except RuntimeError as error:
                with pytest.raises(type(error)):
                    getattr(ops, name)(*call[0], **call[1])
                continue
            if first == 0 and not (dtype is torch.bool and name in SCATTERS):
                assert ops.which(name, *call[0], **call[1]).route == "kernel"
            assert_keeps_promises(name, form, call)


@pytest.mark.parametrize("name", OPERATORS)
def test_no_missing_route_hides_a_later_one(name):
    assert_first_open_route_runs(name, lambda call: ["kernel", *["scatter_add"] * is_plain_sum(call), "device", "cpu"])


@pytest.mark.parametrize("name", SCATTERS)
def test_mistakes_are_refused_on_every_route(name):
    routes = [route.name for route in OPERATORS[name].routes]
    for first in range(len(routes)):
        with overridden(routes[:first], kernels_fit_all=True):
            assert_refuses_mistakes(name)


@pytest.mark.usefixtures("_kernels_always")
@pytest.mark.parametrize("name", [*SCATTERS, "gather", "index_select"])
@pytest.mark.parametrize("bad", [-1, 7])
def test_a_bad_index_raises_as_in_eager_mode_and_changes_nothing(name, bad):
    (x, dim, index, *rest), kwargs = calls_of(name)[0]
    index = index.clone()
    index[3] = bad
    with pytest.raises((IndexError, RuntimeError)) as eager:
        getattr(torch, name)(x, dim, index, *rest, **kwargs)
    before = x.clone()
    with pytest.raises(eager.type, match=f"index {bad} is out of bounds for dimension 0 with size 7"):
        getattr(ops, name + "_" * (name in SCATTERS))(x, dim, index, *rest, **kwargs)
    assert torch.equal(x, before)


@pytest.mark.parametrize(("sizes", "message"), [([6, -1], "negative size -1"), ([2, 2], "sum to 4, but dimension -1")])
def test_split_sizes_are_checked(sizes, message):
    with pytest.raises(RuntimeError, match=message):
        ops.split_with_sizes_copy(torch.ones(3, 5), sizes, -1)


def test_add_means_sum_only_for_axfuse():
    (*args, _), _ = calls_of("scatter_reduce")[0]
    assert_close(ops.scatter_reduce(*args, "add"), torch.scatter_reduce(*args, "sum"))
    compiled = torch.compile(lambda x: ops.scatter_reduce_(x, *args[1:], reduce="add"), backend="eager", fullgraph=True)
    assert_close(compiled(args[0].clone()), torch.scatter_reduce(*args, "sum"))
    assert ops.which("scatter_reduce", *args, reduce="add").route == "scatter_add"
    with ops.enabled(), overridden(kernels_fit_all=True), pytest.raises(RuntimeError, match="reduce argument must"):
        torch.scatter_reduce(*args, "add")


@pytest.mark.usefixtures("_kernels_always")
def test_arguments_bind_as_the_signatures_say():
    (x, dim, index, source), _ = calls_of("index_add")[0]
    want = x.index_add(dim, index, source)
    assert_close(ops.index_add_(source=source, index=index, dim=dim, input=x.clone()), want)
    for mistake in [
        lambda: ops.index_add(x, dim, index, source, 2),
        lambda: ops.index_add_(x, dim, index, source, out=want),
        lambda: ops.index_add(x, dim, index, source, dim=0),
        lambda: ops.index_reduce(x, dim, index, source),
        lambda: ops.index_add(x, dim),
        ops.cat,
    ]:
        with pytest.raises(TypeError):
            mistake()


@st.composite
def layouts(draw, shape, dtype=torch.float32):
    """A tensor of this shape, with its axes in any order in memory and perhaps gaps between them."""
    order = draw(st.permutations(range(len(shape)))) if draw(st.booleans()) else range(len(shape))
    margin = draw(st.sampled_from([0, 0, 3]))
    whole = sample(dtype, *[shape[k] + margin for k in order])
    return whole[tuple(slice(margin, None) for _ in shape)].permute([list(order).index(k) for k in range(len(shape))])


SHAPES = st.lists(st.sampled_from([1, 2, 3, 8, 33, 70]), min_size=1, max_size=3)


@settings(deadline=None, derandomize=True, max_examples=150)
@given(st.data(), SHAPES, st.integers(1, 90), st.sampled_from(["sum", "amax", "mean"]), st.booleans())
def test_indexing_in_any_layout(data, shape, count, reduce, include_self):
    dim = data.draw(st.integers(0, len(shape) - 1))
    sources = [count if k == dim else size for k, size in enumerate(shape)]
    x, source = data.draw(layouts(shape)), data.draw(layouts(sources))
    index = torch.randint(shape[dim], (2 * count,), dtype=data.draw(st.sampled_from([torch.int32, torch.int64])))[::2]
    spread = index.long().view([-1 if k == dim else 1 for k in range(len(shape))]).expand(sources)
    elements = spread if data.draw(st.booleans()) else torch.randint(shape[dim], sources)
    name, args, kwargs = data.draw(
        st.sampled_from(
            [
                ("gather", (x, dim, elements), {}),
                ("index_select", (x, dim, index), {}),
                ("index_add", (x, dim, index, source), {"alpha": 0.5}),
                ("scatter_reduce", (x, dim, elements, source, reduce), {"include_self": include_self}),
            ]
        )
    )
    with overridden(kernels_fit_all=True):
        assert ops.which(name, *args, **kwargs).route == "kernel"
        want = getattr(torch, name)(*args, **kwargs)
        assert_close(getattr(ops, name)(*args, **kwargs), want)
        if name in SCATTERS:
            assert_close(getattr(ops, name + "_")(*args, **kwargs), want)


@settings(deadline=None, derandomize=True, max_examples=300)
@given(
    st.data(),
    SHAPES,
    st.lists(st.integers(0, 9) | st.integers(0, 200), min_size=1, max_size=40),
    st.sampled_from(DTYPES),
)
def test_pieces_of_any_size(data, shape, sizes, dtype):
    dim = data.draw(st.integers(-len(shape), len(shape) - 1))
    shape[dim] = sum(sizes)
    x = data.draw(layouts(shape, dtype))
    with overridden(kernels_fit_all=True):
        pieces = ops.split_with_sizes_copy(x, sizes, dim)
        assert_close(pieces, torch.split_with_sizes_copy(x, sizes, dim), exact=True)
        assert_close(ops.cat(pieces, dim), x, exact=True)
        assert_close(ops.cat(x.split(sizes, dim)[::-1], dim), torch.cat(x.split(sizes, dim)[::-1], dim), exact=True)


def test_large_pieces_that_bypass_the_cache():
    x = torch.randn(1100, 4096)
    sizes = [1024, 1000, 24, 2048]
    assert ops.which("split_with_sizes_copy", x, sizes, 1).route == "kernel"
    assert_close(ops.split_with_sizes_copy(x, sizes, 1), x.split(sizes, 1), exact=True)
    assert torch.equal(ops.cat(x.split(sizes, 1), 1), x)


@pytest.mark.usefixtures("_kernels_always")
def test_cat_keeps_the_channels_last():
    pieces = [torch.randn(2, 4, 4, 1).permute(0, 3, 1, 2) for _ in range(3)]
    assert ops.cat(pieces, 1).stride() == torch.cat(pieces, 1).stride()


@pytest.mark.usefixtures("_kernels_always")
def test_an_empty_out_that_is_also_an_input_is_left_to_pytorch():
    x, empty = torch.randn(9, 4), torch.empty(9, 0)
    assert ops.which("cat", [x, empty, x], 1, out=empty).route == "device"


def test_new_sizes_compile_nothing():
    def call(nodes, edges):
        args = torch.randn(nodes, 48), 0, torch.randint(nodes, (edges,)), torch.randn(edges, 48)
        assert ops.which("index_add", *args).route == "kernel"
        assert_close(ops.index_add(*args), torch.index_add(*args))

    call(2100, 9000)
    compiled = cpu_compiler(Options.vector_bytes).compiled_count
    for k in range(20):
        call(2200 + 101 * k, 9100 + 997 * k)
    assert cpu_compiler(Options.vector_bytes).compiled_count == compiled


@pytest.mark.parametrize("deterministic", [False, True])
def test_sums_have_the_same_bits_on_any_number_of_threads(deterministic):
    results = []
    calls = [(torch.zeros(rows, 16), 0, torch.randint(rows, (50_000,)), torch.randn(50_000, 16)) for rows in (9, 9000)]
    torch.use_deterministic_algorithms(deterministic)
    try:
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            results.append([ops.index_add(*call) for call in calls])
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(results[1:], [results[0]] * 2, exact=True)
    assert_close(results[0], [torch.index_add(x.double(), 0, i, s.double()).float() for x, _, i, s in calls])


@pytest.mark.usefixtures("_kernels_always")
@pytest.mark.parametrize("name", OPERATORS)
def test_gradients_are_pytorchs(name):
    for args, kwargs in calls_of(name, torch.bfloat16, every_option=False):
        inputs = torch.utils._pytree.tree_map_only(
            torch.Tensor, lambda t: t.float().requires_grad_() if t.is_floating_point() else t, args
        )
        with kernels_run() as names:
            ours, own = (functools.partial(getattr(space, name), **kwargs) for space in (ops, torch))
            assert_same_run(ours, own, inputs)
        assert names


@pytest.mark.usefixtures("_kernels_always")
def test_pytorchs_own_rules_for_special_tensors_hold():
    (x, dim, index, source), _ = calls_of("index_add")[0]
    with pytest.raises(RuntimeError, match="leaf Variable"):
        ops.index_add_(x.clone().requires_grad_(), dim, index, source)
    with torch.inference_mode():
        frozen = x.clone()
        assert_close(ops.index_add_(frozen, dim, index, source), x.index_add(dim, index, source))
    with pytest.raises(RuntimeError, match="inference tensor"):
        ops.index_add_(frozen, dim, index, source)
    assert_close(ops.index_select(x._neg_view(), dim, index), -x[index])
    assert_close(ops.index_select(x.to_sparse(), dim, index).to_dense(), x[index])
    assert_close(ops.index_select(x.cfloat(), dim, index), x.cfloat()[index])
    assert_close(ops.cat([x, x.double()]), torch.cat([x, x.double()]))
    assert_close(torch.vmap(lambda row: ops.index_select(row, 0, index % 5))(x), x[:, index % 5])
    with torch.autograd.forward_ad.dual_level():
        dual = ops.index_select(torch.autograd.forward_ad.make_dual(x, 2 * x), dim, index)
        assert_close(torch.autograd.forward_ad.unpack_dual(dual).tangent, 2 * x[index])
    assert ops.index_select(x.to("meta"), dim, index.to("meta")).shape == (12, 5)
    with pytest.raises(TypeError, match="index_select"):
        ops.index_select(x, dim, [1, 2])


def test_compiled_code_fuses_the_operators():
    (x, dim, index, source), _ = calls_of("index_add")[0]
    report = axfuse.explain(lambda: ops.index_add(x, dim, index, source.relu()))
    assert (len(report.graphs), report.fallbacks, report.graph_breaks) == (1, [], [])


def test_threads_share_the_kernels():
    failures = []

    def work(rows):
        args = torch.zeros(rows, 32), 0, torch.randint(rows, (20_000,)), torch.randint(9, (20_000, 32)).float()
        failures.extend(rows for _ in range(10) if not torch.equal(ops.index_add(*args), torch.index_add(*args)))

    threads = [threading.Thread(target=work, args=(rows,)) for rows in (10, 1000, 1001, 30_000)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_using_the_operators_does_not_import_the_tracer():
    program = (
        "import sys, torch, axfuse;"
        "axfuse.ops.index_select(torch.ones(999, 99, requires_grad=True), 0, torch.arange(999));"
        "assert 'torch._dynamo' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_operators_may_first_be_named_in_compiled_code():
    program = (
        "import axfuse, torch\n"
        "add = torch.compile(lambda x, i: axfuse.ops.scatter_add(x, 0, i, x), backend='axfuse', fullgraph=True)\n"
        "assert add(torch.ones(3), torch.tensor([0, 0, 1])).tolist() == [3, 2, 1]"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
