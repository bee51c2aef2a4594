"""The operators, with PyTorch's signatures."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from torch import Tensor
from torch.compiler import is_dynamo_compiling

from axfuse.ops._forms import ENTRIES, torch_function

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OWN = {name: torch_function(name) for name in ENTRIES}


def _entry(name: str) -> Callable[..., Tensor]:
    # `torch.compile` should see PyTorch's operator, so that it can fuse it.
    return _OWN[name] if is_dynamo_compiling() else ENTRIES[name]


def _forwarding(general: _Function) -> _Function:
    """Passes an ordinary call on just as it came, since parsing spelled-out defaults takes a microsecond."""
    own, route = _OWN[general.__name__], ENTRIES[general.__name__].route
    positional = sum(p.kind is p.POSITIONAL_OR_KEYWORD for p in inspect.signature(general).parameters.values())

    @functools.wraps(general)
    def call(*args: Any, **kwargs: Any) -> Any:
        if len(args) != positional or (type(args[-1]) is str and args[-1] == "add"):
            return general(*args, **kwargs)
        return own(*args, **kwargs) if is_dynamo_compiling() else route(args, kwargs)

    return cast(_Function, call)


@_forwarding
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
    reduce = "sum" if reduce == "add" else reduce
    return _entry("scatter_reduce")(input, dim, index, src, reduce, include_self=include_self, out=out)


@_forwarding
def scatter_reduce_(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `Tensor.scatter_reduce_`. `reduce="add"` means `"sum"`."""
    reduce = "sum" if reduce == "add" else reduce
    return _entry("scatter_reduce_")(input, dim, index, src, reduce, include_self=include_self)


@_forwarding
def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.scatter_add`."""
    return _entry("scatter_add")(input, dim, index, src, out=out)


@_forwarding
def scatter_add_(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """As `Tensor.scatter_add_`."""
    return _entry("scatter_add_")(input, dim, index, src)


@_forwarding
def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: complex = 1, out: Tensor | None = None
) -> Tensor:
    """As `torch.index_add`."""
    return _entry("index_add")(input, dim, index, source, alpha=alpha, out=out)


@_forwarding
def index_add_(input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: complex = 1) -> Tensor:
    """As `Tensor.index_add_`."""
    return _entry("index_add_")(input, dim, index, source, alpha=alpha)


@_forwarding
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
    return _entry("index_reduce")(input, dim, index, source, reduce, include_self=include_self, out=out)


@_forwarding
def index_reduce_(
    input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """As `Tensor.index_reduce_`."""
    return _entry("index_reduce_")(input, dim, index, source, reduce, include_self=include_self)


@_forwarding
def gather(input: Tensor, dim: int, index: Tensor, *, sparse_grad: bool = False, out: Tensor | None = None) -> Tensor:
    """As `torch.gather`."""
    return _entry("gather")(input, dim, index, sparse_grad=sparse_grad, out=out)


@_forwarding
def index_select(input: Tensor, dim: int, index: Tensor, *, out: Tensor | None = None) -> Tensor:
    """As `torch.index_select`."""
    return _entry("index_select")(input, dim, index, out=out)


@_forwarding
def split_with_sizes_copy(
    input: Tensor, split_sizes: Sequence[int], dim: int = 0, *, out: Sequence[Tensor] | None = None
) -> Any:
    """As `torch.split_with_sizes_copy`: a tuple of copies, or `None` with `out`."""
    return _entry("split_with_sizes_copy")(input, split_sizes, dim, out=out)


@_forwarding
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Tensor | None = None) -> Tensor:
    """As `torch.cat`."""
    return _entry("cat")(tensors, dim, out=out)
