package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"unsafe"

	"hipdnn/engine/knob"
	"hipdnn/internal/base/num"
	"hipdnn/ops"
	"hipdnn/runtime"
	"hipdnn/tensor"
	"hipdnn/verify"
)

// reference waits for the stream, copies the inputs to the host, computes in float64 and copies the outputs back.
type reference struct{}

func (r reference) ID() int64  { return ID(r.Name()) }
func (reference) Name() string { return "HIPDNN_GO_REFERENCE" }

func (reference) Knobs(g *ops.Graph, _ *runtime.Device) ([]knob.Knob, error) {
	_, err := g.Expand()
	return nil, err
}

func (reference) Workspace(_ *ops.Graph, _ *runtime.Device, s knob.Settings) (int, error) {
	_, err := s.Resolve(nil)
	return 0, err
}

func (reference) Build(_ context.Context, g *ops.Graph, d *runtime.Device, s knob.Settings) (Plan, error) {
	if _, err := s.Resolve(nil); err != nil {
		return nil, err
	}
	graphs, err := graphsOf(g)
	if err != nil {
		return nil, err
	}
	return assemble(graphs[len(graphs)-1:], func(g *ops.Graph) (builtinPlan, error) {
		g, err := g.Expand()
		return &evaluator{graph: g, device: d}, err
	})
}

type evaluator struct {
	graph  *ops.Graph
	device *runtime.Device
	closed atomic.Bool
}

func (*evaluator) WorkspaceBytes() int { return 0 }

func (e *evaluator) Close() error {
	e.closed.Store(true)
	return nil
}

func (e *evaluator) Execute(s runtime.Stream, workspace uintptr, buffers []Buffer) error {
	return e.ExecuteSized(s, workspace, buffers, nil)
}

func (e *evaluator) workspaceAt(sizes []int) (int, error) {
	_, err := sizesByName(e.graph, sizes)
	return 0, err
}

func (e *evaluator) ExecuteSized(s runtime.Stream, workspace uintptr, buffers []Buffer, bytes []int) error {
	return e.ExecuteAt(s, nil, workspace, buffers, bytes)
}

func (e *evaluator) ExecuteAt(s runtime.Stream, sizes []int, _ uintptr, buffers []Buffer, bytes []int) error {
	if e.closed.Load() {
		return runtime.ErrClosed
	}
	named, err := sizesByName(e.graph, sizes)
	if err != nil {
		return err
	}
	g, err := e.graph.At(named)
	if err != nil {
		return err
	}
	device, err := e.device.Owner(s)
	if err != nil {
		return err
	}
	if err := device.Sync(s); err != nil {
		return err
	}
	return evaluate(g, device, buffers, bytes)
}

func evaluate(g *ops.Graph, device *runtime.Device, buffers []Buffer, bytes []int) error {
	images, arrays, inputs := map[*ops.Tensor][]byte{}, map[*ops.Tensor]*tensor.Array{}, map[string]*tensor.Array{}
	layout := func(p ops.Port) tensor.Ragged {
		return p.Layout(func(t *ops.Tensor) *tensor.Array { return arrays[t] })
	}
	memory := func(p ops.Port) runtime.Buffer {
		return runtime.Buffer{Address: addressOf(buffers, p.UID, 0), Bytes: layout(p).Bytes()}
	}
	ports := raggedLast(g.Ports())
	for _, p := range ports {
		switch from := memory(p); {
		case from.Address == 0 && p.Constant != nil:
			continue
		case from.Address == 0:
			return fmt.Errorf("%w: there is none for tensor %q, whose uid is %d", runtime.ErrBuffer, p.Key, p.UID)
		case layout(p).Check() != nil, p.Ragged != nil && from.Bytes > bytesOf(buffers, bytes, p.UID):
			return fmt.Errorf("%w: the offsets of tensor %q reach beyond its buffer", runtime.ErrBuffer, p.Key)
		case p.ByValue:
			images[p.Tensor] = hostBytes(from.Address, from.Bytes)
		default: // outputs too, whose gaps must stay as they are
			images[p.Tensor] = make([]byte, from.Bytes)
			if err := device.Download(images[p.Tensor], from); err != nil {
				return err
			}
		}
		if !p.Output || p.Partial {
			arrays[p.Tensor] = layout(p).Gather(images[p.Tensor])
			inputs[p.Key] = arrays[p.Tensor]
		}
	}
	outputs, err := verify.Reference(context.Background(), g, inputs)
	for _, p := range ports {
		if p.Output && err == nil {
			layout(p).Scatter(images[p.Tensor], outputs[p.Key].Data)
			err = device.Upload(memory(p), images[p.Tensor])
		}
	}
	return err
}

// raggedLast puts the ragged tensors after the inputs that say how large they are.
func raggedLast(ports []ops.Port) []ops.Port {
	slices.SortStableFunc(ports, func(a, b ops.Port) int { return num.Bit(a.Ragged != nil) - num.Bit(b.Ragged != nil) })
	return ports
}

// hostBytes returns memory that the caller keeps in place.
func hostBytes(address uintptr, count int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), count)
}
