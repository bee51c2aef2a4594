"""PyTorch does not say how `topk` and an unstable `sort` order equal elements. Kernels therefore mark the rows that
have any, with indices of -1, and PyTorch does those again."""

from typing import Any

import torch
from torch.fx import Node

from axfuse._editing import is_result_used
from axfuse._torch_private import eager

aten = torch.ops.aten

REASON = "only rows with ties or NaNs, whose order is PyTorch's"
# Picking out a larger share of the rows costs more than doing all.
_MOST_PICKED = 0.5


def depends_on_ties(node: Node) -> bool:
    is_unstable = node.target in (aten.sort.default, aten.sort.stable) and not node.kwargs.get("stable")
    return node.target is aten.topk.default or (is_unstable and is_result_used(node, 1))


def redo_marked_rows(
    op: eager.OpOverload, values: torch.Tensor, indices: torch.Tensor, /, self: torch.Tensor, dim: int, **rest: Any
) -> tuple[torch.Tensor, torch.Tensor]:
    marks = indices.select(dim, 0)
    if marks.numel() == 0 or marks.min().item() >= 0:
        return values, indices
    marked = (marks < 0).nonzero(as_tuple=True)
    if marked[0].numel() > marks.numel() * _MOST_PICKED:
        return op(self, dim=dim, **rest)  # type: ignore[no-any-return]
    for result, rows in zip((values, indices), op(self.movedim(dim, -1)[marked], dim=-1, **rest), strict=True):
        result.movedim(dim, -1)[marked] = rows
    return values, indices
