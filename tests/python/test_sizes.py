"""Symbolic and data-dependent sizes."""

import axfuse
import pytest
import torch
import torch.nn.functional as F
from axfuse import _graph
from axfuse._backend import compile_dynamo_graph
from axfuse._targets import cpu_compiler
from axfuse._versions import likely_versions
from support import assert_close, assert_same_run, check
from torch import randint, randn


def test_twenty_sizes_compile_once():
    def program(x, src, dst):
        y = F.layer_norm(x, (x.size(1),)).softmax(0)
        return torch.zeros_like(x).index_add(0, dst, y[src]).sum(1), x.flatten()[1::2] * x.size(0)

    compiled = torch.compile(program, backend="axfuse", dynamic=True, fullgraph=True)

    def call(nodes, width, edges):
        assert_same_run(compiled, program, (randn(nodes, width), randint(nodes, (edges,)), randint(nodes, (edges,))))

    call(3000, 24, 20_000)
    functions = cpu_compiler(64).compiled_count
    with torch.compiler.set_stance("fail_on_recompile"):
        for k in range(20):
            call(2 + k**3, 3 + 7 * k, 5 + 3 * k**3)
    assert cpu_compiler(64).compiled_count == functions


def test_the_traced_width_and_others_give_right_results():
    def program(x, heads):
        first, second = x.view(x.size(0), heads, -1).chunk(2, -1)
        return (first * second.softmax(-1)).sum(1)

    compiled = torch.compile(program, backend="axfuse", dynamic=True, fullgraph=True)
    for rows, width, heads in [(9, 24, 3), (50, 24, 3), (9, 48, 3), (9, 24, 2)]:
        assert_same_run(compiled, program, (randn(rows, width, requires_grad=True), heads))


def test_likely_versions_learn_from_the_guards(monkeypatch):
    def program(rows, gates, heads):
        return (rows.view(gates.size(0), -1, rows.size(1)) * gates[..., None]).sum(1).unflatten(1, (heads, -1)).amax(2)

    found = []
    monkeypatch.setattr(_graph, "likely_versions", lambda graph: found.extend(likely_versions(graph)) or found)
    compiled = torch.compile(program, backend="axfuse", dynamic=True, fullgraph=True)
    for tokens, picks, width, heads in [(7, 3, 40, 5), (9, 3, 40, 5), (9, 3, 40, 2), (9, 6, 40, 5), (9, 3, 20, 5)]:
        assert_same_run(compiled, program, (randn(tokens * picks, width), randn(tokens, picks), heads))
    assert [sorted(version.integers.values()) for version in found] == [[3, 40], [3, 5, 40]]
    assert [value.as_coeff_Mul()[0] for value in found[0].substitutions.values() if not value.is_Integer] == [3]


def test_short_inner_axes_get_a_version_of_their_own(monkeypatch):
    found = []
    monkeypatch.setattr(_graph, "likely_versions", lambda graph: found.extend(likely_versions(graph)) or found)
    compiled = torch.compile(program := lambda x: x.softmax(1).mT.contiguous(), backend="axfuse", dynamic=True)
    for shape in [(2, 3, 9, 11), (4, 3, 8, 11), (4, 5, 8, 11)]:
        assert_same_run(compiled, program, (randn(shape),))
    assert [sorted(version.integers.values()) for version in found] == [[11], [3, 11]]


def test_the_width_of_an_image_with_channels_last_is_its_channels(monkeypatch):
    def program(x):
        return x.amax(1), F.max_pool2d(x, 2), F.avg_pool2d(x, 3, 2, 1)

    found = []
    monkeypatch.setattr(_graph, "likely_versions", lambda graph: found.extend(likely_versions(graph)) or found)
    compiled = torch.compile(program, backend="axfuse", dynamic=True, fullgraph=True)
    for shape in [(2, 12, 9, 11), (3, 12, 8, 11), (3, 12, 9, 14), (3, 5, 10, 7)]:
        assert_same_run(compiled, program, (randn(shape).contiguous(memory_format=torch.channels_last),))
    assert [sorted(version.integers.values()) for version in found] == [[12], [11, 12]]


@pytest.mark.parametrize("shape", [(6, 10), (14, 302)])
def test_compound_sizes(shape):
    def program(x):
        n, m = x.shape
        halves = torch.cat([x, x[: n // 2]]).view(-1, 2, m // 2)
        return (
            halves.sum(1) / (n * m % 7 + 1),
            x.roll(n - 2, 1)[:, -n:],
            torch.arange(n + m, device=x.device) * 2,
            x.view(m, n).t() + x,
        )

    check(program, randn(shape), dynamic=True)


@pytest.mark.parametrize("threshold", [-9.0, 0.0, 2.9, 9.0])
def test_sizes_that_depend_on_the_data(threshold):
    def program(x, limit):
        kept = x[x[:, 0] > limit]
        return torch.cat([kept * 2, x]).softmax(1), kept.sum(0), (x > limit).nonzero() + 1

    assert_same_run(
        torch.compile(program, backend="axfuse", fullgraph=True), program, (randn(900, 7), torch.tensor(threshold))
    )


def test_run_time_asserts_hold():
    def program(x, count):
        n = count.item()
        torch._check(n >= 2)
        torch._check(n <= x.size(0))
        return x[:n].exp().sum(0) + n

    compiled, x = torch.compile(program, backend="axfuse", fullgraph=True), randn(10, 3)
    assert_close(compiled(x, torch.tensor(4)), program(x, torch.tensor(4)))
    for bad in (1, 11):
        with pytest.raises(RuntimeError):
            compiled(x, torch.tensor(bad))


def test_data_dependent_sizes_that_must_agree():
    compiled = torch.compile(lambda x, a, b: x[a] + x[b], backend="axfuse", fullgraph=True)
    x, position = randn(8), torch.arange(8)
    assert_close(compiled(x, position < 3, position > 4), x[:3] + x[5:])
    with pytest.raises(RuntimeError):
        compiled(x, position < 3, position > 2)


def test_sizes_that_are_too_small_only_at_run_time():
    def bags(table, ids, offsets, keep):
        return F.embedding_bag(ids, table, offsets[keep], mode="sum")

    nothing = torch.zeros(9, dtype=torch.bool)
    assert_same_run(
        torch.compile(bags, backend="axfuse", fullgraph=True),
        bags,
        (randn(30, 33), randint(30, (50,)), nothing.long(), nothing),
    )
    with pytest.raises(RuntimeError, match="more is cropped than there is"):
        torch.compile(lambda x, keep: F.pad(x[keep], (0, 0, -1, 2)), backend="axfuse", fullgraph=True)(
            randn(9, 33), nothing
        )


def test_a_symbolic_size_that_is_one_broadcasts():
    check(lambda x: x[1::2] * x, randn(3, 40), dynamic=True, exact=True)


def test_python_integers_do_not_wrap():
    def program(x, n):
        return x + n * n * n % 1000, (n * 6364136223846793005 + 1) % 1000003, x[: min(x.size(0), 2**64)] * (n**4 / 7)

    assert_same_run(torch.compile(program, backend="axfuse", dynamic=True), program, (randn(9), 3_000_001))


def test_a_product_of_settings_sizes_a_tensor_in_the_kernel():
    def program(labels, classes):
        return labels.new_zeros(classes * classes).index_add(0, labels, labels)

    compiled, labels = torch.compile(program, backend="axfuse", dynamic=True), randint(9, (50,))
    for classes in (5, 7):
        assert_same_run(compiled, program, (labels, classes))
    with torch.profiler.profile() as profile:
        compiled(labels, 5)
    assert not [event.name for event in profile.events() if event.name.startswith("aten::")]


def test_powers_of_sizes_do_not_wrap():
    assert torch.compile(lambda x: (x + 1, len(x) ** 4), backend="axfuse", dynamic=True)(randn(70_000))[1] == 70_000**4


def test_gradient_through_a_data_dependent_size():
    def program(x):
        return x[x[:, 0] > 0][:, :2].log_softmax(-1).sum(0)

    assert_same_run(
        torch.compile(program, backend="axfuse", fullgraph=True), program, (randn(9, 3, requires_grad=True),)
    )


@pytest.mark.parametrize(
    "resample",
    [
        lambda x: F.interpolate(x, scale_factor=2),
        lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
        lambda x: F.interpolate(x, scale_factor=3, mode="bicubic"),
        lambda x: F.interpolate(x, size=(x.size(3) + 2, x.size(3) * 3)),
        lambda x: F.interpolate(x, size=(x.size(3) + 2, 9), mode="bilinear", align_corners=True),
    ],
    ids=["nearest", "bilinear", "bicubic", "to a size", "with aligned corners"],
)
def test_resampling_of_any_height_and_width(resample):
    reports = axfuse.Report()
    compiled = torch.compile(resample, backend=lambda *graph: compile_dynamo_graph(*graph, {}, reports), dynamic=True)
    for shape in [(2, 3, 9, 13), (3, 5, 50, 41), (2, 3, 2, 4)]:
        assert_same_run(compiled, resample, (randn(shape, requires_grad=True),), cancels=True)
    assert reports.fallbacks == []


def test_python_numbers_that_change():
    def program(x, scale, shift):
        return x * scale + shift

    compiled, x = torch.compile(program, backend="axfuse"), randn(20)
    for scale, shift in [(0.5, 1), (1.5, -2), (2.5, 3), (-1e30, -(2**40))]:
        assert_close(compiled(x, scale, shift), program(x, scale, shift))


def test_more_than_two_to_the_31_elements():
    def program(x):
        return x.sum(), x.argmax(), (x[:, None] * torch.arange(2, dtype=x.dtype, device=x.device)).amax(0)

    rows = torch.ones(1 << 16, dtype=torch.uint8)
    columns = torch.zeros((1 << 15) + 3, 1, dtype=torch.uint8)
    columns[-1] = 7
    total, position, top = torch.compile(lambda a, b: program((a + b).flatten()), backend="axfuse")(rows, columns)
    count = len(rows) * len(columns)
    assert (total, position, top.tolist()) == (count + 7 * len(rows), count - len(rows), [0, 8])
