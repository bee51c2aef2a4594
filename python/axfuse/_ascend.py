"""What the Ascend target needs from outside: a compiler with PTO-ISA's headers, and `torch_npu`'s device."""

import contextlib
import dataclasses
import functools
import importlib
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from axfuse._native import Cann, InternalError, ascend_prelude

SIMULATED_BLOCKS = 24
_OLDEST_CANN = "8.5.0.alpha001"
_ENTRY_HEADER = "pto/pto-inst.hpp"
_FOR_CHIP = ("-xcce", "--npu-arch=dav-2201", "-DMEMORY_BASE", "-O2", "-std=c++17")
# Integers wrap, and floats round after each instruction, as on the chip.
_FOR_SIMULATOR = ("-D__CPU_SIM", "-DNDEBUG", "-std=c++20", "-fwrapv", "-ffp-contract=off", "-w")
# CANN's numbers for NCHW, NHWC, ND and NCDHW. Its other formats are cut into blocks, which strides do not describe.
_STRIDED_FORMATS = (0, 1, 2, 30)


class Toolchain:
    def __init__(self, compiler: str, flags: Sequence[str], headers: Path, precompiles: bool) -> None:
        self._command = [compiler, "-fPIC", *flags, f"-I{headers}"]
        self._precompiles = precompiles
        self._folder = tempfile.TemporaryDirectory(prefix="axfuse-")
        version = subprocess.run([compiler, "--version"], capture_output=True, text=True, check=True).stdout
        files = sorted((str(path), path.stat().st_mtime_ns) for path in (headers / "pto").rglob("*"))
        self.description = repr((self._command, version, files))

    def build(self, source: str) -> bytes:
        with tempfile.TemporaryDirectory(prefix="axfuse-") as name:
            path, library = Path(name, "kernels.cpp"), Path(name, "kernels.so")
            path.write_text(source)
            self._run("-include", self._prelude, "-shared", path, "-o", library)
            return library.read_bytes()

    @functools.cached_property
    def _prelude(self) -> Path:
        path = Path(tempfile.mkdtemp(dir=self._folder.name), "prelude.hpp")
        path.write_text(ascend_prelude())
        if self._precompiles:
            self._run(path, "-o", f"{path}.gch")
        return path

    def _run(self, *arguments: str | Path) -> None:
        command = [*self._command, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if done.returncode != 0:
            raise InternalError(f"an Ascend kernel does not compile:\n{shlex.join(command)}\n{done.stderr[:4000]}")


def simulator(compiler: str) -> Toolchain:
    if (found := shutil.which(compiler)) is None:
        raise RuntimeError(f"AXFUSE_ASCEND_SIMULATOR names the C++ compiler {compiler!r}, which is not installed")
    return _toolchain(found, _FOR_SIMULATOR, _headers(), precompiles=True)


def bisheng() -> Toolchain:
    if (found := shutil.which("bisheng")) is None:
        raise RuntimeError("the Ascend target needs CANN's compiler `bisheng` on the PATH: source CANN's set_env.sh")
    version = _torch_npu().npu.utils.get_cann_version()
    if not Cann("", version).is_at_least(_OLDEST_CANN):
        raise RuntimeError(f"the Ascend target needs CANN 8.5 or later, and this is {version or 'older than 8.1'}")
    return _toolchain(found, _FOR_CHIP, _headers(), precompiles=False)


_toolchain = functools.cache(Toolchain)


def _headers() -> Path:
    folder = Path(os.environ.get("AXFUSE_PTO_ISA") or Path(os.environ.get("ASCEND_HOME_PATH", "/usr"), "include"))
    if not (folder / _ENTRY_HEADER).is_file():
        raise RuntimeError(f"{folder} has no {_ENTRY_HEADER}: set AXFUSE_PTO_ISA to the include folder of PTO-ISA")
    return folder.absolute()


@functools.cache
def _torch_npu() -> Any:
    return importlib.import_module("torch_npu")


@dataclasses.dataclass(frozen=True)
class Npu:
    """One device, as the extension calls it."""

    index: int

    @property
    def blocks(self) -> int:
        return int(_torch_npu().npu.get_device_properties(self.index).cube_core_num)

    def empty_strided(self, sizes: Sequence[int], strides: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        return torch.empty_strided(sizes, strides, dtype=dtype, device=torch.device("npu", self.index))

    def is_strided(self, tensor: torch.Tensor) -> bool:
        return _torch_npu().get_npu_format(tensor) in _STRIDED_FORMATS

    def entered(self) -> contextlib.ExitStack:
        """Makes the device the current one until the result is closed."""
        stack = contextlib.ExitStack()
        stack.enter_context(_torch_npu().npu.device(self.index))
        return stack

    def stream(self) -> int:
        """Reading it also submits the operators that `torch_npu` still has queued, so a kernel follows them."""
        return int(_torch_npu().npu.current_stream(self.index).npu_stream)
