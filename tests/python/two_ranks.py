"""Run under torchrun: compares compiled and eager gradients with DDP and with FSDP2."""

import torch
import torch.distributed as dist
from support import assert_close
from torch import nn
from torch.distributed.fsdp import fully_shard


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def gradients(strategy, wrap):
    torch.manual_seed(0)
    blocks = [Residual(nn.Linear(600, 600), nn.LayerNorm(600), nn.GELU()) for _ in range(2)]
    model = Residual(*blocks)
    if strategy == "ddp":
        forward = wrap(nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1))
    else:
        for block in blocks:
            block.forward = wrap(block.forward)
            fully_shard(block)
        forward = fully_shard(model)
    torch.manual_seed(dist.get_rank())
    with torch.profiler.profile() as profile:
        forward(torch.randn(32, 600)).square().mean().backward()
    with torch.no_grad():
        evaluated = forward(torch.randn(32, 600))
    fused = any(event.key.startswith("autofused_") for event in profile.key_averages())
    return [p.grad if strategy == "ddp" else p.grad.full_tensor() for p in model.parameters()] + [evaluated], fused


if __name__ == "__main__":
    dist.init_process_group("gloo")
    for name in ("ddp", "fsdp"):
        got, was_fused = gradients(name, lambda f: torch.compile(f, backend="axfuse"))
        assert was_fused
        assert_close(got, gradients(name, lambda f: f)[0])
        print(f"{name}: gradients agree", flush=True)
    dist.destroy_process_group()
