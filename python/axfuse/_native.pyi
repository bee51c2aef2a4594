import enum
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from axfuse._recycling import Recycler

class InternalError(RuntimeError): ...

class Size:
    def __init__(self, constant: int, /) -> None: ...
    def __add__(self, other: Size, /) -> Size: ...
    def __sub__(self, other: Size, /) -> Size: ...
    def __mul__(self, other: Size, /) -> Size: ...
    def __floordiv__(self, other: Size, /) -> Size: ...
    def min(self, other: Size, /) -> Size: ...
    def max(self, other: Size, /) -> Size: ...

class Node: ...
class HostNumber: ...

type _Sizes = Sequence[int | Size]
type _Type = tuple[torch.dtype, _Sizes, _Sizes] | int | Size | None

class KernelNote:
    name: str
    operators: list[str]
    listing: str

class RefusalNote:
    producer: str
    consumer: str
    reason: str

class NodeNote:
    op: str
    location: str
    operands: list[int]
    kernels: list[str]

class Launch:
    name: str
    thread: int
    operators: list[str]
    locations: list[str]
    reads: list[tuple[str, list[int]]]
    writes: list[tuple[str, list[int]]]
    bytes: int
    operations: int

class Explanation:
    graph: str
    nodes: list[NodeNote]
    kernels: list[KernelNote]
    refusals: list[RefusalNote]
    host_calls: list[int]

class Compiler:
    compiled_count: int
    loaded_count: int
    @staticmethod
    def for_cpu(hooks: object, vector_bytes: int, cache: str | os.PathLike[str]) -> Compiler: ...
    @staticmethod
    def for_ascend(
        hooks: object,
        npu: object | None,
        build: Callable[[str], bytes],
        toolchain: str,
        blocks: int,
        ordered: bool,
        cache: str | os.PathLike[str],
    ) -> Compiler: ...
    @staticmethod
    def for_cuda(
        hooks: object,
        device: int | None,
        driver: str,
        nvrtc: str,
        architecture: int,
        ordered: bool,
        cache: str | os.PathLike[str],
    ) -> Compiler: ...
    def is_native(self, dtype: torch.dtype, /) -> bool: ...

class Executable:
    def __call__(self, inputs: list[Any], /) -> Any: ...
    def prefer(self, faster: Executable, integers: Sequence[tuple[int, int]], /) -> None: ...
    def run_untraced(self, set_tracer: Callable[[Any], Any], /, *inputs: Any) -> Any: ...

class Products(enum.Enum):
    NEVER = ...
    WHERE_FASTER_IN_TRAINING = ...
    WHERE_FASTER = ...
    ALWAYS = ...

class Builder:
    def __init__(self, compiler: Compiler, products: Products, /) -> None: ...
    def begin(self, op: str, location: str, /) -> None: ...
    def symbol(self, hint: int, at_least: int | None) -> Size: ...
    def input(self, type: _Type, frozen: bool = False) -> Node: ...
    def assume(self, left: int | Size, right: int | Size, complaint: str, /) -> None: ...
    def freeze(self, result: Any, state: list[torch.Tensor | None]) -> tuple[FrozenGraph, list[int]]: ...
    def host_number(self, bits: Size, dtype: torch.dtype, /) -> HostNumber: ...
    def lower(
        self,
        op: str,
        arguments: dict[str, Any],
        results: list[tuple[torch.dtype, _Sizes] | None],
        default_float: torch.dtype,
        /,
    ) -> list[Node | None] | str: ...
    def external(
        self,
        function: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: Mapping[str, Any],
        type: _Type,
        ordered: bool = False,
        mutates: bool = False,
        aliases: bool = False,
    ) -> tuple[Node, int]: ...
    def materialize(self, value: Node, strides: _Sizes | None = None) -> Node: ...
    def store(self, input: Node, materialized: Node, /) -> None: ...
    def mark_viewed(self, held: Node, /) -> None: ...
    def compile(self, result: Any, recycler: Recycler) -> tuple[Executable, Explanation]: ...

class FormatError(ValueError): ...
class UnsavableError(ValueError): ...

class ForeignCall:
    op: str
    arguments: str
    sizes: list[Size]
    def __init__(self, op: str, arguments: str, sizes: _Sizes, /) -> None: ...

class FrozenGraph:
    calls: list[ForeignCall]
    signature: ForeignCall
    weight_bytes: int
    @staticmethod
    def load(path: str | os.PathLike[str], /) -> FrozenGraph: ...
    def save(self, path: str | os.PathLike[str], calls: Sequence[ForeignCall], signature: ForeignCall, /) -> None: ...

class BoundProgram:
    _explanation: Explanation
    def __init__(
        self,
        compiler: Compiler,
        frozen: FrozenGraph,
        calls: Sequence[tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]],
        result: Any,
        finish: Callable[[Any], Any] | None,
        recycler: Recycler,
        takes_plain_calls: bool,
        /,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _run(self, arguments: tuple[Any, ...], /) -> Any: ...

class Route:
    name: str
    summary: str

class EagerForm(enum.Enum):
    functional = 0
    out = 1
    in_place = 2

class EagerOperator:
    name: str
    reductions: list[str]
    routes: list[Route]
    schemas: dict[EagerForm, str]
    def name_of(self, form: EagerForm, /) -> str: ...

class Cann:
    def __init__(self, operator_library: str, version: str, /) -> None: ...
    def is_at_least(self, version: str, /) -> bool: ...

class EagerKernels:
    def __init__(self, compiler: Compiler, recycler: Recycler, /) -> None: ...
    def override(self, switched_off: Sequence[str], kernels_fit_all: bool, /) -> None: ...

class EagerGates:
    def __init__(self, kernels: EagerKernels, interface: Mapping[str, str | int], /) -> None: ...
    def install(self) -> None: ...
    def remove(self) -> None: ...

class EagerEntry:
    def __init__(
        self, kernels: EagerKernels, op: EagerOperator, in_place: bool, below_dispatcher: bool, form: object, /
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def route(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any: ...
    def which(self, *args: Any, **kwargs: Any) -> tuple[Route | None, list[tuple[str, str]]]: ...

def eager_operators() -> list[EagerOperator]: ...
def ascend_prelude() -> str: ...
def lowered_operators() -> list[str]: ...
def start_kernel_log() -> None: ...
def stop_kernel_log() -> list[Launch]: ...
def draw_mask(words: Any, used: int, results: torch.Tensor, probability: float) -> int: ...
def draw_fractions(words: Any, used: int, results: torch.Tensor) -> int: ...
