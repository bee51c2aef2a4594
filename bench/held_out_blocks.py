"""Fragments that no schedule has been tuned on. Once one is, it belongs in another file."""

import torch
import torch.nn.functional as F
from more_blocks import channels_last, skewed
from registry import registry
from torch import rand, randint, randn

WORKLOADS, workload = registry()


@workload("detection", large=(3, 8401, 17))
def expected_box_sides(batch, anchors, bins):
    def program(logits, points, strides):
        distances = torch.arange(bins, device=logits.device)[:, None]
        sides = (logits.view(batch, 4, bins, anchors).softmax(2) * distances).sum(2)
        low, high = points - sides[:, :2], points + sides[:, 2:]
        return torch.cat([(low + high) / 2, high - low], 1) * strides

    return program, (randn(batch, 4 * bins, anchors), rand(2, anchors) * 80, rand(anchors) * 32)


@workload("speech", large=(7, 751, 384))
def gated_convolution_module(batch, frames, width):
    def program(x, filters, mean, variance):
        gated = F.glu(x.transpose(1, 2), 1)
        smoothed = F.conv1d(gated, filters, padding=7, groups=width)
        return F.silu(F.batch_norm(smoothed, mean, variance)).transpose(1, 2)

    return program, (randn(batch, frames, 2 * width), randn(width, 1, 15) / 4, randn(width), rand(width) + 0.5)


@workload("diffusion", large=(3, 16, 135, 241))
def rescaled_guidance_step(batch, channels, height, width):
    def program(latent, predicted, sigma):
        free, guided = predicted.float().chunk(2)
        mixed = free + 7.5 * (guided - free)
        ratio = guided.std((1, 2, 3), keepdim=True) / mixed.std((1, 2, 3), keepdim=True)
        return latent + (sigma[1] - sigma[0]) * (0.7 * mixed * ratio + 0.3 * mixed)

    shape = (channels, height, width)
    return program, (randn(batch, *shape), randn(2 * batch, *shape).half(), rand(2))


@workload("ranking", large=(511, 301, 40, 500_000))
def score_candidates(users, candidates, width, items):
    def program(user, table, ids, popularity):
        score = F.cosine_similarity(user[:, None], table[ids], dim=-1) / 0.07 - popularity[ids].log()
        return score.log_softmax(1)

    ids = skewed(items, users * candidates).view(users, candidates)
    return program, (randn(users, width), randn(items, width), ids, rand(items) + 0.01)


@workload("points", large=(20_001, 19, 30))
def edge_features(points, neighbours, channels):
    def program(features, nearest, gain):
        offsets = features[nearest] - features[:, None]
        return F.leaky_relu(offsets * gain + features[:, None], 0.2).amax(1)

    return program, (randn(points, channels), randint(points, (points, neighbours)), randn(channels))


@workload("simulation", large=(150_001, 600_011))
def spring_step(nodes, springs):
    def program(position, velocity, first, second, rest):
        delta = position[second] - position[first]
        length = delta.norm(dim=1, keepdim=True)
        force = 40 * (length - rest[:, None]) * delta / length
        total = torch.zeros_like(position).index_add(0, first, force).index_add(0, second, -force)
        velocity = 0.99 * velocity + 1e-3 * total
        return position + 1e-3 * velocity, velocity

    first = randint(nodes, (springs,))
    second = (first + randint(1, 900, (springs,))) % nodes
    return program, (*(randn(nodes, 3).double() for _ in range(2)), first, second, rand(springs).double())


@workload("video", large=(2, 9, 48, 45, 61))
def shift_in_time(batch, frames, channels, height, width):
    def program(x, gain):
        clips = x.unflatten(0, (batch, frames))
        earlier, later, still = clips.split([6, 6, channels - 12], 2)
        blank = torch.zeros_like(earlier[:, :1])
        moved = torch.cat([earlier[:, 1:], blank], 1), torch.cat([blank, later[:, :-1]], 1), still
        return F.relu(torch.cat(moved, 2).flatten(0, 1) * gain[:, None, None] + x)

    return program, (channels_last(randn(batch * frames, channels, height, width)), randn(channels))


@workload("train", large=(1531, 3001))
def asymmetric_label_loss(rows, classes):
    def program(logits, labels):
        positive = logits.sigmoid()
        negative = (1.05 - positive).clamp(max=1)
        likely = torch.where(labels, positive, negative)
        return -(likely.clamp(min=1e-8).log() * torch.where(labels, 1 - likely, (1 - likely) ** 4)).sum(1)

    return program, (randn(rows, classes, requires_grad=True), rand(rows, classes) < 0.02)


@workload("train", large=(6, 29, 29, 520))
def global_response_norm(batch, height, width, channels):
    def program(x, gain, bias):
        x = F.gelu(x)
        energy = x.norm(dim=(1, 2), keepdim=True)
        return gain * x * energy / (energy.mean(-1, keepdim=True) + 1e-6) + bias + x

    shapes = ((batch, height, width, channels), (channels,), (channels,))
    return program, tuple(randn(shape, requires_grad=True) for shape in shapes)


@workload("optimizer", large=(12_001, 256))
def block_quantized_momentum(blocks, width):
    def program(weight, grad, codes, scales):
        momentum = 0.875 * codes * scales[:, None] + grad
        weight.sub_(1e-3 * momentum)
        scales.copy_(momentum.abs().amax(1) / 127)
        codes.copy_((momentum / scales[:, None]).round())
        return ()

    codes = randint(-127, 128, (blocks, width), dtype=torch.int8)
    return program, (randn(blocks, width), randn(blocks, width).bfloat16(), codes, rand(blocks) / 100)
