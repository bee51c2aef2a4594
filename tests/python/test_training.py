"""Training: gradients, dropout, autocast, checkpointing, optimizers and several processes."""

import copy
import math
import os
import subprocess
import sys
from pathlib import Path

import axfuse
import pytest
import torch
import torch.nn.functional as F
from axfuse._torch_private import draws
from support import assert_close, assert_same_run, check, on_gpu, run
from torch import nn, randint, randn
from torch.utils.checkpoint import checkpoint


def trained(*shape):
    return randn(shape, requires_grad=True)


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients_of_norms_and_losses(dynamic):
    def program(x, gain, bias, labels):
        y = F.gelu(F.layer_norm(x, (x.size(-1),), gain, bias)) + F.silu(F.group_norm(x.mT, 4, gain, bias)).mT
        return F.cross_entropy(y.flatten(0, 1), labels.flatten(), ignore_index=3), F.rms_norm(
            y, (x.size(-1),), gain
        ).softmax(-1) * x

    check(program, trained(9, 70, 96), trained(96), trained(96), randint(96, (9, 70)), cancels=True, dynamic=dynamic)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
@pytest.mark.parametrize(("dim", "gain"), [(0, (20, 1, 1)), (2, (1, 1, 7))])
def test_gradients_of_a_weight_norm(dim, gain, dtype):
    inputs = (randn(shape, dtype=dtype, requires_grad=True) for shape in ((20, 33, 7), gain))
    check(lambda direction, gain: torch._weight_norm(direction, gain, dim), *inputs, cancels=True)


@pytest.mark.parametrize("eps", [None, 0.2])
def test_gradient_of_logit_at_and_past_its_ends(eps):
    x = torch.cat([torch.tensor([-1, 0, 0.1, 0.2, 0.8, 1, 2]), torch.rand(50)])
    check(lambda x: x.logit(eps), x.requires_grad_())


@pytest.mark.cpu_only
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("reduce", ["sum", "mean"])
def test_gradients_of_segments(reduce, dynamic):
    def program(rows, scores, lengths, offsets):
        by_lengths = torch.segment_reduce(rows, reduce, lengths=lengths, initial=1.5)
        return by_lengths, torch.segment_reduce(scores, reduce, offsets=offsets, initial=0)

    lengths, offsets = torch.tensor([0, 7, 0, 0, 30, 3, 0]), torch.tensor([2, 2, 9, 31, 31, 35], dtype=torch.int32)
    check(program, trained(40, 3, 11), trained(40), lengths, offsets, dynamic=dynamic)


def saved_bytes(program, *inputs):
    """The memory that the forward leaves for the backward, beyond the inputs."""
    sizes = {}

    def record(t):
        sizes[t.untyped_storage().data_ptr()] = t.untyped_storage().nbytes()
        return t

    with torch.autograd.graph.saved_tensors_hooks(record, lambda t: t):
        torch.compile(program, backend="axfuse")(*inputs)
    return sum(size for address, size in sizes.items() if address not in {t.data_ptr() for t in inputs})


def test_cheap_values_are_recomputed_and_not_saved():
    def attend(x, weight, src, dst):
        return torch.zeros_like(x).index_add(0, dst, x.index_select(0, src).tanh() * weight[:, None])

    assert saved_bytes(attend, trained(100, 64), trained(5000), randint(100, (5000,)), randint(100, (5000,))) == 0
    assert saved_bytes(F.cross_entropy, trained(100, 999), randint(999, (100,))) <= 100 * 3 * 4


@pytest.mark.cpu_only
def test_gathered_rows_are_not_saved_beside_a_dropout():
    def attend(x, score, edges):
        src, dst = edges
        weight = F.dropout((score.index_select(0, src) + score.index_select(0, dst)).sigmoid(), 0.1)
        return torch.zeros_like(x).index_add(0, dst, x.index_select(0, src) * weight)

    assert saved_bytes(attend, trained(100, 64), trained(100, 1), randint(100, (2, 5000))) <= 5000 * 5


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "program",
    [
        lambda x, w, b: F.gelu(F.layer_norm(x, (12,), w, b)),
        lambda x, w, b: F.mish(F.layer_norm(x, (12, 12))) * w + b,
        lambda x, w, b: F.silu(F.group_norm(x, 3, w, b)),
        lambda x, w, b: F.layer_norm(x * b, (12,)) * (1 + w) + F.group_norm(x, 2) * b,
        lambda x, w, b: F.silu(F.group_norm(x, 12, w)) * b,
    ],
)
def test_a_norm_before_an_activation(program, dynamic):
    check(program, trained(5, 12, 12, 12), trained(12), trained(12), cancels=True, dynamic=dynamic)


def test_a_norm_before_an_activation_saves_only_its_statistics():
    inputs = trained(5, 12, 100), trained(12), trained(100)
    assert saved_bytes(lambda x, w, _: F.silu(F.group_norm(x, 3, w)), *inputs) <= 2 * 5 * 12 * 4
    assert saved_bytes(lambda x, _, w: F.gelu(F.layer_norm(x, (100,), w)), *inputs) <= 2 * 5 * 12 * 4
    assert saved_bytes(lambda x, _, w: F.layer_norm(x, (100,)) * (1 + w), *inputs) <= 2 * 5 * 12 * 4 + 100 * 4


def test_dropout_gives_eager_values_for_a_seed():
    check(
        lambda x: F.dropout(F.dropout(x.t(), 0.3).tanh(), 0.6) + torch.rand(40, device=x.device),
        trained(40, 50),
        fallbacks=["native_dropout" if on_gpu() else "bernoulli", "rand"],
    )


def test_autocast():
    def program(x, weight):
        with torch.autocast(x.device.type):
            return F.gelu(F.linear(x, weight)).softmax(-1)

    got, want = (
        f(x, w)
        for x, w in [(trained(64, 96), trained(80, 96))]
        for f in (torch.compile(program, backend="axfuse"), program)
    )
    assert_close(got, want)


def test_activation_checkpointing():
    def program(x, weight):
        return checkpoint(lambda t: F.dropout((t @ weight).sigmoid(), 0.2).square(), x, use_reentrant=False)

    assert_same_run(torch.compile(program, backend="axfuse"), program, (trained(64, 96), trained(96, 80)))


@pytest.mark.parametrize("optimizer", ["SGD", "AdamW", "RMSprop", "Adagrad"])
def test_compiled_optimizers_with_clipping_are_fused(optimizer):
    model = nn.Sequential(nn.Linear(30, 50), nn.LayerNorm(50), nn.Linear(50, 7))

    def three_steps(wrap):
        parameters = list(copy.deepcopy(model).parameters())
        state = getattr(torch.optim, optimizer)(parameters, lr=0.01, weight_decay=0.1, foreach=True)

        def update():
            nn.utils.clip_grad_norm_(parameters, 1.0, foreach=True)
            state.step()

        torch.manual_seed(2)
        step = wrap(update)
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = torch.randn_like(parameter)
            step()
        return [parameter.detach().clone() for parameter in parameters], update

    got, update = three_steps(lambda f: torch.compile(f, backend="axfuse"))
    assert_close(got, three_steps(lambda f: f)[0])
    report = axfuse.explain(update)
    assert report.kernels
    assert not report.fallbacks


class ImageAndText(nn.Module):
    def __init__(self):
        super().__init__()
        convolution = nn.Conv2d(3, 32, 3, padding=1, bias=False)
        self.eyes = nn.Sequential(convolution, nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2), nn.GroupNorm(4, 32))
        self.words, self.norm, self.head = nn.Embedding(500, 32, padding_idx=0), nn.RMSNorm(32), nn.Linear(32, 500)
        self.mixer = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.1, activation="gelu", batch_first=True)

    def forward(self, images, ids):
        tokens = torch.cat([self.eyes(images).flatten(2).mT, self.words(ids)], 1)
        return F.cross_entropy(self.head(self.norm(self.mixer(tokens)))[:, -ids.size(1) :].mT, ids)


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_training_step_of_a_whole_model(dynamic):
    model, inputs = ImageAndText().double(), (randn(6, 3, 20, 24, dtype=torch.float64), randint(500, (6, 37)))

    def step(wrap):
        own = copy.deepcopy(model)
        torch.manual_seed(1)
        loss = wrap(own)(*inputs)
        loss.backward()
        return loss, [parameter.grad for parameter in own.parameters()], list(own.buffers())

    got = step(lambda own: torch.compile(own, backend="axfuse", dynamic=dynamic, fullgraph=True))
    torch.testing.assert_close(got, step(lambda own: own), rtol=1e-9, atol=1e-12)


@pytest.mark.cpu_only
def test_ddp_and_fsdp_on_two_ranks():
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    script = Path(__file__).with_name("two_ranks.py")
    result = subprocess.run(
        [*launcher, script], env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, capture_output=True, text=True, timeout=600
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("gradients agree") == 4


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_group_norm_of_large_planes(layout):
    x = (torch.randn(3, 12, 9, 11) + 2).contiguous(memory_format=layout).requires_grad_()
    check(lambda x, w, b: F.group_norm(x, 4, w, b) * F.group_norm(x, 1), x, trained(12), trained(12), cancels=True)


@pytest.mark.parametrize(
    "normalize",
    [
        lambda x: F.layer_norm(x, (2,), eps=1e-4),
        lambda x: F.group_norm(x, 1),
        lambda x: F.batch_norm(x.t(), None, None, training=True),
    ],
)
def test_the_gradient_of_a_normalized_pair_does_not_cancel(normalize):
    x, wide = (
        torch.tensor([[-8.5, -1.75], [3, 3.125], [40, 1]], dtype=t, requires_grad=True)
        for t in (torch.float32, torch.float64)
    )
    got, want = run(torch.compile(normalize, backend="axfuse"), [x])[2], run(normalize, [wide])[2]
    torch.testing.assert_close(got[0].double(), want[0], rtol=1e-5, atol=0)


@pytest.mark.cpu_only
@pytest.mark.parametrize("drawn_before", [0, 1, 311, 312, 623])
def test_large_draws_continue_the_generator_as_eager_mode_does(drawn_before):
    def program(x):
        first = torch.rand(drawn_before)
        masked = F.dropout(x, 0.1), torch.randn(5), F.dropout(x[:3001], 0.75), F.alpha_dropout(x, 0.2, True) > 0
        likes = x, x[:5000].view(50, 100).t(), x.double()
        return first, masked, torch.rand(70, 71), [torch.rand_like(like) for like in likes], torch.rand(700)

    assert draws._draws_masks_as_pytorch()
    assert draws._draws_fractions_as_pytorch()
    fallbacks = ["bernoulli", "rand", "rand_like", "randn"]
    check(program, torch.ones(100_003, requires_grad=True), fallbacks=fallbacks, exact=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize("position", [0, 1, 2000])
def test_a_mask_is_exact_where_a_draw_equals_the_probability(position):
    like = torch.empty(4096, dtype=torch.bool)
    torch.manual_seed(3)
    drawn = torch.rand(4096, dtype=torch.float64)[position].item()
    for probability in (drawn, math.nextafter(drawn, 1), 0.0, 1.0):
        got, want = (torch.manual_seed(3) and draw(like, probability) for draw in (draws.bernoulli, torch.bernoulli))
        assert got.equal(want)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize("widths", [(3, 0), (4, 4), (1, 2, 4, 3), (0, 1, 2, 2, 1, 3)], ids=str)
def test_gradients_of_padding(widths, mode, dynamic):
    x = torch.randn(2, *[5] * (len(widths) // 2), requires_grad=True)
    check(lambda x: F.pad(x, widths, mode=mode), x, dynamic=dynamic)
    padded = torch.compile(F.pad, backend="axfuse")(x, widths, mode=mode)
    assert not torch.autograd.grad(padded, x, -torch.zeros_like(padded))[0].signbit().any()
