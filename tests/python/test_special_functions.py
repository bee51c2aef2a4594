"""Special functions, over their whole range and at their poles."""

import functools
import math

import pytest
import torch
from support import assert_close, check
from torch import special

FUNCTIONS = (
    {
        name: getattr(special, name)
        for name in ("erfinv", "ndtri", "erfcx", "log_ndtr", "digamma", "i0", "i0e", "i1", "i1e", "spherical_bessel_j0")
    }
    | {"log_gamma": torch.lgamma}
    | {f"polygamma_{order}": functools.partial(torch.polygamma, order) for order in range(1, 7)}
)


def compiled(function):
    return torch.compile(lambda x: function(x), backend="axfuse", fullgraph=True)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_accuracy_against_float64(name):
    magnitudes = torch.cat(
        [torch.logspace(-5, 1.9, 3001), 1 - torch.logspace(-7, -1, 500), torch.logspace(-30, 30, 99)]
    )
    x = torch.cat([magnitudes, -magnitudes])
    # Float32 cannot place a point finely enough near a zero of these, and eager mode rounds the angle of the others.
    if name in ("polygamma_1", "spherical_bessel_j0"):
        x = x[(x > 0) & (x < 3)]
    x = x[(x > -30) & (x.abs() < 80) if "gamma" in name or name in ("i0", "i1") else x == x]
    want = FUNCTIONS[name](x.double()).float()
    absolute = 1e-6 if "gamma" in name else 1e-37
    torch.testing.assert_close(compiled(FUNCTIONS[name])(x), want, rtol=5e-7, atol=absolute, equal_nan=True)


@pytest.mark.cpu_only
def test_log_gamma_near_its_zeros_and_for_huge_numbers():
    near = torch.cat([zero + torch.arange(-300, 300) * 2**-23 for zero in (1, 2)])
    x = torch.cat([near, torch.logspace(-44, 38.5, 4000), -torch.logspace(-44, 6, 4000)])
    torch.testing.assert_close(compiled(torch.lgamma)(x), x.double().lgamma().float(), rtol=5e-7, atol=0)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_poles_and_infinities(name):
    x = torch.tensor([0.0, -0.0, 1.0, -1.0, -2.0, 0.5, 100.0, math.inf, -math.inf, math.nan])
    torch.testing.assert_close(compiled(FUNCTIONS[name])(x), FUNCTIONS[name](x), equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32, torch.float64], ids=str)
def test_frexp_and_ldexp(dtype):
    limits = torch.finfo(dtype)
    x = torch.tensor([0.0, -0.0, 0.75, -8, limits.tiny / 4, limits.max, math.inf, math.nan], dtype=dtype)
    check(torch.frexp, x, exact=True)
    powers = torch.arange(-4, 4)
    assert_close(torch.compile(torch.ldexp, backend="axfuse")(x, powers), torch.ldexp(x, powers), exact=True)
