"""Finds a call's run-time sizes, and the shapes that follow from them."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _library as lib
from ._port import Port


class Shapes(NamedTuple):
    """What a program needs at some sizes."""

    ports: list[Port]
    workspace_bytes: int
    sizes: bytes  # as the library takes them


def sizes_of(dims: list[dict[str, Any]], tensors: Mapping[str, Any]) -> tuple[int, ...]:
    """Reads each size from the inputs that have it as a dim, which must agree."""
    sizes = []
    for dim in dims:
        seen = [(place["tensor"], place["axis"]) for place in dim["shown_by"]]
        lengths = [length_of(tensors, name, axis) for name, axis in seen]
        if len(set(lengths)) > 1:
            places = ", ".join(f"{n} on axis {axis} of {name!r}" for n, (name, axis) in zip(lengths, seen, strict=True))
            raise ValueError(f"{dim['name']}, which runs over {dim['min']}..{dim['max']}, is {places}")
        sizes.append(lengths[0])
    return tuple(sizes)


def length_of(tensors: Mapping[str, Any], name: str, axis: int) -> int:
    if tensors.get(name) is None:
        raise TypeError(f"the input {name!r} is missing")
    shape = getattr(tensors[name], "shape", ())
    if axis >= len(shape):
        raise ValueError(f"{name!r} must have an axis {axis} to give a size, but its shape is {tuple(shape)}")
    return int(shape[axis])


def shapes_at(plan: lib.Descriptor, ports: list[Port], sizes: tuple[int, ...]) -> Shapes:
    """Asks the library, which also checks the ranges."""
    packed = struct.pack(f"{len(sizes)}q", *sizes)
    room = (ctypes.c_int64 * (1 + sum(1 + 2 * len(port.dims) for port in ports)))()
    lib.check(lib.c.hipdnnGetShapes_go(plan.pointer, packed, len(sizes), room, len(room)))
    numbers = iter(room)
    workspace_bytes = next(numbers)
    return Shapes([port.resized(numbers) for port in ports], workspace_bytes, packed)
