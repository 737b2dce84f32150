"""Cuts an FX graph into regions that the library compiles, and the nodes between them, which run in PyTorch.

Nodes keep their order, so a region is a run of neighbours. Views and arithmetic on sizes belong to no run: a region
repeats the views that it reads, and whatever else needs one gets PyTorch's own, which shares memory as it should.
"""

from __future__ import annotations

import functools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node

from .. import _library as lib
from . import _report
from ._region import Options, Region, compile_together
from ._release import find_cut
from ._source import Refusal, Size, Source, evaluate, hint, is_item, operator_name, size_of, tensors_of

aten = torch.ops.aten


def partition(
    module: GraphModule, options: Options, may_fall_back: bool = True, is_backward: bool = False
) -> GraphModule:
    return Partitioner(module, options, may_fall_back).rewritten(is_backward)


def device_of(graph: Graph) -> torch.device:
    """Gives the GPU that most tensors lie on, or else the CPU."""
    gpus = Counter(t.device for node in graph.nodes for t in tensors_of(node) if t.device.type == "cuda")
    return gpus.most_common(1)[0][0] if gpus else torch.device("cpu")


def symbol_sources(graph: Graph) -> Iterator[tuple[Any, Node, Any, tuple[int, ...]]]:
    """Lists the sizes that a graph is given, each with its input, and the operator and arguments that read it there."""
    for node in graph.find_nodes(op="placeholder"):
        value = node.meta.get("val")
        if isinstance(value, torch.SymInt):
            yield value, node, None, ()
        elif isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_nested:
            for axis in range(value.dim()):
                yield value.shape[axis], node, aten.sym_size.int, (axis,)
                yield value.stride(axis), node, aten.sym_stride.int, (axis,)


class Partitioner:
    def __init__(self, module: GraphModule, options: Options, may_fall_back: bool) -> None:
        self.module, self.options, self.may_fall_back = module, options, may_fall_back
        self.nodes = list(module.graph.nodes)
        self.device = device_of(module.graph)
        self.symbols: dict[sympy.Symbol, torch.SymInt] = {}
        self.sources: dict[sympy.Symbol, tuple[Node, Any, tuple[int, ...]]] = {}
        for size, node, reader, arguments in symbol_sources(module.graph):
            symbol = size_of(size)
            if isinstance(symbol, sympy.Symbol) and symbol not in self.symbols and size.node.has_hint():
                self.symbols[symbol], self.sources[symbol] = size, (node, reader, arguments)
        self.lowered = self.survey()
        self.graph = Graph()
        self.copies: dict[Node, Node] = {}
        self.uncompiled: list[Region] = []  # of those whose sizes are fixed

    def survey(self) -> set[Node]:
        """Returns the nodes that the library takes, and reports the others."""
        source, reasons = Source(self.device, self.symbols), {}
        operators = [n for n in self.nodes if n.op == "call_function" and tensors_of(n) and not is_item(n)]
        for node in operators:
            try:
                if not isinstance(node.target, torch._ops.OpOverload):
                    raise Refusal("it is no ATen operator")
                if node.target._schema.is_mutable and node.target is not aten.copy_.default:
                    raise Refusal("it changes a tensor in place")
                source.add(node)
            except Refusal as refusal:
                reasons[node.name] = str(refusal)
        reasons |= lib.survey_aten(source.fields(hint(self.symbols[s]) for s in source.symbols))["refusals"]
        outside = [n for n in self.nodes if n.op in ("placeholder", "get_attr") or n.name in reasons]
        for node in operators:
            if node.target is aten.copy_.default and not can_replace(node, outside):
                reasons.setdefault(node.name, "other tensors share the memory that it changes")
        refused = [(operator_name(n.target), reasons[n.name]) for n in operators if n.name in reasons]
        if refused and not self.may_fall_back:
            raise NotImplementedError(": ".join(refused[0]))
        _report.record(len(operators) - len(refused), refused)
        lowered = {n for n in operators if n.name not in reasons}
        return lowered | {n for n in self.nodes if is_item(n) and n.args[0] in lowered}

    def is_view(self, node: Node) -> bool:
        maker: Any = node.args[0] if is_item(node) else node
        return node in self.lowered and maker.target.is_view

    def is_size(self, node: Node) -> bool:
        """Whether a node gives a number that follows from the symbols alone."""
        value = node.meta.get("val")
        is_computed = node.op == "call_function" and isinstance(value, torch.SymInt)
        return is_computed and value.node.expr.free_symbols <= self.symbols.keys() and not node.is_impure()

    def bases(self, node: Node) -> Iterator[Node]:
        """Lists what a node reads, looking through views. It gets its sizes from the symbols."""
        for read in node.all_input_nodes:
            if self.is_view(read):
                yield from self.bases(read)
            elif not self.is_size(read):
                yield read

    def rewritten(self, is_backward: bool) -> GraphModule:
        cut = None
        if is_backward:
            cut = find_cut([n for n in self.nodes if n in self.lowered and not self.is_view(n)], self.bases)
        steps: list[Node | list[Node]] = []
        runs: dict[Node, list[Node]] = {}
        for node in self.nodes:
            if self.is_view(node) or self.is_size(node):
                continue
            if node.op == "get_attr":  # which is added when it is needed, so that it ends no run
                continue
            if node not in self.lowered:
                steps.append(node)
                continue
            if node is cut or not (is_item(node) or (steps and isinstance(steps[-1], list))):
                steps.append([])
            run: Any = runs[node.all_input_nodes[0]] if is_item(node) else steps[-1]
            run.append(node)
            runs[node] = run
        exported = {n for n in runs if n.target is aten.copy_.default}
        for step in steps:
            for reader in step if isinstance(step, list) else [step]:
                exported.update(n for n in self.bases(reader) if n in runs and runs[n] is not step)
        for step in steps:
            if isinstance(step, list):
                self.add_region(step, [n for n in step if n in exported])
            else:
                self.copied(step)
        return GraphModule(self.module, self.graph)

    def copied(self, node: Node) -> Node:
        """Returns a node of the new graph. It adds a view or a size when that is first needed."""
        if node not in self.copies and self.is_size(node):
            size = size_of(node.meta["val"])
            symbols = sorted(getattr(size, "free_symbols", ()), key=str)
            self.copies[node] = self.graph.call_function(evaluator(size, symbols), self.values(symbols))
        elif node not in self.copies:
            self.copies[node] = self.graph.node_copy(node, self.copied)
        return self.copies[node]

    def values(self, symbols: Iterable[sympy.Symbol]) -> tuple[Node, ...]:
        values = []
        for node, reader, arguments in (self.sources[s] for s in symbols):
            given = self.copied(node)
            values.append(self.graph.call_function(reader, (given, *arguments)) if reader else given)
        return tuple(values)

    def add_region(self, run: list[Node], outputs: list[Node]) -> None:
        if not outputs:
            return
        inside: dict[Node, None] = {}
        inputs: dict[Node, None] = {}

        def include(node: Node) -> None:
            for read in node.all_input_nodes:
                if read in inside or not isinstance(read.meta.get("val"), (torch.Tensor, list, tuple)):
                    continue
                if self.is_view(read):
                    include(read)
                else:
                    inputs[read] = None
            inside[node] = None

        for node in run:
            include(node)
        source = Source(self.device, self.symbols)
        for node in inside:
            if not is_item(node):
                source.add(node)
        region = Region(source, list(inside), list(inputs), outputs, self.options, self.may_fall_back)

        uncompiled = self.uncompiled
        if not source.symbols:
            uncompiled.append(region)

        def hipdnn_region(sizes: tuple[int, ...], tensors: tuple[torch.Tensor, ...]) -> list[torch.Tensor]:
            if len(uncompiled) > 1:
                compile_together(uncompiled)
            return region(sizes, tensors)

        arguments = (self.values(source.symbols), tuple(self.copied(n) for n in inputs))
        results = self.graph.call_function(hipdnn_region, arguments)
        for i, node in enumerate(outputs):
            self.copies[node] = self.graph.call_function(operator.getitem, (results, i))


def evaluator(size: Size, symbols: list[sympy.Symbol]) -> Callable[..., int]:
    @functools.lru_cache
    def cached(*values: int) -> int:
        return evaluate(size, dict(zip(symbols, values, strict=True)))

    def hipdnn_size(*values: int) -> int:
        return cached(*values)

    return hipdnn_size


def can_replace(copy: Node, outside: list[Node]) -> bool:
    """Whether a region can write a node's result over an input of the graph."""
    target = copy.all_input_nodes[0]
    memory = target.meta["val"].untyped_storage()._cdata
    others = (t for n in outside if n is not target for t in tensors_of(n) if t.layout == torch.strided)
    is_shared = any(t.untyped_storage()._cdata == memory for t in others)
    return target.op == "placeholder" and not is_shared and all(user.op == "output" for user in copy.users)
