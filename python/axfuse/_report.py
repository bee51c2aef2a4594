"""What `axfuse.explain` returns."""

import collections
import dataclasses
import textwrap
from collections.abc import Iterable

from axfuse._files import PathLike
from axfuse._fusion_page import save_fusion_page
from axfuse._native import NodeNote


@dataclasses.dataclass(frozen=True)
class Kernel:
    name: str
    """As `torch.profiler` shows it."""
    operators: tuple[str, ...]
    listing: str = dataclasses.field(repr=False)
    """Its tiles and loops."""

    def __str__(self) -> str:
        return f"{self.name}: {', '.join(self.operators)}"


@dataclasses.dataclass(frozen=True)
class Fallback:
    """An operator that PyTorch runs."""

    operator: str
    reason: str
    location: str

    def __str__(self) -> str:
        return f"{self.operator}: {self.reason}" + (f" ({self.location})" if self.location else "")


@dataclasses.dataclass(frozen=True)
class Refusal:
    """A value that goes through memory from one kernel to another."""

    producer: str
    consumer: str
    reason: str

    def __str__(self) -> str:
        return f"{self.producer} -> {self.consumer}: {self.reason}"


@dataclasses.dataclass(frozen=True)
class GraphBreak:
    """A place where Dynamo stopped tracing, which nothing can fuse across."""

    reason: str
    remedy: str
    location: str

    def __str__(self) -> str:
        return f"{self.reason} ({self.location})\n  Remedy: {self.remedy}"


@dataclasses.dataclass
class Report:
    kernels: list[Kernel] = dataclasses.field(default_factory=list)
    fallbacks: list[Fallback] = dataclasses.field(default_factory=list)
    refusals: list[Refusal] = dataclasses.field(default_factory=list)
    graph_breaks: list[GraphBreak] = dataclasses.field(default_factory=list)
    graphs: list[str] = dataclasses.field(default_factory=list, repr=False)
    """Each compiled graph in the compiler's primitives."""
    diagrams: list[list[NodeNote]] = dataclasses.field(default_factory=list, repr=False)
    """Each compiled graph by the user's operators, with the kernels that compute them."""

    def extend(self, other: Report) -> None:
        for field in dataclasses.fields(self):
            getattr(self, field.name).extend(getattr(other, field.name))

    def save(self, path: PathLike) -> None:
        """Writes an HTML page with each graph before and after fusion, the reason at each border, and the kernels."""
        save_fusion_page(self, path)

    def __str__(self) -> str:
        breaks = _section("Graph breaks", self.graph_breaks)
        if not self.graphs:
            return f"Nothing was compiled: Dynamo captured no tensor operations in this call.\n{breaks}"
        kernels = _section("Kernels", self.kernels)
        return "\n".join([kernels, _section("Fallbacks", self.fallbacks), _section("Refusals", self.refusals), breaks])


def _section(title: str, entries: Iterable[object]) -> str:
    counts = collections.Counter(map(str, entries))
    lines = [textwrap.indent(text if count == 1 else f"{count} x {text}", "  ") for text, count in counts.items()]
    return "\n".join([f"{title}: {counts.total()}", *lines])
