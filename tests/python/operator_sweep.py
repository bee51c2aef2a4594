"""Runs PyTorch's own operator database through the compiler.

python tests/python/operator_sweep.py [--only REGEX] [--samples N] [--device cuda] [--export] [--table PAGE]
"""

import argparse
import collections
import contextlib
import faulthandler
import itertools
import os
import random
import re
import sys
import warnings
from pathlib import Path

import axfuse
import torch
from axfuse._decompositions import decompositions
from axfuse._graph import compile_graph
from axfuse._targets import Options
from axfuse._torch_private.tracing import cut_forward_from_backward
from functorch.compile import aot_function, make_boxed_func, nop
from support import TARGETS, assert_as_accurate, saved_and_loaded, tensors_in, traced_by_export
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_unflatten

FORWARD = (torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int64, torch.uint8, torch.bool)
MODES = (*FORWARD, "backward", "errors")
# Their results are uninitialised memory.
UNSPECIFIED = re.compile(r"(new_)?empty.*|resize_.*")


def name_of(op):
    return ".".join(filter(None, (op.name, op.variant_test_name)))


def as_function(op, sample):
    """The call as a function of its tensors alone."""
    leaves, structure = tree_flatten((sample.input, sample.args, sample.kwargs))

    def function(*tensors):
        given = iter(tensors)
        first, args, kwargs = tree_unflatten([next(given) if torch.is_tensor(x) else x for x in leaves], structure)
        return tensors_in(op.op(first, *args, **kwargs))

    return function, tensors_in(leaves)


def call(function, tensors):
    torch.manual_seed(0)
    outputs = function(*tensors)
    trained = [t for t in outputs if t.requires_grad and t.layout == torch.strided]
    if not trained:
        return outputs
    upstream = [torch.linspace(1, 2, t.numel()).view(t.shape).to(t) for t in trained]
    gradients = torch.autograd.grad(trained, [t for t in tensors if t.requires_grad], upstream, materialize_grads=True)
    return [*outputs, *gradients]


def traced(function, reports=None, training=False):
    """With a list for its reports, the compiled function; without, the one that PyTorch only traces."""

    def compiler(graph, _inputs):
        compiled = compile_graph(graph, Options())
        reports.append(compiled.report)
        return make_boxed_func(lambda *args: compiled.executable(list(args)))

    if reports is None:
        return aot_function(function, nop, keep_inference_input_mutations=True)
    return aot_function(
        function,
        compiler,
        decompositions=decompositions(training),
        partition_fn=cut_forward_from_backward,
        keep_inference_input_mutations=True,
    )


def exported(function, reports=None, _training=False):
    """As `traced`, through `export`, `save` and `load`. The tensors after the first are weights."""

    def call_exported(*tensors):
        def with_weights(*first):
            return function(*first, *tensors[1:])

        if reports is None:
            return traced_by_export(with_weights, tensors[:1])(*tensors[:1])
        program = axfuse.export(with_weights, tensors[:1])
        reports.append(program.report)
        with contextlib.suppress(axfuse.UnsavableError):
            program = saved_and_loaded(program)
        torch.manual_seed(0)
        return program(*tensors[:1])

    return call_exported


def check_sample(op, sample, traced):
    """Returns "native", "fallback" or, if PyTorch cannot trace the call correctly, "untraceable"."""
    function, tensors = as_function(op, sample)

    def copies(dtype=None):
        def one(t):
            if t.layout != torch.strided or 0 in t.stride():
                return t
            whole = t.detach().as_strided([t.untyped_storage().size() // t.element_size()], [1], 0)
            whole = whole.to(dtype, copy=True) if dtype and t.is_floating_point() else whole.clone()
            return whole.as_strided(t.shape, t.stride(), t.storage_offset()).detach().requires_grad_(t.requires_grad)

        return [one(t) for t in tensors]

    def verify(candidate):
        got = call(candidate, copies())
        if not UNSPECIFIED.fullmatch(op.name):
            assert_as_accurate(got, want, lambda: call(function, copies(torch.float64)))

    reports = []
    try:
        want = call(function, copies())
    except Exception:
        return "untraceable"
    try:
        verify(traced(function, reports, any(t.requires_grad for t in tensors)))
    except Exception as error:
        try:
            verify(traced(function))
        except Exception:
            return "untraceable"
        raise AssertionError(f"{error}\n  for {sample.summary()}") from error
    return "fallback" if any(report.fallbacks for report in reports) else "native"


def check_error(op, case):
    function, tensors = as_function(op, case.sample_input)

    def raises(candidate):
        try:
            candidate(*tensors)
        except Exception:
            return True
        return False

    if raises(function) and not raises(traced(function, [])) and raises(traced(function)):
        raise AssertionError(f"no error where eager raises {case.error_regex!r}")
    return "checked"


def check_operator(op, mode, sample_limit, device, compiler):
    """The outcomes of a seeded choice of the operator's samples."""
    torch.manual_seed(0)
    if mode == "errors":
        return [check_error(op, case) for case in op.error_inputs(device)] if op.error_inputs_func else []
    dtype = torch.float32 if mode == "backward" else mode
    if dtype not in op.supported_dtypes(device) or (mode == "backward" and not op.supports_autograd):
        return []
    samples = list(itertools.islice(op.sample_inputs(device, dtype, requires_grad=mode == "backward"), 200))
    outcomes = []
    for sample in random.Random(str(mode)).sample(samples, min(sample_limit, len(samples))):
        outcomes.append(check_sample(op, sample, compiler))
    return outcomes


def write_table(path, status):
    native = sorted(name for name, outcome in status.items() if outcome == "native")
    rest = sorted(set(status) - set(native))
    text = path.read_text().partition("## Native\n")[0]
    text += f"## Native\n\n{len(native)} of {len(status)} ({len(native) / len(status):.0%}):\n\n"
    text += ", ".join(f"`{name}`" for name in native) + "\n\n## Run by PyTorch, wholly or in part\n\n"
    path.write_text(text + ", ".join(f"`{name}`" for name in rest) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--only", default="", help="regular expression over `operator/mode`")
    parser.add_argument("--samples", type=int, default=8, help="how many of each operator's samples to run")
    parser.add_argument("--table", type=Path, help="rewrite the lists of operators in this page")
    parser.add_argument("--slice", default="0/1", help="K/N runs the K-th of N parts, which are chosen at random")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--export", action="store_true", help="through export, save and load")
    args = parser.parse_args()
    os.environ["AXFUSE_TARGET"] = TARGETS[args.device]
    part, parts = map(int, args.slice.split("/"))
    faulthandler.enable()
    warnings.simplefilter("ignore")
    counts, status = collections.Counter(), {}
    for op, mode in itertools.product(op_db, FORWARD if args.export else MODES):
        label = f"{name_of(op)}/{str(mode).removeprefix('torch.')}"
        if not re.search(args.only, label) or random.Random(label).randrange(parts) != part:
            continue
        print(f"{label:70}", end="\r", file=sys.stderr)
        try:
            outcomes = check_operator(op, mode, args.samples, args.device, exported if args.export else traced)
        except AssertionError as error:
            print(f"FAIL {label}: {' '.join(str(error).split())[:700]}", flush=True)
            outcomes = ["failed"]
        counts.update(outcomes)
        if mode is torch.float32 and (seen := set(outcomes) - {"untraceable"}):
            status[name_of(op)] = "native" if seen == {"native"} else "fallback"
    if args.table:
        write_table(args.table, status)
    print(dict(counts), "float32 operators:", dict(collections.Counter(status.values())))
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main())
