"""Compares random programs with eager mode, and shrinks each that differs.

python tests/python/fuzz.py --first 0 --count 20000 [--export]
"""

import argparse
import dataclasses
import faulthandler
import os
import random
import re
import sys
import warnings

import axfuse
import torch
from random_programs import Program, generate
from support import (
    STAND_INS,
    TARGETS,
    aliasing_of,
    assert_close,
    copies_of,
    run,
    saved_and_loaded,
    strides_of,
    traced_by_export,
)
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses import FakeTensorMode

VECTOR_BYTES = (64, 64, 16)
PRODUCTS = ("auto", "generated")


def difference(program, seed):
    """What is wrong with the compiled program, or None. What PyTorch's tracing gets wrong by itself does not count."""
    inputs = list(program.inputs.values())
    real = copies_of(inputs)

    def compiled_run(backend, **options):
        torch.compiler.reset()
        return run(torch.compile(program.function(), backend=backend, dynamic=seed % 4 == 3, **options), inputs)

    def traced_strides():
        """Around axes of size 1, tracing sometimes predicts other strides than eager mode's kernels choose."""
        with enable_python_dispatcher(), FakeTensorMode() as mode:
            return strides_of(program.function()(*map(mode.from_tensor, real)))

    def compare(got, want, traced_strides_count=False):
        assert_close(got, want, exact=True)
        assert aliasing_of(*got[:2]) == aliasing_of(*want[:2]), "aliasing differs"
        strides = strides_of(got[0])
        assert strides == strides_of(want[0]) or (traced_strides_count and strides == traced_strides()), (
            "strides differ"
        )

    try:
        want = run(program.function(), inputs)
    except Exception:
        return None
    try:
        got = compiled_run("axfuse", options={"vector_bytes": VECTOR_BYTES[seed % 3], "products": PRODUCTS[seed % 2]})
        compare(got, want, traced_strides_count=True)
    except Exception as error:
        try:
            compare(compiled_run("aot_eager"), want)
        except Exception:
            return None
        return f"{type(error).__name__}: {error}"
    return None


def export_difference(program, seed):
    """As `difference`, through `export`, `save` and `load`, with some inputs as weights if nothing is written."""
    inputs, function, choose = list(program.inputs.values()), program.function(), random.Random(seed)
    is_weight = [choose.random() < 0.4 and not re.search(r"\w_\(", program.source()) for _ in inputs]
    arguments = [t for t, frozen in zip(inputs, is_weight, strict=True) if not frozen]
    varying = (tuple([torch.export.Dim.AUTO] * t.dim() for t in arguments),) if seed % 3 == 0 and arguments else None

    def with_weights(*given):
        rest = iter(given)
        return function(*(t if frozen else next(rest) for t, frozen in zip(inputs, is_weight, strict=True)))

    try:
        want = run(with_weights, arguments)
    except Exception:
        return None
    try:
        assert_close(
            run(saved_and_loaded(axfuse.export(with_weights, arguments, varying)), arguments), want, exact=True
        )
    except Exception as error:
        try:
            assert_close(run(traced_by_export(with_weights, arguments, varying), arguments), want, exact=True)
        except Exception:
            return None
        return f"{type(error).__name__}: {error}"
    return None


def smaller_programs(program):
    for output in program.outputs if len(program.outputs) > 1 else ():
        yield dataclasses.replace(program, outputs=[output])
    for k in reversed(range(len(program.statements))):
        name, expression = program.statements[k].split(" = ", 1)
        rest = program.statements[:k] + program.statements[k + 1 :]
        yield dataclasses.replace(program, statements=rest)
        yield Program(program.inputs, program.statements[: k + 1], [name])
        for operand in set(re.findall(r"\b[vx]\d+\b", expression)):
            yield Program(
                program.inputs,
                [re.sub(rf"\b{name}\b", operand, statement) for statement in rest],
                [operand if output == name else output for output in program.outputs],
            )


def shrink(program, fails):
    def size(candidate):
        return len(candidate.statements) + len(candidate.outputs)

    while smaller := next((p for p in smaller_programs(program) if size(p) < size(program) and fails(p)), None):
        program = smaller
    used = set(re.findall(r"\bx\d+\b", " ".join(program.statements + program.outputs)))
    return dataclasses.replace(program, inputs={name: t for name, t in program.inputs.items() if name in used})


def program_of(seed):
    stand_ins = [target for target, settings in STAND_INS.items() if next(iter(settings)) in os.environ]
    with torch.device("cpu"):
        return generate(seed, stand_ins[0] if stand_ins else os.environ.get("AXFUSE_TARGET", "cpu"))


def is_native(seed):
    program = program_of(seed)
    report = axfuse.explain(program.function(), *copies_of(list(program.inputs.values())))
    return bool(report.graphs) and not report.fallbacks and not report.graph_breaks


def failure_of(seed, difference=difference):
    program = program_of(seed)
    if difference(program, seed) is None:
        return None
    small = shrink(program, lambda candidate: difference(candidate, seed) is not None)
    return f"seed {seed}: {(difference(small, seed) or '')[:600]}\n{small}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--deterministic", action="store_true", help="in PyTorch's deterministic mode")
    parser.add_argument("--export", action="store_true", help="through export, save and load")
    parser.add_argument("--native", action="store_true", help="also count the programs that need no PyTorch kernel")
    args = parser.parse_args()
    os.environ["AXFUSE_TARGET"] = TARGETS[args.device]
    torch.set_default_device(None if args.device == "cpu" else args.device)
    torch.use_deterministic_algorithms(args.deterministic, warn_only=True)
    faulthandler.enable()
    warnings.simplefilter("ignore")
    failed = native = 0
    for seed in range(args.first, args.first + args.count):
        print(f"seed {seed}", end="\r", file=sys.stderr)
        if failure := failure_of(seed, export_difference if args.export else difference):
            print(failure, flush=True)
            failed += 1
        elif args.native:
            native += is_native(seed)
    print(f"{args.count - failed} passed, {failed} failed" + (f", {native} with no fallback" if args.native else ""))
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
