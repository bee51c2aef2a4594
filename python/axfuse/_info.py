"""What `axfuse info` prints."""

import importlib.metadata
import platform
import re
from pathlib import Path

import torch

from axfuse._targets import cache_folder

_VECTOR_FEATURES = re.compile(r"\b(?:sse4_2|avx\w*|fma|f16c|asimd\w*|sve2?|bf16)\b")


def facts() -> dict[str, str]:
    features = sorted(set(_VECTOR_FEATURES.findall(Path("/proc/cpuinfo").read_text())))
    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    npu = getattr(torch, "npu", None)
    npus = [npu.get_device_name(index) for index in range(npu.device_count())] if npu else []
    return {
        "axfuse": importlib.metadata.version("axfuse"),
        "PyTorch": torch.__version__,
        "Python": platform.python_version(),
        "CPU": f"{platform.machine()}, {torch.get_num_threads()} threads",
        "CPU features": " ".join(features),
        "Targets": f"cpu, cuda ({', '.join(gpus) or 'no device'}), ascend ({', '.join(npus) or 'no device'})",
        "Cache folder": cache_folder(),
    }
