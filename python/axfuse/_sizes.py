"""PyTorch's symbolic integers as the compiler's sizes."""

import functools
import operator
from collections.abc import Sequence

import sympy
import torch

from axfuse import _torch_private as private
from axfuse._native import Builder, Size

Dimension = int | torch.SymInt

# What costs assume of a size that depends on the data and has no upper bound.
_UNKNOWN_SIZE_HINT = 1 << 16


class UnknownSizeError(Exception):
    """A size depends on something that the program has not learnt at this point."""


class Sizes:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._known: dict[sympy.Expr, Size] = {}
        self.symbol_count = 0

    def of(self, size: Dimension) -> int | Size:
        if isinstance(size, int):
            return size
        expression = private.expression_of(size)
        return int(expression) if expression.is_Integer else self._translate(expression)

    def of_all(self, sizes: Sequence[Dimension]) -> list[int | Size]:
        return [self.of(size) for size in sizes]

    def define(self, sizes: Sequence[object]) -> None:
        """Gives a symbol to each size that cannot be computed. The program reads it off the object that has it."""
        symbolic = [size for size in sizes if isinstance(size, torch.SymInt)]
        for size in sorted(symbolic, key=lambda size: not private.expression_of(size).is_Symbol):
            try:
                self.of(size)
            except UnknownSizeError:
                expression = private.expression_of(size)
                traced, low, high = private.describe_expression(size, expression)
                if traced is None:
                    traced = high if high is not None and high < 1 << 31 else max(_UNKNOWN_SIZE_HINT, low or 0)
                self._known[expression] = self._builder.symbol(traced, low)
                self.symbol_count += 1

    def _translate(self, expression: sympy.Expr) -> Size:
        if expression.is_Integer:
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
            (private.FLOOR_DIVISIONS, Size.__floordiv__),
            (private.REMAINDERS, _remainder),
            (private.MINIMA, Size.min),
            (private.MAXIMA, Size.max),
        ):
            if isinstance(expression, kinds):
                return functools.reduce(combine, map(self._translate, expression.args))
        raise UnknownSizeError(f"the size {expression} is not known here")


def _remainder(a: Size, b: Size) -> Size:
    return a - a // b * b
