"""The page that `Report.save` writes."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

from axfuse._files import PathLike, replacing
from axfuse._native import NodeNote
from axfuse._pages import write_page
lazy from axfuse._report import Report

_Step = str | int
"""A box of the graph after fusion: a kernel's name, or the position of an input or a call left to PyTorch."""


@dataclasses.dataclass(frozen=True)
class _Operator:
    op: str
    location: str
    operands: list[int]
    kernels: list[str]
    reason: str | None
    """Why PyTorch runs it. An input has none."""


def save_fusion_page(report: Report, path: PathLike) -> None:
    data = {
        "kernels": [dataclasses.asdict(kernel) for kernel in report.kernels],
        "graph_breaks": [dataclasses.asdict(one) for one in report.graph_breaks],
        "fallback_count": len(report.fallbacks),
        "graphs": [_graph(_operators(nodes, report), report) for nodes in report.diagrams],
    }
    with replacing(path) as file:
        write_page(file, "fusion", lambda page: page.write(json.dumps(data).replace("<", "\\u003c").encode()))


def _operators(nodes: Sequence[NodeNote], report: Report) -> list[_Operator]:
    """Leaves out unused inputs, and the calls that only unpack another's results."""
    reasons = {(part, one.location): one.reason for one in report.fallbacks for part in one.operator.split(".")}
    unpacked = {k: node.operands[0] for k, node in enumerate(nodes) if node.op.startswith("getitem") and node.operands}
    used = {operand for node in nodes for operand in node.operands}
    kept = [k for k, node in enumerate(nodes) if k not in unpacked and (k in used or node.operands or node.kernels)]
    positions = {old: new for new, old in enumerate(kept)}
    for old, source in unpacked.items():
        positions[old] = positions[source]
    return [
        _Operator(
            node.op,
            node.location,
            list(dict.fromkeys(positions[operand] for operand in node.operands)),
            node.kernels,
            reasons.get((node.op, node.location), "" if node.operands else None),
        )
        for node in (nodes[k] for k in kept)
    ]


def _graph(nodes: Sequence[_Operator], report: Report) -> dict[str, Any]:
    steps_of: list[Sequence[_Step]] = [node.kernels or [position] for position, node in enumerate(nodes)]
    steps = {step: box for box, step in enumerate(dict.fromkeys(step for some in steps_of for step in some))}
    order: dict[_Step, int] = {kernel.name: position for position, kernel in enumerate(report.kernels)}
    reasons: dict[tuple[_Step, _Step], str] = {}
    for node, consumers in zip(nodes, steps_of, strict=True):
        for producers in (steps_of[operand] for operand in node.operands):
            for consumer in (step for step in consumers if step not in producers):
                # An operator that several kernels compute is complete in the last that runs before its user.
                earlier = [step for step in producers if order.get(step, -1) < order.get(consumer, len(order))]
                if earlier:
                    reasons[earlier[-1], consumer] = ""
    for refusal in report.refusals:
        if refusal.producer in steps and refusal.consumer in steps:
            reasons[refusal.producer, refusal.consumer] = refusal.reason
    edges = [(steps[producer], steps[consumer], reason) for (producer, consumer), reason in reasons.items()]
    return {"nodes": [dataclasses.asdict(node) for node in nodes], "steps": list(steps), "edges": edges}
