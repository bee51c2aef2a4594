"""`grid_sample`."""

import math

import pytest
import torch
import torch.nn.functional as F
from support import check, in_float64
from torch import rand, randn

pytestmark = pytest.mark.cpu_only


def sample_in_each_way(image, grid):
    ways = [(padding, corners) for padding in ("zeros", "border") for corners in (False, True)]
    return [F.grid_sample(image, grid, padding_mode=padding, align_corners=corners) for padding, corners in ways]


@pytest.mark.parametrize("shape", [(2, 3, 17, 333), (1, 19, 9, 1), (3, 8, 40, 50)])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_positions_inside_outside_and_not_finite(shape, layout):
    image, grid = randn(shape).contiguous(memory_format=layout), rand(shape[0], 11, 13, 2) * 2.6 - 1.3
    image[0, 0, 0, 0] = math.inf
    grid[0, 0, :6, 0] = grid[0, 1, :6, 1] = torch.tensor([math.nan, math.inf, -math.inf, 1e30, -1, 1])
    check(sample_in_each_way, image, grid)


def test_float64_with_symbolic_sizes():
    check(sample_in_each_way, in_float64(randn(2, 9, 6, 7)), in_float64(randn(2, 5, 4, 2)), dynamic=True)


def test_pytorch_keeps_the_gradient_and_the_other_modes():
    def program(image, grid):
        ways = [{}, {"mode": "nearest"}, {"padding_mode": "reflection"}]
        return [F.grid_sample(image, grid, align_corners=False, **way) for way in ways]

    inputs = randn(2, 9, 6, 7, requires_grad=True), randn(2, 5, 4, 2, requires_grad=True)
    check(program, *inputs, fallbacks=["grid_sampler_2d", "grid_sampler_2d_backward"])
