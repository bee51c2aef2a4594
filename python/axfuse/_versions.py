"""Which versions of a symbolic graph are worth compiling beside the general one.

`dynamic=True` makes every size and every Python integer symbolic. Widths and settings such as the number of heads
seldom change, though, and loops that know them can be several times faster.
"""

import dataclasses
from collections.abc import Iterable, Mapping

import sympy
import torch
from torch.fx import Graph

from axfuse._torch_private import tracing

# Up to this, an inner axis is likely to count colours, coordinates or heads, and its loop to be unrolled.
_SHORT_AXIS = 4


@dataclasses.dataclass
class Version:
    integers: dict[int, int]
    """The values that it needs of the integer inputs, by position."""
    substitutions: dict[sympy.Symbol, sympy.Expr]
    """Those values, and what the guards then imply for other symbols."""


def likely_versions(graph: Graph) -> list[Version]:
    """Each assumes more than the one before: the widths of the float matrices, then also their last axes and the
    integers that shape tensors without being the size of an input, then also the short inner axes."""
    inputs = [node.meta.get("val") for node in graph.find_nodes(op="placeholder")]
    integers = {
        symbol: (position, number)
        for position, number in enumerate(inputs)
        if isinstance(number, torch.SymInt) and (symbol := tracing.expression_of(number)).is_Symbol
    }
    hints = {symbol: tracing.describe_expression(number, symbol)[0] for symbol, (_, number) in integers.items()}
    traced = {symbol: value for symbol, value in hints.items() if value is not None}
    if not traced:
        return []
    given = _tensors(inputs)
    matrices = [t for t in given if t.dim() > 1 and t.is_floating_point()]
    widths = _symbols(t.shape[1 if _has_channels_last(t) else -1] for t in matrices)
    shaping = _symbols(size for t in _tensors(node.meta.get("val") for node in graph.nodes) for size in t.shape)
    settings = shaping - _symbols(size for t in given for size in t.shape)
    _, any_size = next(iter(integers.values()))
    guards = [tracing.in_final_symbols(any_size, g) for g in tracing.guards_of(any_size) if isinstance(g, sympy.Eq)]
    equations = _zeros([guard for guard in guards if guard.free_symbols <= traced.keys()])
    versions = [Version({}, {})]
    likely = widths | _symbols(t.shape[-1] for t in matrices) | settings
    inner = _symbols(size for t in given for size in t.shape[1:])
    for fixed in (widths, likely, likely | {symbol for symbol in inner if traced.get(symbol, 0) <= _SHORT_AXIS}):
        values = {symbol: value for symbol, value in traced.items() if symbol in fixed}
        implied = _with_consequences({symbol: sympy.Integer(value) for symbol, value in values.items()}, equations)
        if values and implied != versions[-1].substitutions:
            versions.append(Version({integers[symbol][0]: value for symbol, value in values.items()}, implied))
    return versions[1:]


def _has_channels_last(image: torch.Tensor) -> bool:
    # Comparing a symbolic stride would add a guard.
    return image.dim() > 3 and image.layout == torch.strided and str(image.stride(1)) == "1"


def _tensors(values: Iterable[object]) -> list[torch.Tensor]:
    return [value for value in values if isinstance(value, torch.Tensor) and not value.is_nested]


def _symbols(sizes: Iterable[int | torch.SymInt]) -> set[sympy.Symbol]:
    expressions = {tracing.expression_of(size) for size in sizes if isinstance(size, torch.SymInt)}
    return {symbol for expression in expressions for symbol in expression.free_symbols}


def _zeros(guards: list[sympy.Basic]) -> list[sympy.Expr]:
    """What the guards equate with zero, with exact divisions multiplied out."""
    zeros = [guard.lhs - guard.rhs for guard in guards if isinstance(guard, sympy.Eq)]
    exact = {zero.args for zero in zeros if isinstance(zero, tracing.REMAINDERS)}
    divisions = {part for zero in zeros for part in zero.atoms(*tracing.FLOOR_DIVISIONS) if part.args in exact}
    quotients = {division: division.args[0] / division.args[1] for division in divisions}
    return [zero.xreplace(quotients).as_numer_denom()[0] for zero in zeros]


def _with_consequences(
    known: Mapping[sympy.Symbol, sympy.Expr], zeros: list[sympy.Expr]
) -> dict[sympy.Symbol, sympy.Expr]:
    """Adds each symbol that an equation makes a constant or a multiple of another, as `rows = 4 * tokens`."""
    found = dict(known)
    while solved := next(filter(None, (_solution(zero.xreplace(found)) for zero in zeros)), None):
        found = {symbol: value.xreplace(solved) for symbol, value in found.items()} | solved
    return found


def _solution(zero: sympy.Expr) -> dict[sympy.Symbol, sympy.Expr]:
    for symbol in sorted(zero.free_symbols, key=str):
        rest, term = zero.as_independent(symbol, as_Add=True)
        factor, unknown = term.as_coeff_Mul()
        multiple, other = (-rest / factor).as_coeff_Mul()
        if unknown == symbol and multiple.is_Integer and multiple > 0 and (other.is_Symbol or other == 1):
            return {symbol: multiple * other}
    return {}
