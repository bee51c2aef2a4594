"""The model fragments that translate directly to JAX, under their names in `blocks.py`. XLA checks no indices."""

import jax
import jax.numpy as jnp
import torch

jax.config.update("jax_enable_x64", True)


def gather_add(x, index, y):
    return jnp.take_along_axis(x, index, 1) + y


def scatter_mean(base, dst, messages):
    count = jnp.zeros(len(base), base.dtype).at[dst].add(1)[:, None]
    return jnp.where(count > 0, jnp.zeros_like(base).at[dst].add(messages) / count, base)


def message_passing(x, src, dst, weight):
    return jax.nn.relu(jnp.zeros_like(x).at[dst].add(x[src] * weight[:, None]))


def edge_softmax(left, right, src, dst):
    score = jax.nn.leaky_relu(left[src] + right[dst], 0.2)
    weight = jnp.exp(score - jax.ops.segment_max(score, dst, len(left))[dst])
    return weight / jax.ops.segment_sum(weight, dst, len(left))[dst]


def embed_and_norm(words, positions, ids, gain, bias):
    return jax.nn.standardize(words[ids] + positions, epsilon=1e-5) * gain + bias


def expert_combine(expert_out, order, gates):
    return (expert_out[order].reshape(*gates.shape, -1) * jax.nn.softmax(gates)[..., None]).sum(1)


def unit_axis_reshapes(x, y, z):
    scaled = jax.nn.sigmoid(x * y[:, None])
    return (scaled / scaled.sum(-1, keepdims=True) + z[:, None])[None]


def channels_to_tokens(x, position):
    return x.reshape(*x.shape[:2], -1).swapaxes(1, 2) + position


def swiglu(x):
    gate, up = jnp.split(x, 2, -1)
    return jax.nn.silu(gate) * up


def bias_gelu(x, bias):
    return jax.nn.gelu(x + bias, approximate=True)


def lstm_cell(from_input, from_hidden, cell):
    i, f, g, o = jnp.split(from_input + from_hidden, 4, 1)
    cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
    return jax.nn.sigmoid(o) * jnp.tanh(cell), cell


def box_iou(a, b):
    def area(t):
        return (t[:, 2] - t[:, 0]) * (t[:, 3] - t[:, 1])

    side = jnp.maximum(jnp.minimum(a[:, None, 2:], b[:, 2:]) - jnp.maximum(a[:, None, :2], b[:, :2]), 0)
    overlap = side[..., 0] * side[..., 1]
    return overlap / (area(a)[:, None] + area(b) - overlap)


def add_rms_norm(x, residual, gain):
    total = x + residual
    wide = total.astype(jnp.float32)
    return (wide * jax.lax.rsqrt(jnp.square(wide).mean(-1, keepdims=True) + 1e-6)).astype(x.dtype) * gain, total


def masked_softmax(scores, keep):
    return jax.nn.softmax(jnp.where(keep, scores * 0.125, -jnp.inf))


def group_norm_silu(x, gain, bias):
    normalized = jax.nn.standardize(x.reshape(len(x), 32, -1), epsilon=1e-5).reshape(x.shape)
    return jax.nn.silu(normalized * gain[:, None, None] + bias[:, None, None])


def standardize_columns(x):
    return (x - x.mean(0)) / (x.std(0, ddof=1) + 1e-6)


def nearest_centre(x, c):
    return jnp.square(x[:, None] - c).sum(-1).min(1)


def translation_of(name):
    """As a function of PyTorch's tensors, or None. It lends their memory to JAX once, so calls pay for no copies."""
    if name not in globals():
        return None
    compiled, arrays = jax.jit(globals()[name]), []

    def run(*tensors):
        arrays[:] = arrays or map(jnp.from_dlpack, tensors)
        return jax.tree.map(torch.from_dlpack, jax.block_until_ready(compiled(*arrays)))

    return run
