"""Runs the Ascend target as on a machine with CANN, against stand-ins for `torch_npu` and its device.

`test_ascend.py` runs it, since a device stays registered, and puts a stand-in for `bisheng` on the PATH.
"""

import contextlib
import sys
import types

import axfuse
import pytest
import stand_in_device
import torch
from support import assert_close, whole

events, blocked = [], set()


@contextlib.contextmanager
def current_device(index):
    events.append(f"enter {index}")
    yield
    events.append("leave")


def current_stream(index):
    events.append(f"stream {index}")
    return types.SimpleNamespace(npu_stream=0x5000)


def format_of(tensor):
    fractal_nz, plain = 29, 2
    return fractal_nz if tensor.data_ptr() in blocked else plain


def program(x, index):
    return torch.zeros_like(x).index_add(0, index, (x[index] * 2).relu()) - x.amax(0)


def compiled(**options):
    torch.compiler.reset()
    return torch.compile(program, backend="axfuse", options=options)


npu = stand_in_device.register("npu", "8.3.RC1")
npu.device, npu.current_stream = current_device, current_stream
npu.get_device_properties = lambda index: types.SimpleNamespace(cube_core_num=20)
sys.modules["torch_npu"] = types.SimpleNamespace(npu=npu, get_npu_format=format_of)
on_cpu = whole(700, 33), torch.randint(700, (900,))
inputs, want = [t.to("npu") for t in on_cpu], program(*on_cpu)

with pytest.raises(Exception, match=r"needs CANN 8\.5 or later, and this is 8\.3\.RC1"):
    compiled(npu_backend="ascendc")(*inputs)
npu.utils.get_cann_version = lambda: "8.5.0"

got = compiled(npu_backend="ascendc")(*inputs)
assert got.device.type == "npu"
assert_close(got.cpu(), want, exact=True)
assert (events[0], set(events[1:-1]), events[-1]) == ("enter 0", {"stream 0"}, "leave"), events

# The memory of a tensor in a blocked format is not what its strides say: only PyTorch's copy may read it.
fast = compiled(target="ascend")
fast(*inputs)
fractal = torch.zeros_like(inputs[0])
fractal.untyped_storage().real_memory = fractal.untyped_storage().memory
fractal.untyped_storage().memory = inputs[0].untyped_storage().memory
blocked.add(fractal.data_ptr())
assert_close(fast(fractal, inputs[1]).cpu(), want, exact=True)

# Without the option, the device's own kernels run.
report = axfuse.explain(lambda x: x + x, inputs[0])
assert (report.kernels, [fallback.operator for fallback in report.fallbacks]) == ([], ["aten.add.Tensor"])
print("passed")
