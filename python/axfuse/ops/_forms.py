"""PyTorch's side of each row of the operator table."""

import contextlib
import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from axfuse._native import Cann, EagerEntry, EagerForm, EagerKernels, EagerOperator, eager_operators
from axfuse._recycling import shared_recycler
from axfuse._targets import Options, cpu_compiler
from axfuse._torch_private import eager
from axfuse.ops._on_cpu import run_on_cpu

OPERATORS = {op.name: op for op in eager_operators()}
KERNELS = EagerKernels(cpu_compiler(Options.vector_bytes), shared_recycler())

replaced_kernels: dict[tuple[eager.OpOverload, str], Callable[..., Any]] = {}
"""While the routes stand in for PyTorch's kernels, those kernels, by operator and dispatch key."""


def torch_function(name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = getattr(torch.Tensor if name.endswith("_") else torch, name)
    return function


def _overload_of(schema: str) -> eager.OpOverload:
    op = eager.registered_operator(schema.partition("(")[0])
    if op is None:
        raise ImportError(f"this PyTorch lacks {schema}")
    return op


OVERLOADS = {(op.name, form): _overload_of(schema) for op in OPERATORS.values() for form, schema in op.schemas.items()}


class Form:
    """What an entry calls for the routes that end in PyTorch."""

    def __init__(self, name: str, own: Callable[..., Any], scatter_add: Callable[..., Any]) -> None:
        self._name = name
        self.own = own
        self.scatter_add = scatter_add

    def device_has(self, op: str, form: EagerForm, like: torch.Tensor) -> bool:
        return _has_kernel(OVERLOADS[op, form], like.device, like.dtype)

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
        x: torch.Tensor, split_sizes: Sequence[int], dim: int = 0, *, out: Sequence[torch.Tensor] | None = None
    ) -> Any:
        views = x.split_with_sizes(split_sizes, dim)
        if out is None:
            return tuple(view.clone(memory_format=torch.contiguous_format) for view in views)
        if [target.dtype for target in out] != [x.dtype] * len(views):
            raise RuntimeError(f"split_with_sizes_copy: `out` must hold {len(views)} tensors of type {x.dtype}")
        for target, view in zip(out, views, strict=True):
            (target if target.shape == view.shape else target.resize_(view.shape)).copy_(view)
        return None


@functools.cache
def _has_kernel(op: eager.OpOverload, device: torch.device, dtype: torch.dtype) -> bool:
    """Calls it on one element. A device may register an operator and still lack it for a type."""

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


def routed(kernel_of: Callable[[eager.OpOverload], Callable[..., Any]]) -> dict[eager.OpOverload, EagerEntry]:
    """Entries for the dispatcher to call. `kernel_of` gives the device's own kernel for an overload."""

    def entry(op: EagerOperator, form: EagerForm) -> EagerEntry:
        own, scatter_add = (kernel_of(OVERLOADS[name, form]) for name in (op.name, "scatter_add"))
        return EagerEntry(KERNELS, op, form is EagerForm.in_place, True, Form(op.name_of(form), own, scatter_add))

    return {overload: entry(OPERATORS[name], form) for (name, form), overload in OVERLOADS.items()}


def _direct(op: EagerOperator, form: EagerForm) -> EagerEntry:
    own, scatter_add = (torch_function(OPERATORS[name].name_of(form)) for name in (op.name, "scatter_add"))
    return EagerEntry(KERNELS, op, form is EagerForm.in_place, False, Form(op.name_of(form), own, scatter_add))


ENTRIES = {
    op.name_of(form): _direct(op, form) for op in OPERATORS.values() for form in op.schemas if form is not EagerForm.out
}
"""By the public functions' names. The functional one also takes `out=`."""
_BELOW_AUTOGRAD = routed(eager.fastest_entry)


@contextlib.contextmanager
def overridden(switched_off: Sequence[str] = (), kernels_fit_all: bool = False) -> Iterator[None]:
    """For the tests, and for the benchmark that the fit tests come from."""
    KERNELS.override(switched_off, kernels_fit_all)
    try:
        yield
    finally:
        KERNELS.override((), False)
