"""`axfuse.export`: what a program takes, returns and keeps."""

import collections
import copy
import gc
import re
import threading

import axfuse
import numpy
import pytest
import torch
import torch.nn.functional as F
from support import assert_close, assert_same_run, run_without_pytorch, saved_and_loaded, tensors_in
from torch import nn, randint, randn
from torch.export import Dim

pytestmark = pytest.mark.cpu_only
Pair = collections.namedtuple("Pair", ["low", "high"])


def small_network():
    norm = nn.BatchNorm2d(24)
    norm.running_mean.normal_()
    return nn.Sequential(nn.Conv2d(3, 24, 3, padding=1), norm, nn.ReLU(), nn.Flatten(), nn.Linear(24 * 36, 10)).eval()


def test_a_program_owns_its_weights():
    model, x = small_network(), randn(2, 3, 6, 6)
    want, program = model(x), axfuse.export(model, x)
    for parameter in model.parameters():
        parameter.data.zero_()
    del model
    gc.collect()
    assert_close(program(x), want.detach())
    assert not program(x.requires_grad_()).requires_grad


def test_what_depends_on_weights_alone_is_computed_once():
    table, scale = randn(5000, 32), randn(32)
    program = axfuse.export(lambda x: x + (table[:8] * scale).softmax(0), randn(8, 32))
    assert [kernel.operators for kernel in program.report.kernels] == [("add",)]
    assert program._frozen.weight_bytes == 8 * 32 * 4


def test_a_weight_that_is_used_twice_is_packed_once():
    layer = nn.Linear(64, 64, bias=False)
    assert axfuse.export(lambda x: layer(layer(x).relu()), randn(8, 64))._frozen.weight_bytes == 64 * 64 * 4


def test_a_returned_weight_is_a_copy():
    weight = randn(4, 4)
    program = axfuse.export(lambda x: (weight, weight.T[1:], torch.view_as_complex(weight.view(8, 2)), x), randn(2))
    for result in program(randn(2)):
        result.zero_()
    assert_close(program(randn(2))[:2], (weight, weight.T[1:]))


@pytest.mark.parametrize("reload", [lambda program: program, saved_and_loaded], ids=["exported", "loaded"])
def test_arguments_and_results_nest_as_in_the_original(reload):
    def function(parts, options, *, scale, flag=None):
        total = (parts[0] + parts[1]["b"]) * scale * options
        return {"sum": total, "rest": [None, 3, "text", (parts[0][1:], total.size(0))]}

    def call(f, seed):
        torch.manual_seed(seed)
        return f([randn(3), {"b": randn(3)}], 2.5, scale=randn(1))

    inputs = {"parts": [randn(3), {"b": randn(3)}], "options": 2.5, "scale": randn(1)}
    traced = torch.export.export(
        type("Wrapper", (nn.Module,), {"forward": staticmethod(function)})(),
        (inputs["parts"], 2.5),
        {"scale": randn(1)},
    )
    program = reload(axfuse.export(traced))
    assert torch.utils._pytree.tree_structure(call(program, 1)) == torch.utils._pytree.tree_structure(call(function, 1))
    assert_close(call(program, 1), call(function, 1))
    assert_close(program(**inputs), function(**inputs))
    assert_close(reload(axfuse.export(function, inputs))(**inputs), function(**inputs))
    for wrong, error, message in [
        ({"options": 3.0}, ValueError, "input options is 3.0, but the program was exported for 2.5"),
        ({"parts": [randn(3)]}, TypeError, "input parts must hold 2 items"),
        ({"parts": [randn(3), {"c": randn(3)}]}, TypeError, r"parts\[1\] must be a dict with the keys \['b'\]"),
        ({"flag": True}, TypeError, r"takes \(parts, options, scale\)"),
    ]:
        with pytest.raises(error, match=message):
            program(**inputs | wrong)


def test_other_containers_come_back_and_are_saved_as_plain_ones():
    program, x = axfuse.export(lambda x: Pair(x.min(), x.max()), randn(5)), randn(5)
    assert program(x).high == x.max()
    assert saved_and_loaded(program)(x) == (x.min(), x.max())


def test_numpy_arrays():
    program = axfuse.export(lambda x, y: x * 2 + y, (numpy.ones((3, 4), "f"), numpy.ones(4, "f")))
    x, y = numpy.arange(12, dtype="f").reshape(3, 4), numpy.arange(4, dtype="f")
    for given in (x, x[::-1], numpy.asfortranarray(x), x.astype(">f"), numpy.broadcast_to(y, (3, 4))):
        numpy.testing.assert_array_equal(program(given, y), given.astype("f") * 2 + y, strict=True)
    assert torch.is_tensor(program(x, torch.from_numpy(y)))


@pytest.mark.parametrize(
    ("given", "error", "message"),
    [
        (randn(4, 3).double(), TypeError, "input x has type torch.float64, but must have torch.float32"),
        (randn(4, 5), RuntimeError, r"input x has sizes \[4, 5\], but must have \[4, 3\]"),
        (randn(12), RuntimeError, r"input x has sizes \[12\], but must have 2 axes"),
        (randn(4, 3, device="meta"), TypeError, "input x is on meta, but must be on the CPU"),
        (randn(4, 3).to_sparse(), TypeError, "input x must be a dense tensor"),
        ([1.0], TypeError, "input x must be a tensor or an array and is list"),
    ],
)
def test_a_mismatch_is_named(given, error, message):
    with pytest.raises(error, match=message):
        axfuse.export(lambda x: torch.ones_like(x), randn(4, 3))(given)


def test_any_strides_work_whatever_the_example_had():
    def function(x, y):
        return x.cumsum(0) + y

    same = randn(6, 5)
    for example in [(same, same), (randn(5).expand(6, 5), randn(5, 6).T), (randn(12, 10)[::2, ::2], same)]:
        program = axfuse.export(function, example)
        for x in (randn(6, 5), randn(5, 6).T, randn(6, 1).expand(6, 5), randn(6, 15)[:, ::3], randn(6, 5)._neg_view()):
            assert_close(program(x, same), function(x, same))


def test_a_program_traced_with_a_broadcast_example_is_refused():
    with pytest.raises(ValueError, match="gaps or overlaps"):
        axfuse.export(torch.export.export(nn.ReLU(), (randn(5).expand(6, 5),)))


def test_writes_to_arguments_and_buffers():
    class Counter(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(3))

        def forward(self, x):
            self.total += x.sum(0)
            return x.mul_(2), self.total + 0

    model, x = Counter(), randn(4, 3)
    program = axfuse.export(model, x)
    for given in (x, randn(3, 4).T, randn(4, 6)[:, ::2]):
        assert_same_run(program, model, [given])
    assert_close(saved_and_loaded(program)(x.clone()), model(x.clone()))
    for given in (x, randn(3, 4).T):
        version = given._version
        assert program(given)[0] is given
        assert given._version > version


def test_a_buffer_and_an_argument_may_share_a_name():
    class Accumulator(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("state", torch.zeros(3))

        def forward(self, state):
            return self.state.add_(state) * 2

    program = axfuse.export(model := Accumulator(), randn(3))
    for _ in range(2):
        assert_same_run(program, model, [randn(3)])


def test_one_program_serves_all_sizes_in_its_ranges():
    model = nn.TransformerEncoderLayer(32, 4, 64, batch_first=True).eval()
    sizes = ({0: Dim("batch"), 1: Dim("length", min=3, max=300)},)
    program = saved_and_loaded(axfuse.export(model, randn(2, 10, 32), sizes))
    for batch, length in [(1, 3), (5, 17), (2, 300)]:
        x = randn(batch, length, 32)
        assert_close(program(x), model(x).detach())
    for length in (2, 301):
        with pytest.raises(
            RuntimeError, match=f"src: dimension 1 has size {length}, but must be at least 3 and at most 300"
        ):
            program(randn(2, length, 32))


def test_relations_between_sizes_are_checked():
    n = Dim("n")
    program = axfuse.export(lambda x, y: x[1:].view(-1, 2).sum(1) + y, (randn(9), randn(4)), ({0: 2 * n + 1}, {0: n}))
    assert program(torch.ones(15), torch.ones(7)).tolist() == [3] * 7
    with pytest.raises(RuntimeError, match="is 14, but must be 2"):
        program(torch.ones(14), torch.ones(6))
    with pytest.raises(RuntimeError, match=r"input y has sizes \[5\], but must have \[7\]"):
        program(torch.ones(15), torch.ones(5))

    branching = axfuse.export(lambda x: x + 1 if x.size(0) % 3 == 0 else x - 1, randn(6), ({0: Dim.AUTO},))
    assert branching(torch.zeros(9)).tolist() == [1] * 9
    with pytest.raises(RuntimeError):
        branching(torch.zeros(8))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:2] + 1,
        lambda x: x[-2:],
        lambda x: x[1:] * 2,
        lambda x: x.squeeze(0),
        lambda x: x[:1].sum(0),
    ],
)
@pytest.mark.parametrize("rows", [0, 1])
def test_sizes_below_what_tracing_assumes_are_right_or_refused(function, rows):
    program, x = axfuse.export(function, randn(6, 8), ({0: Dim.DYNAMIC},)), randn(6, 8)[:rows]
    try:
        got = program(x)
    except RuntimeError as error:
        assert re.search("trac(ed|ing)", str(error))  # noqa: PT017
    else:
        assert_close(got, function(x))


def test_a_written_argument_must_not_overlap_another():
    program, x = axfuse.export(lambda a, b: (a.add_(1), b * 2)[1], (randn(4), randn(4))), torch.zeros(8)
    with pytest.raises(RuntimeError, match="writes overlaps another"):
        program(x[:4], x[3:7])
    assert (program(x[::2], x[1::2]).tolist(), x.tolist()) == ([0] * 4, [1, 0] * 4)


def test_writes_reach_any_array():
    program, x = axfuse.export(lambda a: a.mul_(2) + 1, randn(3)), numpy.arange(3, dtype="f")
    program(x)
    program(x[::-1])
    assert x.tolist() == [0, 4, 8]


def test_a_copy_has_the_arithmetic_on_sizes():
    def function(x, y):
        return collections.defaultdict(list, a=x * x.size(0) ** -0.5, b=y * torch.sym_sqrt(x.size(0)))

    program = copy.deepcopy(axfuse.export(function, {"y": randn(1), "x": randn(5)}, {"x": {0: Dim.DYNAMIC}, "y": None}))
    x, y = randn(9), randn(1)
    assert_close(program(x, y), dict(function(x, y)))


def test_an_integer_argument_may_vary():
    program = axfuse.export(lambda x, k: x * k, (randn(3), 5), (None, Dim.DYNAMIC))
    assert saved_and_loaded(program)(torch.ones(3), 7).tolist() == [7] * 3


def test_a_saved_view_of_the_bits_keeps_its_type_and_memory():
    def program(x):
        return (doubled := x * 2), doubled.view(torch.int32)[1:], x.view(torch.int32) >> 23

    x = randn(5, 6)
    assert_same_run(saved_and_loaded(axfuse.export(program, (x,))), program, (x,), exact=True)


def test_operators_that_pytorch_runs_ignore_autocast_and_are_named_in_cpp():
    weight, x = randn(6, 6), randn(6, 6)

    def function(x):
        return torch.linalg.solve(weight, x).logcumsumexp(0) + torch.fft.rfft(x).abs().sum()

    program = saved_and_loaded(axfuse.export(function, x))
    with torch.autocast("cpu"):
        got = program(x)
    assert_close(got, function(x))
    with pytest.raises(RuntimeError, match=r"needs PyTorch for .*aten::_fft_r2c.*aten::.*logcumsumexp"):
        run_without_pytorch(program, [x], [])


def test_what_cannot_be_saved_says_why(tmp_path):
    rotation = torch.randn(4, dtype=torch.complex64)
    program, x = axfuse.export(lambda x: (x * rotation).real, randn(4)), randn(4)
    assert_close(program(x), (x * rotation).real)
    with pytest.raises(axfuse.UnsavableError, match=r"holds a torch\.complex64 weight"):
        program.save(tmp_path / "program.axf")
    assert not list(tmp_path.iterdir())


def test_masks_and_views_run_without_pytorch():
    def function(x, edges):
        kept = edges[:, edges[0] != edges[1]]
        summed = torch.zeros_like(x).index_add(0, kept[1], x[kept[0]])
        return *summed.chunk(2, 1), x[x > 0], x[1:, ::2]

    program = axfuse.export(function, (randn(50, 8), randint(50, (2, 200))))
    for edges in (randint(50, (2, 200)), torch.zeros(2, 200, dtype=torch.int64)):
        inputs = randn(50, 8), edges
        want = function(*inputs)
        assert_close(program(*inputs), want)
        assert_close(run_without_pytorch(program, inputs, [t.dtype for t in tensors_in(want)]), want)
    with pytest.raises(RuntimeError, match="index 50 is out of bounds"):
        run_without_pytorch(program, (randn(50, 8), torch.tensor([[50], [1]]).expand(2, 200)), [])


def test_threads_share_a_program():
    weight = randn(256, 256)
    program = axfuse.export(lambda x: F.gelu(x @ weight), randn(100, 256), ({0: Dim("rows")},))
    failures = []

    def work(x):
        want = program(x)
        failures.extend(len(x) for _ in range(20) if not torch.equal(program(x), want))

    threads = [threading.Thread(target=work, args=(randn(rows, 256),)) for rows in (1, 50, 500)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures
