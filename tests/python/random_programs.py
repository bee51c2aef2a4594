"""Random programs of views, gathers, scatters, cats, reductions and mutation, as Python source.

Every statement is exact: sums see only small whole numbers, so any order of addition gives the same bits. The
compiled program must therefore equal eager mode without a tolerance.
"""

import dataclasses
import math
import random
import re

import torch
import torch.nn.functional as F

SIZES = (1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 24, 33, 64, 100, 130, 257, 1000, 4099, 20_000, 70_001)
TYPES = ["float32"] * 6 + ["float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool"]
SPECIAL = (math.nan, math.inf, -math.inf, -0.0, 1e-40, 3e38)
ELEMENT_LIMIT = 600_000


def whole(x):
    """Small whole numbers, in a type that adds them exactly."""
    if not x.is_floating_point():
        return x.long().clamp(-3, 3)
    return x.float().nan_to_num(0).clamp(-3, 3).round()


@dataclasses.dataclass
class Program:
    inputs: dict[str, torch.Tensor]
    statements: list[str]
    outputs: list[str]

    def source(self):
        lines = [*self.statements, f"return [{', '.join(self.outputs)}]"]
        return f"def program({', '.join(self.inputs)}):\n" + "".join(f"    {line}\n" for line in lines)

    def function(self):
        scope = {"torch": torch, "F": F, "whole": whole}
        exec(self.source(), scope)
        return scope["program"]

    def __str__(self):
        types = (f"# {name}: {t.dtype} {tuple(t.shape)} strides {t.stride()}\n" for name, t in self.inputs.items())
        return "".join(types) + self.source()


def has_kernels(target, expression, result):
    """Whether a statement stays within the operators and types that the target's page of the manual lists."""
    lacking = {"cpu": "^$", "cuda": " @ |conv", "ascend": " @ |conv|double|float64|cumsum| // |'am(ax|in)'"}[target]
    if target == "ascend" and not result.is_floating_point():
        lacking += r"|_add\(|scatter_reduce|accumulate"
    return not re.search(lacking, expression)


class Generator:
    def __init__(self, seed, target):
        self.target = target
        self.random = random.Random(seed)
        torch.manual_seed(seed)
        self.budget = self.random.choice((200, 5_000, 100_000, 300_000))
        self.program = Program({}, [], [])
        self.scope = {"torch": torch, "F": F, "whole": whole}
        self.values = []

    def generate(self):
        self.values.append(self.data(self.shape()))
        kinds = [self.elementwise] * 4 + [self.view] * 4 + [self.reduction] * 3 + [self.assembly] * 2
        kinds += [self.gather, self.scatter, self.mutation, self.product, self.product]
        for _ in range(self.random.randint(2, 14)):
            name = self.random.choice(self.values[-3:] if self.random.random() < 0.8 else self.values)
            self.add(self.random.choice(kinds if self.scope[name].dim() else kinds[:4])(name, self.scope[name]))
        self.program.outputs = [v for v in self.values[:-1] if self.random.random() < 0.15] + self.values[-1:]
        return self.program

    def add(self, expression):
        """Keeps a statement if eager mode accepts it."""
        try:
            result = eval(expression, self.scope)
        except RuntimeError, IndexError, ValueError:
            return
        if not has_kernels(self.target, expression, result):
            return
        if result.numel() <= ELEMENT_LIMIT and result.dim() <= 6:
            name = f"v{len(self.values)}"
            self.scope[name] = result
            self.values.append(name)
            self.program.statements.append(f"{name} = {expression}")

    def shape(self):
        shape = []
        for _ in range(self.random.randint(1, 4)):
            fitting = [size for size in SIZES if size * math.prod(shape) <= self.budget]
            shape.append(self.random.choice(fitting[-3:] if self.random.random() < 0.4 else fitting))
        self.random.shuffle(shape)
        return shape

    def input(self, tensor):
        name = f"x{len(self.program.inputs)}"
        self.program.inputs[name] = tensor
        self.scope[name] = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype).copy_(tensor)
        return name

    def data(self, shape, dtype=None):
        dtype = dtype or getattr(torch, self.random.choice(TYPES))
        dtype = torch.float32 if self.target == "ascend" and dtype is torch.float64 else dtype
        order = list(range(len(shape)))
        if self.random.random() < 0.3:
            self.random.shuffle(order)
        values = torch.randn([shape[k] for k in order]) * 4
        if dtype.is_floating_point and values.numel() and self.random.random() < 0.3:
            for special in SPECIAL:
                values.view(-1)[self.random.randrange(values.numel())] = special
        values = values.to(dtype) if dtype.is_floating_point else values.long().to(dtype)
        return self.input(values.permute([order.index(k) for k in range(len(shape))]))

    def index(self, bound, shape, low=0):
        values = torch.randint(low, max(bound, low + 1), shape)
        style = self.random.random()
        if style < 0.15:
            values = values.flatten().sort().values.view(shape)
        return self.input(values % 3 % max(bound, 1) if style > 0.85 else values)

    def partner(self, x):
        """A value that broadcasts with `x`: an earlier one if there is one, or a new input."""
        fits = [v for v in self.values if self.scope[v].dim() <= x.dim() and all(
            a in (1, b) or b == 1 for a, b in zip(self.scope[v].shape[::-1], x.shape[::-1], strict=False))]  # fmt: skip
        fits = [v for v in fits if math.prod(torch.broadcast_shapes(self.scope[v].shape, x.shape)) <= ELEMENT_LIMIT]
        if self.random.random() < 0.6:
            return self.random.choice(fits)
        shape = [size if self.random.random() < 0.7 else 1 for size in x.shape]
        return self.data(shape[self.random.randint(0, 1) :])

    def axis(self, x):
        return self.random.randrange(x.dim())

    def elementwise(self, v, x):
        if self.random.random() < 0.35:
            kind = self.random.choice(("float32", "float64", "bfloat16", "float16", "bool"))
            return self.random.choice((
                f"{v} * 3", f"-{v}", f"{v}.abs()", f"{v}.relu()", f"{v} + 1", f"{v}.clone()", f"{v}.contiguous()",
                f"{v}.to(torch.{kind})", f"whole({v}).to(torch.int8)", f"{v} / 3 / 7", f"{v} > 0", f"whole({v}) // 2",
            ))  # fmt: skip
        w = self.partner(x)
        return self.random.choice((
            f"{v} + {w}", f"{v} - {w}", f"{v} * {w}", f"torch.maximum({v}, {w})", f"{v} <= {w}",
            f"{v}.double() / ({w}.double().abs() + 1)", f"torch.where({v} > {w}, {v}, {w})",
        ))  # fmt: skip

    def view(self, v, x):
        a, b = self.axis(x), self.axis(x)
        size = x.size(a)
        start = self.random.randint(0, size // 2)
        factor = self.random.choice([k for k in range(1, 17) if size % k == 0])
        shuffled = self.random.sample(list(x.shape), x.dim())
        return self.random.choice((
            f"{v}.transpose({a}, {b})", f"{v}.movedim({a}, {b})", f"{v}.unsqueeze({a})", f"{v}.squeeze()",
            f"{v}.flatten({min(a, b)}, {max(a, b)})", f"{v}.unflatten({a}, (-1, {factor}))", f"{v}.reshape({shuffled})",
            f"{v}.unflatten({a}, ({factor}, -1))", f"{v}.select({a}, {start})", f"{v}.flip({a})",
            f"{v}[{':, ' * a}{start}::{self.random.randint(1, 3)}]", f"{v}[{':, ' * a}:-{start + 1}]",
            f"{v}.chunk(2, {a})[-1]", f"{v}.diagonal(0, {a}, {b})", f"{v}.unfold({a}, 2, {factor})",
            f"{v}.unsqueeze({a}).expand({[-1] * a + [factor + 1] + [-1] * (x.dim() - a)})",
        ))  # fmt: skip

    def reduction(self, v, x):
        a = self.axis(x)
        axes = f"{sorted({a, self.axis(x), self.axis(x)} if self.random.random() < 0.4 else {a})}"
        keep = self.random.random() < 0.6
        return self.random.choice((
            f"whole({v}).sum({axes}, {keep})", f"whole({v}).sum({axes}, {keep})", f"{v}.amax({axes}, {keep})",
            f"{v}.amin({axes}, {keep})", f"{v}.argmax({a}, {keep})", f"{v}.any({a}, {keep})", f"whole({v}).cumsum({a})",
            f"{v} - {v}.amax({axes}, True)", f"{v} * whole({v}).sum({axes}, True)", f"{v}.min({a}, {keep}).indices",
        ))  # fmt: skip

    def assembly(self, v, x):
        a = self.axis(x)
        other = self.data([self.random.choice(SIZES[:12]) if k == a else n for k, n in enumerate(x.shape)], x.dtype) \
            if x.numel() <= ELEMENT_LIMIT // 24 else v  # fmt: skip
        same = self.random.choice([w for w in self.values if self.scope[w].shape == x.shape])
        return self.random.choice((
            f"torch.cat([{v}, {other}], {a})", f"torch.cat([{same}, {other}, {v}], {a})", f"{v}.roll(3, {a})",
            f"torch.stack([{v}, {same}], {self.random.randint(0, x.dim())})", f"F.pad({v}, (2, 1), value=1)",
            f"torch.cat([p * k for k, p in enumerate({v}.chunk(7, {a}))][::-1], {a})",
            f"{v}.repeat({[2 if k == a else 1 for k in range(x.dim())]})",
            f"{v}.slice_scatter({same}[{':, ' * a}1::2].to({x.dtype}), {a}, 1, None, 2)",
        ))  # fmt: skip

    def resized(self, x, a):
        room = ELEMENT_LIMIT // max(math.prod(size for k, size in enumerate(x.shape) if k != a), 1)
        count = self.random.choice([size for size in SIZES if size <= max(room, 1)])
        return count, [count if k == a else size for k, size in enumerate(x.shape)]

    def gather(self, v, x):
        a = self.axis(x)
        count, shape = self.resized(x, a)
        kind = self.random.randrange(3)
        if kind == 0:
            return f"{v}.gather({a}, {self.index(x.size(a), shape)})"
        if kind == 1:
            return f"{v}.index_select({a}, {self.index(x.size(a), [count])})"
        return f"{v}[{':, ' * a}{self.index(x.size(a), self.random.choice(([count], [1, count])), -x.size(a))}]"

    def scatter(self, v, x):
        a = self.axis(x)
        count, shape = self.resized(x, a)
        base = f"whole({v})"
        source = f"whole({self.data(shape, x.dtype)})"
        rows = self.index(x.size(a), [count])
        if self.random.random() < 0.3:
            source = f"{base}.index_select({a}, {self.index(x.size(a), [count])})"
        spread = f"{rows}.view({[-1 if k == a else 1 for k in range(x.dim())]}).expand({shape})"
        index = spread if self.random.random() < 0.5 else self.index(x.size(a), shape)
        reduce = f"{self.random.choice(('sum', 'mean', 'amax', 'amin'))!r}, include_self={self.random.random() < 0.5}"
        return self.random.choice((
            f"{base}.index_add({a}, {rows}, {source})", f"{base}.scatter_add({a}, {index}, {source})",
            f"{base}.scatter_reduce({a}, {index}, {source}, {reduce})", f"{v}.index_fill({a}, {rows}, 1)",
            f"{base}.movedim({a}, 0).index_put(({rows} - 1,), {source}.movedim({a}, 0), accumulate=True)",
        ))  # fmt: skip

    def product(self, v, x):
        left, columns = f"whole({v}.float())", self.random.choice((3, 8, 16, 24, 40, 64, 100))
        if x.numel() * columns > 20 * ELEMENT_LIMIT or max(x.shape) > 3000:
            return left
        kind = self.random.randrange(4)
        if kind == 0 and x.dim() in (3, 4) and x.size(1) <= 100:
            groups = self.random.choice((1, x.size(1)))
            taps = [self.random.choice((1, 3))] * (x.dim() - 2)
            weight = self.data([columns if groups == 1 else groups, x.size(1) // max(groups, 1), *taps], torch.float32)
            stride, padding = self.random.randint(1, 2), self.random.randint(0, 1)
            return f"F.conv{x.dim() - 2}d({left}, whole({weight}), None, {stride}, {padding}, 1, {groups}).contiguous()"
        if kind == 1 and x.dim() > 1:
            return self.random.choice(
                (f"{left} @ {left}.mT", f"whole({self.data([columns, x.size(-2)], torch.float32)}) @ {left}")
            )
        return f"{left} @ whole({self.data([x.size(-1), columns], torch.float32)})"

    def mutation(self, v, x):
        if any(stride == 0 for stride in x.stride()) or not torch._prims_common.is_non_overlapping_and_dense_or_false(
            x
        ):
            return f"{v}.clone()"
        a = self.axis(x)
        rows = self.input(torch.randperm(x.size(a))[: max(x.size(a) // 3, 1)].clone())
        return self.random.choice((
            f"{v}.mul_(2)", f"{v}.copy_({v}.flip({a}))", f"{v}.copy_({self.partner(x)} > 0)",
            f"{v}[{':, ' * a}1:].copy_({v}[{':, ' * a}:-1].clone())", f"{v}[{':, ' * a}::2].fill_(1)",
            f"{v}.index_copy_({a}, {rows}, {v}.flip({a}).index_select({a}, {rows}))",
        ))  # fmt: skip


def generate(seed, target="cpu"):
    return Generator(seed, target).generate()
