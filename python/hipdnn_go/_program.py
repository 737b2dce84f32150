"""Calls compiled graphs."""

from __future__ import annotations

import ctypes
import functools
import importlib
import struct
import sys
from typing import Any

from . import _dlpack
from . import _library as lib
from ._device import device_name
from ._port import ITEM_BYTES, TORCH_TYPES, TYPES, Port
from ._sizes import Shapes, shapes_at, sizes_of

NOWHERE = 1 << 20  # stands for the address of an empty tensor, which the library needs but never reads
REMEMBERED_SIZES = 256


def torch_view(t: Any) -> _dlpack.View:
    """PyTorch's own capsules refuse a tensor on a GPU that is not the current one, and some 8-bit floats."""
    if t.is_neg():
        raise ValueError("the tensor is a lazily negated view; call resolve_neg() on it")
    kind = TORCH_TYPES.get(str(t.dtype), str(t.dtype))
    return _dlpack.View(t.data_ptr(), device_name(t.device), kind, tuple(t.shape), t.stride(), True, t)


class Program:
    """A compiled graph, which `compile` makes. It may be called from several threads."""

    def __init__(self, graph: lib.Descriptor, plan: lib.Descriptor, engine: str) -> None:
        listing = lib.describe(graph)
        self.device: str = listing["device"]
        self.engine = engine
        self.workspace_bytes = plan.number(lib.PLAN_WORKSPACE)
        self.graph, self._plan = graph, plan
        self.others: list[Program] = []  # the same model at other sizes, from one plan file
        ports = [Port(fields) for fields in listing["tensors"]]
        self.dims: list[dict[str, Any]] = listing.get("dims", [])
        self.names = {p.name for p in ports}
        self.output_names = [p.name for p in ports if p.output]
        self._checks_indices: bool = listing.get("checks_indices", False)
        self._fixed = Shapes(ports, self.workspace_bytes, b"")
        self._sized = functools.lru_cache(REMEMBERED_SIZES)(functools.partial(shapes_at, plan, ports))
        self._memory = _dlpack.CPU if self.device.startswith(_dlpack.CPU) else self.device
        self.gpu = -1 if self._memory == _dlpack.CPU else int(self.device.partition(":")[2])
        self._torch = self._gpu_torch()
        self._pack = struct.Struct("qQ" * len(ports)).pack

    def _gpu_torch(self) -> Any:
        """Returns PyTorch if it can use the program's GPU, and otherwise None."""
        torch = sys.modules.get("torch")
        if self.gpu < 0 or not torch or not torch.cuda.is_available():
            return None
        return torch if self.device.startswith("hip") == bool(torch.version.hip) else None

    def close(self) -> None:
        """Unloads the code, which must have finished running."""
        self._plan.close()

    def __call__(self, /, **tensors: Any) -> dict[str, Any]:
        """Takes tensors by name, and returns the outputs. Those that are not given are allocated.

        The inputs' shapes give the run-time sizes. On a GPU it queues the work on PyTorch's current stream.
        If a PyTorch tensor requires a gradient, the outputs have a `grad_fn`.
        """
        lib.refuse_if_forked()
        if self.others and (program := self._taking(tensors)) is not self:
            return program(**tensors)
        if not self.names.issuperset(tensors):
            raise TypeError(f"the graph has no {sorted(set(tensors) - self.names)}; it has {sorted(self.names)}")
        torch, outputs = sys.modules.get("torch"), {}
        if torch and torch.is_grad_enabled() and any(getattr(t, "requires_grad", False) for t in tensors.values()):
            return dict(importlib.import_module("._autograd", __package__).call(self, tensors))
        stream = self._stream()
        words: list[int] = []
        alive: list[object] = []
        ragged_bytes: dict[int, int] = {}
        shapes = self._sized(sizes_of(self.dims, tensors)) if self.dims else self._fixed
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
        held = None
        if ragged_bytes:
            held = struct.pack(f"{len(shapes.ports)}N", *(ragged_bytes.get(p.uid, p.bytes) for p in shapes.ports))
        self.execute(shapes, words, held, self._checks_indices)
        return outputs

    def _taking(self, tensors: dict[str, Any]) -> Program:
        """Chooses among the sizes of a plan file."""
        sizes = []
        for program in (self, *self.others):
            sizes.append({p.name: p.dims for p in program._fixed.ports if not p.output and not p.by_value})
            if all(tuple(getattr(tensors.get(name), "shape", ())) == dims for name, dims in sizes[-1].items()):
                return program
        raise ValueError(f"the inputs must have one of the sizes that the plan was compiled for: {sizes}")

    def shapes_at(self, sizes: tuple[int, ...]) -> Shapes:
        """Takes a size for each of `dims`."""
        return self._sized(sizes) if self.dims else self._fixed

    def execute(self, shapes: Shapes, words: list[int], held: bytes | None = None, check_indices: bool = False) -> None:
        """Takes the uid and the address of each port, which it trusts, and perhaps the bytes that each holds."""
        stream, count = self._stream(), len(shapes.ports)
        _memory, workspace = self._workspace(shapes.workspace_bytes) if shapes.workspace_bytes else (None, 0)
        call = (self._plan.pointer, stream, workspace, self._pack(*words))
        if self.dims:
            lib.check(lib.c.hipdnnExecuteAt_go(*call, held, count, shapes.sizes, len(self.dims)))
        elif held:
            lib.check(lib.c.hipdnnExecuteSized_go(*call, held, count))
        else:
            lib.check(lib.c.hipdnnExecute_go(*call, count))
        if check_indices and not (self._torch and self._torch.cuda.is_current_stream_capturing()):
            lib.check(lib.c.hipdnnCheckIndices_go(*call[:3], shapes.sizes, len(self.dims)))

    def _stream(self) -> int:
        return self._torch._C._cuda_getCurrentRawStream(self.gpu) if self._torch else 0

    def _workspace(self, size: int) -> tuple[object, int]:
        """PyTorch's allocator keeps it safe on the current stream, and in a captured graph."""
        if self.gpu < 0:
            memory = ctypes.create_string_buffer(size + 15)
            return memory, -(-ctypes.addressof(memory) // 16) * 16
        if not self._torch:
            return None, 0  # on the default stream, the library lends one
        tensor = self._torch.empty(size, dtype=self._torch.uint8, device=self.gpu)
        return tensor, tensor.data_ptr()

    def _allocate(self, port: Port, given: dict[str, Any]) -> Any:
        """Makes a PyTorch tensor on a GPU or beside others, and otherwise a NumPy array."""
        packed, torch = port.type not in TYPES, sys.modules.get("torch")
        dims, strides, name = ((port.bytes,), (1,), "uint8") if packed else (port.dims, port.strides, TYPES[port.type])
        span = sum((n - 1) * stride for n, stride in zip(dims, strides, strict=True)) + 1
        if port.ragged and span * ITEM_BYTES[port.type] < port.bytes:  # its dims and strides do not reach every batch
            dims, strides = (port.bytes // ITEM_BYTES[port.type],), (1,)
        if self.gpu >= 0 and not self._torch:
            raise TypeError(f"the output {port.name!r} must be given: there is no PyTorch for {self.device} to make it")
        if torch and (self._torch or any(isinstance(t, torch.Tensor) for t in given.values())):
            device = "cpu" if self.gpu < 0 else self.gpu
            tensor = torch.empty_strided(dims, strides, dtype=getattr(torch, name), device=device)
            return tensor.zero_() if port.partial else tensor
        numpy = importlib.import_module("numpy")
        dtype = numpy.dtype(name)
        return numpy.ndarray(dims, dtype, numpy.zeros(port.bytes, "uint8"), 0, [n * dtype.itemsize for n in strides])
