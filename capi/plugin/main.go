// Plugin is the compiler as an engine plugin for hipDNN. Build it with `make plugin`.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../include
#include <stdlib.h>
#include <hipdnn_go/plugin.h>
typedef const char* const_text;
typedef const hipdnnPluginConstData_t const_data;
typedef const hipdnnPluginDeviceBuffer_t const_buffer;
typedef const int64_t const_int64;
typedef const uint32_t const_uint32;
typedef const int64_t* const const_list;
*/
import "C"

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"unsafe"

	"go.uber.org/zap"

	"hipdnn/engine"
	"hipdnn/engine/knob"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/abi/wire"
	"hipdnn/internal/base/logging"
	"hipdnn/internal/base/version"
	"hipdnn/internal/graph/graphfile"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
)

func main() {}

// The engine has a name of its own, so that it can stand beside the built-in ones.
const engineName = "HIPDNN_GO_PLUGIN"

var (
	compiler, engineID = engine.Builtin()[0], engine.ID(engineName)

	name, cEngineName            = C.CString("hipdnn_go"), C.CString(engineName)
	ownVersion, interfaceVersion = C.CString(version.Number), C.CString("1.6.0")

	handles  = &cabi.Table[*handle]{What: "the handle"}
	contexts = &cabi.Table[engine.Stored]{What: "the execution context"}

	callback atomic.Uintptr
	severity atomic.Int32
)

type handle struct {
	*cabi.Queue
	unusable error // why there is no device, so that every graph is declined
}

func (h *handle) device() (*runtime.Device, error) {
	if h.unusable != nil {
		return nil, h.unusable
	}
	return h.Device()
}

// knobs returns those for a graph, or the reason to decline it.
func (h *handle) knobs(g *ops.Graph) ([]knob.Knob, error) {
	device, err := h.device()
	if err != nil {
		return nil, err
	}
	if upstream.SplitsDropout(g) {
		return nil, upstream.ErrDropout
	}
	return compiler.Knobs(g, device)
}

type status = C.hipdnnPluginStatus_t

func guard(name string, body func() error, args ...uintptr) status {
	is := errors.Is
	switch err := cabi.Guard(name, body, args...); {
	case err == nil:
		return C.HIPDNN_PLUGIN_STATUS_SUCCESS
	case is(err, cabi.ErrNull), is(err, cabi.ErrStale), is(err, runtime.ErrBuffer), is(err, runtime.ErrStream),
		is(err, ops.ErrInvalid), is(err, ops.ErrShape), is(err, plan.ErrSize):
		return C.HIPDNN_PLUGIN_STATUS_BAD_PARAM
	case is(err, knob.ErrInvalid), is(err, engine.ErrUnknown), is(err, ops.ErrUnsupported), is(err, plan.ErrFormat):
		return C.HIPDNN_PLUGIN_STATUS_INVALID_VALUE
	case is(err, plan.ErrNoEntry):
		return C.HIPDNN_PLUGIN_STATUS_NOT_APPLICABLE
	}
	return C.HIPDNN_PLUGIN_STATUS_INTERNAL_ERROR
}

// withHandle is guard for a call on a handle.
func withHandle(name string, h C.hipdnnEnginePluginHandle_t, body func(*handle) error) status {
	return guard(name, func() error {
		found, err := handles.Get(cabi.Number(h))
		if err != nil {
			return err
		}
		return body(found)
	}, cabi.Number(h))
}

func give[T any](to *T, value T) error {
	if to == nil {
		return cabi.Null("the result")
	}
	*to = value
	return nil
}

// bytesOf returns a copy, since the caller's last only for the call.
func bytesOf(what string, data *C.const_data) ([]byte, error) {
	if data == nil || data.ptr == nil || data.size > math.MaxInt32 {
		return nil, cabi.Null(what)
	}
	return bytes.Clone(unsafe.Slice((*byte)(data.ptr), data.size)), nil
}

func graphOf(data *C.const_data) (*ops.Graph, error) {
	serialised, err := bytesOf("the graph", data)
	if err != nil {
		return nil, err
	}
	return graphfile.Unmarshal(serialised)
}

func checkEngine(id int64) error {
	if id != engineID {
		return fmt.Errorf("%w %d: this plugin has only %d", engine.ErrUnknown, id, engineID)
	}
	return nil
}

func request(config, graph *C.const_data) (*ops.Graph, knob.Settings, error) {
	serialised, err := bytesOf("the configuration", config)
	if err != nil {
		return nil, nil, err
	}
	id, settings, err := wire.ReadConfig(serialised)
	if err != nil {
		return nil, nil, err
	}
	g, err := graphOf(graph)
	if err == nil && upstream.SplitsDropout(g) {
		err = upstream.ErrDropout
	}
	return g, settings, errors.Join(checkEngine(id), err)
}

// list gives the engine's id, if it is to be listed.
func list(listed bool, ids *C.int64_t, room C.uint32_t, count *C.uint32_t) error {
	if !listed {
		return give(count, 0)
	} else if room == 0 {
		return give(count, 1)
	}
	return errors.Join(give(ids, C.int64_t(engineID)), give(count, 1))
}

//export hipdnnPluginGetName
func hipdnnPluginGetName(to *C.const_text) status {
	return guard("hipdnnPluginGetName", func() error { return give(to, C.const_text(name)) })
}

//export hipdnnPluginGetVersion
func hipdnnPluginGetVersion(to *C.const_text) status {
	return guard("hipdnnPluginGetVersion", func() error { return give(to, C.const_text(ownVersion)) })
}

//export hipdnnPluginGetApiVersion
func hipdnnPluginGetApiVersion(to *C.const_text) status {
	return guard("hipdnnPluginGetApiVersion", func() error { return give(to, C.const_text(interfaceVersion)) })
}

//export hipdnnPluginGetType
func hipdnnPluginGetType(to *C.hipdnnPluginType_t) status {
	return guard("hipdnnPluginGetType", func() error { return give(to, C.HIPDNN_PLUGIN_TYPE_ENGINE) })
}

//export hipdnnPluginGetLastErrorString
func hipdnnPluginGetLastErrorString(to *C.const_text) {
	if to != nil {
		*to = C.const_text(cabi.LastError())
	}
}

//export hipdnnPluginSetLoggingCallback
func hipdnnPluginSetLoggingCallback(f C.hipdnnCallback_t) status {
	return guard("hipdnnPluginSetLoggingCallback", func() error {
		if f == nil {
			return cabi.Null("the callback")
		}
		callback.Store(cabi.Number(f))
		cabi.LogTo(callback.Load(), int(severity.Load()))
		return nil
	})
}

//export hipdnnPluginSetLogLevel
func hipdnnPluginSetLogLevel(level C.hipdnnSeverity_t) status {
	severity.Store(int32(min(level, C.HIPDNN_SEV_OFF)))
	cabi.LogTo(callback.Load(), int(severity.Load()))
	return C.HIPDNN_PLUGIN_STATUS_SUCCESS
}

//export hipdnnEnginePluginGetEngineName
func hipdnnEnginePluginGetEngineName(id C.int64_t, to *C.const_text) status {
	if to != nil && int64(id) != engineID {
		return C.HIPDNN_PLUGIN_STATUS_NOT_APPLICABLE
	}
	return guard("hipdnnEnginePluginGetEngineName", func() error { return give(to, C.const_text(cEngineName)) })
}

//export hipdnnEnginePluginGetAllEngineIds
func hipdnnEnginePluginGetAllEngineIds(ids *C.int64_t, room C.uint32_t, count *C.uint32_t) status {
	return guard("hipdnnEnginePluginGetAllEngineIds", func() error { return list(true, ids, room, count) })
}

//export hipdnnEnginePluginCreate
func hipdnnEnginePluginCreate(to *C.hipdnnEnginePluginHandle_t) status {
	return guard("hipdnnEnginePluginCreate", func() error {
		if err := give(to, nil); err != nil {
			return err
		}
		queue, err := cabi.NewQueue("")
		if errors.Is(err, runtime.ErrUnknownDevice) {
			return err
		}
		// A failure for want of a GPU would take the host's other plugins down too.
		cabi.Add(handles, &handle{Queue: queue, unusable: err}, to)
		return nil
	})
}

//export hipdnnEnginePluginDestroy
func hipdnnEnginePluginDestroy(h C.hipdnnEnginePluginHandle_t) status {
	return withHandle("hipdnnEnginePluginDestroy", h, func(*handle) error {
		_, err := handles.Remove(cabi.Number(h))
		return err
	})
}

//export hipdnnEnginePluginSetStream
func hipdnnEnginePluginSetStream(h C.hipdnnEnginePluginHandle_t, stream C.hipStream_t) status {
	return withHandle("hipdnnEnginePluginSetStream", h, func(h *handle) error {
		h.SetStream(cabi.Number(stream))
		return nil
	})
}

//export hipdnnEnginePluginGetApplicableEngineIds
func hipdnnEnginePluginGetApplicableEngineIds(
	h C.hipdnnEnginePluginHandle_t, graph *C.const_data, ids *C.int64_t, room C.uint32_t, count *C.uint32_t,
) status {
	return withHandle("hipdnnEnginePluginGetApplicableEngineIds", h, func(h *handle) error {
		g, err := graphOf(graph)
		if errors.Is(err, cabi.ErrNull) {
			return err
		} else if err == nil {
			_, err = h.knobs(g)
		}
		if err != nil { // a failure here would keep the host from asking its other plugins
			logging.Printf(zap.WarnLevel, "engine", "declining the graph: %v", err)
		}
		return list(err == nil, ids, room, count)
	})
}

//export hipdnnEnginePluginGetEngineDetails
func hipdnnEnginePluginGetEngineDetails(
	h C.hipdnnEnginePluginHandle_t, id C.int64_t, graph *C.const_data, to *C.hipdnnPluginConstData_t,
) status {
	return withHandle("hipdnnEnginePluginGetEngineDetails", h, func(h *handle) error {
		g, err := graphOf(graph)
		if err = errors.Join(err, checkEngine(int64(id)), give(to, C.hipdnnPluginConstData_t{})); err != nil {
			return err
		}
		knobs, err := h.knobs(g)
		if details := wire.Details(engineID, engineName, knobs); err == nil {
			to.ptr, to.size = C.CBytes(details), C.size_t(len(details))
		}
		return err
	})
}

//export hipdnnEnginePluginDestroyEngineDetails
func hipdnnEnginePluginDestroyEngineDetails(h C.hipdnnEnginePluginHandle_t, details *C.hipdnnPluginConstData_t) status {
	return withHandle("hipdnnEnginePluginDestroyEngineDetails", h, func(*handle) error { return release(details) })
}

// release frees bytes that the plugin has handed out.
func release(data *C.hipdnnPluginConstData_t) error {
	if data != nil {
		C.free(data.ptr)
	}
	return give(data, C.hipdnnPluginConstData_t{})
}

//export hipdnnEnginePluginGetWorkspaceSize
func hipdnnEnginePluginGetWorkspaceSize(
	h C.hipdnnEnginePluginHandle_t, config, graph *C.const_data, to *C.size_t,
) status {
	return withHandle("hipdnnEnginePluginGetWorkspaceSize", h, func(h *handle) error {
		g, settings, err := request(config, graph)
		device, unusable := h.device()
		if err = errors.Join(err, unusable); err != nil {
			return err
		}
		size, err := compiler.Workspace(g, device, settings)
		return errors.Join(err, give(to, C.size_t(size)))
	})
}

//export hipdnnEnginePluginCreateExecutionContext
func hipdnnEnginePluginCreateExecutionContext(
	h C.hipdnnEnginePluginHandle_t, config, graph *C.const_data, to *C.hipdnnEnginePluginExecutionContext_t,
) status {
	return withHandle("hipdnnEnginePluginCreateExecutionContext", h, func(h *handle) error {
		g, settings, err := request(config, graph)
		device, unusable := h.device()
		if err = errors.Join(err, unusable, give(to, nil)); err != nil {
			return err
		}
		p, err := compiler.Build(context.Background(), g, device, settings)
		if err == nil {
			cabi.Add(contexts, engine.Stored{Plan: p, Graph: g}, to)
		}
		return err
	})
}

//export hipdnnEnginePluginDestroyExecutionContext
func hipdnnEnginePluginDestroyExecutionContext(
	h C.hipdnnEnginePluginHandle_t, c C.hipdnnEnginePluginExecutionContext_t,
) status {
	return withHandle("hipdnnEnginePluginDestroyExecutionContext", h, func(*handle) error {
		p, err := contexts.Remove(cabi.Number(c))
		if err != nil {
			return err
		}
		return p.Plan.Close()
	})
}

//export hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext
func hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext(
	h C.hipdnnEnginePluginHandle_t, c C.hipdnnEnginePluginExecutionContext_t, to *C.size_t,
) status {
	return withHandle("hipdnnEnginePluginGetWorkspaceSizeFromExecutionContext", h, func(*handle) error {
		p, err := contexts.Get(cabi.Number(c))
		if err != nil {
			return err
		}
		return give(to, C.size_t(p.Plan.WorkspaceBytes()))
	})
}

//export hipdnnEnginePluginExecuteOpGraph
func hipdnnEnginePluginExecuteOpGraph(
	h C.hipdnnEnginePluginHandle_t, c C.hipdnnEnginePluginExecutionContext_t, workspace unsafe.Pointer,
	buffers *C.const_buffer, count C.uint32_t,
) status {
	return withHandle("hipdnnEnginePluginExecuteOpGraph", h, func(h *handle) error {
		return h.execute(cabi.Number(c), workspace, buffers, int(count), nil)
	})
}

//export hipdnnEnginePluginExecuteOpGraphWithOverrides
func hipdnnEnginePluginExecuteOpGraphWithOverrides(
	h C.hipdnnEnginePluginHandle_t, c C.hipdnnEnginePluginExecutionContext_t, workspace unsafe.Pointer,
	buffers *C.const_buffer, count, overrides C.uint32_t, uids *C.const_int64, ranks *C.const_uint32,
	dims, strides *C.const_list,
) status {
	return withHandle("hipdnnEnginePluginExecuteOpGraphWithOverrides", h, func(h *handle) error {
		if overrides > 0 && (uids == nil || ranks == nil || dims == nil || strides == nil) {
			return cabi.Null("a list of the overrides")
		}
		shapes := make([]engine.Shape, overrides)
		for i := range shapes {
			rank := unsafe.Slice(ranks, overrides)[i]
			ownDims := unsafe.Slice((**int)(unsafe.Pointer(dims)), overrides)[i]
			ownStrides := unsafe.Slice((**int)(unsafe.Pointer(strides)), overrides)[i]
			if ownDims == nil || ownStrides == nil {
				return cabi.Null("the dims or the strides of an override")
			}
			shapes[i] = engine.Shape{
				UID: int64(unsafe.Slice(uids, overrides)[i]), Dims: unsafe.Slice(ownDims, rank),
				Strides: unsafe.Slice(ownStrides, rank),
			}
		}
		return h.execute(cabi.Number(c), workspace, buffers, int(count), shapes)
	})
}

func (h *handle) execute(
	context uintptr, workspace unsafe.Pointer, buffers *C.const_buffer, count int, shapes []engine.Shape,
) error {
	p, err := contexts.Get(context)
	if err != nil {
		return err
	} else if buffers == nil {
		return cabi.Null("the buffers")
	}
	given := unsafe.Slice((*engine.Buffer)(unsafe.Pointer(buffers)), count)
	return engine.Execute(p.Plan, h.Stream(), uintptr(workspace), given, shapes)
}
