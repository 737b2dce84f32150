// Library is the C library, which capi/include/hipdnn_go/backend.h declares. Build it with `make library`.
package main

/*
#cgo CFLAGS: -I${SRCDIR}/../include
#include <hipdnn_go/backend.h>
typedef const char* const_text;
typedef const char* const const_texts;
*/
import "C"

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"hipdnn/engine"
	"hipdnn/engine/knob"
	"hipdnn/internal/abi/cabi"
	"hipdnn/internal/abi/plugin"
	"hipdnn/internal/base/logging"
	"hipdnn/jit"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
	"hipdnn/target"
	"hipdnn/tensor"
)

func main() {}

type status = C.hipdnnStatus_t

// failure is an error that knows its status.
type failure struct {
	error
	status status
}

func fail(s status, format string, args ...any) error { return failure{fmt.Errorf(format, args...), s} }

func badParam(format string, args ...any) error {
	return fail(C.HIPDNN_STATUS_BAD_PARAM, format, args...)
}

func statusOf(err error, otherwise status) status {
	isAny := func(causes ...error) bool {
		return slices.ContainsFunc(causes, func(cause error) bool { return errors.Is(err, cause) })
	}
	if f, ok := errors.AsType[failure](err); ok {
		return f.status
	}
	switch {
	case isAny(cabi.ErrNull):
		return C.HIPDNN_STATUS_BAD_PARAM_NULL_POINTER
	case isAny(runtime.ErrStream):
		return C.HIPDNN_STATUS_BAD_PARAM_STREAM_MISMATCH
	case isAny(engine.ErrPlugin):
		return C.HIPDNN_STATUS_PLUGIN_ERROR
	case isAny(cabi.ErrStale, knob.ErrInvalid, engine.ErrUnknown, ops.ErrInvalid, ops.ErrShape, runtime.ErrBuffer,
		runtime.ErrClosed, runtime.ErrUnknownDevice, plan.ErrSize, plan.ErrFormat, tensor.ErrIndex):
		return C.HIPDNN_STATUS_BAD_PARAM
	case isAny(ops.ErrUnsupported, jit.ErrMissing, jit.ErrBackend, target.ErrUnknown, runtime.ErrNoDevice,
		plan.ErrNoEntry):
		return C.HIPDNN_STATUS_NOT_SUPPORTED
	}
	return otherwise
}

func guard(name string, body func() error, args ...uintptr) status {
	if err := cabi.Guard(name, body, args...); err != nil {
		var fallback status = C.HIPDNN_STATUS_INTERNAL_ERROR
		if strings.Contains(name, "Execute") {
			fallback = C.HIPDNN_STATUS_EXECUTION_FAILED
		}
		return statusOf(err, fallback)
	}
	return C.HIPDNN_STATUS_SUCCESS
}

type handle struct {
	*cabi.Queue
	engines []engine.Engine
}

var (
	handles = &cabi.Table[*handle]{What: "the handle"}

	plugins struct {
		sync.Mutex
		paths    []string
		absolute bool
		users    int // handles
	}
)

func withHandle(name string, h C.hipdnnHandle_t, body func(*handle) error) status {
	return guard(name, func() error {
		found, err := handles.Get(cabi.Number(h))
		if err != nil {
			return err
		}
		return body(found)
	}, cabi.Number(h))
}

func create(to *C.hipdnnHandle_t, name string) error {
	if to == nil {
		return cabi.Null("the result")
	}
	queue, err := cabi.NewQueue(name)
	if err != nil {
		return err
	}
	plugins.Lock()
	defer plugins.Unlock()
	paths := plugins.paths
	if !plugins.absolute {
		paths = slices.Concat(engine.PluginFolder(), paths)
	}
	engines, err := engine.Load(paths...)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			logging.Warn("engine", "%s", strings.TrimSpace(line))
		}
	}
	plugins.users++
	cabi.Add(handles, &handle{Queue: queue, engines: engines}, to)
	return nil
}

//export hipdnnCreate
func hipdnnCreate(to *C.hipdnnHandle_t) status {
	return guard("hipdnnCreate", func() error { return create(to, "") })
}

//export hipdnnCreateOnDevice_go
func hipdnnCreateOnDevice_go(to *C.hipdnnHandle_t, device C.const_text) status {
	return guard("hipdnnCreateOnDevice_go", func() error { return create(to, C.GoString(device)) })
}

//export hipdnnDestroy
func hipdnnDestroy(h C.hipdnnHandle_t) status {
	return guard("hipdnnDestroy", func() error {
		plugins.Lock()
		defer plugins.Unlock()
		_, err := handles.Remove(cabi.Number(h))
		if err == nil {
			plugins.users--
		}
		return err
	}, cabi.Number(h))
}

//export hipdnnSetStream
func hipdnnSetStream(h C.hipdnnHandle_t, stream C.hipStream_t) status {
	return withHandle("hipdnnSetStream", h, func(h *handle) error {
		h.SetStream(cabi.Number(stream))
		return nil
	})
}

//export hipdnnGetStream
func hipdnnGetStream(h C.hipdnnHandle_t, to *C.hipStream_t) status {
	return withHandle("hipdnnGetStream", h, func(h *handle) error {
		if to == nil {
			return cabi.Null("the result")
		}
		*(*uintptr)(unsafe.Pointer(to)) = uintptr(h.Stream())
		return nil
	})
}

//export hipdnnSetEnginePluginPaths_ext
func hipdnnSetEnginePluginPaths_ext(count C.size_t, paths *C.const_texts, mode C.hipdnnPluginLoadingMode_ext_t) status {
	return guard("hipdnnSetEnginePluginPaths_ext", func() error {
		plugins.Lock()
		defer plugins.Unlock()
		switch {
		case paths == nil && count > 0:
			return cabi.Null("the paths")
		case mode > C.HIPDNN_PLUGIN_LOADING_ABSOLUTE:
			return badParam("%d is no mode of loading", mode)
		case plugins.users > 0:
			return fail(C.HIPDNN_STATUS_NOT_SUPPORTED, "paths cannot change while a handle exists")
		}
		var given []string
		for _, path := range unsafe.Slice((**C.char)(unsafe.Pointer(paths)), count) {
			if path == nil {
				return cabi.Null("a path")
			}
			given = append(given, C.GoString(path))
			if !filepath.IsAbs(given[len(given)-1]) {
				given[len(given)-1] = filepath.Join(plugin.Home(), C.GoString(path))
			}
		}
		plugins.absolute = mode == C.HIPDNN_PLUGIN_LOADING_ABSOLUTE
		if plugins.absolute {
			plugins.paths = nil
		}
		plugins.paths = append(plugins.paths, given...)
		return nil
	}, uintptr(count), uintptr(mode))
}

//export hipdnnGetLoadedEnginePluginPaths_ext
func hipdnnGetLoadedEnginePluginPaths_ext(h C.hipdnnHandle_t, count *C.size_t, to **C.char, room *C.size_t) status {
	return withHandle("hipdnnGetLoadedEnginePluginPaths_ext", h, func(h *handle) error {
		if count == nil || room == nil {
			return cabi.Null("the count or the room")
		}
		paths, longest := []string(nil), 0
		for _, e := range h.engines {
			if path := engine.Source(e); path != "" && !slices.Contains(paths, path) {
				paths, longest = append(paths, path), max(longest, len(path)+1)
			}
		}
		if to != nil &&
			(*count < C.size_t(len(paths)) || *room < C.size_t(longest) ||
				slices.Contains(unsafe.Slice(to, len(paths)), nil)) {
			return badParam("there must be room for %d paths of %d bytes", len(paths), longest)
		}
		for i := 0; to != nil && i < len(paths); i++ {
			cabi.CopyText(unsafe.Pointer(unsafe.Slice(to, len(paths))[i]), longest, paths[i])
		}
		*count, *room = C.size_t(len(paths)), C.size_t(longest)
		return nil
	})
}

var statusNames = sync.OnceValue(func() (all []*C.char) {
	for name := range strings.FieldsSeq(
		`SUCCESS NOT_INITIALIZED BAD_PARAM BAD_PARAM_NULL_POINTER BAD_PARAM_NOT_FINALIZED BAD_PARAM_OUT_OF_BOUND
		BAD_PARAM_SIZE_INSUFFICIENT BAD_PARAM_STREAM_MISMATCH NOT_SUPPORTED INTERNAL_ERROR
		ALLOC_FAILED INTERNAL_ERROR_HOST_ALLOCATION_FAILED
		INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED EXECUTION_FAILED PLUGIN_ERROR UNKNOWN`) {
		all = append(all, C.CString("HIPDNN_STATUS_"+name))
	}
	return all
})

//export hipdnnGetErrorString
func hipdnnGetErrorString(s status) C.const_text {
	return statusNames()[min(int(s), len(statusNames())-1)]
}

//export hipdnnPeekLastErrorString_ext
func hipdnnPeekLastErrorString_ext(to *C.char, room C.size_t) {
	cabi.CopyText(unsafe.Pointer(to), int(min(room, C.HIPDNN_ERROR_STRING_MAX_LENGTH)),
		C.GoString((*C.char)(cabi.LastError())))
}

//export hipdnnGetLastErrorString
func hipdnnGetLastErrorString(to *C.char, room C.size_t) {
	hipdnnPeekLastErrorString_ext(to, room)
	cabi.CopyText(cabi.LastError(), 1, "")
}

//export hipdnnLoggingCallback_ext
func hipdnnLoggingCallback_ext(severity C.hipdnnSeverity_t, message C.const_text) {
	logging.Relay(int(severity), "user", C.GoString(message))
}

//export hipdnnSetLogCallback_go
func hipdnnSetLogCallback_go(callback C.hipdnnCallback_t, least C.hipdnnSeverity_t) status {
	return guard("hipdnnSetLogCallback_go", func() error {
		if least > C.HIPDNN_SEV_OFF {
			return badParam("%d is no severity", least)
		}
		cabi.LogTo(cabi.Number(callback), int(least))
		return nil
	})
}
