"""PyTorch's symbolic integers as the compiler's sizes."""

import functools
import operator
from collections.abc import Mapping, Sequence

import sympy
import torch

from axfuse._native import Builder, Size
from axfuse._torch_private import tracing

Dimension = int | torch.SymInt

# What costs assume of a size that depends on the data and has no upper bound.
_UNKNOWN_SIZE_HINT = 1 << 16
_MODEST_FACTOR = 1 << 20


class UnknownSizeError(Exception):
    """A size depends on something that the program has not learnt at this point."""


class Sizes:
    def __init__(self, builder: Builder, substitutions: Mapping[sympy.Symbol, sympy.Expr], is_guarded: bool) -> None:
        """`is_guarded` says that something else enforces the ranges and relations that tracing found."""
        self._builder = builder
        self._is_guarded = is_guarded
        self._substitutions = substitutions
        self._known: dict[sympy.Expr, Size] = {}
        self._of_tensors: set[sympy.Symbol] = set()
        self._tensor_sizes: set[sympy.Expr] = set()
        self.symbol_count = 0

    def of(self, size: Dimension) -> int | Size:
        if isinstance(size, int):
            return size
        expression = tracing.expression_of(size)
        return int(expression) if expression.is_Integer else self._translate(self._substituted(expression))

    def of_all(self, sizes: Sequence[Dimension]) -> list[int | Size]:
        """The sizes or strides of a tensor."""
        self._tensor_sizes |= {tracing.expression_of(size) for size in sizes if isinstance(size, torch.SymInt)}
        return [self.of(size) for size in sizes]

    def is_exact(self, number: torch.SymInt) -> bool:
        """Whether int64 gives Python's result: nothing divides by zero, and only tensor sizes are multiplied."""

        def at_least(expression: sympy.Expr, bound: int) -> bool:
            return (tracing.describe_expression(number, expression)[1] or 0) >= bound

        def is_modest(factor: sympy.Expr) -> bool:
            if factor.is_Integer:
                return abs(int(factor)) < _MODEST_FACTOR
            return all(symbol in self._of_tensors or at_least(symbol, 2) for symbol in factor.free_symbols)

        def is_safe(part: sympy.Expr) -> bool:
            if isinstance(part, tracing.FLOOR_DIVISIONS + tracing.REMAINDERS):
                return bool(part.args[1].is_Integer) or at_least(part.args[1], 1)
            if part.is_Pow and part.exp.is_Integer and part.exp > 2:
                return False
            is_product = (part.is_Mul and not (-part).is_Symbol) or part.is_Pow
            return not is_product or all(map(is_modest, part.args))

        def all_safe(part: sympy.Expr) -> bool:
            return part in self._tensor_sizes or (is_safe(part) and all(map(all_safe, part.args)))

        expression = tracing.expression_of(number)
        return all_safe(expression) or all_safe(self._substituted(expression))

    def define_for_tensor(self, tensor: torch.Tensor) -> None:
        sizes: list[Dimension] = [*tensor.shape, *tensor.stride()]
        self.define(sizes, of_tensor=True)
        for size in sizes:
            self._of_tensors |= set() if isinstance(size, int) else tracing.expression_of(size).free_symbols

    def define(self, sizes: Sequence[object], of_tensor: bool = False) -> None:
        """Gives a symbol to each size that cannot be computed. The program reads it off the object that has it."""
        symbolic = [size for size in sizes if isinstance(size, torch.SymInt)]
        for size in sorted(symbolic, key=lambda size: not self._substituted(tracing.expression_of(size)).is_Symbol):
            try:
                self.of(size)
            except UnknownSizeError:
                expression = self._substituted(tracing.expression_of(size))
                traced, low, high = tracing.describe_expression(size, expression)
                if traced is None:
                    traced = high if high is not None and high < 1 << 31 else max(_UNKNOWN_SIZE_HINT, low or 0)
                low = low if self._is_guarded else (0 if of_tensor else None)
                self._known[expression] = self._builder.symbol(
                    max(-1 << 40, min(traced, 1 << 40)), low and min(low, 1 << 40)
                )
                self.symbol_count += 1
                if not self._is_guarded:
                    self._solve(expression)

    def _solve(self, expression: sympy.Expr) -> None:
        """Learns `n` from a size that was declared as `a * n + b`."""
        unknown = [symbol for symbol in expression.free_symbols if symbol not in self._known]
        if len(unknown) == 1 and (factor := expression.coeff(unknown[0])).is_Integer and factor > 0:
            rest = expression - factor * unknown[0]
            if rest.is_Integer:
                given, step, offset = self._known[expression], Size(int(factor)), Size(int(rest))
                self._known[unknown[0]] = count = (given - offset) // step
                self._builder.assume(given, count * step + offset, f"a size is {{value}}, but must be {expression}")

    @staticmethod
    def clamped(size: int | Size, low: int | None, high: int | None) -> Size:
        size = Size(size) if isinstance(size, int) else size
        size = size if low is None else size.max(Size(low))
        return size if high is None else size.min(Size(high))

    def truth_of(self, condition: sympy.Basic) -> Size:
        """1 where a condition on sizes holds, and 0 elsewhere."""
        if isinstance(condition, sympy.logic.boolalg.BooleanAtom):
            return Size(int(bool(condition)))
        if isinstance(condition, sympy.And | sympy.Or):
            return functools.reduce(
                Size.min if isinstance(condition, sympy.And) else Size.max, map(self.truth_of, condition.args)
            )
        if isinstance(condition, sympy.Not | sympy.Ne):
            is_not = isinstance(condition, sympy.Not)
            return Size(1) - self.truth_of(condition.args[0] if is_not else sympy.Eq(*condition.args, evaluate=False))
        if not isinstance(condition, sympy.core.relational.Relational):
            raise UnknownSizeError(f"{condition} is not a condition on sizes")
        if isinstance(condition, sympy.Eq):
            difference = self._translate(condition.lhs) - self._translate(condition.rhs)
            return Size(1) - difference.max(Size(0) - difference).min(Size(1))
        margin = self._translate(condition.gts) - self._translate(condition.lts)
        return self.clamped(margin + Size(int("=" in condition.rel_op)), 0, 1)

    def _substituted(self, expression: sympy.Expr) -> sympy.Expr:
        return expression.xreplace(self._substitutions)

    def _translate(self, expression: sympy.Expr) -> Size:
        if expression.is_Integer and abs(expression) < 1 << 63:
            return Size(int(expression))
        if expression not in self._known:
            self._known[expression] = self._combine(expression)
        return self._known[expression]

    def _combine(self, expression: sympy.Expr) -> Size:
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return functools.reduce(operator.mul, [self._translate(expression.base)] * int(expression.exp))
        for kinds, combine in (
            (sympy.Add, Size.__add__),
            (sympy.Mul, Size.__mul__),
            (tracing.FLOOR_DIVISIONS, Size.__floordiv__),
            (tracing.REMAINDERS, _remainder),
            (tracing.MINIMA, Size.min),
            (tracing.MAXIMA, Size.max),
        ):
            if isinstance(expression, kinds):
                return functools.reduce(combine, map(self._translate, expression.args))
        raise UnknownSizeError(f"the size {expression} is not known here")


def _remainder(a: Size, b: Size) -> Size:
    return a - a // b * b
