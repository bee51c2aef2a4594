"""The operators, with PyTorch's signatures."""

# mypy: disable-error-code="empty-body"

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from axfuse.ops._forms import ENTRIES, OPERATORS, torch_function


def as_pytorch_spells(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The arguments with `input` by position, as methods need it, and with `"sum"` for `"add"`."""
    if not args and "input" in kwargs:
        args, kwargs = (kwargs["input"],), {key: value for key, value in kwargs.items() if key != "input"}
    if name.startswith("scatter_reduce"):
        reduce = args[4] if len(args) > 4 else kwargs.get("reduce")
        if type(reduce) is str and reduce == "add":
            return ((*args[:4], "sum", *args[5:]), kwargs) if len(args) > 4 else (args, {**kwargs, "reduce": "sum"})
    return args, kwargs


def _implemented[Function: Callable[..., Any]](declared: Function) -> Function:
    """Gives a declaration its body. Defaults are not passed on, since PyTorch takes a microsecond to parse them."""
    name = declared.__name__
    own, route = torch_function(name), ENTRIES[name].route
    reductions = OPERATORS["scatter_reduce"].reductions if name.startswith("scatter_reduce") else None

    @functools.wraps(declared)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not args or (reductions and (len(args) < 5 or args[4] not in reductions)):
            args, kwargs = as_pytorch_spells(name, args, kwargs)
        # `torch.compile` should see PyTorch's operator, so that it can fuse it.
        return own(*args, **kwargs) if is_dynamo_compiling() else route(args, kwargs)

    return cast(Function, call)


@_implemented
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.scatter_reduce`. `reduce="add"` means `"sum"`."""


@_implemented
def scatter_reduce_(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `Tensor.scatter_reduce_`. `reduce="add"` means `"sum"`."""


@_implemented
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.scatter_add`."""


@_implemented
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `Tensor.scatter_add_`."""


@_implemented
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: complex = 1, out: Tensor | None = None
) -> Tensor:
    """As `torch.index_add`."""


@_implemented
def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: complex = 1) -> Tensor:
    """As `Tensor.index_add_`."""


@_implemented
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    """As `torch.index_reduce`."""


@_implemented
def index_reduce_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `Tensor.index_reduce_`."""


@_implemented
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None) -> Tensor:
    """As `torch.gather`."""


@_implemented
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.index_select`."""


@_implemented
def split_with_sizes_copy(
    input: Tensor, split_sizes: Sequence[int], dim: int = 0, *, out: Sequence[Tensor] | None = None
) -> Any:
    """As `torch.split_with_sizes_copy`: a tuple of copies, or `None` with `out`."""


@_implemented
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """As `torch.cat`."""
