"""Times `axfuse.ops` beside eager PyTorch, from tiny calls to large ones.

A row is slower if it loses more than 5% or 3 microseconds, whichever is larger, in most of its rounds. A round times
both sides back to back, so they meet the same noise. Rounds go on until those within the bound lead by 5, or those past
it lead by 40, or 401 have run and the majority decides. So noise adds rounds, and a row that is past the bound in three
rounds of four passes once in 243 sweeps.

With --kernels every call takes the generated kernel. A star marks those that the fit tests (src/ops/fit.cpp) give it.
"""

import argparse
import collections
import contextlib
import ctypes
import functools
import itertools
import random
import re
import statistics
import sys
import warnings

import torch
from axfuse import ops
from axfuse.ops._forms import overridden, torch_function
from clocks import on_host

ROUND_MICROSECONDS = 1000
# After a switch, malloc moves a large result through many places before it reuses one. Waiting for that is slow, so
# both sides of a row get this much more time to warm up for each round that it falls behind, up to this many calls.
CALLS_TO_SETTLE, MICROSECONDS_TO_SETTLE = 80, 50_000
LEAD_TO_PASS, LEAD_TO_FAIL, MOST_ROUNDS = 5, 40, 401
LARGE_ELEMENTS = 1 << 20
MOST_ELEMENTS = 1 << 24
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16, "f64": torch.float64, "i64": torch.int64}
SCATTERS = {
    "scatter_add": (),
    "scatter_add_": (),
    "scatter_reduce:amax": ("amax",),
    "scatter_reduce_:mean": ("mean",),
    "index_add": (),
    "index_add_": (),
    "index_reduce_:amin": ("amin",),
    "index_reduce:mean": ("mean",),
}


def values(dtype, *shape):
    return (torch.rand(shape) * 9).to(dtype)


def indexing_call(operator, dtype, layout, count, targets, width):
    """`count` indices into `targets` positions. The layout says where the other `width` elements lie."""
    dim = int(layout == "columns")

    def shape(size):
        return (size,) if width == 1 else ((width, size) if dim else (size, width))

    name = operator.partition(":")[0]
    index = torch.randint(targets, shape(count) if layout == "elements" else (count,))
    if not name.startswith("index") and index.dim() < len(shape(1)):
        index = index.unsqueeze(1 - dim).expand(shape(count))
    args = (values(dtype, *shape(targets)), dim, index)
    if operator not in SCATTERS:
        return name, args, {}
    extra = SCATTERS[operator]
    return name, (*args, values(dtype, *shape(count)), *extra), {"include_self": False} if extra else {}


def indexing_rows():
    layouts = [("rows", 1), ("rows", 4), ("rows", 64), ("rows", 500), ("columns", 32), ("elements", 16)]
    for operator, dtype, (layout, width), elements, fan_in in itertools.product(
        [*SCATTERS, "gather", "index_select"],
        DTYPES,
        layouts,
        (1 << k for k in (7, 11, 13, 15, 18, 21)),
        (0.1, 8, 2000),
    ):
        count = elements // width
        targets = int(count / fan_in)
        usual = dtype == "f32" or (fan_in == 8 and width in (1, 64))
        if (
            usual
            and count > 1 < targets <= MOST_ELEMENTS / width
            and not (layout == "elements" and "index" in operator)
        ):
            build = functools.partial(indexing_call, operator, DTYPES[dtype], layout, count, targets, width)
            yield f"{operator}/{dtype}/{layout}/{count}x{width}->{targets}", count * width, build


def pieces_call(name, dtype, pieces, rows, width, dim):
    shape = (rows, width) if dim else (width, rows)
    parts = [values(dtype, *shape) for _ in range(pieces)]
    return name, (parts, dim) if name == "cat" else (torch.cat(parts, dim), [width] * pieces, dim), {}


def pieces_rows():
    for name, dtype, pieces, rows, width, dim in itertools.product(
        ("split_with_sizes_copy", "cat"),
        ("f32", "bf16"),
        (1, 3, 48, 1000),
        (1, 8, 200, 20_000),
        (1, 13, 256, 20_000),
        (1, 0),
    ):
        if pieces * rows * width <= MOST_ELEMENTS and (dim or (rows == 8 and dtype == "f32")):
            build = functools.partial(pieces_call, name, DTYPES[dtype], pieces, rows, width, dim)
            yield f"{name}/{dtype}/dim{dim}/{pieces}x{rows}x{width}", pieces * rows * width, build


def is_slower(eager, ours):
    return ours - eager > max(0.05 * eager, 3)


def at_random_depth(function):
    """A kernel's time can depend on where the stack lies, and the two sides reach it through different calls. So unused
    C arguments move the stack by a random amount."""
    call = ctypes.pythonapi["PyObject_CallNoArgs"]
    call.restype = ctypes.py_object
    return call(ctypes.py_object(function), *[0] * random.randrange(256))


def measure(name, args, kwargs, mode):
    """The median microseconds of eager mode and of axfuse, and whether the row is slower."""
    own = functools.partial(torch_function(name), *args, **kwargs)
    ours = functools.partial(torch_function(name) if mode == "enabled" else getattr(ops, name), *args, **kwargs)
    contexts = {"enabled": ops.enabled, "kernels": functools.partial(overridden, kernels_fit_all=True)}

    def microseconds(step, warm_up, calls):
        with contexts[mode]() if mode and step is ours else contextlib.nullcontext():
            # Results that are kept move the next ones, as the stack is moved.
            _kept = [step() for _ in range(random.randrange(min(warm_up, 4) + 1))]
            for _ in range(warm_up):
                step()
            return at_random_depth(functools.partial(on_host, step, calls)) * 1e6

    microseconds(ours, 0, 1)  # which may compile
    estimate = microseconds(own, 1, 1)
    calls = max(1, int(ROUND_MICROSECONDS / estimate))
    times, lead, warm_up = {own: [], ours: []}, 0, calls if calls > 1 else 0
    for count in range(LEAD_TO_PASS if mode == "kernels" else MOST_ROUNDS):
        for step in (ours, own) if count % 2 else (own, ours):
            times[step].append(microseconds(step, warm_up, calls))
        lead += -1 if is_slower(times[own][-1], times[ours][-1]) else 1
        if lead in (LEAD_TO_PASS, -LEAD_TO_FAIL):
            break
        warm_up = max(warm_up, min(CALLS_TO_SETTLE, int(-lead * MICROSECONDS_TO_SETTLE / estimate)))
    return statistics.median(times[own]), statistics.median(times[ours]), lead < 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression over the rows' names")
    parser.add_argument("--least", type=int, default=0, help="elements in the smallest row")
    parser.add_argument("--most", type=int, default=MOST_ELEMENTS, help="elements in the largest row")
    parser.add_argument("--kernels", dest="mode", action="store_const", const="kernels")
    parser.add_argument(
        "--enabled", dest="mode", action="store_const", const="enabled", help="through torch's own calls"
    )
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "index_reduce")

    print(f"{'microseconds per call':56}{'eager':>10}{'axfuse':>10}{'ratio':>8}")
    large, slower, count = collections.defaultdict(list), [], 0
    for label, elements, build in itertools.chain(indexing_rows(), pieces_rows()):
        if not re.search(options.only, label) or not options.least <= elements <= options.most:
            continue
        torch.manual_seed(0)
        name, args, kwargs = build()
        takes_kernel = ops.which(name, *args, **kwargs).route == "kernel"
        eager, ours, loses = measure(name, args, kwargs, options.mode)
        slower += [label] * loses
        large[label.partition("/")[0]] += [eager / ours] * (elements >= LARGE_ELEMENTS)
        count += 1
        print(
            f"{label:56}{eager:10.1f}{ours:10.1f}{eager / ours:8.2f} {'*' * takes_kernel}{' slower' * loses}",
            flush=True,
        )

    large["the scatter family"] = [ratio for operator in SCATTERS for ratio in large.get(operator, [])]
    for operator, ratios in filter(lambda item: item[1], large.items()):
        print(f"{operator}: {statistics.geometric_mean(ratios):.2f}x over {len(ratios)} large rows")
    print(f"{len(slower)} of {count} rows are slower: {' '.join(slower)}")
    return int(bool(slower) and options.mode != "kernels")


if __name__ == "__main__":
    sys.exit(main())
