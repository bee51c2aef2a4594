"""The memory-bound workloads of `blocks.py` at sizes far beyond any GPU's cache, for `speed.py --device cuda`."""

import blocks
import torch
from registry import registry

WORKLOADS, workload = registry()

for family, build, sizes in (
    ("index", blocks.gather_add, (32_768, 1024, 512)),
    ("index", blocks.scatter_amax_rows, (16_384, 512, 2048)),
    ("index", blocks.expert_combine, (16_384, 4, 1024)),
    ("layout", blocks.split_copy, (256, 48, 4096)),
    ("layout", blocks.feature_columns, (65_536, 40)),
    ("layout", blocks.unit_axis_reshapes, (512, 384, 256)),
    ("layout", blocks.channels_to_tokens, (96, 192, 56)),
    ("pointwise", blocks.swiglu, (16_384, 2816)),
    ("pointwise", blocks.bias_gelu, (16_384, 3072)),
    ("pointwise", blocks.lstm_cell, (16_384, 1024)),
    ("pointwise", blocks.adamw_step, (30_000_001,)),
    ("reduce", blocks.masked_softmax, (32, 12, 384)),
    ("reduce", blocks.group_norm_silu, (32, 320, 64)),
):
    workload(family, huge=sizes)(build)
workload("reduce", huge=(16_384, 2048, torch.float32), bf16=(16_384, 4096, torch.bfloat16))(blocks.add_rms_norm)
