"""Threads, processes, memory and the kernel cache."""

import gc
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from axfuse._backend import backend as backend_of_axfuse
from axfuse._targets import cpu_compiler
from support import assert_close, assert_same_run
from torch import randn

pytestmark = pytest.mark.cpu_only


def normalize(x):
    y = x.exp()
    return y / y.sum(0)


def test_many_threads_call_one_function():
    compiled = torch.compile(normalize, backend="axfuse", dynamic=True)
    inputs = [randn(900 + 100 * k, 600) for k in range(8)] * 5
    compiled(inputs[0])
    with ThreadPoolExecutor(8) as pool:
        assert_close(list(pool.map(compiled, inputs)), [normalize(x) for x in inputs])


def test_other_threads_run_during_a_kernel():
    x = torch.zeros(30_000)
    compiled = torch.compile(lambda t: (t[:, None] + t).tanh().sum(), backend="axfuse")
    compiled(x)
    interval = sys.getswitchinterval()
    order, go = [], threading.Event()
    other = threading.Thread(target=lambda: (go.wait(), order.append("other")))
    other.start()
    sys.setswitchinterval(1000)  # the lock now changes hands only when it is released
    try:
        go.set()
        compiled(x)
        order.append("kernel")
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert order == ["other", "kernel"]


def test_a_signal_stops_a_program_between_kernels():
    def program(x, finished):
        for _ in range(6):
            x = x + (x[:, None] + x).tanh().sum()
        finished.add_(x.sum().isfinite())

    compiled, x, finished = torch.compile(program, backend="axfuse"), torch.zeros(20_000), torch.zeros(())
    compiled(x, finished)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        with pytest.raises(KeyboardInterrupt):
            compiled(x, finished)
    finally:
        signal.signal(signal.SIGALRM, previous)
    assert finished == 1


def test_data_loader_workers_run_and_compile():
    compiled, data = torch.compile(normalize, backend="axfuse"), [randn(700, 300), randn(700, 300), randn(50)]
    compiled(data[0])
    loader = torch.utils.data.DataLoader(
        data,
        batch_size=None,
        num_workers=2,
        collate_fn=compiled,
        multiprocessing_context=multiprocessing.get_context("fork"),
    )
    assert_close(list(loader), [normalize(x) for x in data])


def python_calls_of(backend, *arguments, dynamic=False):
    torch.compiler.reset()
    # On PyTorch 2.11, threads that called a dynamic function may have left that as the default.
    function = torch.compile(normalize, backend=backend, dynamic=dynamic)
    function(*arguments)
    names = []
    sys.setprofile(lambda frame, event, _: names.append(frame.f_code.co_name) if event == "call" else None)
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return names


def test_a_compiled_frame_calls_the_kernels_with_no_python_between():
    x = randn(3, 4)
    before, ours = python_calls_of("eager", x), python_calls_of("axfuse", x)
    assert "_fn" in before
    assert not {"_fn", "hooks_ids_fn", "_get_current_annotation", "record_pregraph_bytecode_enter"} & set(ours)
    assert python_calls_of("eager", x) == before


@pytest.mark.parametrize("trains", [False, True])
def test_symbolic_sizes_need_no_wrappers(trains):
    x = randn(3, 4, requires_grad=trains)
    torch._dynamo.mark_dynamic(x, 0)
    wrappers = {"_fn", "call_size", "runtime_wrapper"}
    assert wrappers <= set(python_calls_of("aot_eager", x, dynamic=None))
    assert not wrappers & set(python_calls_of("axfuse", x, dynamic=None))


@pytest.mark.parametrize("trains", [False, True])
def test_a_result_with_symbolic_sizes_makes_the_next_graph_symbolic(trains):
    first, second = torch.compile(normalize, backend="axfuse"), torch.compile(lambda x: x.cos() * 2, backend="axfuse")

    def both(x):
        torch._dynamo.mark_dynamic(x, 0)
        return second(first(x))

    both(randn(3, 4, requires_grad=trains))
    with torch.compiler.set_stance("fail_on_recompile"):
        for rows in (5, 9):
            assert_same_run(both, lambda x: normalize(x).cos() * 2, (randn(rows, 4, requires_grad=trains),))


def test_tracing_is_off_inside_a_graph_and_on_after_it_even_if_it_fails():
    def inner(x, index):
        return x[index] + 1

    def outer(x, index):
        try:
            torch._dynamo.graph_break()
            y = inner(x, index)
        except IndexError:
            y = x
        return normalize(y)

    traced = []

    def backend(module, inputs):
        traced.append(module)
        return backend_of_axfuse(module, inputs)

    # Results this large come from the recycler, which is Python.
    compiled, x = torch.compile(outer, backend=backend), randn(1024, 1024)
    for index in (torch.arange(1024) + 1, torch.arange(1024)):
        assert_close(compiled(x, index), outer(x, index))
        assert len(traced) == 2


def test_dropping_a_function_frees_its_code():
    def loaded():
        torch.compiler.reset()
        gc.collect()
        return cpu_compiler(64).loaded_count

    before = loaded()
    scope = {}
    exec("def program(x): return x.cosh() * 17.25", scope)
    torch.compile(scope["program"], backend="axfuse")(randn(77))
    assert cpu_compiler(64).loaded_count == before + 1
    del scope
    assert loaded() == before


def test_memory_is_flat_over_many_calls():
    compiled, x = torch.compile(lambda t: normalize(t).sort().values[1:], backend="axfuse"), randn(8, 8)

    def resident_after(calls):
        for _ in range(calls):
            compiled(x)
        with open("/proc/self/statm") as pages:
            return int(pages.read().split()[1]) * resource.getpagesize()

    before = resident_after(1000)
    assert resident_after(100_000) - before < 1 << 20


HOLDERS = {
    "tensor": lambda t: (t, lambda: t),
    "view": lambda t: (view := t[1:], lambda: view),
    "numpy": lambda t: (array := t.numpy(), lambda: torch.from_numpy(array)),
    "storage": lambda t: (storage := t.untyped_storage(), lambda: torch.empty(0).set_(storage)),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_large_result_is_not_reused_while_anything_holds_it(holder):
    compiled, x = torch.compile(lambda t: t + 1, backend="axfuse"), torch.zeros(1 << 20)
    assert len({compiled(x).data_ptr() for _ in range(6)}) <= 2
    _, read = HOLDERS[holder](compiled(x))
    for _ in range(4):
        compiled(x + 5)
    assert (read() == 1).all()


def test_results_of_a_finished_workload_make_room_for_the_next():
    compiled = torch.compile(lambda t: t.expand(len(t), 1 << 10) + 1, backend="axfuse", dynamic=True)
    for rows in (1 << 16, 1 << 10):
        x = torch.zeros(rows, 1)
        for _ in range(2):
            compiled(x)
        marked = compiled(x).untyped_storage()._cdata
        decoy = torch.empty(rows, 1 << 10)
        assert compiled(x).untyped_storage()._cdata == marked != decoy.untyped_storage()._cdata


def test_a_large_result_is_an_ordinary_tensor():
    compiled, x = torch.compile(lambda t: t + 1, backend="axfuse"), torch.zeros(1 << 20)
    for _ in range(3):
        compiled(x).resize_(1 << 21)
        compiled(x).share_memory_()
        with torch.inference_mode():
            assert compiled(x).is_inference()
        result = compiled(x).requires_grad_()
        assert (result.is_inference(), result.is_shared(), result._version, result._base) == (False, False, 0, None)
        assert result.untyped_storage().nbytes() == x.nbytes


def start_compiling(cache, file_size_limit=-1):
    """A process that prints how many functions it had to compile."""
    script = (
        "import resource, torch; from axfuse._targets import cpu_compiler;"
        f"resource.setrlimit(resource.RLIMIT_FSIZE, ({file_size_limit}, -1));"
        "x = torch.randn(9, 40); y = torch.compile(lambda t: t.softmax(1), backend='axfuse')(x);"
        "torch.testing.assert_close(y, x.softmax(1)); print(cpu_compiler(64).compiled_count)"
    )
    return subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"AXFUSE_CACHE_DIR": str(cache)}, stdout=subprocess.PIPE
    )


def compiled_by(process):
    return int(process.communicate()[0])


def test_processes_share_the_cache_and_survive_a_full_disk_and_damage(tmp_path):
    functions = compiled_by(start_compiling(tmp_path, file_size_limit=100))
    assert not list(tmp_path.glob("llvmcache-*"))
    assert max(map(compiled_by, [start_compiling(tmp_path), start_compiling(tmp_path)])) > 0
    entries = list(tmp_path.glob("llvmcache-*"))
    assert len(entries) == functions > 1
    entries[0].write_bytes(entries[0].read_bytes()[:-9])
    assert compiled_by(start_compiling(tmp_path)) == 1
