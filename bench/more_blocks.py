"""Fragments of real model code from many fields, with awkward sizes, layouts and types."""

import math

import torch
import torch.nn.functional as F
from registry import registry
from torch import rand, randint, randn

WORKLOADS, workload = registry()


def skewed(bound, count):
    """Indices with a few hubs, as in citation graphs and vocabularies."""
    return (rand(count) ** 6 * bound).long()


def channels_last(t):
    return t.contiguous(memory_format=torch.channels_last)


# detection and segmentation


@workload("vision", large=(120_087,))
def decode_boxes(count):
    def program(anchors, deltas):
        size = anchors[:, 2:] - anchors[:, :2]
        centre = anchors[:, :2] + 0.5 * size + deltas[:, :2] * size
        half = deltas[:, 2:].clamp(max=4.1).exp() * size * 0.5
        return torch.cat([centre - half, centre + half], 1).clamp(0, 800)

    return program, (rand(count, 4) * 800, randn(count, 4))


@workload("vision", large=(4, 85, 76))
def yolo_head(batch, outputs, side):
    def program(raw, grid, anchors):
        p = raw.view(batch, 3, outputs, side, side).permute(0, 1, 3, 4, 2).sigmoid()
        xy, wh, scores = p.split((2, 2, outputs - 4), 4)
        return torch.cat([(xy * 2 + grid) * 8, (wh * 2) ** 2 * anchors, scores], 4).flatten(1, 3)

    return program, (randn(batch, 3 * outputs, side, side), rand(side, side, 2), rand(3, 1, 1, 2))


@workload("vision", large=(8, 480, 641))
def normalize_images(batch, height, width):
    def program(images, mean, std):
        return ((images.permute(0, 3, 1, 2).float() / 255 - mean) / std).contiguous()

    return program, (randint(256, (batch, height, width, 3), dtype=torch.uint8), rand(3, 1, 1), rand(3, 1, 1) + 0.5)


@workload("vision", large=(4, 21, 257))
def segmentation_argmax(batch, classes, side):
    def program(logits, target):
        confidence, label = logits.softmax(1).max(1)
        return confidence, (label == target).float().mean()

    return program, (randn(batch, classes, side, side), randint(classes, (batch, side, side)))


@workload("vision", large=(16, 96, 56))
def batch_norm_residual(batch, channels, side):
    def program(x, skip, mean, variance, gain, bias):
        return (F.batch_norm(x, mean, variance, gain, bias) + skip).relu()

    maps = (channels_last(randn(batch, channels, side, side)) for _ in range(2))
    return program, (*maps, randn(channels), rand(channels) + 0.5, randn(channels), randn(channels))


@workload("vision", large=(8, 64, 113))
def relu_max_pool(batch, channels, side):
    return (lambda x: F.max_pool2d(x.relu(), 3, 2, 1)), (randn(batch, channels, side, side),)


@workload("vision", large=(4, 128, 50))
def upsample_and_add(batch, channels, side):
    def program(coarse, fine):
        return F.interpolate(coarse, scale_factor=2.0, mode="nearest") + fine

    return program, (randn(batch, channels, side, side), randn(batch, channels, 2 * side, 2 * side))


@workload("vision", large=(4, 19, 65))
def bilinear_upsample(batch, channels, side):
    return (lambda x: F.interpolate(x, size=(257, 257), mode="bilinear").sigmoid()), (
        randn(batch, channels, side, side),
    )


@workload("vision", large=(8, 56, 96))
def shifted_windows(batch, side, width):
    def program(x, gain, bias):
        x = F.layer_norm(x, (width,), gain, bias).roll((-3, -3), (1, 2))
        return x.view(batch, side // 7, 7, side // 7, 7, width).permute(0, 1, 3, 2, 4, 5).reshape(-1, 49, width)

    return program, (randn(batch, side, side, width), randn(width), randn(width))


@workload("vision", large=(32, 240, 14))
def squeeze_excite(batch, channels, side):
    def program(x):
        y = F.hardswish(x)
        return y * F.hardsigmoid(y.mean((2, 3), keepdim=True))

    return program, (randn(batch, channels, side, side),)


# speech


@workload("speech", large=(8, 201, 3001))
def log_spectrogram(batch, bins, frames):
    def program(spectrum):
        level = spectrum.square().sum(-1).clamp(min=1e-10).log10()
        return (torch.maximum(level, level.amax((1, 2), keepdim=True) - 8) + 4) / 4

    return program, (randn(batch, bins, frames, 2),)


@workload("speech", large=(16, 160_000))
def frame_and_window(batch, samples):
    def program(wave, window):
        frames = F.pad(wave[:, 1:] - 0.97 * wave[:, :-1], (200, 200)).unfold(1, 400, 160)
        return (frames - frames.mean(-1, keepdim=True)) * window

    return program, (randn(batch, samples), torch.hann_window(400))


@workload("speech", large=(2, 192, 11_025))
def snake(batch, channels, samples):
    def program(x, alpha):
        return x + (alpha * x).sin() ** 2 / (alpha + 1e-9)

    return program, (randn(batch, channels, samples), rand(channels, 1) + 0.5)


# language and diffusion


@workload("language", large=(8, 50_257))
def sampling_logits(batch, vocabulary):
    def program(logits, seen, noise):
        picked = logits.gather(1, seen)
        logits = logits.scatter(1, seen, torch.where(picked < 0, picked * 1.2, picked / 1.2))
        return ((logits / 0.7).softmax(-1) / noise).argmax(-1)

    return program, (randn(batch, vocabulary), randint(vocabulary, (batch, 300)), rand(batch, vocabulary) + 0.01)


@workload("language", large=(4096, 1376))
def dequantize_int4(rows, packed_width):
    def program(packed, scale):
        nibbles = torch.stack([packed & 15, packed >> 4], -1).view(rows, -1, 64)
        return ((nibbles.to(torch.bfloat16) - 8) * scale).view(rows, -1)

    packed = randint(256, (rows, packed_width), dtype=torch.uint8)
    return program, (packed, rand(rows, packed_width // 32, 1).bfloat16())


@workload("language", large=(1500, 2560))
def quantize_rows(rows, width):
    def program(x):
        scale = x.abs().amax(-1, keepdim=True).float() / 127
        return (x / scale).round().clamp(-127, 127).to(torch.int8), scale

    return program, (randn(rows, width).half(),)


@workload("language", large=(32, 197, 384))
def masked_mean_pool(batch, length, width):
    def program(tokens, mask):
        weight = mask[..., None].float()
        return F.normalize((tokens * weight).sum(1) / weight.sum(1).clamp(min=1e-9), dim=1)

    return program, (randn(batch, length, width), randint(2, (batch, length)))


@workload("language", large=(2, 1024, 1152))
def adaptive_layer_norm(batch, length, width):
    def program(x, update, modulation):
        gate, shift, scale = modulation[:, None].chunk(3, -1)
        x = x + gate * update
        return x, F.layer_norm(x, (width,)) * (1 + scale) + shift

    return program, tuple(randn(*s) for s in ((batch, length, width), (batch, length, width), (batch, 3 * width)))


# ranking and graphs


@workload("ranking", large=(4096, 39, 10))
def factorization_machine(batch, fields, width):
    def program(table, ids):
        e = F.embedding(ids, table)
        return 0.5 * (e.sum(1) ** 2 - (e**2).sum(1)).sum(1)

    return program, (randn(300_000, width), skewed(300_000, batch * fields).view(batch, fields))


@workload("ranking", large=(4096, 100_000, 64))
def bag_of_ids(bags, count, width):
    def program(table, ids, lengths):
        return F.embedding_bag(ids, table, lengths.cumsum(0) - lengths, mode="mean").relu()

    return program, (randn(200_000, width), skewed(200_000, count), randint(bags, (count,)).bincount(minlength=bags))


@workload("ranking", large=(64, 250))
def pairwise_rank_loss(queries, documents):
    def program(score, grade):
        better = grade[:, :, None] > grade[:, None]
        return (F.softplus(score[:, None] - score[:, :, None]) * better).sum((1, 2))

    return program, (randn(queries, documents), randint(5, (queries, documents)))


@workload("graph", large=(40_000, 500_000, 48))
def hub_aggregation(nodes, edges, width):
    def program(x, src, dst):
        index = dst[:, None].expand(-1, width)
        return x.scatter_reduce(0, index, (x[src] - x[dst]).relu(), "amax", include_self=False)

    return program, (randn(nodes, width), randint(nodes, (edges,)), skewed(nodes, edges))


@workload("graph", large=(200_000, 128, 75))
def pool_by_graph(nodes, graphs, width):
    def program(x, graph):
        total = x.new_zeros(graphs, width).index_add(0, graph, x.tanh())
        return total / x.new_zeros(graphs).index_add(0, graph, x.new_ones(nodes))[:, None]

    return program, (randn(nodes, width), randint(graphs, (nodes,)).sort().values)


@workload("graph", large=(3_000_000, 21))
def confusion_matrix(count, classes):
    def program(label, guess):
        return label.new_zeros(classes * classes).scatter_add(0, label * classes + guess, torch.ones_like(label))

    return program, (randint(classes, (count,)), randint(classes, (count,)))


@workload("graph", large=(1_000_000, 4_000_000))
def page_rank_step(nodes, edges):
    def program(rank, degree, src, dst):
        return 0.15 / nodes + 0.85 * torch.zeros_like(rank).index_add(0, dst, (rank / degree)[src])

    return program, (rand(nodes), rand(nodes) + 1, randint(nodes, (edges,)), randint(nodes, (edges,)))


# point clouds and simulation


@workload("physics", large=(1500,))
def n_body(count):
    def program(position, mass):
        offset = position[None] - position[:, None]
        return (offset * (mass * (offset.square().sum(-1) + 1e-3) ** -1.5)[..., None]).sum(1)

    return program, (randn(count, 3), rand(count))


@workload("physics", large=(1030,))
def heat_step(side):
    def program(u):
        around = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        return F.pad(u[1:-1, 1:-1] + 0.2 * (around - 4 * u[1:-1, 1:-1]), (1, 1, 1, 1))

    return program, (randn(side, side, dtype=torch.float64),)


@workload("physics", large=(8192, 192))
def volume_rendering(rays, samples):
    def program(density, colour, step):
        optical = density.relu() * step
        weight = (1 - (-optical).exp()) * (optical - optical.cumsum(-1)).exp()
        return (weight[..., None] * colour.sigmoid()).sum(1)

    return program, (randn(rays, samples), randn(rays, samples, 3), rand(rays, samples) * 0.05)


@workload("physics", large=(60_000, 10))
def fourier_features(points, octaves):
    def program(x, frequency):
        angle = (x[:, None] * frequency[:, None]).flatten(1)
        return torch.cat([x, angle.sin(), angle.cos()], -1)

    return program, (randn(points, 3), 2.0 ** torch.arange(octaves))


@workload("physics", large=(1_000_003,))
def option_prices(count):
    def program(spot, strike, years):
        spread = 0.2 * years.sqrt()
        d = ((spot / strike).log() + 0.07 * years) / spread
        near, far = (0.5 + 0.5 * (t / math.sqrt(2)).erf() for t in (d, d - spread))
        return spot * near - strike * (-0.05 * years).exp() * far

    return program, tuple(rand(count, dtype=torch.float64) + 0.5 for _ in range(3))


# losses and training


@workload("train", large=(30_000, 80))
def focal_loss(anchors, classes):
    def program(logits, target):
        p = logits.sigmoid()
        miss = 1 - (p * target + (1 - p) * (1 - target))
        return (F.binary_cross_entropy_with_logits(logits, target, reduction="none") * miss**2).sum()

    return program, (randn(anchors, classes, requires_grad=True), (rand(anchors, classes) < 0.02).float())


@workload("train", large=(32, 64, 56))
def batch_norm_relu(batch, channels, side):
    def program(x, gain, bias):
        return F.silu(F.batch_norm(x, None, None, gain, bias, training=True))

    return program, tuple(
        randn(*s, requires_grad=True) for s in ((batch, channels, side, side), (channels,), (channels,))
    )


@workload("train", large=(2048, 1408))
def rms_norm_swiglu(rows, width):
    def program(x, gain):
        gate, up = F.rms_norm(x, (2 * width,), gain).chunk(2, -1)
        return F.silu(gate) * up

    return program, (randn(rows, 2 * width, requires_grad=True), randn(2 * width, requires_grad=True))


@workload("train", large=(16, 257, 256))
def embedding_table(batch, length, width):
    def program(table, ids):
        return F.embedding(ids, table, padding_idx=0) * math.sqrt(width)

    return program, (randn(16_000, width, requires_grad=True), skewed(16_000, batch * length).view(batch, length))


@workload("train", large=(512, 8000))
def distillation(rows, classes):
    def program(student, teacher):
        return F.kl_div((student / 2).log_softmax(-1), (teacher / 2).softmax(-1), reduction="batchmean")

    return program, (randn(rows, classes, requires_grad=True), randn(rows, classes))


@workload("optimizer", large=(60,))
def clipped_sgd(count):
    def program(*tensors):
        weights, grads = tensors[:count], tensors[count:]
        norm = torch.stack(torch._foreach_norm(grads)).norm()
        torch._foreach_add_(weights, torch._foreach_mul(grads, (1 / (norm + 1e-6)).clamp(max=1)), alpha=-0.01)
        return norm

    shapes = [(64 + 13 * k, 300) if k % 2 else (64 + 13 * k,) for k in range(count)]
    return program, tuple(randn(shape) for shape in shapes * 2)
