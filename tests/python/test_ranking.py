"""Sorting, medians, `topk`, membership and histograms."""

import math

import axfuse
import pytest
import torch
from support import DTYPES, FLOATS, check, sample, saved_and_loaded, whole
from torch import rand, randint, randn

pytestmark = pytest.mark.cpu_only

NUMBERS = [dtype for dtype in DTYPES if dtype is not torch.bool]


def with_oddities(x):
    """Every seventh row has ties, infinities, zeros of both signs or NaNs among its extremes."""
    if x.is_floating_point():
        odd = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 9, -9], dtype=x.dtype)
        x[::7] = torch.where(rand(x[::7].shape) < 0.2, odd[randint(8, x[::7].shape)], x[::7])
        x[1], x[2], x[3, 1:] = -math.inf, math.nan, -math.inf
    return x


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_short_rows_are_ranked_without_pytorch(dtype):
    def program(x):
        sorts = [x.sort(stable=True, dim=dim, descending=down) for dim, down in [(1, False), (1, True), (0, True)]]
        return sorts, x.sort().values, x.median(1), x.nanmedian(1, True)[0], x[4].median(), x.kthvalue(3).values

    check(program, with_oddities(sample(dtype, 30, 15)), exact=True)


def test_a_sort_keeps_the_signs_of_zeros_in_order():
    x = torch.tensor([0.0, -0.0, 1, -0.0, 0.0, -1])
    got = torch.compile(lambda x: x.sort(stable=True).values, backend="axfuse")(x)
    assert got.signbit().tolist() == [True, False, True, True, False, False]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(("width", "k"), [(8, 2), (8, 8), (61, 6), (700, 1), (700, 5)])
def test_top_k_has_pytorchs_order_of_ties(dtype, width, k):
    def program(x):
        return x.topk(k), (x * 2).topk(k, largest=False), x.t().topk(k, 0).values, x.topk(min(k, 2), sorted=False)

    report = check(
        program, with_oddities(sample(dtype, 1100 if width < 100 else 100, width)), exact=True, fallbacks=["topk"]
    )
    assert all("ties" in fallback.reason for fallback in report.fallbacks)


@pytest.mark.parametrize("rows", [randn, whole])
def test_an_unstable_sort_has_pytorchs_order_of_ties(rows):
    x = with_oddities(rows(50, 4, 50))
    report = check(lambda x: (x.sort(), x.argsort(0, descending=True)), x, exact=True, fallbacks=["sort"])
    assert all("ties" in fallback.reason for fallback in report.fallbacks)


def test_pytorch_sees_only_the_rows_with_ties():
    compiled, x = torch.compile(lambda x: x.topk(3), backend="axfuse"), torch.randperm(12800).view(200, 64).float()

    def shapes_seen():
        compiled(x)
        with torch.profiler.profile(record_shapes=True) as profile:
            compiled(x)
        return [event.input_shapes[0] for event in profile.events() if event.name == "aten::topk"]

    assert shapes_seen() == []
    x[[5, 9], :2] = 20000
    assert shapes_seen() == [[2, 64]]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_router_trains(dynamic):
    def program(logits):
        weights, experts = logits.softmax(-1).topk(2)
        return weights / weights.sum(-1, keepdim=True), experts, logits.median(1).values, logits.flatten().topk(3)

    check(program, randn(9000, 8, requires_grad=True), fallbacks=["topk"], dynamic=dynamic, cancels=True)


def test_equal_calls_give_separate_results():
    check(lambda x: (x.topk(2), x.topk(2)), whole(2000, 8), fallbacks=["topk"])


def test_pytorch_keeps_what_it_does_faster_or_in_its_own_order():
    def program(x, ids):
        return x.sort(stable=True), x.median(1), x.topk(40), x.topk(5, sorted=False), x.kthvalue(2, 0), ids.argsort()

    report = check(program, whole(30, 300), randint(5, (400, 30)), fallbacks=["sort", "median", "topk", "kthvalue"])
    assert not report.kernels


def test_an_exported_top_k_can_be_saved():
    def program(x):
        return (x + 1).topk(2).indices

    x = whole(2000, 8)
    assert saved_and_loaded(axfuse.export(program, (x,)))(x).equal(program(x))


@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_membership(dtype):
    def program(x, few, many):
        return torch.isin(x, few), torch.isin(x, many, invert=True), torch.isin(x, 3), torch.isin(3, few)

    check(program, with_oddities(sample(dtype, 30, 21)), whole(2), with_oddities(sample(dtype, 10, 9)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("bins", "low", "high"), [(64, 0, 63), (1000, 0.1, 2.3), (1, -1, 1)])
def test_histograms_put_each_element_in_pytorchs_bin(dtype, bins, low, high):
    edges = torch.linspace(low, high, bins + 1, dtype=dtype)
    x = torch.cat([edges, edges.nextafter(edges - 1), with_oddities(sample(dtype, 300, 300)).flatten()])
    check(lambda x: x.histc(bins, low, high), x, exact=True)
