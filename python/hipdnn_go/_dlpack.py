"""Finds where a tensor lies and how, without copying it."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

CPU = "host"
DEVICES = {1: CPU, 2: "cuda", 10: "hip"}
READ_ONLY, COPIED = 1, 2
FAMILIES = {0: "i", 1: "u", 2: "f", 4: "bf"}
NAMED = {6: "bool", 10: "f8e4m3", 11: "f8e4m3fnuz", 12: "f8e5m2", 13: "f8e5m2fnuz", 14: "f8e8m0"}


class View(NamedTuple):
    address: int
    device: str
    type: str
    dims: tuple[int, ...]
    strides: tuple[int, ...] | None  # None is row-major
    writable: bool  # and no copy, so that its owner sees what is written
    owner: object  # keeps the memory alive


class Description(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int32),
        ("number", c_int32),
        ("rank", c_int32),
        ("family", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("dims", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("offset", c_uint64),
    )


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", c_uint32),
        ("minor", c_uint32),
        ("manager", c_void_p * 2),
        ("flags", c_uint64),
        ("tensor", Description),
    )


contents = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
label = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))


def view(tensor: Any, stream: int) -> View:
    """The producer makes the stream wait for the tensor. The capsule stays unused, so collecting it releases that."""
    kind = DEVICES.get(tensor.__dlpack_device__()[0], CPU)
    # DLPack calls the default stream 1 on CUDA, and 0 on ROCm.
    waiting = {} if kind == CPU else {"stream": stream or int(kind == "cuda")}
    try:
        capsule = tensor.__dlpack__(max_version=(1, 0), **waiting)
    except TypeError:
        capsule = tensor.__dlpack__(**waiting)
    name, flags = label(capsule), 0
    if name == b"dltensor_versioned":
        managed = Versioned.from_address(contents(capsule, name))
        if managed.major != 1:
            raise BufferError(f"the tensor comes in version {managed.major} of DLPack, and only version 1 is known")
        d, flags = managed.tensor, managed.flags
    else:
        d = Description.from_address(contents(capsule, name))
    if d.lanes != 1:
        raise BufferError(f"the tensor's elements are vectors of {d.lanes} lanes, but must be scalars")
    device = DEVICES.get(d.device, f"DLPack device {d.device}")
    return View(
        (d.data or 0) + d.offset,
        device if device == CPU else f"{device}:{d.number}",
        NAMED.get(d.family) or f"{FAMILIES.get(d.family, '?')}{d.bits}",
        tuple(d.dims[: d.rank]),
        tuple(d.strides[: d.rank]) if d.strides else None,
        not flags & (READ_ONLY | COPIED),
        capsule,
    )
