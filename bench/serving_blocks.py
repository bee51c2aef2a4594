"""Fragments around operators that rank or sample, and around many small tables and filters."""

import math

import torch
import torch.nn.functional as F
from registry import registry
from torch import rand, randint, randn

WORKLOADS, workload = registry()


@workload("language", large=(4099, 64, 6))
def route_to_experts(tokens, experts, picks):
    def program(logits, bias):
        scores = logits.sigmoid()
        chosen = (scores + bias).topk(picks).indices
        weights = scores.gather(1, chosen)
        return weights / weights.sum(-1, keepdim=True), chosen.float().histc(experts, 0, experts - 1)

    return program, (randn(tokens, experts), randn(experts) / 10)


@workload("language", large=(512, 2000))
def before_stop_tokens(batch, length):
    return (lambda ids, stops: torch.isin(ids, stops).cumsum(1) == 0), (
        randint(3000, (batch, length)),
        randint(3000, (5,)),
    )


@workload("language", large=(2, 12, 333))
def windowed_alibi(batch, heads, length):
    def program(scores, slopes):
        ahead = torch.arange(length) - torch.arange(length)[:, None]
        return (scores - slopes * ahead.abs()).masked_fill((ahead > 0) | (ahead < -128), -math.inf).softmax(-1)

    return program, (randn(batch, heads, length, length).half(), rand(heads, 1, 1).half())


@workload("ranking", large=(8, 2048, 10, 48))
def bags_from_many_tables(tables, batch, length, width):
    offsets = torch.arange(0, batch * length, length)

    def program(ids, *weights):
        return torch.stack([F.embedding_bag(ids[k], w, offsets, mode="sum") for k, w in enumerate(weights)], 1)

    return program, (randint(9000, (tables, batch * length)), *(randn(9000, width) for _ in range(tables)))


@workload("points", large=(1500, 3000))
def three_nearest(queries, points):
    def program(at, known, features):
        distances, nearest = (at[:, None] - known).square().sum(-1).topk(3, largest=False)
        weights = 1 / (distances + 1e-8)
        return (features[nearest] * (weights / weights.sum(1, keepdim=True))[..., None]).sum(1)

    return program, (rand(queries, 3), rand(points, 3), randn(points, 32))


@workload("vision", large=(16, 900, 4))
def deformable_attention(heads, queries, points):
    def program(values, places, scores):
        return (F.grid_sample(values, 2 * places - 1, align_corners=False) * scores.softmax(-1)[:, None]).sum(-1)

    return program, (randn(heads, 32, 50, 66), rand(heads, queries, points, 2), randn(heads, queries, points))


@workload("vision", large=(4, 240, 320))
def median_filter(batch, height, width):
    def program(x):
        return F.pad(x, (1, 1, 1, 1), mode="reflect").unfold(2, 3, 1).unfold(3, 3, 1).flatten(-2).median(-1).values

    return program, (randn(batch, 3, height, width),)


@workload("speech", large=(8, 257, 600))
def log_power(batch, bins, frames):
    return (lambda z: (z.abs() ** 2).clamp(min=1e-10).log10()), (randn(batch, bins, frames, dtype=torch.complex64),)


@workload("train", large=(4, 300, 768))
def causal_convolution(batch, length, width):
    def program(x, filters):
        return F.silu(F.conv1d(x.mT, filters, padding=3, groups=width)[..., :length]).mT

    return program, (randn(batch, length, width, requires_grad=True), randn(width, 1, 4, requires_grad=True))
