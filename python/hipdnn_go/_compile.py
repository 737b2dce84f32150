"""Turns graphs, ONNX models and plan files into programs."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _library as lib
from ._device import device_name
from ._graph import Graph
from ._program import Program

Source = Graph | bytes | str | os.PathLike[str]
Dims = Mapping[str, int | range]

HEAD_BYTES = 8
PLAN_IDENTIFIER = b"HDNP"  # which follows the offset of the root


def head_of(source: bytes | str | os.PathLike[str]) -> bytes:
    if isinstance(source, bytes):
        return source[:HEAD_BYTES]
    with open(source, "rb") as file:
        return file.read(HEAD_BYTES)


def bytes_of(source: bytes | str | os.PathLike[str]) -> bytes:
    return source if isinstance(source, bytes) else Path(source).read_bytes()


def is_plan(source: Source) -> bool:
    return not isinstance(source, Graph) and head_of(source)[4:] == PLAN_IDENTIFIER


def read(source: Source, dims: Dims | None = None, precision: str = "float") -> lib.Descriptor:
    """Returns a graph that is not finalized."""
    if isinstance(source, Graph):
        source = source.json().encode()
    if is_plan(source):
        raise ValueError("a plan is compiled already, so it has no engines to choose from")
    if lib.is_model(head_of(source)):
        return lib.read_model(source, model_options(dims or {}, precision))
    if dims or precision != "float":
        raise ValueError("dims and precision are for ONNX models")
    return lib.read_graph(bytes_of(source))


def model_options(dims: Dims, precision: str) -> dict[str, Any]:
    ranges = []
    for name, sizes in dims.items():
        if isinstance(sizes, range):
            if not sizes or sizes.step < 1 or sizes.start % sizes.step:
                raise ValueError(f"{name!r} is {sizes}, but must ascend from a multiple of its step")
            ranges.append({"name": name, "min": sizes[0], "max": sizes[-1], "multiple": sizes.step})
    fixed = {name: int(size) for name, size in dims.items() if not isinstance(size, range)}
    return {"dims": fixed, "ranges": ranges, "precision": precision}


def engines(graph: Source, device: object = None, *, dims: Dims | None = None) -> list[dict[str, Any]]:
    """Lists the engines, the best first, each with its `name`, `id` and `knobs`, or its `refusal`."""
    return list(lib.describe(lib.on_device(read(graph, dims), device_name(device)))["engines"])


def compile(
    graph: Source,
    device: object = None,
    engine: str | None = None,
    knobs: Mapping[str, object] | None = None,
    *,
    dims: Dims | None = None,
    precision: str = "float",
) -> Program:
    """Compiles a graph, or the bytes or the path of a graph or an ONNX model. A plan file is only loaded.

    The default is the best engine on the best device. `dims` gives each symbolic dimension of a model a size or a range.
    """
    if isinstance(graph, Graph) or not is_plan(graph):
        return build(read(graph, dims, precision), device_name(device), engine, knobs)
    if engine or knobs or dims or precision != "float":
        raise ValueError("a plan is compiled already, so it takes no engine, knobs, dims or precision")
    first, *others = (Program(*pair, "") for pair in lib.load_plans(bytes_of(graph), device_name(device)))
    first.others = others
    return first


def build(graph: lib.Descriptor, device: str, engine: str | None, knobs: Mapping[str, object] | None) -> Program:
    listed = lib.describe(lib.on_device(graph, device))["engines"]
    named = [e for e in listed if not engine or e["name"] in (engine.upper(), f"HIPDNN_GO_{engine.upper()}")]
    if not named:
        raise ValueError(f"there is no engine {engine!r}; choose from {[e['name'] for e in listed]}")
    chosen = lib.Descriptor(lib.ENGINE).set(lib.ENGINE_GRAPH, lib.DESCRIPTOR, graph.pointer)
    chosen.set(lib.ENGINE_ID, lib.INT64, ctypes.c_int64(named[0]["id"])).finalize()
    config = lib.Descriptor(lib.CONFIG).set(lib.CONFIG_ENGINE, lib.DESCRIPTOR, chosen.pointer)
    for key, value in (knobs or {}).items():
        lib.check(lib.c.hipdnnSetKnob_go(config.pointer, key.encode(), str(value).encode()))
    plan = lib.Descriptor(lib.PLAN).set(lib.PLAN_CONFIG, lib.DESCRIPTOR, config.finalize().pointer).finalize()
    return Program(graph, plan, named[0]["name"])
