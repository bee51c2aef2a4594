"""Compares a compiled function with eager PyTorch."""

import copy
import os
import pathlib
import subprocess
import tempfile

import axfuse
import numpy
import pytest
import torch
from axfuse._export.capture import trace
from torch.utils._pytree import tree_leaves, tree_map_only

BUILD = pathlib.Path(os.environ.get("AXFUSE_BUILD", pathlib.Path(__file__).parents[2] / "build/python"))
TARGETS = {"cpu": "cpu", "cuda": "cuda", "npu": "ascend"}
PTO_ISA = pathlib.Path(__file__).parents[2] / "build/pto-isa/tilelang/3rdparty/pto-isa/include"
STAND_INS = {
    "cuda": {"AXFUSE_CUDA_EMULATOR": BUILD / "libcuda_emulator.so"},
    "ascend": {"AXFUSE_ASCEND_SIMULATOR": "clang++-19", "AXFUSE_PTO_ISA": PTO_ISA},
}
TOLERANCE = {torch.float64: 1e-12, torch.float32: 1e-5, torch.float16: 1e-3, torch.bfloat16: 8e-3}
FLOATS = tuple(TOLERANCE)
INTEGERS = (torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64)
DTYPES = (*FLOATS, *INTEGERS, torch.bool)


def on_gpu():
    return torch.get_default_device().type == "cuda"


def use_accelerator(target, monkeypatch):
    """Makes a test compile for the target: on its device with `--device`, and otherwise on its stand-in for the CPU."""
    device = torch.get_default_device().type
    if device != "cpu" and TARGETS[device] != target:
        pytest.skip(f"it is about the target {target}")
    for name, value in STAND_INS[target].items() if device == "cpu" else ():
        monkeypatch.setenv(name, os.environ.get(name, str(value)))


def whole(*shape):
    """Sums of these are exact in any order."""
    return torch.randint(-4, 5, shape).float()


def tensors_in(value):
    return [leaf for leaf in tree_leaves(value) if torch.is_tensor(leaf)]


def sample(dtype, *shape):
    """Small whole numbers for the exact types, and normal values for floats."""
    if dtype.is_floating_point:
        return torch.randn(shape).to(dtype)
    return torch.randint(0 if dtype in (torch.uint8, torch.bool) else -9, 2 if dtype is torch.bool else 10, shape).to(
        dtype
    )


def assert_close(got, want, exact=False):
    """Floats may differ by their type's tolerance, relative to each value and to the typical one."""
    got, want = tree_leaves(got), tree_leaves(want)
    assert len(got) == len(want)
    for a, b in zip(got, want, strict=True):
        if not torch.is_tensor(b):
            assert a == b or (a != a and b != b), f"{a} is not {b}"
            continue
        relative = 0 if exact else TOLERANCE.get(b.dtype.to_real() if b.is_complex() else b.dtype, 0)
        dense = b.detach().to_dense()
        scale = dense.abs().double().nan_to_num(0, 0, 0).mean().item() if relative and b.numel() else 0
        torch.testing.assert_close(a, b, rtol=relative, atol=relative * scale, equal_nan=True)


def assert_as_accurate(got, want, precise):
    """As `assert_close`, or else within that tolerance of twice eager's distance from the float64 `precise()`."""
    for k, (a, b) in enumerate(zip(tensors_in(got), tensors_in(want), strict=True)):
        try:
            assert_close(a, b)
        except AssertionError:
            if not b.is_floating_point() or (a.shape, a.dtype) != (b.shape, b.dtype) or (a.isnan() != b.isnan()).any():
                raise
            ours, theirs = ((t.double() - tensors_in(precise())[k]).abs().nan_to_num(0).max() for t in (a, b))
            if ours > 2 * theirs + TOLERANCE[b.dtype] * b.abs().double().nan_to_num(0, 0, 0).mean():
                raise


def _dense(value):
    return [t for t in tensors_in(value) if t.layout == torch.strided and t.numel()]


def strides_of(outputs):
    return [[stride for size, stride in zip(t.shape, t.stride(), strict=True) if size > 1] for t in _dense(outputs)]


def aliasing_of(outputs, inputs):
    """For each output, which other tensors it shares memory with."""
    memory = [t.untyped_storage().data_ptr() for t in _dense([inputs, outputs])]
    return [[t.untyped_storage().data_ptr() == other for other in memory] for t in _dense(outputs)]


def copies_of(inputs):
    """Copies on the default device, with the same strides and shared memory."""
    device, storages = torch.get_default_device(), {}

    def moved(t):
        if t.device == device or t.layout != torch.strided:
            return t
        storage = storages.setdefault(t.untyped_storage().data_ptr(), t.untyped_storage().to(device=device))
        there = torch.empty(0, dtype=t.dtype).set_(storage, t.storage_offset(), t.shape, t.stride())
        return there.requires_grad_(t.requires_grad)

    return tree_map_only(torch.Tensor, moved, copy.deepcopy(inputs))


def run(function, inputs):
    """The outputs, the inputs afterwards and their gradients, from a call on copies of the inputs."""
    inputs = copies_of(inputs)
    torch.manual_seed(1)
    outputs = function(*inputs)
    if trained := [t for t in tensors_in(outputs) if t.requires_grad]:
        torch.autograd.backward(trained, [torch.linspace(1, 2, t.numel()).view(t.shape).to(t) for t in trained])
    return outputs, inputs, [t.grad for t in tensors_in(inputs) if t.requires_grad]


def in_float64(value):
    if torch.is_tensor(value) and value.is_floating_point():
        return value.detach().double().requires_grad_(value.requires_grad)
    return value


def assert_same_run(compiled, function, inputs, exact=False, cancels=False):
    """Where terms cancel, eager mode's own rounding exceeds the tolerance, and float64 has to judge both."""
    want, got = run(function, inputs), run(compiled, inputs)
    if cancels:
        assert_as_accurate(got, want, lambda: run(function, list(map(in_float64, inputs))))
    else:
        assert_close(got, want, exact)
    assert strides_of(got[0]) == strides_of(want[0])
    assert aliasing_of(*got[:2]) == aliasing_of(*want[:2])


def check(function, *inputs, exact=False, cancels=False, kernels=None, fallbacks=(), **options):
    """Asserts eager's values, gradients, strides and aliasing, and that only `fallbacks` are left to PyTorch."""
    assert_same_run(
        torch.compile(function, backend="axfuse", fullgraph=True, **options), function, inputs, exact, cancels
    )
    report = axfuse.explain(function, *copies_of(inputs))
    if fallbacks is not None:
        assert {fallback.operator.split(".")[1] for fallback in report.fallbacks} == set(fallbacks), report
    assert kernels is None or len(report.kernels) == kernels, report
    return report


def saved_and_loaded(program):
    with tempfile.TemporaryDirectory() as folder:
        program.save(path := pathlib.Path(folder, "program.axf"))
        return axfuse.load(path)


def traced_by_export(function, inputs, dynamic_shapes=None):
    """What PyTorch's exporter makes of a function, without axfuse's compiler."""
    return trace(function, inputs, dynamic_shapes).run_decompositions({}).module()


def run_without_pytorch(program, inputs, dtypes, seconds=None):
    """The results, which have these types, from the C++ library in a process of its own. A call's time is appended to
    `seconds`, if that is a list."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        program.save(folder / "program.axf")
        for k, t in enumerate(inputs):
            elements = t.contiguous().flatten().view(torch.uint8).numpy()
            (folder / f"argument-{k}").write_bytes(numpy.int64([t.dim(), *t.shape]).tobytes() + elements.tobytes())
        command = [BUILD / "run_saved", folder / "program.axf", folder, *["9"] * (seconds is not None)]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode != 0:
            raise RuntimeError(done.stderr)
        if seconds is not None:
            seconds.append(float(done.stdout))
        results = []
        for k, dtype in enumerate(dtypes):
            data = (folder / f"result-{k}").read_bytes()
            rank = data[0]
            layout = numpy.frombuffer(data, numpy.int64, 2 * rank, 8).tolist()
            memory = torch.frombuffer(bytearray(data[8 + 16 * rank :] + bytes(8)), dtype=dtype)
            results.append(memory.as_strided(layout[:rank], layout[rank:]))
        return results
