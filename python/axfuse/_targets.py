"""Chooses the device that a graph is compiled for, and its compiler."""

import collections
import dataclasses
import functools
import os
from collections.abc import Mapping
from typing import Any

import platformdirs
import torch
from torch.fx import Graph

from axfuse import _ascend, _hooks
from axfuse._native import Compiler, Products
from axfuse._torch_private import eager

_CPU = torch.device("cpu")
_PRODUCTS = {"auto": Products.WHERE_FASTER, "generated": Products.ALWAYS, "pytorch": Products.NEVER}
_CHOICES = {
    "vector_bytes": (16, 32, 64),
    "target": ("cpu", "cuda", "ascend"),
    "npu_backend": ("ascendc",),
    "products": tuple(_PRODUCTS),
}
_DEVICE_TYPES = {"cuda": "cuda", "ascend": "npu"}
_OLDEST_CUDA = (12, 4)
_OLDEST_ARCHITECTURE = 80


@dataclasses.dataclass(frozen=True)
class Options:
    vector_bytes: int = 64
    target: str | None = None
    deterministic: bool = False
    products: Products = Products.WHERE_FASTER

    @staticmethod
    def parse(given: Mapping[str, Any]) -> Options:
        for name, value in given.items():
            if name not in _CHOICES:
                raise ValueError(f"axfuse has no option {name!r}; its options are {', '.join(map(repr, _CHOICES))}")
            if value not in _CHOICES[name]:
                raise ValueError(f"{name} is {value!r} and must be one of {', '.join(map(repr, _CHOICES[name]))}")
        if "npu_backend" in given and given.get("target", "ascend") != "ascend":
            raise ValueError(f"npu_backend selects the target 'ascend', but target is {given['target']!r}")
        return Options(
            vector_bytes=given.get("vector_bytes", Options.vector_bytes),
            target="ascend" if "npu_backend" in given else given.get("target"),
            # Dynamo compiles again when this changes. It is read now, because the backward graph is compiled later.
            deterministic=torch.are_deterministic_algorithms_enabled(),
            products=_PRODUCTS[given.get("products", "auto")],
        )

    def for_training(self) -> Options:
        is_default = self.products is Products.WHERE_FASTER
        return dataclasses.replace(self, products=Products.WHERE_FASTER_IN_TRAINING) if is_default else self


@dataclasses.dataclass(frozen=True)
class Target:
    """Tensors on other devices than this are left to PyTorch."""

    device: torch.device
    compiler: Compiler

    def is_native(self, traced: object) -> bool:
        """Whether it is a tensor that kernels can read and write."""
        return isinstance(traced, torch.Tensor) and traced.device == self.device and self.is_plain(traced)

    def is_plain(self, traced: torch.Tensor) -> bool:
        return self.compiler.is_native(traced.dtype) and eager.is_plain_memory(traced)


def target_for(graph: Graph, options: Options) -> Target:
    if options.target == "cpu":
        return Target(_CPU, cpu_compiler(options.vector_bytes))
    if emulator := os.environ.get("AXFUSE_CUDA_EMULATOR"):
        return Target(_CPU, cuda_compiler(None, emulator, emulator, 90, options.deterministic))
    if simulator := os.environ.get("AXFUSE_ASCEND_SIMULATOR"):
        return Target(_CPU, ascend_compiler(None, _ascend.simulator(simulator), options.deterministic))
    wanted = _DEVICE_TYPES.get(options.target or os.environ.get("AXFUSE_TARGET", ""))
    tensors = (value for node in graph.nodes if isinstance(value := node.meta.get("val"), torch.Tensor))
    devices = collections.Counter(tensor.device for tensor in tensors if tensor.device.type == wanted)
    if not devices:
        return Target(_CPU, cpu_compiler(options.vector_bytes))
    ((device, _),) = devices.most_common(1)
    if wanted == "npu":
        return Target(device, ascend_compiler(_ascend.Npu(device.index), _ascend.bisheng(), options.deterministic))
    if obstacle := _obstacle(device):
        raise RuntimeError(f"axfuse cannot compile for {device}: {obstacle}")
    nvrtc = f"libnvrtc.so.{_cuda_version()[0]}"
    return Target(
        device, cuda_compiler(device.index, "libcuda.so.1", nvrtc, _architecture(device), options.deterministic)
    )


@functools.cache
def cpu_compiler(vector_bytes: int, /) -> Compiler:
    return Compiler.for_cpu(_hooks, vector_bytes, cache_folder())


@functools.cache
def cuda_compiler(device: int | None, driver: str, nvrtc: str, architecture: int, ordered: bool, /) -> Compiler:
    """Without a device, the tensors are on the CPU and the driver is an emulation."""
    return Compiler.for_cuda(_hooks, device, driver, nvrtc, architecture, ordered, cache_folder())


@functools.cache
def ascend_compiler(npu: _ascend.Npu | None, toolchain: _ascend.Toolchain, ordered: bool, /) -> Compiler:
    """Without a device, the tensors are on the CPU and the toolchain builds for the simulator."""
    blocks = npu.blocks if npu else _ascend.SIMULATED_BLOCKS
    return Compiler.for_ascend(_hooks, npu, toolchain.build, toolchain.description, blocks, ordered, cache_folder())


def cache_folder() -> str:
    return os.environ.get("AXFUSE_CACHE_DIR", platformdirs.user_cache_dir("axfuse"))


def _cuda_version() -> tuple[int, ...]:
    return tuple(map(int, (torch.version.cuda or "0").split(".")))


def _architecture(device: torch.device) -> int:
    major, minor = torch.cuda.get_device_capability(device)
    return 10 * major + minor


def _obstacle(device: torch.device) -> str | None:
    if _cuda_version() < _OLDEST_CUDA:
        return "it needs a PyTorch that was built for CUDA 12.4 or later"
    if _architecture(device) < _OLDEST_ARCHITECTURE:
        return "it needs compute capability 8.0 or later"
    if not any(name.startswith(f"sm_{_architecture(device) // 10}") for name in torch.cuda.get_arch_list()):
        return "the device is newer than the CUDA that this PyTorch was built for"
    return None
