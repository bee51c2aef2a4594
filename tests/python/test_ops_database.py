"""PyTorch's operator database for the eager operators, with the routes standing in for PyTorch's kernels."""

import contextlib
import copy
import functools
import os

import pytest
import torch
from axfuse import ops
from axfuse.ops._forms import OPERATORS, overridden
from support import assert_as_accurate, assert_close, in_float64, strides_of, tensors_in
from torch.utils._pytree import tree_map

pytestmark = [pytest.mark.cpu_only, pytest.mark.filterwarnings("ignore")]
SOME_DTYPES = {torch.float32, torch.bfloat16, torch.int64}


def entries_of(name):
    from torch.testing._internal.common_methods_invocations import op_db

    entries = [entry for entry in op_db if entry.name == name]
    assert entries
    return entries


@contextlib.contextmanager
def routed():
    with ops.enabled(), overridden(kernels_fit_all=True):
        yield


def outcome(function, sample, prepare=lambda value: value):
    """The results and gradients, or the type of the error."""
    first, args, kwargs = tree_map(prepare, copy.deepcopy((sample.input, sample.args, sample.kwargs)))
    try:
        results = tensors_in(function(first, *args, **kwargs))
    except Exception as error:
        return type(error)
    trained = [t for t in tensors_in((first, args)) if t.requires_grad and t.is_leaf]
    if not trained:
        return results
    weights = [torch.linspace(1, 2, t.numel()).view(t.shape).to(t.dtype) for t in results]
    return [*results, *torch.autograd.grad(results, trained, weights, materialize_grads=True)]


def variants_of(entry, trains):
    def in_place(x, *args, **kwargs):
        return entry.inplace_variant(x.clone(), *args, **kwargs)

    def with_out(*args, **kwargs):
        out = tree_map(torch.empty_like, entry.op(*args, **kwargs))
        entry.op(*args, **kwargs, out=out)
        return out

    return [entry.op, *[in_place] * bool(entry.inplace_variant), *[with_out] * (not trains)]


@pytest.mark.parametrize("name", OPERATORS)
def test_samples_and_gradients(name):
    for entry in entries_of(name):
        dtypes = entry.supported_dtypes("cpu")
        cases = [(dtype, False) for dtype in (dtypes if os.environ.get("AXFUSE_EVERY_DTYPE") else dtypes & SOME_DTYPES)]
        for dtype, trains in [*cases, (torch.float64, True)]:
            for sample in entry.reference_inputs("cpu", dtype, requires_grad=trains):
                for variant in variants_of(entry, trains):
                    want = outcome(variant, sample)
                    with routed():
                        got = outcome(variant, sample)
                    if isinstance(want, type):
                        assert got is want, sample
                        continue
                    assert_as_accurate(got, want, functools.partial(outcome, variant, sample, in_float64))
                    assert strides_of(got) == strides_of(want), sample


@pytest.mark.parametrize("name", OPERATORS)
def test_errors_and_samples_that_are_valid(name):
    for entry in entries_of(name):
        for case in entry.error_inputs("cpu") if entry.error_inputs_func else ():
            sample = case.sample_input
            with routed(), pytest.raises(case.error_type, match=case.error_regex or None):
                entry.op(sample.input, *sample.args, **sample.kwargs)
        for sample in entry.sample_inputs("cpu", torch.float32):
            want = entry.op(sample.input, *sample.args, **sample.kwargs)
            with overridden(kernels_fit_all=True):
                assert_close(getattr(ops, name)(sample.input, *sample.args, **sample.kwargs), want)
