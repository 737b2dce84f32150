"""Compiles a region of an FX graph for the sizes that it is called with, and calls it."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import torch
from torch.fx import Node
from torch.fx.node import map_arg

from .. import _library as lib
from .._compile import build
from .._device import device_name
from .._program import NOWHERE, REMEMBERED_SIZES, Program
from . import _report
from ._source import Size, Source, evaluate, is_item, operator_name, result_name, size_of

# The ports that the library may add.
SEED, VALID = "hipdnn.seed", "hipdnn.valid"
FORKED = "the process was forked after the library was loaded"
ALIGNMENT = 16
MOST_PROGRAMS = 64  # of one region, whose operators allow no range of sizes


class Options(NamedTuple):
    engine: str | None = None
    knobs: Mapping[str, object] | None = None
    device: str | None = None
    graphs: str | os.PathLike[str] | None = None


class Mistraced(Exception):
    """A few of PyTorch's operators give another shape or type than they do while it traces."""


class Layout(NamedTuple):
    shape: tuple[Any, ...]
    strides: tuple[Any, ...]
    dtype: torch.dtype
    device: torch.device

    @staticmethod
    def of(node: Node) -> Layout:
        t = node.meta["val"]
        return Layout(tuple(map(size_of, t.shape)), tuple(map(size_of, t.stride())), t.dtype, t.device)

    def empty(self) -> torch.Tensor:
        return torch.empty_strided(self.shape, self.strides, dtype=self.dtype, device=self.device)

    def holding(self, t: torch.Tensor) -> torch.Tensor:
        """Returns t if a kernel can read it as this layout, and otherwise a copy."""
        if (t.shape, t.stride(), t.dtype, t.device) == self and t.data_ptr() % ALIGNMENT == 0:
            return t
        if (t.shape, t.dtype, t.device) != (self.shape, self.dtype, self.device):
            raise Mistraced(f"PyTorch traced {self.dtype}{self.shape}, but gives {t.dtype}{tuple(t.shape)}")
        if t.numel() == 0:
            return t
        if any(n > 1 and a != b for n, a, b in zip(self.shape, self.strides, t.stride(), strict=True)):
            return self.empty().copy_(t)
        if t.data_ptr() % ALIGNMENT == 0:
            return t
        span = sum((n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)) + 1
        return t.as_strided([span], [1]).clone().as_strided(self.shape, self.strides)


class Compiled(NamedTuple):
    """A program, with the values that it takes for each of the region's symbols."""

    program: Program
    ranges: list[range]


class Call(NamedTuple):
    """What a region needs at some sizes."""

    program: Program
    inputs: list[Layout]
    outputs: list[Layout]
    places: list[int]  # of each port, among the inputs, the outputs and the added ports
    words: list[int]  # the uid of each port, and room for its address
    shapes: Any


class Region:
    def __init__(
        self,
        source: Source,
        nodes: list[Node],
        inputs: list[Node],
        outputs: list[Node],
        options: Options,
        may_fall_back: bool,
    ) -> None:
        self.source, self.options, self.may_fall_back = source, options, may_fall_back
        self.nodes, self.inputs, self.outputs = nodes, inputs, outputs
        self.layouts = [Layout.of(n) for n in inputs + outputs]
        # The position of the input that each output is written over, if any.
        self.replaced = [inputs.index(n.all_input_nodes[0]) if is_update(n) else None for n in outputs]
        self.compiled: list[Compiled] = []
        self.has_fallen_back = False
        self.lock = threading.Lock()
        self.call_at = functools.lru_cache(REMEMBERED_SIZES)(self.prepare)

    def __call__(self, sizes: tuple[int, ...], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        if lib.is_forked():
            self.fall_back(FORKED)
            return self.in_pytorch(sizes, tensors)
        call = self.call_at(sizes)
        if call is None:
            return self.in_pytorch(sizes, tensors)
        try:
            inputs = [want.holding(t) for t, want in zip(tensors, call.inputs, strict=True)]
        except Mistraced as difference:
            self.fall_back(str(difference))
            return self.in_pytorch(sizes, tensors)
        outputs = [
            want.empty() if i is None else inputs[i] for want, i in zip(call.outputs, self.replaced, strict=True)
        ]
        device, names = self.source.device, call.program.names
        seed = torch.empty(1, dtype=torch.int64, device=device).random_() if SEED in names else None
        valid = torch.empty(1, dtype=torch.bool, device=device) if VALID in names else None
        addresses = [(t is not None and t.data_ptr()) or NOWHERE for t in (*inputs, *outputs, seed, valid, None)]
        words = call.words.copy()
        words[1::2] = [addresses[place] for place in call.places]
        call.program.execute(call.shapes, words)
        if valid is not None:
            torch._assert_async(valid, "an index is out of range")
        for position, i in enumerate(self.replaced):
            if i is not None and inputs[i] is not tensors[i]:
                outputs[position] = tensors[i].copy_(inputs[i])
        return outputs

    def prepare(self, sizes: tuple[int, ...]) -> Call | None:
        """Returns None if the region must run in PyTorch."""
        values = dict(zip(self.source.symbols, sizes, strict=True))

        @functools.cache
        def at(sizes: tuple[Size, ...]) -> tuple[int, ...]:
            return tuple(evaluate(size, values) for size in sizes)

        layouts = [t._replace(shape=at(t.shape), strides=at(t.strides)) for t in self.layouts]
        inputs, outputs = layouts[: len(self.inputs)], layouts[len(self.inputs) :]
        if all(0 in t.shape for t in outputs) and self.may_fall_back:
            return None
        with self.lock:
            program = self.program_for(sizes)
        if program is None:
            return None
        by_name = {str(symbol): value for symbol, value in values.items()}
        shapes = program.shapes_at(tuple(by_name[dim["name"]] for dim in program.dims))
        names = [result_name(n) for n in self.inputs + self.outputs] + [SEED, VALID]
        positions = {name: i for i, name in enumerate(names)}
        places = [positions.get(port.name, len(names)) for port in shapes.ports]  # the rest only carry sizes
        return Call(program, inputs, outputs, places, [w for port in shapes.ports for w in (port.uid, 0)], shapes)

    def program_for(self, sizes: tuple[int, ...]) -> Program | None:
        for program, ranges in self.compiled:
            if all(size in allowed for size, allowed in zip(sizes, ranges, strict=True)):
                return program
        if len(self.compiled) == MOST_PROGRAMS:
            return self.fall_back(f"its operators allow no range of sizes, and {MOST_PROGRAMS} have been compiled")
        outputs = [
            {"tensor": result_name(n), "replaces": "" if i is None else result_name(self.inputs[i])}
            for n, i in zip(self.outputs, self.replaced, strict=True)
        ]
        try:
            graph = lib.read_aten(self.source.fields(sizes) | {"outputs": outputs})
        except lib.Error as refusal:
            return self.fall_back(str(refusal))
        if self.options.graphs:
            lib.save_graph(graph, self.options.graphs)
        device = self.source.device
        name = self.options.device if device.type == "cpu" and self.options.device else device_name(device)
        program = build(graph, name, self.options.engine, self.options.knobs)
        if (program.gpu < 0) != (device.type == "cpu"):
            raise ValueError(f"the tensors are on {device}, which the device {name!r} cannot read")
        ranged = {d["name"]: range(d["min"], d["max"] + 1, d["multiple"]) for d in program.dims}
        ranges = [ranged.get(str(s), range(n, n + 1)) for s, n in zip(self.source.symbols, sizes, strict=True)]
        self.compiled.append(Compiled(program, ranges))
        return program

    def fall_back(self, reason: str) -> Program | None:
        if not self.may_fall_back:
            raise NotImplementedError(reason)
        if not self.has_fallen_back:
            self.has_fallen_back = True
            operators = [operator_name(n.target) for n in self.nodes if not is_item(n)]
            _report.record(-len(operators), [(name, f"in its region, {reason}") for name in operators])
        return None

    def in_pytorch(self, sizes: tuple[int, ...], tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        values = dict(zip(self.source.symbols, sizes, strict=True))
        known: dict[Node, Any] = dict(zip(self.inputs, tensors, strict=True))

        def read(node: Node) -> Any:
            if node in known:
                return known[node]
            value = node.meta["val"]
            return evaluate(size_of(value), values) if isinstance(value, torch.SymInt) else value

        for node in self.nodes:
            call: Any = node.target
            known[node] = call(*map_arg(node.args, read), **map_arg(node.kwargs, read))
        return [known[n] for n in self.outputs]


def compile_together(regions: list[Region]) -> None:
    """Empties a list of regions with fixed sizes. In turn, each would wait for its own slowest kernel."""
    taken, regions[:] = regions[:], []
    if not lib.is_forked():
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(lambda region: region.call_at(()), taken))


def is_update(node: Node) -> bool:
    return node.target is torch.ops.aten.copy_.default
