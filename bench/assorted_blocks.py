"""Fragments from detection, speech, diffusion, ranking, simulation and optimizers."""

import math

import torch
import torch.nn.functional as F
from more_blocks import channels_last, skewed
from registry import registry
from torch import rand, randint, randn

WORKLOADS, workload = registry()


@workload("detection", large=(8401, 43))
def assign_anchors(anchors, objects):
    def program(points, boxes, scores):
        sides = torch.cat([points - boxes[:, None, :2], boxes[:, None, 2:] - points], -1)
        inside = sides.amin(-1) > 1e-9
        centre = (sides[..., :2].minimum(sides[..., 2:]) / sides[..., :2].maximum(sides[..., 2:])).prod(-1)
        quality = torch.where(inside, scores.sqrt() * centre.abs() ** 6, 0)
        return quality.max(0)

    corner = rand(objects, 2) * 400
    boxes = torch.cat([corner, corner + 20 + rand(objects, 2) * 220], 1)
    return program, (rand(anchors, 2) * 640, boxes, rand(objects, anchors))


@workload("speech", large=(13, 1501, 80))
def normalize_and_mask_features(batch, frames, bands):
    def program(mel, lengths, starts):
        time = torch.arange(frames, device=mel.device)[:, None]
        valid, count = time < lengths[:, None, None], lengths[:, None, None]
        centred = (mel - (mel * valid).sum(1, keepdim=True) / count) * valid
        spread = (centred.square().sum(1, keepdim=True) / count + 1e-5).sqrt()
        hidden = (time >= starts[:, None, None]) & (time < starts[:, None, None] + 40)
        return (centred / spread).masked_fill(hidden, 0)

    return program, (randn(batch, bands, frames).mT, randint(700, frames, (batch,)), randint(600, (batch,)))


@workload("diffusion", large=(2, 320, 57, 75))
def skip_connection(batch, channels, height, width):
    def program(coarse, skip, gain, bias, time):
        joined = torch.cat([F.interpolate(coarse, size=skip.shape[2:]), skip], 1)
        return F.silu(F.group_norm(joined, 32, gain, bias) + time[..., None, None])

    maps = randn(batch, channels, (height + 1) // 2, (width + 1) // 2), randn(batch, channels, height, width)
    return program, (*map(channels_last, maps), randn(2 * channels), randn(2 * channels), randn(batch, 2 * channels))


@workload("ranking", large=(2047, 51, 48, 200_000))
def attend_to_history(batch, history, width, items):
    def program(table, clicked, candidate):
        keys, query = table[clicked], table[candidate]
        score = (keys * query[:, None]).sum(-1) / math.sqrt(width)
        weight = score.masked_fill(clicked == 0, -1e9).softmax(-1)
        interest = (keys * weight[..., None]).sum(1)
        return torch.cat([interest, query, interest * query], -1)

    clicked = skewed(items, batch * history).view(batch, history)
    return program, (randn(items, width), clicked, randint(items, (batch,)))


@workload("points", large=(60_001, 3, 9001, 37))
def interpolate_features(points, neighbours, known, channels):
    def program(position, known_position, features, nearest):
        weight = 1 / ((position[:, None] - known_position[nearest]).norm(dim=-1) + 1e-8)
        return (features[nearest] * (weight / weight.sum(1, keepdim=True))[..., None]).sum(1)

    return program, (rand(points, 3), rand(known, 3), randn(known, channels), randint(known, (points, neighbours)))


@workload("simulation", large=(771, 1023))
def reaction_diffusion(height, width):
    def program(u, v):
        def laplacian(t):
            return t.roll(1, 0) + t.roll(-1, 0) + t.roll(1, 1) + t.roll(-1, 1) - 4 * t

        reaction = u * v * v
        return u + 0.16 * laplacian(u) - reaction + 0.035 * (1 - u), v + 0.08 * laplacian(v) + reaction - 0.1 * v

    return program, (rand(height, width, dtype=torch.float64), rand(height, width, dtype=torch.float64))


@workload("language", large=(3, 333, 20, 128))
def normalize_and_quantize_keys(batch, length, heads, width):
    def program(packed, gain):
        keys = F.rms_norm(packed[:, :, 1], (width,), gain, 1e-6).transpose(1, 2).float()
        low, high = keys.aminmax(dim=-1, keepdim=True)
        scale = (high - low).clamp(min=1e-5) / 255
        return ((keys - low) / scale).half().contiguous(), low, scale

    return program, (randn(batch, length, 3, heads, width).bfloat16(), randn(width).bfloat16())


@workload("train", large=(1023, 1023))
def sigmoid_contrastive_loss(images, texts):
    def program(similarity, temperature, bias):
        signs = 2 * torch.eye(images, texts, device=bias.device) - 1
        return -F.logsigmoid(signs * (similarity * temperature.exp() + bias)).sum(1)

    shapes = ((images, texts), (1,), (1,))
    return program, tuple(randn(shape, requires_grad=True) for shape in shapes)


@workload("train", large=(5, 4, 93, 127))
def variational_bound(batch, channels, height, width):
    def program(moments, noise, decoded, image):
        mean, log_variance = moments.chunk(2, 1)
        log_variance = log_variance.clamp(-30, 20)
        divergence = 0.5 * (mean.square() + log_variance.exp() - 1 - log_variance).sum((1, 2, 3))
        sample = mean + (0.5 * log_variance).exp() * noise
        return (decoded - image).abs().mean((1, 2, 3)) + 1e-3 * divergence + sample.square().mean((1, 2, 3))

    latent, full = (batch, channels, height, width), (batch, 3, 4 * height, 4 * width)
    moments = randn(batch, 2 * channels, height, width, requires_grad=True)
    return program, (moments, randn(latent), randn(full, requires_grad=True), randn(full))


@workload("optimizer", large=(1001, 2731))
def lamb_step(rows, columns):
    def program(weight, grad, mean, square):
        grad = grad.float()
        mean.mul_(0.9).add_(grad, alpha=0.1)
        square.mul_(0.999).addcmul_(grad, grad, value=0.001)
        update = mean / (square.sqrt() + 1e-6) + 0.01 * weight
        weight.sub_(update * (1e-3 * weight.norm() / update.norm()))
        return ()

    shape = (rows, columns)
    return program, (randn(shape), randn(shape).bfloat16(), randn(shape), rand(shape) + 0.1)
