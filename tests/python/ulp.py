"""Measures the inlined math functions' worst error over all float32 inputs.

python tests/python/ulp.py [--stride N] [FUNCTION ...]
"""

import argparse

import torch

# The powers are exact in float32, so that float64 computes the same function.
POWERS = {f"pow{power}": power for power in (2.25, -0.375, 31.5)}
BOUNDS = {"exp": 1.5, "expm1": 2.0, "log": 1.5, "log1p": 2.0, "tanh": 3.0, "erf": 2.5, "sigmoid": 3.5}
BOUNDS |= dict.fromkeys(POWERS, 1.5) | dict.fromkeys(["sin", "cos"], 2.5)
CHUNK = 1 << 16  # the temporaries stay in cache


def worst_error(name, vector_bytes, stride=1):
    """In units of the last place of the true result. A wrong infinity or NaN counts as infinite."""
    function = (lambda x: x ** POWERS[name]) if name in POWERS else getattr(torch, name)
    compiled = torch.compile(
        lambda x: function(x), backend="axfuse", dynamic=True, options={"vector_bytes": vector_bytes}
    )
    worst = 0.0
    for start in range(-(2**31), 2**31, CHUNK * stride):
        x = torch.arange(start, min(start + CHUNK * stride, 2**31), stride).int().view(torch.float32)
        if name == "sigmoid":
            # Below this, 1 + exp(-x) overflows and the result is 0, as in eager mode.
            x = x.clamp(min=-88)
        got, true = compiled(x), function(x.double())
        unit = (true.abs().clamp(min=2.0**-126).view(torch.int64) >> 52 << 52).view(torch.float64) * 2.0**-23
        agrees = (got == true.float()) & got.isinf() | got.isnan() & true.isnan()
        worst = max(worst, ((got - true).abs() / unit).masked_fill(agrees, 0).nan_to_num(torch.inf).max().item())
    return worst


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--stride", type=int, default=1, help="test every n-th bit pattern")
    parser.add_argument("--vector-bytes", type=int, default=64)
    parser.add_argument("functions", nargs="*", default=list(BOUNDS))
    args = parser.parse_args()
    torch.set_num_threads(1)
    for function_name in args.functions:
        print(f"{function_name:12}{worst_error(function_name, args.vector_bytes, args.stride):.2f} ULP", flush=True)
