"""PyTorch's side of each row of the operator table."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from axfuse._native import Cann, EagerEntry, EagerKernels, EagerOperator, eager_operators
from axfuse._recycling import shared_recycler
from axfuse._targets import Options, cpu_compiler
from axfuse._torch_private import eager
from axfuse.ops._on_cpu import run_on_cpu

OPERATORS = {op.name: op for op in eager_operators()}
_KERNELS = EagerKernels(cpu_compiler(Options.vector_bytes), shared_recycler())
_IN_PLACE = 2  # among an operator's schemas, after the functional form and `out=`

replaced_kernels: dict[tuple[eager.OpOverload, str], Callable[..., Any]] = {}
"""While the routes stand in for PyTorch's kernels, those kernels, by operator and dispatch key."""


def torch_function(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(torch.Tensor if name.endswith("_") else torch, name)
    return function


def overload_of(schema: str) -> eager.OpOverload:
    op = eager.registered_operator(schema.partition("(")[0])
    if op is None:
        raise ImportError(f"this PyTorch lacks {schema}")
    return op


class Form:
    """What an entry calls for the routes that end in PyTorch."""

    def __init__(self, name: str, own: Callable[..., Any], scatter_add: Callable[..., Any]) -> None:
        self._name = name
        self.own = own
        self.scatter_add = scatter_add

    def device_has(self, op: str, with_out: bool, like: torch.Tensor) -> bool:
        schema = OPERATORS[op].schemas[_IN_PLACE if self._name.endswith("_") else int(with_out)]
        return _has_kernel(schema, like.device, like.dtype)

    @staticmethod
    @functools.cache
    def cann() -> Cann:
        return Cann("libopapi.so", torch.npu.utils.get_cann_version())  # type: ignore[attr-defined]

    def through_dispatcher(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """PyTorch records the gradient and counts versions, and then the call takes the routes."""
        with eager.Intercepting(_BELOW_AUTOGRAD):
            return self.own(*args, **kwargs)

    def on_cpu(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        return run_on_cpu(self._name, torch_function(self._name), args, kwargs)

    @staticmethod
    def copy_per_piece(
        x: torch.Tensor, sizes: Sequence[int], dim: int = 0, *, out: Sequence[torch.Tensor] | None = None
    ) -> Any:
        views = x.split_with_sizes(sizes, dim)
        if out is None:
            return tuple(view.clone(memory_format=torch.contiguous_format) for view in views)
        if [target.dtype for target in out] != [x.dtype] * len(views):
            raise RuntimeError(f"split_with_sizes_copy: `out` must hold {len(views)} tensors of type {x.dtype}")
        for target, view in zip(out, views, strict=True):
            (target if target.shape == view.shape else target.resize_(view.shape)).copy_(view)
        return None


@functools.cache
def _has_kernel(schema: str, device: torch.device, dtype: torch.dtype) -> bool:
    """Calls it on one element. A device may register an operator and still lack it for a type."""
    op = overload_of(schema)

    def sample(parameter: torch.Argument) -> Any:
        tensor = torch.zeros(1, dtype=torch.int64 if parameter.name == "index" else dtype, device="cpu").to(device)
        by_name = {"dim": 0, "split_sizes": [1], "reduce": "amax"}
        return by_name.get(parameter.name, [tensor] if isinstance(parameter.type, torch.ListType) else tensor)

    needed = [parameter for parameter in eager.schema_of(op).arguments if not parameter.has_default_value()]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            replaced_kernels.get((op, eager.backend_key(device)), op)(**{p.name: sample(p) for p in needed})
    except NotImplementedError:
        return False
    return True


def routed(op: EagerOperator, schema: str, kernel_of: Callable[[eager.OpOverload], Callable[..., Any]]) -> EagerEntry:
    """An entry that the dispatcher calls. `kernel_of` gives the device's own kernel for an overload."""
    in_place = op.schemas.index(schema) == _IN_PLACE
    scatter_add = overload_of(OPERATORS["scatter_add"].schemas[op.schemas.index(schema)])
    form = Form(op.name + "_" * in_place, kernel_of(overload_of(schema)), kernel_of(scatter_add))
    return EagerEntry(_KERNELS, op, in_place, True, form)


def _direct(op: EagerOperator, in_place: bool) -> tuple[str, EagerEntry]:
    name, scatter_add = (base + "_" * in_place for base in (op.name, "scatter_add"))
    return name, EagerEntry(
        _KERNELS, op, in_place, False, Form(name, torch_function(name), torch_function(scatter_add))
    )


ENTRIES = dict(_direct(op, in_place) for op in OPERATORS.values() for in_place in {False, len(op.schemas) > _IN_PLACE})
_BELOW_AUTOGRAD = {
    overload_of(schema): routed(op, schema, eager.fastest_entry) for op in OPERATORS.values() for schema in op.schemas
}


@contextlib.contextmanager
def overridden(switched_off: Sequence[str] = (), kernels_fit_all: bool = False) -> Iterator[None]:
    """For the tests, and for the benchmark that the fit tests come from."""
    _KERNELS.override(switched_off, kernels_fit_all)
    try:
        yield
    finally:
        _KERNELS.override((), False)
