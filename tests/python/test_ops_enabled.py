"""PyTorch's own calls under `axfuse.ops.enabled()`."""

import pathlib
import subprocess
import sys
import threading

import pytest
import torch
from axfuse import ops
from axfuse._torch_private import dispatcher, eager
from axfuse.ops._forms import OPERATORS, OVERLOADS, overridden
from eager_cases import assert_keeps_promises, every_call_of, function_of, kernels_run, prepared, spelled
from support import assert_close
from torch.utils.cpp_extension import include_paths

pytestmark = [
    pytest.mark.cpu_only,
    pytest.mark.filterwarnings("ignore:index_reduce", "ignore:(?s).*Overriding a previously"),
]
needs_gates = pytest.mark.skipif(not dispatcher.cpp_interface(), reason="this PyTorch is newer than the gates")


@pytest.fixture(params=["gates", "python"])
def _each_way_in(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(dispatcher, "cpp_interface", lambda: None)


def dispatch_tables():
    dumps = torch._C._dispatch_dump, torch._C._dispatch_dump_table
    return [dump(overload.name()) for overload in OVERLOADS.values() for dump in dumps]


@pytest.mark.usefixtures("_each_way_in")
def test_routes_pytorchs_calls_and_leaves_no_trace():
    x, index = torch.randn(3000, 8, requires_grad=True), torch.randint(3000, (20_000,))
    tables = dispatch_tables()

    def step():
        with kernels_run() as names:
            gradient = torch.autograd.grad(x.index_select(0, index).square().sum(), x)
        return gradient, names

    want, _ = step()
    with ops.enabled():
        with ops.enabled():
            ops.disable()
        got, names = step()
    assert_close(got, want)
    assert any("index_select" in name for name in names)
    assert any("index_add" in name for name in names)
    assert step()[1] == []
    ops.enable()
    ops.enable()
    assert step()[1]
    ops.disable()
    assert tables == dispatch_tables()


@pytest.mark.usefixtures("_each_way_in")
@pytest.mark.parametrize("kernels_fit_all", [False, True])
@pytest.mark.parametrize("name", OPERATORS)
def test_every_form_keeps_its_promises(name, kernels_fit_all):
    for call, form in every_call_of(name):
        want = getattr(torch, name)(*call[0], **call[1])
        with ops.enabled(), overridden(kernels_fit_all=kernels_fit_all):
            assert_close(getattr(torch, name)(*call[0], **call[1]), want)
            assert_keeps_promises(name, form, call, namespace=torch)


def test_calls_that_a_kernel_takes_reach_it():
    calls = [(name, form, call) for name in OPERATORS for call, form in every_call_of(name)]
    ready = [
        (function_of(torch, spelled(name, form)), *prepared(name, form, call, "cpu")) for name, form, call in calls
    ]
    with torch.library._scoped_library("aten", "IMPL") as library:
        for overload in OVERLOADS.values():
            library.impl(overload, lambda *_, op=overload, **__: pytest.fail(f"{op} was handed back"), "CPU")
        with ops.enabled(), overridden(kernels_fit_all=True):
            for function, args, kwargs, _ in ready:
                function(*args, **kwargs)


@needs_gates
def test_calls_that_no_kernel_takes_stay_out_of_python(monkeypatch):
    handed_back = []
    present_kernel = eager.present_kernel

    def noted(op, key):
        kernel = present_kernel(op, key)
        return lambda *args, **kwargs: (handed_back.append(op), kernel(*args, **kwargs))[1]

    monkeypatch.setattr(eager, "present_kernel", noted)
    x, index = torch.randn(40, 64), torch.tensor([1, 1, 0])
    with ops.enabled():
        for name in OPERATORS:
            for call, form in every_call_of(name):
                assert_keeps_promises(name, form, call, namespace=torch)
        # These fit, and are not for a kernel either.
        torch.split_with_sizes_copy(x.T, [4] * 10, 1)
        x.cfloat().scatter_reduce(0, index[:, None], x.cfloat(), "mean")
        assert handed_back == []
        with overridden(kernels_fit_all=True), pytest.raises(RuntimeError, match="overflow"):
            x.index_add(0, index, x[:3], alpha=1e300)
    assert handed_back == [torch.ops.aten.index_add.default]


@pytest.mark.usefixtures("_each_way_in")
@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x.index_select(0, torch.tensor([9])),
        lambda x: x.gather(5, torch.tensor([[0]])),
        lambda x: x.index_add_(0, torch.tensor([0]), x[:1].double()),
        lambda x: torch.cat([x, x.T]),
        lambda x: torch.cat([x[:1], x[1:]], out=x),
        lambda x: torch.cat([x.sum(), x.sum()]),
        lambda x: torch.ops.aten.cat([]),
        lambda x: torch.split_with_sizes_copy(x, [1, -1]),
        lambda x: torch.split_with_sizes_copy(x, []),
    ],
)
def test_errors_keep_their_types_and_messages(mistake):
    with pytest.raises((IndexError, RuntimeError, ValueError)) as own:
        mistake(torch.ones(3, 4))
    with ops.enabled(), pytest.raises(own.type) as routed:
        mistake(torch.ones(3, 4))
    assert (routed.type, str(routed.value)) == (own.type, str(own.value))


def test_a_kernel_that_the_user_registered_gets_the_small_calls():
    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("cat", lambda tensors, dim=0: tensors[0] + len(tensors), "CPU")
        with ops.enabled():
            assert torch.cat([torch.zeros(1)] * 3).tolist() == [3]


def test_a_cat_that_fits_passes_the_gate_that_does_not_box():
    pieces = [torch.randn(20_000, 4)] * 2
    with ops.enabled(), overridden(switched_off=["kernel", "device", "cpu"]):
        for out in (None, torch.empty(0)):
            with pytest.raises(RuntimeError, match="every route"):
                torch.cat(pieces, 1, out=out)


def test_threads_and_scripts_get_right_answers():
    scripted = torch.jit.CompilationUnit("def join(x: Tensor):\n  return torch.cat([x, x + 1], 1)\n").join
    inputs = [torch.randn(rows, 4) for rows in (2, 3, 20_000, 30_000)]
    wanted = [torch.cat([x, x + 1], 1) for x in inputs]
    right = []

    def work(x, want):
        right.extend(torch.equal(join(x), want) for join in [scripted, lambda x: torch.cat([x, x + 1], 1)] * 20)

    threads = [threading.Thread(target=work, args=pair) for pair in zip(inputs, wanted, strict=True)]
    with ops.enabled():
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert right == [True] * 160


def test_a_process_may_end_with_the_routes_enabled():
    program = (
        "import atexit; atexit.register(lambda: print(torch.cat([torch.ones(20_000, 4)] * 2, 1).sum().item()));"
        "import torch, axfuse; axfuse.ops.enable()"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("160000.0\n", "")


@needs_gates
def test_the_extension_has_pytorchs_layouts():
    here = pathlib.Path(__file__).parent
    folders = [f"-I{folder}" for folder in (here.parents[1] / "src", *include_paths())]
    check = ["c++", "-std=c++20", "-fsyntax-only", "-fno-access-control", "-w", *folders]
    subprocess.run([*check, here / "dispatcher_layouts.cpp"], check=True)
