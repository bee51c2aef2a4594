"""Walks an ATen graph and hands its nodes to the compiler."""

import contextlib
import dataclasses
import functools
import operator
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, map_arg
from torch.fx import Node as FxNode

from axfuse import _ties
from axfuse._native import Builder, Executable, InternalError, Node
from axfuse._notes import report_of
from axfuse._operators import NotLoweredError, Operators, by_name, is_view, name_of
from axfuse._preparation import prepare
from axfuse._recycling import shared_recycler
from axfuse._report import Fallback, Report
from axfuse._sizes import Sizes, UnknownSizeError
from axfuse._targets import Options, Target
from axfuse._torch_private import draws, eager, tracing
from axfuse._values import Values
from axfuse._versions import likely_versions

aten = torch.ops.aten

# Python's own bindings parse arguments several times faster than the generic entry of an operator.
_FAST_BINDINGS: dict[Any, Callable[..., Any]] = {
    aten.mm.default: torch.mm,
    aten.bmm.default: torch.bmm,
    aten.addmm.default: torch.addmm,
    aten.baddbmm.default: torch.baddbmm,
    aten.convolution.default: torch.convolution,
    aten.bernoulli.p: draws.bernoulli,
    aten.rand.default: draws.rand,
    aten.rand_like.default: draws.rand_like,
}
_TORCH_FOLDER = os.path.dirname(torch.__file__) + os.sep


@dataclasses.dataclass
class CompiledGraph:
    executable: Executable
    report: Report


def compile_graph(module: GraphModule, options: Options) -> CompiledGraph:
    target = prepare(module.graph, options)
    general = Walker(module, options, target, {}).compile()
    for version in likely_versions(module.graph):
        faster = Walker(module, options, target, version.substitutions).compile()
        general.executable.prefer(faster.executable, list(version.integers.items()))
    return general


class Walker:
    _IS_GUARDED = True
    _MAY_CALL_PYTHON = True

    def __init__(
        self,
        module: GraphModule,
        options: Options,
        target: Target,
        substitutions: Mapping[Any, Any],
        builder: type[Builder] = Builder,
    ) -> None:
        self._module = module
        self._options = options
        self._builder = builder(target.compiler, options.products)
        self._values = Values(target, self._builder, Sizes(self._builder, substitutions, self._IS_GUARDED))
        self._operators = Operators(self._builder, self._values, module.graph)
        self._environment: dict[FxNode, Any] = {}
        self._branches = Report()
        self.fallbacks: dict[int, Fallback] = {}
        """By the numbers of the externals."""

    def compile(self) -> CompiledGraph:
        executable, explanation = self._builder.compile(self.walk(), shared_recycler())
        self._branches.extend(report_of(explanation, self.fallbacks))
        return CompiledGraph(executable, self._branches)

    def walk(self) -> Any:
        """Adds every node, and returns the results as the builder takes them."""
        graph = self._module.graph
        self._add_inputs(graph.find_nodes(op="placeholder"))
        body = [node for node in graph.nodes if node.op not in ("placeholder", "output")]
        writes = _closing_writes(body)
        body = [node for node in body if node not in writes]
        # Recomputing a value later is only safe while nothing changes in place.
        store_everything = any(map(_mutates, body))
        for node in sorted(body, key=lambda node: node.op != "get_attr"):
            self._begin(node)
            try:
                self._environment[node] = self._add(node, store_everything)
            except InternalError as error:
                raise InternalError(f"{error}\nwhile lowering {node.format_node()} {_location(node)}") from None
        self._environment |= {write: self._environment[write.all_input_nodes[0]] for write in writes}
        result = self._results(self._look_up(graph.output_node().args[0]))
        self._add_writes(list(writes))
        return result

    def _results(self, values: Any) -> Any:
        return self._values.for_pytorch(values)

    def _entry_of(self, op: eager.OpOverload) -> Callable[..., Any]:
        return _FAST_BINDINGS.get(op) or eager.fastest_entry(op)

    def _begin(self, node: FxNode) -> None:
        name = name_of(node.target) if isinstance(node.target, eager.OpOverload) else node.name
        self._builder.begin(name, _location(node))

    def _look_up(self, value: Any) -> Any:
        return map_arg(value, self._environment.__getitem__)

    def _add_inputs(self, inputs: Sequence[FxNode]) -> None:
        # The program reads the integers first.
        self._values.sizes.define([node.meta.get("val") for node in inputs])
        for node in inputs:
            self._begin(node)
            self._environment[node] = self._values.receive(node.meta.get("val"), self._builder.input)

    def _add(self, node: FxNode, store_everything: bool) -> Any:
        if node.op == "get_attr":
            return self._add_attribute(node, operator.attrgetter(str(node.target))(self._module))
        args, kwargs = self._look_up(node.args), self._look_up(node.kwargs)
        if node.target is operator.getitem and isinstance(args[0], list):
            return args[0][args[1]]
        if isinstance(traced := node.meta.get("val"), torch.SymInt) and not tracing.defines_sizes(node):
            if not isinstance(node.target, eager.OpOverload) and not self._values.sizes.is_exact(traced):
                return self._call(node, node.target, args, kwargs, None, keep_opaque=True)
            with contextlib.suppress(UnknownSizeError):
                return self._values.sizes.of(traced)
        if node.target is torch.ops.higher_order.cond:
            branches = [self._compile_branch(branch) for branch in args[1:3]]
            return self._call(node, _choose_branch, (args[0], *branches, args[3]), {}, None)
        if not isinstance(node.target, eager.OpOverload):
            return self._call(node, node.target, args, kwargs, "no lowering")
        try:
            if self._MAY_CALL_PYTHON and _ties.depends_on_ties(node):
                return self._add_with_ties_redone(node, node.target, by_name(node.target, args, kwargs))
            value = self._operators.lower(node, node.target, args, kwargs)
        except NotLoweredError as refusal:
            return self._call(node, self._entry_of(node.target), args, kwargs, str(refusal))
        for result in (value if isinstance(value, list) else [value]) if store_everything else ():
            if result is not None and result.base is None:
                result.node = self._builder.materialize(result.node)
        return value

    def _add_with_ties_redone(self, node: FxNode, op: eager.OpOverload, arguments: dict[str, Any]) -> Any:
        marked = self._operators.lower(node, op, (), arguments | {"marks_ties": True}, wants_all=True)
        return self._call(node, functools.partial(_ties.redo_marked_rows, op), tuple(marked), arguments, _ties.REASON)

    def _add_attribute(self, node: FxNode, value: Any) -> Any:
        if not self._values.is_native(value) and not (isinstance(value, torch.Tensor) and value.dim() == 0):
            return value
        add = functools.partial(self._builder.external, operator.getitem, ((value,), 0), {}, aliases=True)
        return self._values.receive(value, lambda kind: add(kind)[0])

    def _compile_branch(self, branch: GraphModule) -> Executable:
        compiled = compile_graph(branch, self._options)
        self._branches.extend(compiled.report)
        return compiled.executable

    def _call(
        self, node: FxNode, function: Any, args: Any, kwargs: Any, reason: str | None, keep_opaque: bool = False
    ) -> Any:
        """Leaves a node to Python. With a reason, one that computes on tensors is reported as a fallback."""
        args, kwargs = self._values.for_pytorch(args), self._values.for_pytorch(kwargs)
        symbol_count = self._values.sizes.symbol_count
        op = node.target if isinstance(node.target, eager.OpOverload) else None
        source = node.all_input_nodes[0] if node.target is operator.getitem else node
        aliases = not isinstance(source.target, eager.OpOverload) or is_view(source.target) or _mutates(source)

        def add(kind: Any) -> Node:
            is_random = op is not None and torch.Tag.nondeterministic_seeded in op.tags
            defines = tracing.defines_sizes(source) or self._values.sizes.symbol_count > symbol_count
            ordered = defines or is_random or node.is_impure() or (not node.users and source is node)
            held, call = self._builder.external(function, args, kwargs, kind, ordered, _mutates(node), aliases)
            if reason is not None and source is node and _touches_tensors(node):
                self.fallbacks[call] = Fallback(str(node.target), reason, _location(node))
            return held

        return self._values.receive(None if keep_opaque else node.meta.get("val"), add)

    def _add_writes(self, writes: Sequence[FxNode]) -> None:
        """Every new value is computed before any input changes."""
        stores, others = [], []
        for write in writes:
            self._begin(write)
            target, source = self._look_up(write.args[:2])
            try:
                (value,) = self._operators.lower_call(
                    "copy", {"src": source}, [write.all_input_nodes[0].meta.get("val")]
                )
                stores.append((write, target.node, self._builder.materialize(value.node)))
            except NotLoweredError as refusal:
                fallback = Fallback(str(write.target), str(refusal), _location(write))
                others.append((self._values.for_pytorch((target, source)), fallback))
        for write, target, value in stores:
            self._begin(write)
            self._builder.store(target, value)
        for arguments, fallback in others:
            _, call = self._builder.external(self._entry_of(aten.copy_.default), arguments, {}, None, mutates=True)
            self.fallbacks[call] = fallback


def _closing_writes(body: Sequence[FxNode]) -> dict[FxNode, None]:
    """The writes to inputs, in order, that only views follow. A view is the same whenever it is taken."""
    writes: list[FxNode] = []
    for node in reversed(body):
        is_write = node.target is aten.copy_.default and node.all_input_nodes[0].op == "placeholder"
        if is_write and all(user.op == "output" for user in node.users):
            writes.append(node)
        elif not (isinstance(node.target, eager.OpOverload) and is_view(node.target)):
            break
    return dict.fromkeys(reversed(writes))


def _choose_branch(condition: Any, when_true: Executable, when_false: Executable, operands: Sequence[Any]) -> Any:
    return (when_true if condition else when_false)(list(operands))


def _mutates(node: FxNode) -> bool:
    """Operators on streams and events count, since work must not move across them either."""
    op = node.target
    return isinstance(op, eager.OpOverload) and (eager.schema_of(op).is_mutable or op.namespace == "streams")


def _touches_tensors(node: FxNode) -> bool:
    values = [other.meta.get("val") for other in (node, *node.all_input_nodes)]
    return any(isinstance(value, torch.Tensor | list | tuple) for value in values)


def _location(node: FxNode) -> str:
    return _innermost_user_line(node.meta.get("stack_trace") or "")


@functools.lru_cache(maxsize=1024)
def _innermost_user_line(stack: str) -> str:
    frames = re.findall(r'File "(.+)", line (\d+)', stack)
    own = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    return f"{os.path.basename(own[-1][0])}:{own[-1][1]}" if own else ""
