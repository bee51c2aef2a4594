"""What shares a kernel, and what `explain` and the profiler say about it."""

import re
import subprocess
import sys

import axfuse
import pytest
import torch
import torch.nn.functional as F
from support import check, whole
from torch import randint, randn


def gather_add(x, index, y):
    return torch.add(torch.gather(x, 1, index), y)


@pytest.mark.parametrize(("rows", "width"), [(128, 50), (1024, 600)])
def test_gather_add_is_one_kernel(rows, width):
    inputs = randn(rows, width), randint(width, (rows, width // 2)), randn(rows, width // 2)
    report = check(gather_add, *inputs, exact=True, kernels=1)
    assert re.fullmatch(r"autofused_gather_add_[0-9a-f]{6}", report.kernels[0].name)


@pytest.mark.parametrize(("a", "b", "c"), [(4, 16, 32), (64, 64, 64)])
def test_unit_axis_reshapes_are_one_kernel(a, b, c):
    def program(x, y, z):
        scaled = (x.reshape(a, 1, b, c) * y.reshape(a, 1, 1, c)).sigmoid()
        total = scaled.reshape(a * b, c, 1).sum(1, keepdim=True)
        return scaled.reshape(1, a, b, c) / total.reshape(a, b, 1) + z.reshape(1, 1, b, 1)

    check(program, randn(a, b, c), randn(a, c), randn(b), kernels=1)


ROW_WISE = {
    "softmax": lambda x: (x * 0.5).softmax(-1),
    "middle_softmax": lambda x: x.log_softmax(1),
    "layer_norm": lambda x: F.gelu(F.layer_norm(x, (x.size(-1),))),
    "rms_norm": lambda x: F.rms_norm(x + 1, (x.size(-1),)),
    "group_norm": lambda x: F.silu(F.group_norm(x, 4)),
    "rotation": lambda x: torch.cat([-x[..., 48:], x[..., :48]], -1) * x,
    "pieces": lambda x: torch.cat([F.normalize(part, dim=-1) for part in x.split([4, 12, 20, 28, 32], -1)], -1),
    "argmax": lambda x: (x * x).argmax(-1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", ROW_WISE)
def test_row_wise_chains_are_one_kernel(name, dynamic):
    check(ROW_WISE[name], randn(70, 20, 96), kernels=1, dynamic=dynamic)


def test_kernels_appear_in_the_profiler():
    inputs = randn(128, 50), randint(50, (128, 25)), randn(128, 25)
    compiled = torch.compile(gather_add, backend="axfuse")
    compiled(*inputs)
    with torch.profiler.profile() as profile:
        compiled(*inputs)
    names = [event.name for event in profile.events()]
    assert axfuse.explain(gather_add, *inputs).kernels[0].name in names
    assert not [name for name in names if name.startswith("aten::")]


def test_explain_gives_reasons_for_fallbacks_and_refusals():
    def program(x):
        y = x.sort().values.exp()
        return y / y.sum()

    report = axfuse.explain(program, randn(600, 600))
    assert [(f.operator, f.reason) for f in report.fallbacks] == [("aten.sort.default", "the rows may be long")]
    assert report.fallbacks[0].location.startswith("test_fusion.py:")
    (refusal,) = report.refusals
    assert [refusal.producer, refusal.consumer] == [kernel.name for kernel in report.kernels[-2:]]
    assert refusal.reason in str(report)


def test_explain_lists_graph_breaks_with_a_remedy():
    def program(x):
        return x + 1 if (x * 2).sum() > 0 else x - 1

    report = axfuse.explain(program, torch.ones(4))
    (found,) = report.graph_breaks
    assert "torch.cond" in found.remedy
    assert found.location.startswith("test_fusion.py:")
    assert len(report.kernels) == 2


def test_explain_says_when_nothing_was_compiled():
    assert "Nothing was compiled" in str(axfuse.explain(lambda text: text.upper(), "a"))


@pytest.mark.skipif(torch.__version__ < "2.15", reason="it counts all compiles of a function together")
def test_a_function_still_compiles_after_many_explanations():
    def program(x):
        return x.sin() + 1

    for size in range(2, 12):
        axfuse.explain(program, randn(size))
    with torch.profiler.profile() as profile:
        torch.compile(program, backend="axfuse")(randn(3))
    assert any(event.name.startswith("autofused_sin_add") for event in profile.events())


def test_explain_works_again_and_again_and_covers_the_backward():
    def program(x):
        return x.tanh()

    for _ in range(12):
        report = axfuse.explain(program, randn(5, requires_grad=True))
        assert [kernel.operators for kernel in report.kernels] == [("tanh",), ("tanh_backward",)]


@pytest.mark.cpu_only
def test_backend_is_found_without_an_import_or_a_compiler(tmp_path):
    script = "import torch; print(torch.compile(lambda x: x * 2 + 1, backend='axfuse')(torch.ones(2)).tolist())"
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env={"PATH": ""}, capture_output=True, text=True
    )
    assert result.stdout == "[3.0, 3.0]\n", result.stderr


@pytest.mark.cpu_only
@pytest.mark.parametrize(
    ("mode", "shape", "size", "reads"),
    [("bilinear", (2, 3, 19, 23), (77, 90), 4), ("trilinear", (1, 2, 5, 6, 7), (21, 25, 30), 6)],
)
def test_upsampling_interpolates_one_axis_at_a_time(mode, shape, size, reads):
    report = check(lambda x: F.interpolate(x, size=size, mode=mode), randn(shape))
    assert max(loop.count("= bound.") for kernel in report.kernels for loop in kernel.listing.split("\n\n")) <= 2
    assert sum(kernel.listing.count("= bound.") for kernel in report.kernels) == reads


@pytest.mark.cpu_only
@pytest.mark.parametrize("has_channels_last", [False, True])
@pytest.mark.parametrize(
    ("mode", "size"), [("bilinear", (40, 23)), ("bicubic", (31, 60)), ("nearest", (29, 7)), ("trilinear", (9, 20, 31))]
)
def test_the_gradient_of_upsampling_adds_whole_rows(mode, size, has_channels_last):
    x = randn(2, 5, *(4, 13, 17)[-len(size) :])
    x = x.movedim(1, -1).contiguous().movedim(-1, 1) if has_channels_last else x
    report = check(lambda x: F.interpolate(x, size=size, mode=mode), x.requires_grad_(), cancels=True)
    assert max(nest.count("(scattered)") for kernel in report.kernels for nest in kernel.listing.split("\n\n")) == 1


@pytest.mark.cpu_only
def test_a_grid_of_constant_indices_wraps_and_is_checked():
    def program(x, last):
        rows, columns = torch.arange(-4, last) // 2, torch.arange(-3, 3)
        picked = x[:, rows[:, None], columns]
        return picked, picked.exp() * torch.arange(6) + x[:, rows[:, None], -columns - 1]

    check(lambda x: program(x, 8), randn(2, 4, 3))
    with pytest.raises(IndexError, match="index 4 is out of bounds for dimension 1"):
        torch.compile(lambda x: program(x, 9), backend="axfuse")(randn(2, 4, 3))


@pytest.mark.parametrize("count", [1, 3001])
def test_columns_of_a_short_axis_and_their_gradients(count):
    def program(box):
        side = box[:, 2:] - box[:, :2]
        return side[:, 0] * side[:, 1] + box[:, ::2].sum(1), torch.cat([box[:, 3:], side, box[:, :1]], 1) * box

    check(program, randint(-9, 9, (count, 4)).float().requires_grad_(), exact=True)


@pytest.mark.cpu_only
@pytest.mark.parametrize(("factor", "is_whole"), [(2, True), ((3, 1), True), (1.5, False), (2.4, False)])
def test_upsampling_by_a_whole_factor_needs_no_indices(factor, is_whole):
    x = randint(-9, 9, (2, 3, 4, 8)).float().requires_grad_()
    report = check(lambda x: F.interpolate(x, scale_factor=factor), x)
    assert any("= bound." in kernel.listing for kernel in report.kernels) != is_whole


@pytest.mark.cpu_only
def test_a_mean_and_a_variance_of_columns_share_one_pass():
    report = check(lambda x: (x.mean(0), x.var(0)), randn(20_000, 50) + 3)
    assert sum("copies:" in kernel.listing for kernel in report.kernels) == 1


def rotate(x, angles):
    pairs = torch.view_as_complex(x.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * angles[: x.size(1), None]).flatten(-2).type_as(x)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_rotation_by_complex_numbers_fuses(dtype, dynamic):
    x, angles = randn(2, 3, 9, 40).to(dtype).transpose(1, 2), torch.polar(torch.ones(16, 20), randn(16, 20))
    report = check(rotate, x.requires_grad_(), angles, fallbacks=None, dynamic=dynamic)
    assert not [
        fallback for fallback in report.fallbacks if fallback.operator.split(".")[1] in ("mul", "view_as_complex")
    ]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "program",
    [
        lambda a, b: torch.view_as_real(a * b.conj() * a),
        lambda a, b: torch.view_as_real(a.t() * a.t())[1:].flip(0),
        lambda a, b: (torch.view_as_real(product := a * b), product),
        lambda a, b: torch.view_as_real(a * b.real) + torch.view_as_real(a * 2j),
        lambda a, b: torch.view_as_real(a.conj()[1] * b.mul_(2)),
    ],
)
def test_complex_products_as_pairs(program, dynamic):
    a, b = randn(5, 7, dtype=torch.complex128), randn(7, dtype=torch.complex128)
    check(program, a, b, fallbacks=None, dynamic=dynamic)
    check(program, a.requires_grad_(), b, fallbacks=None, dynamic=dynamic)


@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128], ids=str)
def test_magnitudes_of_complex_numbers_fuse(dtype):
    z = randn(9, 33, dtype=dtype)
    z[0, :4] = torch.tensor([1e30 + 1e30j, 1e-30j, complex(torch.inf, torch.nan), 0])
    check(lambda z: (z.abs().log(), z.t()[1:].abs()), z, fallbacks=["view_as_real", "t", "slice"])
    check(lambda z: z[1:].conj().abs() ** 2, z.requires_grad_(), fallbacks=None)


def test_complex_products_on_another_device_keep_their_strides():
    a, b = (torch.ones(shape, dtype=torch.complex64, device="meta") for shape in ((3, 4), (3,)))
    assert torch.compile(lambda: torch.view_as_real(a.t() * b), backend="axfuse")().stride() == (2, 8, 1)


@pytest.mark.cpu_only
def test_a_cheap_value_that_two_stencils_share_is_not_stored():
    def program(u, v):
        shared = u * v * v
        return u.roll(1, 0) + u.roll(1, 1) - shared, v.roll(-1, 0) + v.roll(-1, 1) + shared

    report = check(program, randn(700, 800), randn(700, 800), exact=True)
    listings = "".join(kernel.listing for kernel in report.kernels)
    assert len(set(re.findall(r"store\.float32 \w+ %\d+ (b\d+)", listings))) == 2


@pytest.mark.cpu_only
def test_a_fixed_shift_is_not_stored():
    (kernel,) = check(lambda x: x >> 4, torch.randint(256, (100_000,), dtype=torch.uint8), exact=True).kernels
    assert kernel.listing.count("store") == 1


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_pooling_of_long_rows(layout, dynamic):
    def program(x):
        maxima = F.max_pool2d(x, 3, 2, 1), F.max_pool2d(x, (4, 2), (3, 1), (2, 1), (2, 1), ceil_mode=True)
        return maxima, F.avg_pool2d(x, 4, 3, 2, ceil_mode=True), F.avg_pool2d(x, 3, 1, 1, count_include_pad=False)

    x = whole(2, 5, 14, 53) - 100
    x[0, 0, -1], x[1, 1, 0] = torch.nan, torch.inf
    check(program, x.contiguous(memory_format=layout), dynamic=dynamic)


@pytest.mark.cpu_only
def test_pooling_makes_no_padded_copy_of_an_image_with_channels_last():
    x = randn(2, 32, 112, 112).contiguous(memory_format=torch.channels_last)
    assert len(check(lambda x: F.max_pool2d(x, 3, 2, 1), x, exact=True).kernels) == 1


def test_pooling_with_channels_last():
    x = torch.randn(2, 9, 11, 20).permute(0, 3, 1, 2)
    check(lambda x: torch.max_pool2d(x.relu(), (3, 2), (2, 1), 1), x, exact=True)
