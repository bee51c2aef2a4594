"""The routes on a device other than the CPU. `test_ops_devices.py` runs each scenario in a process of its own."""

import contextlib
import ctypes
import itertools
import sys
import warnings

import pytest
import stand_in_device
import torch
from axfuse import ops
from axfuse._native import Cann
from axfuse.ops._forms import OPERATORS, OVERLOADS, Form
from eager_cases import (
    assert_first_open_route_runs,
    assert_keeps_promises,
    assert_refuses_mistakes,
    calls_of,
    forms_of,
    is_plain_sum,
    on,
)
from support import assert_close

calls = []


def add_kernels(*names):
    for (name, _), overload in OVERLOADS.items():
        if name in names:
            stand_in_device.add_kernel(overload, calls)


def complete_device():
    stand_in_device.register("toy")
    add_kernels(*OPERATORS)
    for name in OPERATORS:

        @contextlib.contextmanager
        def ran(route, name=name):
            calls.clear()
            yield
            assert calls == {"device": [name], "scatter_add": ["scatter_add"], "cpu": []}[route]

        assert_first_open_route_runs(
            name, lambda call: ["scatter_add"] * is_plain_sum(call) + ["device", "cpu"], "toy", ran
        )
    # The user's error ends the call: no later route tries again.
    calls.clear()
    with pytest.raises(RuntimeError, match="out of bounds"):
        ops.scatter_reduce(*on("toy", (torch.ones(3), 0, torch.tensor([5]), torch.ones(1))), "sum")
    assert calls == ["scatter_add"]


def bare_device():
    stand_in_device.register("toy")
    names = [name for name in OPERATORS if name != "split_with_sizes_copy"]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name, dtype in itertools.product(names, (torch.float32, torch.bfloat16, torch.int64)):
            for call, form in itertools.product(calls_of(name, dtype), forms_of(name)):
                assert ops.which(name, *on("toy", call[0]), **call[1]).route == "cpu"
                assert_keeps_promises(name, form, call, "toy")
                with ops.enabled():
                    assert_keeps_promises(name, form, call, "toy", namespace=torch)
    warned = [str(w.message).split()[0] for w in caught if w.category is ops.CpuFallbackWarning]
    assert warned == names
    for name in names[:4]:
        assert_refuses_mistakes(name, "toy")

    (x, dim, index, source, _), _ = calls_of("scatter_reduce", torch.float16)[0]
    with pytest.raises(NotImplementedError):
        torch.scatter_reduce(*on("toy", (x, dim, index, source)), "amax")
    with pytest.raises(RuntimeError, match="one device"):
        ops.scatter_reduce(x.to("toy"), dim, index, source, "amax")
    source.requires_grad_()
    results = [
        f(*on(d, (x, dim, index, source)), "amax")
        for f, d in [(ops.scatter_reduce, "toy"), (torch.scatter_reduce, "cpu")]
    ]
    assert_close(*(torch.autograd.grad(result.cpu().sum(), source) for result in results))


def ascend(*libraries):
    """The stand-ins have: nothing, operators without their twins, the functional operators, and all."""
    nothing, no_twins, functional, everything = libraries
    stand_in_device.register("npu", "9.2.0")
    add_kernels(*OPERATORS)
    scatter = on("npu", calls_of("scatter_reduce")[-1][0])

    def split_route(rows=8, columns=65_537, pieces=33, dtype=torch.float32):
        x = torch.zeros(1, dtype=dtype).to("npu").expand(rows, columns)
        return ops.which("split_with_sizes_copy", x, [1] * (pieces - 1) + [columns - pieces + 1], 1).route

    # The library is found by its name, which a loaded one answers to.
    ctypes.CDLL(everything)
    assert ops.which("scatter_reduce_", *scatter).route == "aclnnScatterReduce"
    assert {split_route(), split_route(pieces=64), split_route(16, dtype=torch.bfloat16)} == {"aclnnSplitWithSize"}
    for outside in [
        {"rows": 9},
        {"columns": 65_536},
        {"pieces": 32},
        {"pieces": 65},
        {"rows": 2, "dtype": torch.float64},
    ]:
        assert split_route(**outside) == "copy_per_piece"
    assert split_route(17, dtype=torch.float16) == "copy_per_piece"
    pieces = ops.split_with_sizes_copy(torch.ones(2, 3).to("npu"), split_sizes=[1, 2], dim=1)
    assert [piece.shape for piece in pieces] == [(2, 1), (2, 2)]
    assert_first_open_route_runs(
        "scatter_reduce", lambda call: ["scatter_add"] * is_plain_sum(call) + ["aclnnScatterReduce", "cpu"], "npu"
    )
    assert_first_open_route_runs("split_with_sizes_copy", lambda call: ["copy_per_piece", "cpu"], "npu")

    def install(library, version):
        cann = Cann(library, version)
        Form.cann = staticmethod(lambda: cann)

    for library in ("/nonexistent/libopapi.so", nothing, no_twins, functional):
        install(library, "9.2.0")
        assert ops.which("scatter_reduce", *scatter).route == ("aclnnScatterReduce" if library == functional else "cpu")
        assert "CANN 9.2.0" in ops.which("scatter_reduce_", *scatter).passed["aclnnScatterReduce"]
        assert split_route() == ("aclnnSplitWithSize" if library == functional else "copy_per_piece")
    for version in ("", "unknown", "7.9.0", "8.2.RC3", "8.2.0", "8.3.T14", "8.3.RC1.alpha003"):
        install(everything, version)
        assert split_route() == "copy_per_piece", version
    for version in ("8.3.RC1", "8.3.RC2.alpha001", "8.3.RC10", "8.3.0", "8.5.0.alpha001", "8.10.T1", "10.0.0-beta.1"):
        install(everything, version)
        assert split_route() == "aclnnSplitWithSize", version


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
