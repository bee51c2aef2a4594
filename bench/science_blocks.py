"""Fragments from perception and the sciences."""

import math

import torch
import torch.nn.functional as F
from more_blocks import channels_last, skewed
from registry import registry
from torch import rand, randint, randn

WORKLOADS, workload = registry()


@workload("pose", large=(32, 17, 97, 73))
def soft_argmax(batch, joints, height, width):
    def program(heatmaps):
        weight = (heatmaps.float().flatten(2) * 10).softmax(-1).view_as(heatmaps)
        x = (weight.sum(2) * torch.arange(width, device=weight.device)).sum(-1)
        y = (weight.sum(3) * torch.arange(height, device=weight.device)).sum(-1)
        return torch.stack([x / width, y / height], -1)

    return program, (randn(batch, joints, height, width).half(),)


@workload("stereo", large=(2, 32, 95, 311))
def cost_volume(batch, channels, height, width):
    def program(left, right):
        padded = F.pad(right, (8, 0))
        costs = [(left * padded[..., shift : shift + width]).mean(1) for shift in range(9)]
        return F.leaky_relu(torch.stack(costs, 1), 0.1)

    return program, (randn(batch, channels, height, width), randn(batch, channels, height, width))


@workload("vocoder", large=(3, 192, 7001))
def gated_residual(batch, channels, samples):
    def program(both, speaker, x, mask):
        signal, gate = (both + speaker).chunk(2, 1)
        return (x + signal.tanh() * gate.sigmoid()) * mask * math.sqrt(0.5)

    shapes = ((batch, 2 * channels, samples), (batch, 2 * channels, 1), (batch, channels, samples))
    return program, (*(randn(shape).bfloat16() for shape in shapes), rand(batch, 1, samples) < 0.9)


@workload("protein", large=(383, 39))
def distogram(residues, bins):
    def program(atoms, present):
        beta = atoms[:, 4]
        square = (beta[:, None] - beta).square().sum(-1, keepdim=True)
        lower = torch.linspace(3.25, 50.75, bins, device=atoms.device) ** 2
        upper = torch.cat([lower[1:], lower.new_full((1,), 1e8)])
        return ((square > lower) & (square < upper)) * (present[:, None] * present)[..., None]

    return program, (randint(-60, 60, (residues, 14, 3)) / 4, (rand(residues) < 0.95).float())


@workload("lidar", large=(300_007, 432, 496))
def pillar_offsets(points, columns, rows):
    def program(cloud, pillar):
        total = cloud.new_zeros(columns * rows, 3).index_add(0, pillar, cloud[:, :3])
        count = cloud.new_zeros(columns * rows).index_add(0, pillar, cloud.new_ones(points))
        return torch.cat([cloud, cloud[:, :3] - (total / count.clamp(min=1)[:, None])[pillar]], 1)

    return program, (randn(points, 4), skewed(columns * rows, points))


@workload("weather", large=(37, 181, 360))
def potential_vorticity(levels, latitudes, longitudes):
    def program(u, v, temperature, pressure, coriolis):
        theta = temperature * (1000 / pressure) ** 0.286
        curl = (v.roll(-1, 2) - v.roll(1, 2))[:, 1:-1] - (u[:, 2:] - u[:, :-2])
        return -9.81 * (curl / 2.2e5 + coriolis)[1:] * theta.diff(dim=0)[:, 1:-1] / pressure.diff(dim=0)

    u, v, temperature = randn(3, levels, latitudes, longitudes, dtype=torch.float64)
    pressure = torch.linspace(1000, 10, levels, dtype=torch.float64)[:, None, None]
    return program, (u.clone(), v.clone(), temperature + 250, pressure, rand(latitudes - 2, 1).double() * 1e-4)


@workload("serving", large=(8, 96, 57))
def requantize(batch, channels, side):
    def program(totals, skip, scale, bias):
        real = (totals + bias).float() * scale + (skip.float() - 3) * 0.02
        return (F.relu6(real) * 32).round().to(torch.uint8)

    shape = (batch, channels, side, side)
    totals, skip = randint(-9999, 9999, shape, dtype=torch.int32), randint(-128, 128, shape, dtype=torch.int8)
    scale, bias = randint(1, 9, (channels, 1, 1)) / 8192, randint(-99, 99, (channels, 1, 1), dtype=torch.int32)
    return program, (channels_last(totals), channels_last(skip), scale, bias)


@workload("train", large=(255, 10_575))
def angular_margin_loss(batch, identities):
    def program(cosine, label):
        shifted = cosine * math.cos(0.5) - (1 - cosine**2).sqrt() * math.sin(0.5)
        is_own = torch.arange(identities, device=label.device) == label[:, None]
        return F.cross_entropy(30 * torch.where(is_own, shifted, cosine), label)

    return program, ((rand(batch, identities) * 1.6 - 0.8).requires_grad_(), skewed(identities, batch))


@workload("train", large=(4, 3, 509, 511))
def restoration_loss(batch, channels, height, width):
    def program(image, target):
        variation = image.diff(dim=2).abs().mean() + image.diff(dim=3).abs().mean()
        return ((image - target) ** 2 + 1e-6).sqrt().mean() + 0.1 * variation

    return program, (rand(batch, channels, height, width, requires_grad=True), rand(batch, channels, height, width))


@workload("train", large=(16_385, 26, 18))
def field_attention(batch, fields, width):
    def program(table, gate, ids):
        embedded = F.embedding(ids, table)
        return (embedded * (embedded.mean(-1) * gate).sigmoid()[..., None]).sum(1)

    learnt = (randn(100_003, width, requires_grad=True), randn(fields, requires_grad=True))
    return program, (*learnt, skewed(100_003, batch * fields).view(batch, fields))
