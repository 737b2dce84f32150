"""The C library, as hipdnn_go/backend.h and capi/library/python.go declare it."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import sys
import weakref
from collections.abc import Iterator, Sequence
from ctypes import byref, c_char_p, c_int, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

ENGINE, CONFIG, PLAN = 1, 2, 4
HANDLE, INT64, DESCRIPTOR = 0, 3, 13
CONFIG_ENGINE, PLAN_CONFIG, PLAN_WORKSPACE, GRAPH_HANDLE, ENGINE_GRAPH, ENGINE_ID = 200, 301, 302, 600, 1000, 1001

MOST_PLANS = 64  # in one file, for one device

PATH = os.environ.get("HIPDNN_GO_LIBRARY") or str(Path(__file__).with_name("libhipdnn_go.so"))
c = ctypes.CDLL(PATH)
c.hipdnnGetErrorString.restype = c_char_p
c.hipdnnBackendSetAttribute.argtypes = [c_void_p, c_int, c_int, c_int64, c_void_p]
c.hipdnnBackendGetAttribute.argtypes = [c_void_p, c_int, c_int, c_int64, c_void_p, c_void_p]
c.hipdnnExecute_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_uint32]
c.hipdnnExecuteSized_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_char_p, c_uint32]
c.hipdnnExecuteAt_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_char_p, c_uint32, c_char_p, c_uint32]
c.hipdnnGetShapes_go.argtypes = [c_void_p, c_char_p, c_uint32, c_void_p, c_uint32]
c.hipdnnCheckIndices_go.argtypes = [c_void_p, c_void_p, c_void_p, c_char_p, c_uint32]

# GPU compilers run in other processes, so that several run at once and a crash is only an exception.
WORKER = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).hipdnnIsolateCompilers_go(b'[]')"
if sys.executable and not getattr(sys, "frozen", False):
    c.hipdnnIsolateCompilers_go(json.dumps([sys.executable, "-I", "-S", "-c", WORKER, os.path.abspath(PATH)]).encode())

LOADED_IN = os.getpid()


def is_forked() -> bool:
    """The library's threads do not survive a fork, so a call in the child could wait for them forever."""
    return os.getpid() != LOADED_IN


def refuse_if_forked() -> None:
    if is_forked():
        raise RuntimeError("hipdnn_go cannot be used after a fork; start the process with the method 'spawn'")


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

    def __init__(self, kind: int | c_void_p) -> None:
        """Makes one of a kind, or takes over one that a call has made."""
        self.pointer = kind if isinstance(kind, c_void_p) else c_void_p()
        if isinstance(kind, int):
            check(c.hipdnnBackendCreateDescriptor(kind, byref(self.pointer)))
        self.close = weakref.finalize(self, destroy, self.pointer)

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


def destroy(descriptor: c_void_p) -> None:
    if not is_forked():
        c.hipdnnBackendDestroyDescriptor(descriptor)


def graph_from(reader: Any, *args: Any) -> Descriptor:
    refuse_if_forked()
    pointer = c_void_p()
    check(reader(byref(pointer), *args))
    return Descriptor(pointer)


def read_graph(data: bytes) -> Descriptor:
    return graph_from(c.hipdnnBackendCreateAndDeserializeGraph_ext, data, c_size_t(len(data)))


def is_model(head: bytes) -> bool:
    refuse_if_forked()
    return bool(c.hipdnnIsModel_go(head, c_size_t(len(head))))


def read_model(model: bytes | str | os.PathLike[str], options: dict[str, Any]) -> Descriptor:
    data, path = (model, "") if isinstance(model, bytes) else (b"", os.fspath(model))
    return graph_from(c.hipdnnReadModel_go, data, c_size_t(len(data)), json.dumps(options | {"path": path}).encode())


def read_aten(source: dict[str, Any]) -> Descriptor:
    return graph_from(c.hipdnnReadAten_go, json.dumps(source).encode())


def differentiate(graph: Descriptor, inputs: Sequence[str]) -> Descriptor:
    return graph_from(c.hipdnnDifferentiate_go, graph.pointer, json.dumps(inputs).encode())


def save_graph(graph: Descriptor, folder: str | os.PathLike[str]) -> None:
    check(c.hipdnnSaveGraph_go(graph.pointer, os.fsencode(folder)))


def survey_aten(source: dict[str, Any]) -> dict[str, Any]:
    refuse_if_forked()
    text = c_char_p()
    check(c.hipdnnSurveyAten_go(json.dumps(source).encode(), byref(text)))
    try:
        return dict(json.loads(text.value or b""))
    finally:
        c.free(text)


@contextlib.contextmanager
def handle_for(device: str) -> Iterator[c_void_p]:
    refuse_if_forked()
    handle = c_void_p()
    status = c.hipdnnCreateOnDevice_go(byref(handle), device.encode())
    if status and not (device or os.environ.get("HIPDNN_DEVICE")):
        # A runtime is loaded, but has no GPU. The CPU is safe here, since every call checks where its tensors lie.
        status = c.hipdnnCreateOnDevice_go(byref(handle), b"host")
    check(status)
    try:
        yield handle
    finally:
        c.hipdnnDestroy(handle)


def on_device(graph: Descriptor, device: str) -> Descriptor:
    """Finalizes a graph."""
    with handle_for(device) as handle:
        return graph.set(GRAPH_HANDLE, HANDLE, handle).finalize()


def describe(graph: Descriptor) -> dict[str, Any]:
    """Lists a finalized graph's tensors and engines."""
    text = c_char_p()
    check(c.hipdnnDescribeGraph_go(graph.pointer, byref(text)))
    return dict(json.loads(text.value or b""))


def load_plans(data: bytes, device: str) -> list[tuple[Descriptor, Descriptor]]:
    """Returns a graph and a plan for each size that a plan file holds."""
    pairs, count = ((c_void_p * 2) * MOST_PLANS)(), c_size_t(MOST_PLANS)
    with handle_for(device) as handle:
        check(c.hipdnnLoadPlans_go(handle, data, c_size_t(len(data)), pairs, byref(count)))
    return [(Descriptor(c_void_p(graph)), Descriptor(c_void_p(plan))) for graph, plan in pairs[: count.value]]
