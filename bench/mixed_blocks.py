"""Fragments of model code that mix types and layouts: 16-bit and 64-bit floats, integers, and strided inputs."""

import math

import torch
import torch.nn.functional as F
from more_blocks import channels_last, skewed
from registry import registry
from torch import rand, randint, randn

WORKLOADS, workload = registry()


# images and video


@workload("image", large=(3, 719, 1279))
def yuv_to_rgb(batch, height, width):
    def program(frames):
        y, u, v = (frames.float() - torch.tensor([16.0, 128.0, 128.0], device=frames.device)).unbind(-1)
        rgb = [1.164 * y + 1.596 * v, 1.164 * y - 0.392 * u - 0.813 * v, 1.164 * y + 2.017 * u]
        return torch.stack(rgb, 1).clamp(0, 255) / 255

    return program, (randint(256, (batch, height, width, 3), dtype=torch.uint8),)


@workload("image", large=(2, 48, 135, 241))
def pixel_shuffle(batch, channels, height, width):
    def program(x, slope):
        return F.prelu(F.pixel_shuffle(x, 2), slope)

    return program, (randn(batch, channels, height, width), rand(channels // 4))


@workload("image", large=(8, 256, 41))
def pyramid_pooling(batch, channels, side):
    def program(x):
        once = F.max_pool2d(x, 5, 1, 2)
        return torch.cat([x, once, F.max_pool2d(once, 5, 1, 2)], 1)

    return program, (randn(batch, channels, side, side),)


@workload("image", large=(8, 96, 57))
def response_norm(batch, channels, side):
    def program(x, gain, bias):
        x = F.gelu(x.permute(0, 2, 3, 1))
        energy = x.norm(dim=(1, 2), keepdim=True)
        return gain * (x * (energy / (energy.mean(-1, keepdim=True) + 1e-6))) + bias + x

    return program, (channels_last(randn(batch, channels, side, side)), randn(channels), randn(channels))


@workload("image", large=(4, 3, 383, 511))
def structural_similarity(batch, channels, height, width):
    def program(x, y):
        mx, my, xx, yy, xy = (F.avg_pool2d(t, 3, 1) for t in (x, y, x * x, y * y, x * y))
        above = (2 * mx * my + 1e-4) * (2 * (xy - mx * my) + 9e-4)
        below = (mx * mx + my * my + 1e-4) * (xx - mx * mx + yy - my * my + 9e-4)
        return ((1 - above / below) / 2).clamp(0, 1).mean()

    return program, (rand(batch, channels, height, width), rand(batch, channels, height, width))


@workload("image", large=(8, 4, 161))
def guided_denoising(batch, channels, side):
    def program(both, latent, alpha, next_alpha):
        plain, prompted = both.float().chunk(2)
        noise = plain + 7.5 * (prompted - plain)
        noise = noise * (0.7 * prompted.std((1, 2, 3), keepdim=True) / noise.std((1, 2, 3), keepdim=True) + 0.3)
        clean = (latent - (1 - alpha).sqrt() * noise) / alpha.sqrt()
        return (next_alpha.sqrt() * clean + (1 - next_alpha).sqrt() * noise).half()

    shape = (channels, side, side)
    return program, (randn(2 * batch, *shape).half(), randn(batch, *shape).half(), *(rand(2, batch, 1, 1, 1) / 2 + 0.2))


# sound and text


@workload("sound", large=(7, 479_999))
def mu_law(batch, samples):
    def program(pcm):
        x = pcm.float() / 32768
        return x.sign() * (255 * x.abs()).log1p() / math.log(256)

    return program, (randint(-32768, 32768, (batch, samples), dtype=torch.int16),)


@workload("sound", large=(16, 301, 768))
def attentive_statistics(batch, frames, channels):
    def program(x, scores):
        x, weight = x.transpose(1, 2), scores.softmax(2)
        mean = (weight * x).sum(2)
        return torch.cat([mean, (weight * (x - mean[..., None]) ** 2).sum(2).clamp(min=1e-6).sqrt()], 1)

    return program, (randn(batch, frames, channels), randn(batch, channels, frames))


@workload("text", large=(2, 389, 32, 128))
def interleaved_rotary(batch, length, heads, width):
    def program(q, gain, cos, sin):
        even, odd = F.rms_norm(q.float(), (width,), gain).view(batch, length, heads, -1, 2).unbind(-1)
        return torch.stack([even * cos - odd * sin, even * sin + odd * cos], -1).flatten(3).to(q.dtype)

    angles = rand(length, 1, width // 2) * 6
    return program, (randn(batch, length, heads, width).bfloat16(), rand(width), angles.cos(), angles.sin())


@workload("text", large=(4, 8, 301))
def relative_attention(batch, heads, length):
    def program(content, position, lengths):
        shifted = F.pad(position, (1, 0)).view(batch, heads, -1, length)[:, :, 1:].view_as(position)[..., :length]
        padding = torch.arange(length, device=lengths.device) >= lengths[:, None, None, None]
        return ((content + shifted) / 8).masked_fill(padding, -1e4).softmax(-1)

    scores = (randn(batch, heads, length, width) for width in (length, 2 * length - 1))
    return program, (*scores, randint(length // 2, length, (batch,)))


# geometry and simulation


@workload("geometry", large=(500_003,))
def gaussian_covariances(count):
    def program(rotation, log_scale):
        w, x, y, z = F.normalize(rotation, dim=-1).unbind(-1)
        rows = [
            (1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
            (2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
            (2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
        ]
        return torch.stack([entry for row in rows for entry in row], -1).view(-1, 3, 3) * log_scale.exp()[:, None]

    return program, (randn(count, 4), randn(count, 3))


@workload("geometry", large=(20_011, 600_000))
def pair_forces(atoms, pairs):
    def program(position, first, second):
        offset = position[first] - position[second]
        offset = offset - 30 * (offset / 30).round()
        inverse = 1 / (offset.square().sum(-1, keepdim=True) + 0.8)
        force = 24 * inverse**4 * (2 * inverse**3 - 1) * offset
        return torch.zeros_like(position).index_add(0, first, force).index_add(0, second, -force)

    position = rand(atoms, 3, dtype=torch.float64) * 30
    return program, (position, randint(atoms, (pairs,)).sort().values, randint(atoms, (pairs,)))


@workload("geometry", large=(401, 603))
def lattice_boltzmann(height, width):
    moves = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1)]

    def program(f, direction, weight):
        density = f.sum(0)
        velocity = (f[:, None] * direction[:, :, None, None]).sum(0) / density
        along = 3 * (direction[:, :, None, None] * velocity).sum(1)
        settled = weight * density * (1 + along + along**2 / 2 - 1.5 * velocity.square().sum(0))
        return torch.stack(
            [plane.roll(move, (0, 1)) for plane, move in zip(f + 1.2 * (settled - f), moves, strict=True)]
        )

    return program, (rand(9, height, width) + 1, torch.tensor(moves).float(), rand(9, 1, 1))


@workload("tables", large=(1_000_003, 100_003))
def hashed_crosses(rows, buckets):
    def program(user, item, weights):
        mixed = (user.long() * 2_654_435_761) ^ (item.long() * 40_503)
        return weights[(mixed ^ (mixed >> 15)) % buckets].sigmoid()

    return program, (skewed(10**6, rows).int(), skewed(10**6, rows).int(), randn(buckets))


@workload("tables", large=(20_001, 17, 13))
def mixture_likelihood(points, components, width):
    def program(x, mean, log_std, log_weight):
        z = (x[:, None] - mean) * (-log_std).exp()
        return (log_weight - (0.5 * z * z + log_std).sum(-1)).logsumexp(-1)

    shapes = ((points, width), (components, width), (components, width), (components,))
    return program, tuple(randn(shape, dtype=torch.float64) for shape in shapes)


# training


@workload("train", large=(4, 7, 255))
def dice_loss(batch, classes, side):
    def program(logits, target):
        p, wanted = logits.softmax(1), F.one_hot(target, classes).permute(0, 3, 1, 2)
        return 1 - (2 * (p * wanted).sum((0, 2, 3)) / ((p + wanted).sum((0, 2, 3)) + 1)).mean()

    return program, (randn(batch, classes, side, side, requires_grad=True), randint(classes, (batch, side, side)))


@workload("train", large=(200_003,))
def generalized_iou_loss(count):
    def area(low, high):
        side = (high - low).clamp(min=0)
        return side[:, 0] * side[:, 1]

    def program(a, b):
        overlap = area(torch.max(a[:, :2], b[:, :2]), torch.min(a[:, 2:], b[:, 2:]))
        union = area(a[:, :2], a[:, 2:]) + area(b[:, :2], b[:, 2:]) - overlap
        hull = area(torch.min(a[:, :2], b[:, :2]), torch.max(a[:, 2:], b[:, 2:]))
        return (1 - overlap / union + (hull - union) / hull).mean()

    a, b = rand(2, count, 4) + torch.tensor([0, 0, 1.1, 1.1])
    return program, (a.clone().requires_grad_(), b.clone())


@workload("train", large=(8, 128, 63))
def modulated_group_norm(batch, channels, side):
    def program(x, condition):
        scale, shift = condition[..., None, None].chunk(2, 1)
        return F.silu(F.group_norm(x, 32) * (1 + scale) + shift)

    x = channels_last(randn(batch, channels, side, side))
    return program, (x.requires_grad_(), randn(batch, 2 * channels, requires_grad=True))


@workload("train", large=(65_537, 17))
def clipped_policy_loss(steps, actions):
    def program(mean, log_std, taken, old, advantage):
        likelihood = (-0.5 * ((taken - mean) / log_std.exp()) ** 2 - log_std).sum(-1)
        ratio = (likelihood - old).exp()
        return -torch.min(ratio * advantage, ratio.clamp(0.8, 1.2) * advantage).mean()

    mean, taken = randn(2, steps, actions) / 4
    learnt = (mean.clone().requires_grad_(), torch.zeros(actions, requires_grad=True))
    return program, (*learnt, taken.clone(), -rand(steps), randn(steps))


@workload("optimizer", large=(1531, 2050))
def adafactor_step(rows, columns):
    def program(weight, grad, by_row, by_column):
        square = grad.float() ** 2 + 1e-30
        by_row.lerp_(square.mean(1), 0.2)
        by_column.lerp_(square.mean(0), 0.2)
        update = (by_row / by_row.mean()).rsqrt()[:, None] * by_column.rsqrt() * grad
        weight.sub_(0.01 * update / update.square().mean().sqrt().clamp(min=1))
        return ()

    return program, (randn(rows, columns), randn(rows, columns).bfloat16(), rand(rows), rand(columns))
