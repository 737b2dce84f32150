"""Checks that a caller's tensor is what an input or an output needs."""

from __future__ import annotations

import copy
import ctypes
import math
import struct
from collections.abc import Iterator
from itertools import islice
from typing import Any

from . import _dlpack

TYPES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "bool": "bool",
    "i8": "int8",
    "u8": "uint8",
    "i32": "int32",
    "i64": "int64",
    "f8e8m0": "float8_e8m0fnu",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e5m2fnuz": "float8_e5m2fnuz",
}
TORCH_TYPES = {f"torch.{theirs}": ours for ours, theirs in TYPES.items()}
ITEM_BYTES = dict.fromkeys(TYPES, 1) | {"f16": 2, "bf16": 2, "f32": 4, "i32": 4, "f64": 8, "i64": 8}
SCALARS = {"f16": "e", "f32": "f", "f64": "d", "i8": "b", "u8": "B", "i32": "i", "i64": "q", "bool": "?"}


class Port:
    """An input or an output."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self.uid: int = fields["uid"]
        self.name: str = fields["name"]
        self.type: str = fields["type"]
        self.dims: tuple[int, ...] = tuple(fields["dims"])
        self.strides: tuple[int, ...] = tuple(fields["strides"])
        self.bytes: int = fields["bytes"]
        self.output: bool = fields["output"]
        self.by_value: bool = fields["by_value"]
        self.optional: bool = fields["optional"]
        self.ragged: bool = fields.get("ragged", False)
        self.partial: bool = fields.get("partial", False)
        self.seen: object = None  # the traits of the last PyTorch tensor that fitted

    def resized(self, numbers: Iterator[int]) -> Port:
        """Returns the port at other run-time sizes, taking its bytes, dims and strides from some numbers."""
        port = copy.copy(self)
        port.bytes, port.seen = next(numbers), None
        port.dims = tuple(islice(numbers, len(self.dims)))
        port.strides = tuple(islice(numbers, len(self.dims)))
        return port

    def check_ragged(self, view: _dlpack.View, device: str) -> int:
        """Returns the size of a ragged tensor's buffer, which has the graph's dims or is any contiguous array."""
        packed = tuple(math.prod(view.dims[axis + 1 :]) for axis in range(len(view.dims)))
        strides = view.strides or packed
        contiguous = all(n == 1 or a == b for n, a, b in zip(view.dims, strides, packed, strict=True))
        if view.dims == self.dims or not contiguous or (view.type, view.device) != (self.type, device):
            self.check(view, device)
        self.check_writable(view)
        last = sum((n - 1) * stride for n, stride in zip(view.dims, strides, strict=True))
        return (last + 1) * ITEM_BYTES[self.type] if all(view.dims) else 0

    def check_writable(self, view: _dlpack.View) -> None:
        if self.output and not view.writable:
            raise ValueError(f"{self.name!r} is an output, but is read-only, or its library hands out only a copy")

    def check(self, view: _dlpack.View, device: str) -> None:
        if self.type not in TYPES:  # it is packed, and comes as bytes
            dims, strides, kind = (self.bytes,), (1,), "u8"
        else:
            dims, strides, kind = self.dims, self.strides, self.type  # type: ignore[assignment]
        given = view.strides or tuple(math.prod(view.dims[axis + 1 :]) for axis in range(len(view.dims)))
        if (view.type, view.dims, view.device) != (kind, dims, device):
            raise ValueError(
                f"{self.name!r} must be {kind}{dims} on {device}, not {view.type}{view.dims} on {view.device}"
            )
        if all(dims) and any(n > 1 and a != b for n, a, b in zip(dims, strides, given, strict=True)):
            raise ValueError(f"{self.name!r} must have the strides {strides}, not {given}")
        self.check_writable(view)

    def scalar(self, value: float) -> ctypes.Array[ctypes.c_char]:
        if self.type not in SCALARS:
            raise TypeError(f"{self.name!r} is a scalar of type {self.type}, which cannot be passed from Python")
        return ctypes.create_string_buffer(struct.pack(SCALARS[self.type], value))
