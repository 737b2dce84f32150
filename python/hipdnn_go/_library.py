"""The C library, as hipdnn_go/backend.h declares it."""

from __future__ import annotations

import ctypes
import json
import os
import weakref
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

ENGINE, CONFIG, PLAN = 1, 2, 4
HANDLE, INT64, DESCRIPTOR = 0, 3, 13
CONFIG_ENGINE, PLAN_CONFIG, PLAN_WORKSPACE, GRAPH_HANDLE, ENGINE_GRAPH, ENGINE_ID = 200, 301, 302, 600, 1000, 1001

c = ctypes.CDLL(os.environ.get("HIPDNN_GO_LIBRARY") or str(Path(__file__).with_name("libhipdnn_go.so")))
c.hipdnnGetErrorString.restype = c_char_p
c.hipdnnBackendSetAttribute.argtypes = [c_void_p, c_int, c_int, c_int64, c_void_p]
c.hipdnnBackendGetAttribute.argtypes = [c_void_p, c_int, c_int, c_int64, c_void_p, c_void_p]
c.hipdnnExecute_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_uint32]
c.hipdnnExecuteSized_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_char_p, c_uint32]
c.hipdnnExecuteAt_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_char_p, c_uint32, c_char_p, c_uint32]
c.hipdnnGetShapes_go.argtypes = [c_void_p, c_char_p, c_uint32, c_void_p, c_uint32]


class Error(RuntimeError):
    """A call failed. `status` is the name of hipDNN's status."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


def check(status: int) -> None:
    if status:
        message = ctypes.create_string_buffer(2048)
        c.hipdnnGetLastErrorString(message, c_size_t(len(message)))
        raise Error(c.hipdnnGetErrorString(status).decode(), message.value.decode(errors="replace"))


class Descriptor:
    """Is destroyed by `close`, or when it is collected."""

    def __init__(self, kind: int | bytes) -> None:
        self.pointer = c_void_p()
        if isinstance(kind, bytes):
            check(c.hipdnnBackendCreateAndDeserializeGraph_ext(byref(self.pointer), kind, c_size_t(len(kind))))
        else:
            check(c.hipdnnBackendCreateDescriptor(kind, byref(self.pointer)))
        self.close = weakref.finalize(self, c.hipdnnBackendDestroyDescriptor, self.pointer)

    def set(self, name: int, kind: int, value: c_void_p | c_int64) -> Descriptor:
        check(c.hipdnnBackendSetAttribute(self.pointer, name, kind, 1, byref(value)))
        return self

    def finalize(self) -> Descriptor:
        check(c.hipdnnBackendFinalize(self.pointer))
        return self

    def number(self, name: int) -> int:
        value = c_int64()
        check(c.hipdnnBackendGetAttribute(self.pointer, name, INT64, 1, None, byref(value)))
        return value.value


def open_graph(data: bytes, device: str) -> tuple[Descriptor, dict[str, Any]]:
    """Returns a finalized graph, and the description of its tensors and engines."""
    graph, handle, text = Descriptor(data), c_void_p(), c_char_p()
    status = c.hipdnnCreateOnDevice_go(byref(handle), device.encode())
    if status and not (device or os.environ.get("HIPDNN_DEVICE")):
        # A runtime is loaded, but has no GPU. The CPU is safe here, since every call checks where its tensors lie.
        status = c.hipdnnCreateOnDevice_go(byref(handle), b"host")
    check(status)
    try:
        graph.set(GRAPH_HANDLE, HANDLE, handle).finalize()
    finally:
        c.hipdnnDestroy(handle)
    check(c.hipdnnDescribeGraph_go(graph.pointer, byref(text)))
    return graph, json.loads(text.value or b"")
