"""Builds graphs in hipDNN's JSON form. The library infers the shapes of results, and checks everything."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from . import _library as lib

ALIASES = {"float16": "half", "float32": "float", "float64": "double", "bool": "boolean"}
ATTENTIONS = ("SdpaAttributes", "SdpaBackwardAttributes")

Size = int | str


def spell(sizes: Sequence[Size]) -> list[Size]:
    return [n if isinstance(n, str) else int(n) for n in sizes]


def type_name(dtype: object) -> str:
    """Takes hipDNN's names, and the types of NumPy and PyTorch."""
    name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
    return ALIASES.get(name, name)


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph."""

    graph: Graph
    uid: int

    @property
    def shape(self) -> tuple[Size, ...]:
        """A dim that depends on run-time sizes is a text. If the graph is invalid so far, this raises its error."""
        return self.graph._shape(self)

    def __add__(self, other: Tensor | float) -> Tensor:
        return self.graph.pointwise("add", self, other)

    def __sub__(self, other: Tensor | float) -> Tensor:
        return self.graph.pointwise("sub", self, other)

    def __mul__(self, other: Tensor | float) -> Tensor:
        return self.graph.pointwise("mul", self, other)

    def __truediv__(self, other: Tensor | float) -> Tensor:
        return self.graph.pointwise("div", self, other)

    def __rsub__(self, other: float) -> Tensor:
        return self.graph.pointwise("sub", other, self)

    def __rtruediv__(self, other: float) -> Tensor:
        return self.graph.pointwise("div", other, self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return self.graph.op("Matmul", "c", a=self, b=other)[0]

    __radd__, __rmul__ = __add__, __mul__


class Graph:
    """Inputs and outputs have the graph's type unless they are given another. Arithmetic is in float."""

    def __init__(self, name: str = "graph", dtype: object = "float") -> None:
        self._head = {"name": name, "io_data_type": type_name(dtype)}
        self._dims: list[dict[str, Any]] = []
        self._tensors: list[dict[str, Any]] = []
        self._nodes: list[dict[str, Any]] = []

    def _tensor(self, **fields: Any) -> Tensor:
        self._tensors.append({"uid": len(self._tensors) + 1} | fields)
        return Tensor(self, len(self._tensors))

    def _uid(self, t: Tensor) -> int:
        if t.graph is not self:
            raise ValueError("the tensor belongs to another graph")
        return t.uid

    def _shape(self, t: Tensor) -> tuple[Size, ...]:
        fields = self._tensors[t.uid - 1]
        if "dims" in fields:
            return tuple(fields["dims"])
        probe = {"uid": t.uid, "name": "", "virtual": False}
        graph = json.loads(self.json()) | {"tensors": [probe if other is fields else other for other in self._tensors]}
        listing = lib.describe(lib.on_device(lib.read_graph(json.dumps(graph).encode()), "host"))
        port = next(port for port in listing["tensors"] if port["uid"] == t.uid)
        return tuple(int(n) if str(n).isdigit() else n for n in port.get("shape", port["dims"]))

    def dim(self, name: str, least: int, most: int, multiple: int = 1, typical: Sequence[int] = ()) -> str:
        """Declares a size that each call's inputs give. Use it among dims, or in a text such as "past + seq"."""
        self._dims.append({"name": name, "min": least, "max": most, "multiple": multiple, "typical": list(typical)})
        return name

    def input(self, name: str, dims: Sequence[Size], dtype: object = None, strides: Sequence[Size] = ()) -> Tensor:
        """Strides count elements, and are row-major if they are left out."""
        return self.output(name, self._tensor(dims=spell(dims)), dtype, strides)

    def output(self, name: str, t: Tensor, dtype: object = None, strides: Sequence[Size] = ()) -> Tensor:
        fields = self._tensors[self._uid(t) - 1]
        if "name" in fields:
            raise ValueError(f"the tensor is already named {fields['name']!r}")
        fields |= {"name": name, "virtual": False, "strides": spell(strides)}
        if dtype is not None:
            fields["data_type"] = type_name(dtype)
        return t

    def parameter(self, name: str, dtype: object = "float") -> Tensor:
        """A scalar that each call passes as a number."""
        return self.output(name, self._tensor(dims=[1], is_runtime_pass_by_value=True), dtype)

    def constant(self, value: float) -> Tensor:
        return self._tensor(dims=[1], data_type="float", value_type="Float32Value", value=value)

    def op(self, kind: str, *results: str, **fields: Any) -> list[Tensor]:
        """Adds any of hipDNN's nodes, by the names in its schema: `op("Matmul", "c", a=x, b=w)`.

        Attention without a scale takes 1/sqrt(D).
        """
        made = [self._tensor(virtual=True) for _ in results]
        is_whole_name = "Attributes" in kind or kind.startswith("ext.")
        node: dict[str, Any] = {"type": kind if is_whole_name else f"{kind}Attributes"}
        for key, value in (fields | dict(zip(results, made, strict=True))).items():
            node |= {f"{key}_tensor_uid": self._uid(value)} if isinstance(value, Tensor) else {key: value}
        if node["type"] in ATTENTIONS and node.get("scale_tensor_uid") is None and node.get("attn_scale_value") is None:
            q = fields.get("q")
            dims = self._tensors[self._uid(q) - 1].get("dims") if isinstance(q, Tensor) else None
            known = dims and isinstance(dims[-1], int) and dims[-1] > 0
            node["attn_scale_value"] = dims[-1] ** -0.5 if dims and known else "ext.rsqrt"
        self._nodes.append(node)
        return made

    def pointwise(self, operation: str, *args: Tensor | float, **fields: Any) -> Tensor:
        """The operation is one of hipDNN's, such as "gelu_fwd"."""
        inputs = {f"in_{i}": a if isinstance(a, Tensor) else self.constant(a) for i, a in enumerate(args)}
        return self.op("Pointwise", "out_0", operation=operation, **inputs, **fields)[0]

    def conv(self, x: Tensor, w: Tensor, padding: Sequence[int] = (), stride: Sequence[int] = ()) -> Tensor:
        pads = {"pre_padding": list(padding), "post_padding": list(padding)}
        return self.op("ConvolutionFwd", "y", x=x, w=w, stride=list(stride), **pads)[0]

    def layer_norm(self, x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
        return self.op("Layernorm", "y", x=x, scale=scale, bias=bias, epsilon=self.constant(epsilon))[0]

    def attention(self, q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
        return self.op("Sdpa", "o", q=q, k=k, v=v, attn_scale_value=scale, causal_mask=causal)[0]

    def json(self) -> str:
        types = {"compute_data_type": "float", "intermediate_data_type": "float"}
        dims = {"ext.dims": self._dims} if self._dims else {}
        return json.dumps(self._head | types | dims | {"tensors": self._tensors, "nodes": self._nodes})
