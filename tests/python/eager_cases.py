"""Calls of the eager operators, and what every route owes its caller."""

import contextlib
import itertools
import warnings

import pytest
import torch
from axfuse import ops
from axfuse.ops._forms import OPERATORS, overridden
from support import assert_close, sample, strides_of, tensors_in
from torch.utils._pytree import tree_map_only


def calls_of(name, dtype=torch.float32, every_option=True):
    """(arguments, keywords) for each reduction and option."""
    x, source, index = sample(dtype, 7, 5), sample(dtype, 12, 5), torch.randint(6, (12,))
    elements = index[:, None].expand(12, 5) if dtype.itemsize % 4 else torch.randint(6, (12, 4))
    reductions = list(itertools.product(OPERATORS[name].reductions, (True, False)))
    calls = {
        "scatter_reduce": [((x, 0, elements, source, r), {"include_self": keep}) for r, keep in reductions],
        "scatter_add": [((x, 0, elements, source), {})],
        "index_add": [((x, 0, index, source), {"alpha": alpha}) for alpha in (1, 2)],
        "index_reduce": [((x, -2, index, source, r), {"include_self": keep}) for r, keep in reductions],
        "gather": [((x, 0, elements), {})],
        "index_select": [((x, 0, index), {})],
        "split_with_sizes_copy": [((x, [2, 0, 3], -1), {})],
        "cat": [(([x, source[:1], source], -2), {})],
    }[name]
    return calls if every_option else calls[:2]


def forms_of(name):
    return [form.name for form in OPERATORS[name].schemas]


def every_call_of(name):
    return itertools.product(calls_of(name), forms_of(name))


@contextlib.contextmanager
def kernels_run():
    names = []
    with torch.profiler.profile() as profile:
        yield names
    names += [event.name for event in profile.events() if event.name.startswith("autofused_")]


def spelled(name, form):
    return name + "_" * (form == "in_place")


def function_of(namespace, name):
    return getattr(torch.Tensor if namespace is torch and name.endswith("_") else namespace, name)


def on(device, value):
    return tree_map_only(torch.Tensor, lambda t: t.to(device) if t.device.type != device else t, value)


def prepared(name, form, call, device):
    """The call's arguments for one form, and the tensors that it writes."""
    args, kwargs = on(device, call)
    if form == "in_place":
        args = (on(device, call[0][0].T.contiguous()).T, *args[1:])
        return args, kwargs, [args[0]]
    if form == "functional":
        return args, kwargs, []
    want = getattr(torch, name)(*call[0], **call[1])
    out = on(device, torch.empty(0, dtype=want.dtype) if torch.is_tensor(want) else list(map(torch.zeros_like, want)))
    return args, kwargs | {"out": out}, tensors_in(out)


def assert_keeps_promises(name, form, call, device="cpu", namespace=ops):
    want = getattr(torch, name)(*call[0], **call[1])
    args, kwargs, written = prepared(name, form, call, device)
    versions = [t._version for t in written]
    storage, strides = (written[0].untyped_storage(), written[0].stride()) if written else (None, None)
    got = function_of(namespace, spelled(name, form))(*args, **kwargs)

    if written:
        assert got is (written[0] if torch.is_tensor(want) else None)
        assert all(t._version > version for t, version in zip(written, versions, strict=True))
    else:
        assert type(got) is type(want)
        assert strides_of(got) == strides_of(want)
    if form == "in_place":
        assert (got.untyped_storage(), got.stride()) == (storage, strides)
    assert all(t.device.type == device for t in tensors_in(written or got))
    assert_close(on("cpu", written or got), want)


def assert_refuses_mistakes(name, device="cpu"):
    """Overlap and an unknown reduction are errors, and change nothing."""
    (args, kwargs), *_ = on(device, calls_of(name))
    x, dim, index, source, *rest = args
    before = x.cpu().clone()
    in_place = getattr(ops, name + "_")
    with pytest.raises(RuntimeError, match="single memory location"):
        in_place(x[:1].expand(7, 5), dim, index, source, *rest, **kwargs)
    with pytest.raises(RuntimeError, match="single memory location"):
        in_place(x, dim, index[:6], x[1:], *rest, **kwargs)
    with pytest.raises(RuntimeError, match="single memory location"):
        getattr(ops, name)(source[:7], dim, index[:6], x[1:], *rest, **kwargs, out=x)
    if rest:
        with pytest.raises(RuntimeError, match=f'"median" and must be one of {", ".join(OPERATORS[name].reductions)}'):
            in_place(x, dim, index, source, "median")
    assert torch.equal(x.cpu(), before)


def subsets_of_routes(name):
    routes = [route.name for route in OPERATORS[name].routes]
    return [off for count in range(len(routes) + 1) for off in itertools.combinations(routes, count)]


def assert_first_open_route_runs(name, open_routes, device="cpu", check=lambda route: contextlib.nullcontext()):
    """For every subset of routes switched off. `open_routes(call)` lists those that could take a call."""
    for off, form, call in itertools.product(
        subsets_of_routes(name), forms_of(name), calls_of(name, every_option=False)
    ):
        expected = next((route for route in open_routes(call) if route not in off), None)
        args, kwargs, _ = prepared(name, form, call, device)
        with overridden(off, kernels_fit_all=True), warnings.catch_warnings():
            warnings.simplefilter("ignore", ops.CpuFallbackWarning)
            if expected is None:
                with pytest.raises(RuntimeError, match="every route"):
                    getattr(ops, spelled(name, form))(*args, **kwargs)
                continue
            assert ops.which(spelled(name, form), *args, **kwargs).route == expected
            with check(expected):
                assert_keeps_promises(name, form, call, device)


def is_plain_sum(call):
    return call[0][-1] == "sum" and call[1]["include_self"] if isinstance(call[0][-1], str) else False
