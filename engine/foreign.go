package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
	"unsafe"

	"hipdnn/engine/knob"
	"hipdnn/format/graphbin"
	"hipdnn/internal/abi/plugin"
	"hipdnn/internal/abi/wire"
	"hipdnn/internal/graph/upstream"
	"hipdnn/ops"
	"hipdnn/plan"
	"hipdnn/runtime"
)

// foreign is an engine of a plugin. The interface names no device, so each call makes the right one current.
type foreign struct {
	plugin *plugin.Plugin
	id     int64
	name   string
}

func (f *foreign) ID() int64    { return f.id }
func (f *foreign) Name() string { return cmp.Or(f.name, fmt.Sprintf("%#016x", uint64(f.id))) }

// dialogue is a handle of the plugin's for one graph, and once it has a context, a plan.
type dialogue struct {
	*foreign
	device        *runtime.Device
	graph, config *plugin.Data
	knobs         []knob.Knob
	workspace     int
	overridable   bool

	mu              sync.Mutex // a handle has one stream
	handle, context uintptr
	stream          runtime.Stream
}

func (f *foreign) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %s: %w", ErrPlugin, f.plugin.Name, err)
}

// call is [plugin.Plugin.Call] with the dialogue's device current.
//
//go:uintptrescapes
func (s *dialogue) call(f plugin.Function, args ...uintptr) error {
	return s.device.WhileCurrent(func() error { return s.plugin.Call(f, args...) })
}

// open returns a dialogue if the engine takes the graph and the settings.
func (f *foreign) open(g *ops.Graph, d *runtime.Device, settings knob.Settings) (s *dialogue, err error) {
	if g, err = g.Finalize(); err != nil {
		return nil, err
	}
	if least := upstream.InterfaceMinor(g); f.plugin.Minor < least {
		return nil, fmt.Errorf("%w: version 1.%d of the plugin interface cannot describe the graph, which needs 1.%d",
			ops.ErrUnsupported, f.plugin.Minor, least)
	}
	if g.OverrideShapes && !f.plugin.Has(plugin.ExecuteWithOverrides) {
		return nil, fmt.Errorf("%w: the plugin %s has no entry for overridden shapes",
			ops.ErrUnsupported, f.plugin.Name)
	}
	data, err := graphbin.Marshal(g)
	if err != nil {
		return nil, err
	}
	s = &dialogue{foreign: f, device: d, graph: plugin.DataOf(data), overridable: g.OverrideShapes}
	if err := s.call(plugin.Create, uintptr(unsafe.Pointer(&s.handle))); err != nil {
		return nil, f.failed(err)
	}
	if err = s.describe(); err == nil {
		settings, err = settings.Resolve(s.knobs)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.config = plugin.DataOf(wire.Config(f.id, settings))
	return s, nil
}

func (s *dialogue) describe() error {
	var count uint32
	var details plugin.Data
	ids := make([]int64, len(s.plugin.Engines))
	if err := s.call(plugin.Applicable, s.handle, uintptr(unsafe.Pointer(s.graph)), uintptr(unsafe.Pointer(&ids[0])),
		uintptr(len(ids)), uintptr(unsafe.Pointer(&count))); err != nil {
		return s.failed(err)
	}
	if !slices.Contains(ids[:min(int(count), len(ids))], s.id) {
		return fmt.Errorf("%w: the plugin %s declines the graph", ops.ErrUnsupported, s.plugin.Name)
	}
	if err := s.call(plugin.Details, s.handle, uintptr(s.id), uintptr(unsafe.Pointer(s.graph)),
		uintptr(unsafe.Pointer(&details))); err != nil {
		return s.failed(err)
	}
	var err error
	if details.First != nil && details.Size > 0 {
		s.knobs, err = wire.ReadDetails(unsafe.Slice(details.First, details.Size))
	}
	return s.failed(errors.Join(err, s.call(plugin.DestroyDetails, s.handle, uintptr(unsafe.Pointer(&details)))))
}

func (f *foreign) Knobs(g *ops.Graph, d *runtime.Device) ([]knob.Knob, error) {
	s, err := f.open(g, d, nil)
	if err != nil {
		return nil, err
	}
	return s.knobs, s.Close()
}

func (f *foreign) Workspace(g *ops.Graph, d *runtime.Device, settings knob.Settings) (int, error) {
	s, err := f.open(g, d, settings)
	if err != nil {
		return 0, err
	}
	err = s.call(plugin.Workspace, s.handle, uintptr(unsafe.Pointer(s.config)), uintptr(unsafe.Pointer(s.graph)),
		uintptr(unsafe.Pointer(&s.workspace)))
	return s.workspace, errors.Join(f.failed(err), s.Close())
}

func (f *foreign) Build(_ context.Context, g *ops.Graph, d *runtime.Device, settings knob.Settings) (Plan, error) {
	s, err := f.open(g, d, settings)
	if err != nil {
		return nil, err
	}
	err = s.call(plugin.CreateContext, s.handle, uintptr(unsafe.Pointer(s.config)), uintptr(unsafe.Pointer(s.graph)),
		uintptr(unsafe.Pointer(&s.context)))
	if err == nil {
		err = s.call(plugin.ContextWorkspace, s.handle, s.context, uintptr(unsafe.Pointer(&s.workspace)))
	}
	if err != nil {
		return nil, errors.Join(f.failed(err), s.Close())
	}
	return s, nil
}

func (s *dialogue) WorkspaceBytes() int { return s.workspace }

func (s *dialogue) Execute(stream runtime.Stream, workspace uintptr, buffers []Buffer) error {
	return s.onStream(stream, func() error {
		return s.call(plugin.Execute, s.handle, s.context, workspace,
			uintptr(unsafe.Pointer(unsafe.SliceData(buffers))), uintptr(len(buffers)))
	})
}

func (s *dialogue) ExecuteShapes(stream runtime.Stream, workspace uintptr, buffers []Buffer, shapes []Shape) error {
	if len(shapes) == 0 {
		return s.Execute(stream, workspace, buffers)
	} else if !s.overridable {
		return errFixedShapes
	}
	var pinned goruntime.Pinner
	defer pinned.Unpin()
	var uids []int64
	var ranks []uint32
	var dims, strides []*int
	for _, shape := range shapes {
		if len(shape.Dims) == 0 || len(shape.Dims) != len(shape.Strides) {
			return fmt.Errorf("%w: the shape for uid %d has %d dims and %d strides",
				plan.ErrSize, shape.UID, len(shape.Dims), len(shape.Strides))
		}
		pinned.Pin(&shape.Dims[0])
		pinned.Pin(&shape.Strides[0])
		uids, ranks = append(uids, shape.UID), append(ranks, uint32(len(shape.Dims)))
		dims, strides = append(dims, &shape.Dims[0]), append(strides, &shape.Strides[0])
	}
	return s.onStream(stream, func() error {
		return s.call(plugin.ExecuteWithOverrides, s.handle, s.context, workspace,
			uintptr(unsafe.Pointer(unsafe.SliceData(buffers))), uintptr(len(buffers)), uintptr(len(shapes)),
			uintptr(unsafe.Pointer(&uids[0])), uintptr(unsafe.Pointer(&ranks[0])),
			uintptr(unsafe.Pointer(&dims[0])), uintptr(unsafe.Pointer(&strides[0])))
	})
}

// onStream gives the handle a stream for one call.
func (s *dialogue) onStream(stream runtime.Stream, call func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.graph == nil {
		return runtime.ErrClosed
	}
	if stream != s.stream {
		if err := s.call(plugin.SetStream, s.handle, uintptr(stream)); err != nil {
			return s.failed(err)
		}
		s.stream = stream
	}
	return s.failed(call())
}

func (s *dialogue) Close() (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.graph == nil {
		return nil
	}
	s.graph = nil
	if s.context != 0 {
		err = s.call(plugin.DestroyContext, s.handle, s.context)
	}
	return s.failed(errors.Join(err, s.call(plugin.Destroy, s.handle)))
}
