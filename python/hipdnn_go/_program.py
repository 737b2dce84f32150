"""Compiles graphs and calls them."""

from __future__ import annotations

import ctypes
import functools
import importlib
import importlib.util
import os
import struct
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import _dlpack
from . import _library as lib
from ._graph import Graph
from ._port import ITEM_BYTES, TORCH_TYPES, TYPES, Port
from ._sizes import Shapes, shapes_at, sizes_of

Source = Graph | bytes | str | os.PathLike[str]

NOWHERE = 1 << 20  # stands for the address of an empty tensor, which the library needs but never reads
REMEMBERED_SIZES = 256


def serialise(graph: Source) -> bytes:
    if isinstance(graph, Graph):
        return graph.json().encode()
    return graph if isinstance(graph, bytes) else Path(graph).read_bytes()


def device_name(device: object) -> str:
    """Takes PyTorch's devices too, among which an AMD GPU is called cuda."""
    name = "" if device is None else str(device)
    if name == "cpu" or name.startswith(_dlpack.CPU):
        return _dlpack.CPU if name == "cpu" else name
    # PyTorch brings its own GPU runtime, and would load that beside any that the library had loaded first.
    torch = importlib.import_module("torch") if importlib.util.find_spec("torch") else None
    if name == "cuda" and torch and torch.cuda.is_available():
        name = f"cuda:{torch.cuda.current_device()}"
    return name.replace("cuda", "hip") if torch and torch.version.hip else name


def torch_view(t: Any) -> _dlpack.View:
    """PyTorch's own capsules refuse a tensor on a GPU that is not the current one, and some 8-bit floats."""
    if t.is_neg():
        raise ValueError("the tensor is a lazily negated view; call resolve_neg() on it")
    kind = TORCH_TYPES.get(str(t.dtype), str(t.dtype))
    return _dlpack.View(t.data_ptr(), device_name(t.device), kind, tuple(t.shape), t.stride(), True, t)


def engines(graph: Source, device: object = None) -> list[dict[str, Any]]:
    """Lists the engines, the best first, each with its `name`, `id` and `knobs`, or its `refusal`."""
    return list(lib.open_graph(serialise(graph), device_name(device))[1]["engines"])


def compile(
    graph: Source, device: object = None, engine: str | None = None, knobs: Mapping[str, object] | None = None
) -> Program:
    """Compiles a graph, or the bytes or the path of a file. The default is the best engine on the best device."""
    opened, listing = lib.open_graph(serialise(graph), device_name(device))
    named = [
        e for e in listing["engines"] if not engine or e["name"] in (engine.upper(), f"HIPDNN_GO_{engine.upper()}")
    ]
    if not named:
        raise ValueError(f"there is no engine {engine!r}; choose from {[e['name'] for e in listing['engines']]}")
    chosen = lib.Descriptor(lib.ENGINE).set(lib.ENGINE_GRAPH, lib.DESCRIPTOR, opened.pointer)
    chosen.set(lib.ENGINE_ID, lib.INT64, ctypes.c_int64(named[0]["id"])).finalize()
    config = lib.Descriptor(lib.CONFIG).set(lib.CONFIG_ENGINE, lib.DESCRIPTOR, chosen.pointer)
    for key, value in (knobs or {}).items():
        lib.check(lib.c.hipdnnSetKnob_go(config.pointer, key.encode(), str(value).encode()))
    plan = lib.Descriptor(lib.PLAN).set(lib.PLAN_CONFIG, lib.DESCRIPTOR, config.finalize().pointer).finalize()
    return Program(plan, listing, named[0]["name"])


class Program:
    """A compiled graph, which `compile` makes. It may be called from several threads."""

    def __init__(self, plan: lib.Descriptor, listing: dict[str, Any], engine: str) -> None:
        self.device: str = listing["device"]
        self.engine = engine
        self.workspace_bytes = plan.number(lib.PLAN_WORKSPACE)
        self._plan, self._ports = plan, [Port(fields) for fields in listing["tensors"]]
        self._dims: list[dict[str, Any]] = listing.get("dims", [])
        self._fixed = Shapes(self._ports, self.workspace_bytes, b"")
        self._shapes_at = functools.lru_cache(REMEMBERED_SIZES)(functools.partial(shapes_at, plan, self._ports))
        self._names = {p.name for p in self._ports}
        self._memory = _dlpack.CPU if self.device.startswith(_dlpack.CPU) else self.device
        self._gpu = -1 if self._memory == _dlpack.CPU else int(self.device.partition(":")[2])
        self._torch = self._gpu_torch()
        self._pack = struct.Struct("qQ" * len(self._ports)).pack

    def _gpu_torch(self) -> Any:
        """Returns PyTorch if it can use the program's GPU, and otherwise None."""
        torch = sys.modules.get("torch")
        if self._gpu < 0 or not torch or not torch.cuda.is_available():
            return None
        return torch if self.device.startswith("hip") == bool(torch.version.hip) else None

    def close(self) -> None:
        """Unloads the code, which must have finished running."""
        self._plan.close()

    def __call__(self, /, **tensors: Any) -> dict[str, Any]:
        """Takes tensors by name, and returns the outputs. Those that are not given are allocated.

        The inputs' shapes give the run-time sizes. On a GPU it only queues the work, on PyTorch's current stream.
        It records no gradients.
        """
        if not self._names.issuperset(tensors):
            raise TypeError(f"the graph has no {sorted(set(tensors) - self._names)}; it has {sorted(self._names)}")
        torch, outputs = sys.modules.get("torch"), {}
        stream = self._torch._C._cuda_getCurrentRawStream(self._gpu) if self._torch else 0
        words: list[int] = []
        alive: list[object] = []
        ragged_bytes: dict[int, int] = {}
        shapes = self._shapes_at(sizes_of(self._dims, tensors)) if self._dims else self._fixed
        for port in shapes.ports:
            t = tensors.get(port.name)
            if port.output:
                t = outputs[port.name] = self._allocate(port, tensors) if t is None else t
            if t is None and not port.optional:
                raise TypeError(f"the input {port.name!r} is missing")
            if t is None:
                address = 0
            elif port.by_value:
                alive.append(scalar := port.scalar(t))
                address = ctypes.addressof(scalar)
            elif port.ragged:
                view = torch_view(t) if torch and isinstance(t, torch.Tensor) else _dlpack.view(t, stream)
                alive.append(view)
                address, ragged_bytes[port.uid] = view.address, port.check_ragged(view, self._memory)
            elif torch and isinstance(t, torch.Tensor):  # a capsule would take longer than the launch
                if (traits := (t.shape, t.stride(), t.dtype, t.device, t.is_neg())) != port.seen:
                    port.check(torch_view(t), self._memory)
                    port.seen = traits
                address = t.data_ptr()
            else:
                alive.append(view := _dlpack.view(t, stream))
                port.check(view, self._memory)
                address = view.address
            words += (port.uid, address if port.bytes else address or NOWHERE)
        workspace = 0
        if shapes.workspace_bytes:
            memory, workspace = self._workspace(shapes.workspace_bytes)
            alive.append(memory)
        count, call = len(self._ports), (self._plan.pointer, stream, workspace, self._pack(*words))
        held = None
        if ragged_bytes:
            held = struct.pack(f"{count}N", *(ragged_bytes.get(port.uid, port.bytes) for port in shapes.ports))
        if self._dims:
            lib.check(lib.c.hipdnnExecuteAt_go(*call, held, count, shapes.sizes, len(self._dims)))
        elif held:
            lib.check(lib.c.hipdnnExecuteSized_go(*call, held, count))
        else:
            lib.check(lib.c.hipdnnExecute_go(*call, count))
        return outputs

    def _workspace(self, size: int) -> tuple[object, int]:
        """PyTorch's allocator keeps it safe on the current stream, and in a captured graph."""
        if self._gpu < 0:
            memory = ctypes.create_string_buffer(size + 15)
            return memory, -(-ctypes.addressof(memory) // 16) * 16
        if not self._torch:
            return None, 0  # on the default stream, the library lends one
        tensor = self._torch.empty(size, dtype=self._torch.uint8, device=self._gpu)
        return tensor, tensor.data_ptr()

    def _allocate(self, port: Port, given: dict[str, Any]) -> Any:
        """Makes a PyTorch tensor on a GPU or beside others, and otherwise a NumPy array."""
        packed, torch = port.type not in TYPES, sys.modules.get("torch")
        dims, strides, name = ((port.bytes,), (1,), "uint8") if packed else (port.dims, port.strides, TYPES[port.type])
        span = sum((n - 1) * stride for n, stride in zip(dims, strides, strict=True)) + 1
        if port.ragged and span * ITEM_BYTES[port.type] < port.bytes:  # its dims and strides do not reach every batch
            dims, strides = (port.bytes // ITEM_BYTES[port.type],), (1,)
        if self._gpu >= 0 and not self._torch:
            raise TypeError(f"the output {port.name!r} must be given: there is no PyTorch for {self.device} to make it")
        if torch and (self._torch or any(isinstance(t, torch.Tensor) for t in given.values())):
            return torch.empty_strided(
                dims, strides, dtype=getattr(torch, name), device="cpu" if self._gpu < 0 else self._gpu
            )
        numpy = importlib.import_module("numpy")
        dtype = numpy.dtype(name)
        return numpy.ndarray(dims, dtype, numpy.zeros(port.bytes, "uint8"), 0, [n * dtype.itemsize for n in strides])
