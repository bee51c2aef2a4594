"""The Ascend target: on the NPU with `--device npu`, and otherwise in PTO-ISA's simulator."""

import os
import re
import subprocess
import sys
from pathlib import Path

import axfuse
import fuzz
import pytest
import torch
import torch.nn.functional as F
from axfuse import _ascend, _native
from support import assert_close, check, sample, use_accelerator, whole
from torch import randint, randn

TESTS = Path(__file__).parents[1]
SPECIAL = [0.0, -0.0, 1.5, -2.5, 1e-40, 3e38, torch.inf, -torch.inf, torch.nan]


@pytest.fixture(autouse=True)
def _for_ascend(monkeypatch):
    use_accelerator("ascend", monkeypatch)


def test_a_row_stays_in_the_unified_buffer_and_transfers_are_doubled():
    (kernel,) = check(lambda x, y: (x + y).softmax(-1), randn(300, 1001), randn(300, 1001)).kernels
    assert (kernel.listing.count("tload<"), kernel.listing.count("tstore<")) == (2, 1)
    assert len(re.findall(r"const int t\d+ = \d+ \+ turn0 \*", kernel.listing)) == 3
    assert "for (int r" not in kernel.listing


def test_transposes_use_the_vector_unit():
    (kernel,) = check(lambda x, y: x + y.t(), randn(131, 203), randn(203, 131), exact=True).kernels
    assert "ttrans<" in kernel.listing
    assert "for (int r" not in kernel.listing


def test_tiles_shrink_until_they_fit():
    check(lambda *terms: sum(t * k for k, t in enumerate(terms)), *whole(28, 400_003), exact=True, kernels=1)


def test_special_values():
    def program(a, b):
        pairs = a[:, None] * b
        rounded = a.floor(), a.ceil(), a.trunc(), a.round(), a.half(), a.bfloat16()
        extremes = pairs[:, :6].amax(1), pairs[:6].amin(0), torch.maximum(a[:, None], b), torch.minimum(a[:, None], b)
        return rounded, extremes, a[:, None] <= b, a[:, None] == b, a[:, None] != b, a[:, None].copysign(b[:-1]), -a

    values = torch.tensor(SPECIAL)
    check(program, values.repeat(5), values, exact=True)


def test_functions():
    check(lambda x: (x.exp(), x.abs().log(), x.tanh(), F.gelu(x), x.abs().rsqrt(), x.var(1)), randn(9, 3001) * 3)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.int16, torch.int32, torch.int64], ids=str)
def test_integers_wrap(dtype):
    def program(a, b):
        arithmetic = a + b, a * b, -a, a.abs(), a // (b | 1), ~a, a ^ b, a >> 3, a << (b & 3)
        return arithmetic, a < b, a.to(torch.int8), a.float(), a.amax(1), a.sum(0), (a > b).any(0)

    limits = torch.iinfo(dtype)
    check(program, *randint(limits.min, limits.max, (2, 70, 45), dtype=dtype), exact=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.int8, torch.int32], ids=str)
def test_scatters_add_in_every_type_that_the_chip_adds(dtype):
    def program(x, index, values):
        return x.index_put((index,), values, accumulate=True)

    check(program, whole(50, 19).to(dtype), randint(50, (400,)), whole(400, 19).to(dtype), exact=True)


@pytest.mark.parametrize(
    ("function", "dtype", "reason"),
    [
        (lambda x, i: x.scatter_reduce(0, i, x, "amax"), torch.float32, "on Ascend a scatter combines only by adding"),
        (lambda x, i: x.scatter_add(0, i, x), torch.int64, "on Ascend a scatter cannot add int64"),
        (lambda x, _: x * 3, torch.float64, "Ascend has no float64 arithmetic"),
        (lambda x, _: x.sin(), torch.float32, "Ascend has no vector instruction for sin"),
        (lambda x, _: x.cumsum(0), torch.int64, "Ascend has no vector instruction for a running total"),
    ],
)
def test_what_the_chip_lacks_falls_back_with_a_reason(function, dtype, reason):
    report = check(function, sample(dtype, 40, 9), randint(40, (40, 9)), fallbacks=None)
    assert [fallback.reason for fallback in report.fallbacks] == [reason]


@pytest.mark.cpu_only
def test_a_bad_index_is_reported_and_changes_nothing():
    x = torch.zeros(50, 8)
    compiled = torch.compile(lambda x, index: x.index_add_(0, index, torch.ones(3, 8)), backend="axfuse")
    with pytest.raises(RuntimeError, match=rf"index {2**40} is out of bounds for dimension 0 with size 50 \(test_asc"):
        compiled(x, torch.tensor([3, 2**40, 7]))
    assert not x.any()


def test_random_programs():
    assert not list(filter(None, map(fuzz.failure_of, range(2000, 2020))))


@pytest.mark.cpu_only
def test_the_code_for_the_chip_meets_its_static_assertions(monkeypatch, tmp_path):
    def program(x, halves, index, bits):
        shaped = x.t().contiguous().floor().abs().sqrt().log().erf().bfloat16(), x[index][:, ::2], x.softmax(1)
        integers = (bits ^ index.int()).clamp(0, 5).to(torch.int8), (bits >> 2).short(), x.argmax(1)
        return shaped, integers, x.amax(0), x.amin(0), x.amin(1), (x + x[0]).sum(0), halves.index_add(0, index, halves)

    sources, build = [], _ascend.Toolchain.build
    monkeypatch.setattr(_ascend.Toolchain, "build", lambda *given: sources.append(given[1]) or build(*given))
    monkeypatch.setattr("axfuse._targets.ascend_compiler", axfuse._targets.ascend_compiler.__wrapped__)
    check(program, randn(100, 200), whole(100, 20).half(), randint(100, (100,)), randint(99, (100,)).int())
    (source,) = sources
    table = (TESTS.parent / "src/target/ascend/instructions.h").read_text()
    assert [name for name in re.findall(r"ROW\((t\w+),", table) if f"{name}<" not in source] == []

    (path := tmp_path / "kernels.cpp").write_text(re.sub("<<<.*>>>", "", _native.ascend_prelude()) + source)
    includes = ["-include", TESTS / "ascend/chip_builtins.hpp", "-I", os.environ["AXFUSE_PTO_ISA"]]
    subprocess.run(["clang++-19", "-std=c++20", "-fsyntax-only", "-w", *includes, path], check=True)


@pytest.mark.cpu_only
def test_tensors_on_an_npu_with_stand_ins_for_cann(monkeypatch, tmp_path):
    (bisheng := tmp_path / "bisheng").write_text(
        "#!/bin/bash\n"
        f'echo "$*" >> {tmp_path}/commands\n'
        'for word; do [[ $word =~ ^(-xcce|--npu-arch=|-O2) ]] || kept+=("$word"); done\n'
        'exec clang++-19 "${kept[@]}" -D__CPU_SIM -DNDEBUG -std=c++20 -w\n'
    )
    bisheng.chmod(0o700)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.delenv("AXFUSE_ASCEND_SIMULATOR")
    result = subprocess.run([sys.executable, TESTS / "python/on_stand_in_npu.py"], capture_output=True, text=True)
    assert result.stdout == "passed\n", result.stderr
    assert {"-fPIC", "-shared", "-xcce", "--npu-arch=dav-2201"} <= set((tmp_path / "commands").read_text().split())


@pytest.mark.cpu_only
def test_what_is_missing_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("AXFUSE_PTO_ISA", str(tmp_path))
    with pytest.raises(Exception, match=r"has no pto/pto-inst\.hpp: set AXFUSE_PTO_ISA to the include folder"):
        torch.compile(lambda x: x + 1, backend="axfuse")(randn(3))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="needs CANN's compiler `bisheng` on the PATH"):
        _ascend.bisheng()


def test_the_option_must_not_contradict_the_target():
    compiled = torch.compile(lambda x: x + 1, backend="axfuse", options={"npu_backend": "ascendc", "target": "cuda"})
    with pytest.raises(Exception, match="npu_backend selects the target 'ascend', but target is 'cuda'"):
        compiled(randn(3))


@pytest.mark.cpu_only
def test_cpu_tensors_stay_on_the_cpu_target(monkeypatch):
    monkeypatch.delenv("AXFUSE_ASCEND_SIMULATOR")
    x = randn(9)
    assert_close(torch.compile(lambda x: x.sin(), backend="axfuse", options={"npu_backend": "ascendc"})(x), x.sin())
