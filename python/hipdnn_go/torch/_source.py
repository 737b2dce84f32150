"""Writes nodes of an FX graph as the JSON that the library's package aten reads."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true
from torch.utils._sympy import functions

LARGEST_SIZE = (1 << 30) - 1
COMPARISONS = {f"aten.{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")}
INFIX = {
    sympy.Add: " + ",
    sympy.Mul: " * ",
    functions.FloorDiv: " / ",
    functions.CleanDiv: " / ",
    functions.Mod: " % ",
    functions.PythonMod: " % ",
    sympy.Mod: " % ",
}
EXTREMES = {sympy.Max: "maximum", functions.Max: "maximum", sympy.Min: "minimum", functions.Min: "minimum"}

Size: TypeAlias = int | sympy.Expr


class Refusal(Exception):
    """Says why a node cannot be written."""


def operator_name(op: Any) -> str:
    """Leaves out the overload, which the arguments' names tell apart."""
    return str(getattr(op, "overloadpacket", getattr(op, "__name__", op)))


def size_of(n: int | torch.SymInt) -> Size:
    if isinstance(n, int):
        return n
    return int(n.node.expr) if n.node.expr.is_number else n.node.expr


def evaluate(size: Size, values: Mapping[sympy.Symbol, int]) -> int:
    return size if isinstance(size, int) else int(size.xreplace({s: sympy.Integer(n) for s, n in values.items()}))


def is_item(node: Node) -> bool:
    """Whether a node takes one of the results of another."""
    return node.target is operator.getitem and isinstance(node.args[0], Node)


def result_name(node: Node) -> str:
    """Names the tensor that a node gives."""
    if is_item(node):
        return f"{node.all_input_nodes[0].name}.{node.args[1]}"
    return node.name


def arguments(node: Node) -> dict[str, Any]:
    """Gives every argument of a node's schema, by name."""
    schema: Any = node.target._schema.arguments
    named = {a.name: a.default_value for a in schema if a.has_default_value()}
    return named | dict(zip((a.name for a in schema), node.args, strict=False)) | dict(node.kwargs)


class Source:
    """A graph that is being written. Its nodes all run on one device."""

    def __init__(self, device: torch.device, symbols: Mapping[sympy.Symbol, torch.SymInt]) -> None:
        self.device, self.available = device, symbols
        self.symbols: dict[sympy.Symbol, None] = {}  # those that are used, in order
        self.tensors: dict[str, dict[str, Any]] = {}
        self.nodes: list[dict[str, Any]] = []

    def fields(self, values: Iterable[int]) -> dict[str, Any]:
        """Takes a value for each symbol that is used."""
        sizes = []
        for symbol, value in zip(self.symbols, values, strict=True):
            bounds = self.available[symbol].node.shape_env.var_to_range[symbol]
            least, most = int(max(bounds.lower, 0)), int(min(bounds.upper, LARGEST_SIZE))
            if not least <= value <= most:  # so that it is compiled for this value alone
                least = most = value
            sizes.append({"name": symbol.name, "value": value, "min": least, "max": most})
        return {"name": "torch", "sizes": sizes, "tensors": self.tensors, "nodes": self.nodes}

    def add(self, node: Node) -> None:
        written = {
            "name": node.name,
            "operator": operator_name(node.target),
            "arguments": {name: self.argument(a) for name, a in arguments(node).items()},
            "results": self.results(node),
        }
        if written["operator"] in COMPARISONS:
            operands = [a.meta["val"] if isinstance(a, Node) else a for a in node.args[:2]]
            common = torch.result_type(*(0 if isinstance(a, torch.SymInt) else a for a in operands))
            written["operand_type"] = str(common).removeprefix("torch.")
        self.nodes.append(written)

    def results(self, node: Node) -> list[str]:
        """Leaves out those beyond the first that nothing reads, unless they are the parts of a split."""
        value, is_view = node.meta.get("val"), getattr(node.target, "is_view", False)
        if isinstance(value, (list, tuple)):
            used = {0} | {user.args[1] for user in node.users if is_item(user)}
            named = {f"{node.name}.{i}": t if is_view or i in used else None for i, t in enumerate(value)}
        else:
            named = {node.name: value}
        for t in named.values():
            if t is None and value is not None:
                continue
            if not isinstance(t, torch.Tensor):
                raise Refusal("its result is no tensor")
            if t.device != self.device:
                raise Refusal(f"it runs on {t.device}, and the graph on {self.device}")
        names = [name if t is None else self.tensor(name, t) for name, t in named.items()]
        if not is_view and shows_memory_around(node):
            raise Refusal("its result lies within a larger tensor, which as_strided or the caller can see")
        return [name if named[name] is not None else "" for name in names]

    def tensor(self, name: str, t: torch.Tensor) -> str:
        if t.layout != torch.strided or t.is_nested or t.is_neg() or t.is_conj():
            raise Refusal("a tensor is sparse, nested, or lazily negated")
        by_value = t.device != self.device
        if by_value and (t.dim() > 0 or t.device.type != "cpu"):
            raise Refusal(f"it reads a tensor on {t.device}, and the graph runs on {self.device}")
        if name not in self.tensors:
            self.tensors[name] = {
                "type": str(t.dtype).removeprefix("torch."),
                "dims": [self.text(size_of(n)) for n in t.shape],
                "strides": [self.text(size_of(n)) for n in t.stride()],
                "by_value": by_value,
            }
        return name

    def argument(self, a: Any) -> dict[str, Any] | None:
        if isinstance(a, Node) and isinstance(a.meta.get("val"), torch.Tensor):
            return {"tensor": self.tensor(result_name(a), a.meta["val"])}
        if isinstance(a, Node):
            a = a.meta.get("val", a)
        if a is None:
            return None
        if isinstance(a, (list, tuple)):
            return {"list": [self.argument(item) for item in a]}
        if isinstance(a, (int, torch.SymInt)):
            return {"integer": self.text(size_of(a))}
        if isinstance(a, float):
            return {"real": repr(a)}
        if isinstance(a, (str, torch.dtype, torch.device, torch.layout, torch.memory_format)):
            return {"text": str(a)}
        raise Refusal(f"an argument is a {type(a).__name__}")

    def text(self, size: Size) -> str:
        """Spells a size as the library reads them."""
        if isinstance(size, int) or size.is_Integer:
            return str(int(size))
        if size in self.available:
            self.symbols[size] = None
            return str(size)
        if size.is_Symbol:
            raise Refusal("a size depends on the data")
        if type(size) in INFIX:
            return "(" + INFIX[type(size)].join(self.text(part) for part in size.args) + ")"
        if type(size) in EXTREMES:
            parts = (self.text(part) for part in size.args)
            return functools.reduce(lambda a, b: f"{EXTREMES[type(size)]}({a}, {b})", parts)
        if size.is_Pow and size.exp.is_Integer and size.exp > 0:
            return "(" + " * ".join([self.text(size.base)] * int(size.exp)) + ")"
        raise Refusal(f"a size is computed by {type(size).__name__}")


def tensors_of(node: Node) -> list[torch.Tensor]:
    value = node.meta.get("val")
    return [t for t in (value if isinstance(value, (list, tuple)) else [value]) if isinstance(t, torch.Tensor)]


def shows_memory_around(node: Node) -> bool:
    """PyTorch keeps the gaps and the offset of a view that it copies into. We write only the elements."""
    pending, seen = [node], {node}
    while pending:
        holder = pending.pop()
        is_view = is_item(holder) or getattr(holder.target, "is_view", False)
        if not is_view and all(t.layout == torch.strided and is_plain(t) for t in tensors_of(holder)):
            continue
        if any(user.op == "output" or "as_strided" in str(user.target) for user in holder.users):
            return True
        pending += set(holder.users) - seen
        seen.update(holder.users)
    return False


def is_plain(t: torch.Tensor) -> bool:
    """Whether a tensor fills its memory from the start. Telling must add no guard, since the graph has been traced."""
    if not statically_known_true(t.storage_offset() == 0):
        return False
    if has_free_unbacked_symbols(t):
        return False
    sizes, strides = ([hint(n) for n in numbers] for numbers in (t.shape, t.stride()))
    return bool(torch.ops.aten.is_non_overlapping_and_dense(torch.empty_strided(sizes, strides, device="meta")))


def hint(n: int | torch.SymInt) -> int:
    """Gives the value that a size had when the graph was traced."""
    return n if isinstance(n, int) else int(n.node.hint)
